"""Mixtures whose weights follow an ODE.

Read `fit` first, and then `likelihood` and `correction`, which say how the fit is made both cheap and exact. The kinds
of data are in `components`, and `draw` simulates them.
"""
