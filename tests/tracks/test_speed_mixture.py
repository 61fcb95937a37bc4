"""The censored mixture, on speeds that are drawn from its own model."""

import numpy as np
import pytest
from scipy import stats

from tasep_torch.tracks.speed_mixture import fit_speeds

MEANS = np.log([33, 23.5])
SPREADS = np.array([0.12, 0.04])
MIX = np.array([0.7, 0.3])


def draw(random, vehicles, doubts):
    """Traffic stops each at the rate of its doubt, from a log speed below all of theirs."""
    species = random.choice(2, vehicles, p=MIX)
    doubt = random.choice(doubts, vehicles)
    allowed = MEANS[1] - 5 * SPREADS[1] + random.exponential(1 / doubt)
    return np.minimum(random.normal(MEANS[species], SPREADS[species]), allowed), doubt


def test_the_fit_and_its_probabilities_are_those_of_the_true_mixture():
    shown, doubt = draw(np.random.default_rng(0), 2000, np.exp([-4.5, 0, 1]))
    mixture = fit_speeds(shown, doubt, None, noise=0, seed=0)
    errors = 4 * 1.5 * SPREADS / np.sqrt(2000 * MIX)  # censoring hides up to half of the information
    assert (abs(np.log(mixture.speed) - MEANS) < errors).all()
    assert (abs(mixture.spread - SPREADS) < errors).all()
    law = stats.norm(MEANS, SPREADS)
    joint = MIX * (law.pdf(shown[:, None]) + doubt[:, None] * law.sf(shown[:, None]))
    assert np.abs(mixture.probabilities - joint / joint.sum(1, keepdims=True)).mean() < 0.02


@pytest.mark.parametrize("vehicles", [10, 100, 100_000])
def test_one_skewed_crowd_is_one_species_and_never_certain(vehicles):
    speeds = np.random.default_rng(0).normal(30, 4, vehicles).clip(10)
    mixture = fit_speeds(np.log(speeds), np.full(vehicles, 0.01), None, noise=0, seed=0)
    assert len(mixture.speed) == 1
    assert mixture.probabilities.max() < 0.99995
