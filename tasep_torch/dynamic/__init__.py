"""Mixtures whose weights follow an ODE."""
