"""Whole fits of observation models against quadrature, and the models that are refused."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import LogNormal, Normal, Poisson

import tasep_torch as tt
from tests.support.noises import DETECTION_LIMIT, Censored, Positives
from tests.support.odes import DECAY, NOISE, TIMES, assert_matches_quadrature, decay

RATE = LogNormal(0, 1)
COUNTS = np.array([21, 13, 17, 8, 9, 2, 0, 3, 1, 0])


def transfer(t, x, theta):
    flow = theta[..., 0] * x[..., 0]
    return torch.stack([-flow, flow], -1)


def test_incidence_from_a_start_that_only_an_initial_state_knows():
    days = np.array([3, 1, 2, 2, 5, 4, 60, 59])
    counts = np.array([19, 51, 20, 41, 3, 12, 0, np.nan])
    fit = tt.fit_ode(
        transfer,
        2000 + days,
        counts,
        prior={"rate": RATE, "size": LogNormal(5, 1)},
        initial_prior={"waiting": lambda theta: theta[..., 1], "arrived": 1e4},
        start_time=2000,
        observe=lambda t, x, theta: x[..., 1:].diff(dim=-2),
        noise="negative_binomial",
        sigma=LogNormal(-3, 0.7),
        seed=0,
    )
    rate, size, sigma = np.ix_(np.linspace(0.05, 1.4, 120), np.linspace(40, 400, 120), np.linspace(0.001, 1, 200))
    log_density = stats.lognorm.logpdf(rate, 1) + stats.lognorm.logpdf(size, 1, scale=np.exp(5))
    log_density = log_density + stats.lognorm.logpdf(sigma, 0.7, scale=np.exp(-3))
    for day, count in zip(days[:-1], counts[:-1], strict=True):
        mean = size * (np.exp(-rate * (day - 1)) - np.exp(-rate * day))
        log_density = log_density + stats.nbinom.logpmf(count, 1 / sigma, 1 / (1 + sigma * mean))
    for draws, grid in (fit.theta[..., 0], rate), (fit.theta[..., 1], size), (fit.sigma, sigma):
        assert_matches_quadrature(draws, grid, log_density)
    assert fit.states == ("waiting", "arrived")
    assert torch.equal(fit.initial[..., 0, 0], fit.theta[..., 1])


def test_counts_and_points_with_sds_of_their_own_after_a_dose():
    sds = np.linspace(0.05, 0.5, len(TIMES))
    arrived = 2 * (1 - np.exp(-0.7 * TIMES)) + sds * NOISE
    data = np.stack([COUNTS, arrived], 1)
    data[0] = np.nan
    fit = tt.fit_ode(
        transfer,
        TIMES,
        data,
        prior=[RATE, LogNormal(2, 1)],
        initial_prior={"gut": 0, "blood": 0},
        doses=[(0, "gut", 2)],
        observe=lambda t, x, theta: torch.stack([theta[..., 1] * x[..., 0], x[..., 1]], -1),
        noise=["poisson", "normal"],
        sigma=sds[:, None],
        seed=0,
    )
    rate, gain = np.ix_(np.linspace(0.3, 1.4, 300), np.linspace(3, 22, 300))
    log_density = stats.lognorm.logpdf(rate, 1) + stats.lognorm.logpdf(gain, 1, scale=np.exp(2))
    for time, (count, amount), sd in zip(TIMES[1:], data[1:], sds[1:], strict=True):
        left = 2 * np.exp(-rate * time)
        log_density = log_density + stats.poisson.logpmf(count, gain * left) + stats.norm.logpdf(amount, 2 - left, sd)
    assert_matches_quadrature(fit.theta[..., 0], rate, log_density)
    assert_matches_quadrature(fit.theta[..., 1], gain, log_density)


def test_a_censored_noise_of_ones_own():
    data = DECAY.clip(min=DETECTION_LIMIT)
    fit = tt.fit_ode(decay, TIMES, data, prior=RATE, initial_prior=2, noise=Censored(), sigma=LogNormal(-2, 1), seed=0)
    rate, sigma = np.ix_(np.linspace(0.3, 1.3, 400), np.linspace(0.01, 0.6, 400))
    log_density = stats.lognorm.logpdf(rate, 1) + stats.lognorm.logpdf(sigma, 1, scale=np.exp(-2))
    for time, value in zip(TIMES, data, strict=True):
        law = stats.norm(2 * np.exp(-rate * time), sigma)
        log_density = log_density + (law.logpdf(value) if value > DETECTION_LIMIT else law.logcdf(value))
    assert_matches_quadrature(fit.theta, rate, log_density)
    assert_matches_quadrature(fit.sigma, sigma, log_density)


def test_a_binomial_of_ones_own_with_the_default_start():
    tests = np.arange(25, 35)
    fit = tt.fit_ode(decay, TIMES, COUNTS, prior=RATE, noise=Positives(), sigma=tests, seed=0)
    rate, start = np.ix_(np.linspace(0.2, 1.5, 300), np.linspace(0.3, 1, 700, endpoint=False))
    log_density = stats.lognorm.logpdf(rate, 1)
    for time, count, size in zip(TIMES, COUNTS, tests, strict=True):
        log_density = log_density + stats.binom.logpmf(count, size, start * np.exp(-rate * time))
    assert_matches_quadrature(fit.theta, rate, log_density)
    assert_matches_quadrature(fit.initial, start, log_density)


def test_a_known_start_of_zero_suits_log_normal_noise_if_it_is_not_observed():
    data = np.stack([TIMES * np.nan, 2 * (1 - np.exp(-0.7 * TIMES)) * np.exp(0.1 * NOISE)], 1)[1:]
    options = {"initial_prior": [2, 0], "start_time": 0, "noise": "lognormal", "sigma": 0.1}
    fit = tt.fit_ode(transfer, TIMES[1:], data, prior=RATE, seed=0, **options)
    rate = np.linspace(0.3, 1.3, 1001)
    paths = 2 * (1 - np.exp(-np.outer(rate, TIMES[1:])))
    log_density = stats.lognorm.logpdf(rate, 1) + stats.lognorm.logpdf(data[:, 1], 0.1, scale=paths).sum(1)
    assert_matches_quadrature(fit.theta, rate, log_density)


@pytest.mark.filterwarnings("ignore::tasep_torch.FitWarning")  # the data have no noise but their rounding
@pytest.mark.parametrize("noise", ["normal", "poisson"])
def test_the_default_start_may_lie_far_from_late_data(noise):
    """The start is over 100 times the first datum."""
    times = 7 + TIMES
    fit = tt.fit_ode(decay, times, np.round(1e6 * np.exp(-0.7 * times)), prior=RATE, start_time=0, noise=noise, seed=0)
    assert fit.initial.median().item() == pytest.approx(1e6, abs=0.2 * fit.initial.std().item(), rel=0.002)


class Summed(tt.Noise):
    def log_density(self, observed, predicted, sigma):
        return Normal(predicted, sigma).log_prob(observed).sum()


class PoissonByTorch(tt.Noise):
    def log_density(self, observed, predicted, sigma):
        return Poisson(predicted).log_prob(observed)


class PoissonByFormula(tt.Noise):
    def log_density(self, observed, predicted, sigma):
        return observed.xlogy(predicted) - predicted


KNOWN = {"initial_prior": 20}
MATCHING = {"solver": False}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": transfer}, "f has 2 states, but the data have 1 column; pass a column for each state"),
        ({"f": transfer, "initial_prior": [1, RATE]}, "f has 2 states, but the data have 1 column"),
        ({"f": transfer, "observe": lambda t, x, theta: x, **KNOWN}, "f has 2 states, but initial_prior has 1"),
        ({"observe": lambda t, x, theta: x}, "With observe.*pass initial_prior"),
        ({"observe": lambda t, x, theta: x[..., 3], **KNOWN}, "observe failed with 'index 3"),
        ({"observe": lambda t, x, theta: x.diff(), **KNOWN}, r"observe returned shape \[\d, \d, 10, 0\].*dim=-2"),
        ({"observe": lambda t, x, theta: x.diff(dim=0), **KNOWN}, "observe returned shape"),
        ({"observe": lambda t, x, theta: x.numpy(force=True), **KNOWN}, "observe returned a ndarray"),
        ({"observe": lambda t, x, theta: x.diff(dim=-2), **KNOWN}, "one row fewer.*start_time"),
        ({"observe": lambda t, x, theta: x - x[..., :1, :], "noise": "poisson", **KNOWN}, "known to start at 0"),
        (
            {"f": transfer, "observe": lambda t, x, theta: x[..., 0], "prior": [RATE] * 2, "initial_prior": [1, 0]},
            "never uses the last",
        ),
        (
            {"observations": COUNTS + 1, "noise": "lognormal", "initial_prior": 0},
            "known to start at 0, from which logn",
        ),
        ({"observations": COUNTS / 2, "noise": "poisson"}, "holds 10.5, but poisson noise needs counts"),
        ({"observations": -COUNTS, "noise": "negative_binomial"}, "holds -21.0, but negative_binomial"),
        ({"noise": ["normal", "poisson"]}, "noise has 2 entries, but observations has 1"),
        ({"noise": "poisson", "sigma": RATE}, "poisson noise has no sigma"),
        ({"noise": Summed()}, "not their sum"),
        ({"noise": PoissonByTorch()}, "failed with 'Expected parameter rate.*lowest = 0"),
        ({"noise": PoissonByFormula()}, "rises without end.*lowest = 0"),
        ({"noise": PoissonByFormula(), "observations": COUNTS + 1}, "no gradient by sigma.*has_sigma = False"),
        ({"sigma": np.ones(9)}, r"sigma has shape \[9\]; pass \[1\] for one in each column, or \[10, 1\]"),
        ({"sigma": COUNTS}, "sigma holds 0 at a point with data"),
        ({"sigma": [None, None]}, "sigma has 2 entries"),
        ({"start_time": 1}, "start_time is 1.0; pass a time no later"),
        ({"initial_prior": [lambda theta: theta[0]]}, r"function for x\[0\] returned shape \[1\]"),
        ({"initial_prior": {"a": lambda theta: theta[..., 1]}}, "function for a failed"),
        ({"initial_prior": {"a": lambda theta: (-theta).log()}}, "function for a is not finite"),
        ({"initial_prior": {"a": 1}, "doses": [(1, "b", 1)]}, r"not a state.*\['a'\]"),
        ({"observations": np.ones((100_000, 10, 1)), **KNOWN}, "100,000 series; pass at most"),
        ({"noise": "poisson", **MATCHING}, "cannot fit noise='poisson'; pass solver=True"),
        ({"observe": lambda t, x, theta: x, **KNOWN, **MATCHING}, "cannot fit observe"),
        ({"doses": [(1, 0, 1)], **MATCHING}, "cannot fit doses"),
        ({"sigma": COUNTS + 1, **MATCHING}, "cannot fit a sigma for each point"),
        ({"start_time": -1, "poster": tt.PosterDensity(0.1), "sigma": 1}, "cannot fit a start_time"),
        ({"initial_prior": [lambda theta: theta], **MATCHING}, "cannot fit an initial state that is a function"),
    ],
)
def test_a_bad_model_is_refused_before_anything_is_solved(change, message, monkeypatch):
    monkeypatch.setattr("tasep_torch.ode.solving.solver.Solver.solve", None)
    with pytest.raises(ValueError, match=message):
        tt.fit_ode(**{"f": decay, "times": TIMES, "observations": COUNTS, "prior": RATE, **change})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise": Censored}, "pass an instance"),
        ({"noise": None}, "noise is None"),
        ({"observe": [0]}, "observe is a list"),
        ({"initial_prior": lambda theta: theta}, "initial_prior is a function"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(change, message):
    with pytest.raises(TypeError, match=message):
        tt.fit_ode(decay, TIMES, COUNTS, prior=RATE, **change)
