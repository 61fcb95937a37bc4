"""Bayesian inference of the parameters of an ordinary differential equation, dx/dt = f(t, x, θ).

A `model` is the user's f (`dynamics`), its `priors` and `initial` states, and an `observation` model, which gives one
of the `likelihoods`. `inference` makes a posterior of them and samples it, with the paths from `solving`.
`gradient_matching` finds its mode, or approximates it, without solving the ODE. The public calls are in `fit` and
`solve`, and a fit's `result` is an `ODEFit`.
"""
