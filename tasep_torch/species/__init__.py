"""Mixtures of species that do not change in time."""
