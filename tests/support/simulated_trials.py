"""Simulated trials for the tests of EM and of the Gibbs sampler."""

import tasep_torch as tt

PAPERS_MODEL = tt.TASEP(20, 0.8, [0.9, 0.6])


def trials_of(hop, particles, sets=1, length=20, mix=None):
    """[sets, particles], from open lattices with these species."""
    return tt.simulate(tt.TASEP(length, 0.8, hop, mix), particles, sets, seed=0, device="cpu").trials
