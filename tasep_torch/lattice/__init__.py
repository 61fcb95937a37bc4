"""Lattice models and their simulation."""
