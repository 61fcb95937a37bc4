"""Simulated trials for the tests of EM and of the Gibbs sampler."""

import numpy as np

import tasep_torch as tt


def trials_of(hop, particles, sets=1, length=20, mix=None):
    """[sets, particles], from open lattices with these species."""
    return tt.simulate(tt.TASEP(length, 0.8, hop, mix), particles, sets, seed=0, device="cpu").trials


def drawn_trials(hop, shape):
    """For 20 hops each, straight from the negative binomial laws of equally common species."""
    random = np.random.default_rng(0)
    return 20 + random.negative_binomial(20, random.choice(hop, shape))
