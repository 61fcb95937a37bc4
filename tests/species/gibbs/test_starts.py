"""Chains that start from EM have their species apart, and cover rival modes."""

import numpy as np
import torch

import tasep_torch as tt
from tests.support.tolerances import assert_mean


def test_trapped_chains_do_not_spoil_the_means():
    model = tt.TASEP(1000, 0.8, [0.9, 0.8, 0.6, 0.4, 0.2], [0.5, 0.3, 0.1, 0.05, 0.05])
    fit = tt.fit_gibbs(tt.simulate(model, 500, 100, seed=0).trials, 1000, 5, seed=0)
    assert (fit.hop.cpu() - torch.tensor(model.hop)).abs().max() < 0.02


def test_rare_species_are_found_by_default():
    model = tt.TASEP(100, 0.5, [0.9, 0.6, 0.3], [0.02, 0.02, 0.96])
    run = tt.simulate(model, 1000, 20, seed=0)
    fit = tt.fit_gibbs(run.trials, 100, 3, seed=0)
    assert fit.converged.all()
    assert ((fit.labels == run.species).double().mean(1) >= 0.99).all()
    for k, hop in enumerate(model.hop):
        assert_mean(fit.hop[:, k], hop)


def test_chains_start_in_rival_modes_so_that_r_hat_sees_them():
    # Three equal clusters at equal distances, and two species: the middle one can join either neighbour.
    times = np.repeat([1.0, 2.0, 4.0], 30)
    fit = tt.fit_gibbs(times, 200, 2, update="continuous", sweeps=200, seed=0)
    sizes = {int((labels == labels[0]).sum()) for labels in fit.last_labels}
    assert sizes == {30, 60}
    assert not fit.converged
