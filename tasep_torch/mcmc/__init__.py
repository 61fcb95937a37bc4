"""Markov chain Monte Carlo that advances many chains in lock step, and knows no model.

An energy is minus the logarithm of a density, up to a constant. The chains are the last dimension of every tensor,
which keeps the arithmetic on one coordinate contiguous.

`base` says what a kernel and a target are. The kernels are `hmc`, `independence` and `pcn`, and `delayed_acceptance`
wraps any of them. The last two draw on a `proposal`, which `importance_sampling` learns. Its `transport_map` is fitted
to points, and in many dimensions refined by `energy_matching`. `run` drives a kernel until its chains agree, under a
`watch` that may stop it. Which kernel an ODE fit uses is decided in `ode/inference/sample.py`.
"""
