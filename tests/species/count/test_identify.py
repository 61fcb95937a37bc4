"""`identify` finds the number of species, and fits that many."""

import numpy as np
import pytest
import torch

import tasep_torch as tt


def species_apart(random, count, particles, sets):
    """Hop probabilities at least 0.3 apart, each with at least a quarter of the traffic."""
    hop = 0.05 + np.sort(random.uniform(0, 0.94 - 0.3 * (count - 1), (sets, count))) + 0.3 * np.arange(count)
    mix = 0.25 + random.dirichlet(np.ones(count), sets) * (1 - 0.25 * count)
    return tt.simulate(tt.TASEP(20, 0.8, hop, mix), particles, seed=count).trials


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(("particles", "sets", "share"), [(150, 300, 0.9), (10_000, 100, 0.95), (10**6, 20, 0.95)])
def test_the_count_is_right(count, particles, sets, share):
    found = tt.identify(species_apart(np.random.default_rng(0), count, particles, sets), 20, seed=0)
    right = (found.species_count == count).double().mean()
    print(f"{count} species, {particles:,} particles: {right:.1%} of {sets}")
    assert right >= share


def test_labels_and_parameters_are_those_of_the_count():
    trials = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 2000, seed=0).trials[0]
    found = tt.identify(trials, 20, seed=0)
    em = tt.fit_em(trials, 20, 2, seed=0)
    assert torch.equal(found.labels, em.labels)
    torch.testing.assert_close(found.hop[:2], em.hop)
    assert found.hop[2:].isnan().all()
    assert repr(found).startswith("2 species")
    assert torch.equal(found.classify(trials[:9], 20).labels, found.labels[:9])


@pytest.mark.parametrize(("trials", "count"), [([20] * 50, 1), ([20] * 30 + [2000] * 30, 2), ([25], 1)])
def test_extreme_data(trials, count):
    found = tt.identify(trials, 20, seed=0)
    assert found.count_probabilities.isfinite().all()
    assert len(trials) == 1 or found.count_probabilities.argmax() + 1 == count


def test_a_species_that_never_fails_has_no_twin():
    trials = np.repeat([200, 300, 600, 1500], [1500, 20, 20, 20])
    trials[1500:] = 200 + np.random.default_rng(0).negative_binomial(200, 200 / trials[1500:])
    assert tt.identify(trials, 200, steps=20_000, seed=0).species_count == 4
