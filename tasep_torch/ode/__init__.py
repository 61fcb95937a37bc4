"""Inference of the parameters of an ordinary differential equation."""
