"""Species keep their numbers as others open and empty."""

import numpy as np

import tasep_torch as tt
from tests.support.lattices import PAPER


def test_stray_species_do_not_renumber_the_others():
    run = tt.simulate(PAPER, 200, 50, seed=3)
    five = tt.fit_gibbs(run.trials, 20, 5, eta_mix=0.03, seed=0)
    two = tt.fit_gibbs(run.trials, 20, 2, eta_mix=0.03, seed=0)
    usual = five.occupied[..., 200:].flatten(1).mode().values == 2
    assert usual.sum() > 40
    assert (five.occupied[usual, :, 200:] > 2).double().mean() > 0.1
    # Ordering each sweep by speed would move the slow species by 0.03.
    assert (five.hop[usual, :2] - two.hop[usual]).abs().mean() < 0.002
    assert (five.last_labels == five.labels[:, None])[usual].double().mean() > 0.9


def test_a_rare_species_that_comes_and_goes_renumbers_nothing():
    # The lone particle is five sds from the first species, where the posterior is in two minds about it.
    trials = np.repeat([40_000, 66_000, 400_000, 4_000_000], [50, 1, 50, 50])
    fit = tt.fit_gibbs([trials] * 4, 100, 4, sweeps=2000, seed=0)
    merged = (fit.last_labels[..., 50] == fit.last_labels[..., 0]).any()
    assert merged or (fit.occupied < 4).any()
    for particle in 0, 60, 150:
        hop = fit.hop.gather(1, fit.labels[:, particle, None])
        # One posterior sd of a species with 5,000 hops.
        np.testing.assert_allclose(hop.cpu(), 100 / trials[particle], rtol=5000**-0.5)
