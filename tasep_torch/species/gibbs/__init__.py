"""Collapsed Gibbs sampling of the labels."""
