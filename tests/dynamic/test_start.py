"""The search for the modes of a dynamic mixture."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.dynamic.start.deviance import Deviance
from tasep_torch.dynamic.start.tally import Tally
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixture_starts import found_start

YEARLY = 2 * math.pi


@given(st.integers(0, 1000), st.integers(1, 1000), st.floats(-1000, 1000))
def test_the_energy_is_the_binomial_deviance(first, second, log_odds):
    counts = np.array([first, second], float)
    ones = torch.ones(1, 2, 1, 1, dtype=torch.float64)
    tally = Tally(counts.sum() * ones, ones, 0 * ones, ones).with_counts(torch.tensor(counts).view_as(ones))
    deviance = Deviance(lambda path: path, ones.new_zeros(1), tally)
    scores = np.array([0, log_odds])
    energy = deviance.energy(deviance.residuals_of(torch.tensor(scores).view_as(ones)), ones.new_zeros(0, 1))
    best = special.xlogy(counts, counts / counts.sum()).sum()
    assert energy.item() == pytest.approx(best - counts @ special.log_softmax(scores), abs=1e-8)


def season(t, x, theta):
    """The log odds are amplitude × sin(frequency × t)."""
    amplitude, frequency = theta.unbind(-1)
    return torch.stack([0 * x[..., 0], amplitude * frequency * torch.cos(frequency * t)], -1)


def test_a_season_of_unknown_frequency_is_found_over_sixty_years():
    random = np.random.default_rng(0)
    times = np.append(0, random.uniform(0, 60, 4000))
    is_second = random.random(len(times)) < special.expit(1.5 * np.sin(YEARLY * times))
    counts = np.eye(2)[is_second.astype(int)]
    found = found_start(season, times, counts, prior=[LogNormal(0, 1), LogNormal(1, 1)], sigma=0.01)
    regression = logistic_regression(np.sin(YEARLY * times), counts)
    assert found.theta[0] == pytest.approx(regression.rates[0], abs=2.5 * regression.standard_errors[0])
    assert found.theta[1] == pytest.approx(YEARLY, abs=0.005)
    assert found.start.windows.count > 4 * 60


def test_steady_growth_takes_few_windows():
    times = np.arange(1000.0)
    second = np.round(20 * special.expit(0.01 * (times - 500)))
    found = found_start(tt.constant_growth, times, np.stack([20 - second, second], 1), prior=Normal(0, 0.1))
    assert found.start.windows.count <= 50


def test_a_late_rise_is_not_flattened_by_the_overlap_of_components():
    random = np.random.default_rng(0)
    times = np.repeat(np.arange(0.0, 700, 7), 100)
    log_odds = 0.1 * (times - 600)
    items = random.normal(2.0 * (random.random(len(times)) < special.expit(log_odds)))
    found = found_start(tt.constant_growth, times, items, components=tt.Gaussians(2), prior=Normal(0, 0.2), sigma=0.01)

    shortfalls = special.expit(log_odds + 2 * items - 2) - special.expit(log_odds)
    error = (shortfalls**2 @ (times - 600) ** 2) ** -0.5
    assert found.theta[0] == pytest.approx(0.1, abs=4 * error)


COUNTS = [[900, 100], [770, 230], [550, 450], [310, 690]]


def test_the_users_prior_is_kept():
    found = found_start(tt.constant_growth, range(4), COUNTS, prior=Normal(0, 2), initial_prior=[0, Normal(20, 0.5)])
    assert found.centre[0] == pytest.approx([0, 20])
    assert found.width[0] == pytest.approx([0, 0.5])


def test_a_search_with_no_time_still_gives_a_start():
    found = found_start(tt.constant_growth, range(4), COUNTS, prior=Normal(0, 2), deadline=0)
    assert found.start.points.isfinite().all()


def test_a_search_in_which_no_path_has_weights_still_gives_a_start():
    def falling(t, x, theta):
        return 0 * x - 1e9 * theta

    found = found_start(falling, range(4), COUNTS, prior=LogNormal(0, 0.1), link="proportional")
    assert found.start.points.isfinite().all()
