"""Parallel time by multi-spin coding: a cell is one bit, so that an instruction steps hundreds of them.

`tape` says where the bits lie, `coins` how each gets a coin of its own, and `stepper` builds the kernels' tables. The
kernels are in `cpu` and `gpu`, and give the same integers.
"""
