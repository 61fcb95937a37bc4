"""Fits whose predictions run far above or below the data, against quadrature."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import LogNormal

import tasep_torch as tt
from tasep_torch.ode.observation.terms import term_for
from tests.support.tolerances import STANDARD_ERRORS

DAYS = np.arange(5.0, 61, 5)
GROWTH = np.array([8, 27, 24, 49, 80, 107, 162, 235, 377, 532, 856, 1212])

RATES = np.linspace(0.05, 0.5, 20_001)
PEOPLE = 1e6
WEEKS = np.arange(7.0, 420, 7)


def assert_follows(fit, log_likelihoods):
    """The posterior of one rate, whose prior is LogNormal(−1, 1), given each datum's log-likelihood at `RATES`."""
    log_density = log_likelihoods.sum(1) + stats.lognorm.logpdf(RATES, 1, scale=math.exp(-1))
    weights = np.exp(log_density - log_density.max())
    mean = np.average(RATES, weights=weights)
    sd = np.average((RATES - mean) ** 2, weights=weights) ** 0.5
    chain_means = fit.theta[..., 0].mean(1)
    standard_error = chain_means.std().item() / len(chain_means) ** 0.5
    assert fit.theta.mean().item() == pytest.approx(mean, abs=STANDARD_ERRORS * standard_error)
    assert fit.theta.std().item() == pytest.approx(sd, abs=STANDARD_ERRORS * standard_error)


@pytest.mark.parametrize("seed", range(4))
def test_counts_of_exponential_growth(seed):
    """Most of the prior predicts far over 1e16 times the counts."""
    options = {"prior": LogNormal(-1, 1), "initial_prior": [10], "start_time": 0, "noise": "poisson"}
    fit = tt.fit_ode(lambda t, x, theta: theta * x, DAYS, GROWTH, **options, seed=seed)
    assert_follows(fit, stats.poisson.logpmf(GROWTH, 10 * np.exp(RATES[:, None] * DAYS)))


def test_a_density_that_overflows_is_no_perfect_fit():
    class Overflowing(tt.Noise):
        def log_density(self, observed, predicted, sigma):
            return torch.where(predicted > 1e200, math.inf, -(observed - predicted).square())

    one = torch.ones(1, 1, 1, dtype=torch.float64)
    term = term_for(Overflowing(), data=one, scales=None, sigma=one, sigma_varies=False)
    assert term.residuals(1e300 * one[None], one).isnan().all()


def incidence(rate):
    """Of logistic growth from 5, in a form that does not cancel."""
    odds = (PEOPLE / 5 - 1) * np.exp(-rate * np.append(0, WEEKS))
    return -PEOPLE * np.diff(odds) / (1 + odds[..., :-1]) / (1 + odds[..., 1:])


def fit_with_a_stray_case(day, background):
    cases = incidence(0.3).round() + (day == WEEKS)
    fit = tt.fit_ode(
        lambda t, x, theta: theta * x * (1 - x / PEOPLE),
        WEEKS,
        cases,
        prior=LogNormal(-1, 1),
        initial_prior=[5],
        start_time=0,
        observe=lambda t, x, theta: x[..., 0].diff(dim=-1) + background,
        noise="negative_binomial",
        sigma=0.1,
        seed=0,
    )
    return fit, cases


@pytest.mark.parametrize("day", [196, 406])
def test_a_stray_case_whose_mean_is_lost_in_rounding_is_refused(day):
    with pytest.raises(ValueError, match=r"lost in rounding.*background rate"):
        fit_with_a_stray_case(day, background=0)


@pytest.mark.filterwarnings("ignore::tasep_torch.FitWarning")  # the counts scatter less than their noise says
@pytest.mark.parametrize(("day", "background"), [(119, 0), (196, 0.01)])
def test_a_stray_case_whose_mean_can_be_resolved_is_fitted(day, background):
    fit, cases = fit_with_a_stray_case(day, background)
    means = incidence(RATES[:, None]) + background
    shape = 10
    assert_follows(fit, cases * np.log(means) - (cases + shape) * np.log(shape + means))
