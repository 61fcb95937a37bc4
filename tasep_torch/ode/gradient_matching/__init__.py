"""Gaussian-process gradient matching, which never solves the ODE."""
