"""The starts and the split-and-merge moves find the best maximum, for each data set by itself."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tests.oracles import species as oracle
from tests.support.fit_memory import assert_close_bound, memory_of
from tests.support.simulated_trials import drawn_trials, trials_of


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


@pytest.mark.parametrize(
    ("hop", "shape", "species", "options"),
    [
        pytest.param([0.9, 0.3], (500, 6), 6, {"starts": 100, "iterations": 1}, id="starts"),
        pytest.param([0.7, 0.6], (300, 30), 2, {"starts": 200, "iterations": 32}, id="pruned starts"),
        pytest.param([0.05, 0.01], (100, 1000), 8, {"iterations": 1}, id="bins"),
        pytest.param([0.9, 0.3], (4, 200_000), 2, {"iterations": 1}, id="particles"),
        pytest.param([0.9, 0.3], (4, 50_000), 4, {"iterations": 1, "update": "continuous"}, id="times"),
    ],
)
def test_the_memory_that_is_asked_for_is_what_a_fit_takes(hop, shape, species, options):
    trials = drawn_trials(hop, shape)
    memory = memory_of(
        lambda: tt.fit_em(trials, 20, species, **options, seed=0, device="cpu"), "tasep_torch.species.em.search"
    )
    assert_close_bound(memory)
