"""A thin ridge is followed to its ends."""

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
