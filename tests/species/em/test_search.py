"""The starts and the split-and-merge moves find the best maximum, for each data set by itself."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tests.oracles import species as oracle
from tests.support.simulated_trials import trials_of


def test_the_starts_find_rare_species():
    hop = [0.9, 0.8, 0.6, 0.4, 0.2]
    trials = trials_of(hop, 500, 200, length=1000, mix=[0.5, 0.3, 0.1, 0.05, 0.05])
    assert (tt.fit_em(trials, 1000, 5, seed=0).hop.cpu() - torch.tensor(hop)).abs().max() < 0.02


@pytest.mark.parametrize(("count", "gap"), [(3, 6), (6, 6), (12, 6), (8, 4)])
def test_the_search_reaches_the_maximum_with_shares_of_one_percent(count, gap):
    for case in range(12):
        data = oracle.species_apart(np.random.default_rng([count, case]), count, 5000, gap)
        fit = tt.fit_em(data.trials, data.hops, count, update=data.update, tolerance=1e-4, seed=case)
        assert fit.log_likelihood > oracle.likelihood_near_the_truth(data) - 1


def test_a_fit_does_not_depend_on_its_batch(set_threads):
    trials = trials_of([0.9, 0.6], 100, 600).view(20, 30, 100)
    trials[0, 0, 0] = 10**9
    set_threads(3)
    batch = tt.fit_em(trials, 20, 3, seed=5, device="cpu")
    assert batch.probabilities.shape == (20, 30, 100, 3)
    for row in range(20):
        alone = tt.fit_em(trials[row, 11], 20, 3, seed=5, device="cpu")
        assert torch.equal(batch.hop[row, 11], alone.hop)
        assert torch.equal(batch.labels[row, 11], alone.labels)
