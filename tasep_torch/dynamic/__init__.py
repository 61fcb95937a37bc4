"""Mixtures whose weights follow an ODE.

Read `inference` first. `start` finds the mode, `likelihood` is a cheap surrogate about it, and `exact` is the density
that the draws follow. The kinds of data are in `components` and `topics`, and `draw` simulates them.
"""
