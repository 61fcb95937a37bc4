"""A thin ridge is followed to its ends."""

import warnings

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import LogNormal, Normal, Uniform

import tasep_torch as tt

GROWTH = 0.08
SIGMA = 0.02  # it fixes the growth rate to 0.0002, and the ridge is 1,000 times as long
DEATH = stats.lognorm(1, scale=np.exp(-1))
MOST_SD_ERROR = 0.1  # four times that of a converged fit


@pytest.mark.parametrize(
    ("prior", "law"),
    [(LogNormal(-1.0, 1.0), DEATH), (Normal(0.0, 3.0), stats.norm(0, 3)), (Uniform(0.0, 10.0), stats.uniform(0, 10))],
)
def test_a_death_rate_keeps_its_tail_when_only_births_less_deaths_are_known(prior, law):
    times = np.arange(5.0, 61, 5)
    log_data = np.log(10) + GROWTH * times + SIGMA * (-1) ** (np.arange(len(times)) // 2)
    growth = times @ (log_data - np.log(10)) / (times @ times)
    deaths = np.linspace(1e-4, 30, 300_000)
    weights = DEATH.pdf(deaths) * law.pdf(deaths + growth)

    fit = tt.fit_ode(
        lambda t, x, theta: (theta[..., :1] - theta[..., 1:]) * x,
        times,
        np.exp(log_data),
        prior=[prior, LogNormal(-1.0, 1.0)],
        initial_prior=[10],
        start_time=0,
        noise="lognormal",
        sigma=SIGMA,
        seed=0,
    )
    draws = fit.theta[..., 1]
    for drawn, exact in (draws, deaths), (torch.log(draws), np.log(deaths)):
        assert drawn.std().item() == pytest.approx(np.cov(exact, aweights=weights, ddof=0) ** 0.5, rel=MOST_SD_ERROR)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_ridge_that_no_map_straightens_is_right_or_says_that_it_is_not(seed):
    """The growth rate is b^1.5 − d."""
    times = np.linspace(0, 20, 12)
    log_data = np.log(10) + GROWTH * times + SIGMA * (-1) ** (np.arange(len(times)) // 2)
    growth = times @ (log_data - np.log(10)) / (times @ times)
    deaths = np.linspace(1e-4, 30, 300_000)
    weights = DEATH.pdf(deaths) * stats.lognorm(1.5, scale=np.exp(-1.5)).pdf(deaths + growth)
    exact_sd = np.cov(np.log(deaths), aweights=weights) ** 0.5

    def f(t, x, theta):
        return (theta[..., :1] ** 1.5 - theta[..., 1:]) * x

    prior = {"births": LogNormal(-1.0, 1.0), "deaths": LogNormal(-1.0, 1.0)}
    options = {"prior": prior, "initial_prior": [10], "noise": "lognormal", "sigma": SIGMA, "seed": seed}
    with warnings.catch_warnings(action="error", category=tt.FitWarning):
        try:
            outcome = tt.fit_ode(f, times, np.exp(log_data), **options).theta[..., 1].log().std().item()
        except (tt.ConvergenceError, tt.FitWarning) as complaint:
            outcome = str(complaint)
    if isinstance(outcome, str):
        assert "beyond the draws of births, deaths" in outcome or "The chains" in outcome
    else:
        assert outcome == pytest.approx(exact_sd, rel=0.05)


def test_the_sharp_edge_of_a_ring_is_not_taken_for_a_lost_tail():
    times = np.arange(6.0)
    data = 10 * np.exp(-0.5 * times) + 0.01 * (-1) ** np.arange(6)
    prior = Normal(torch.zeros(2), 1)
    fit = tt.fit_ode(
        lambda t, x, theta: -theta.square().sum(-1, True) * x, times, data, prior=prior, sigma=0.01, seed=0
    )
    assert not fit.warnings
    assert fit.theta.std((0, 1)).tolist() == pytest.approx([0.5, 0.5], rel=MOST_SD_ERROR)
