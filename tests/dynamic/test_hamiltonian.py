"""The sampler of mixtures with many unknowns, forced on problems that are small enough for quadrature."""

import math
import time
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.dynamic import hamiltonian, inference, pooling
from tasep_torch.mcmc.watch import Watch
from tests.oracles.mixture_quadrature import PRIORS, RATES, SIGMAS, log_posterior, log_posterior_of_items
from tests.support.mixtures import TIMES, draw_growth
from tests.support.odes import assert_matches_quadrature

COUNTS = np.array([[11, 1], [2, 3], [0, 0], [19, 1], [1, 8], [1, 0], [11, 4], [1, 29]])  # under a σ of about 1
OWN_AND_TIED_TIMES = np.concatenate([np.linspace(0, 9, 80), np.repeat([2.0, 5.0, 7.0], 12)])


@pytest.fixture(autouse=True)
def by_hmc(monkeypatch):
    monkeypatch.setattr(inference, "_MOST_UNKNOWNS_FOR_DELAYED_ACCEPTANCE", 0)
    monkeypatch.setattr(inference, "is_nearly_linear", lambda *_: True)
    monkeypatch.setattr(pooling, "_FIRST_WINDOWS", 6)  # each node is dear, and a steady growth needs few


@pytest.fixture(params=["true force", "steady force"])
def each_force(request, monkeypatch):
    is_steady = request.param == "steady force"
    monkeypatch.setattr(hamiltonian, "_LEAST_STEADY_ACCEPTANCE", 0 if is_steady else math.inf)
    if is_steady:
        monkeypatch.setattr(hamiltonian, "_has_normal_tails", lambda *_: True)
        monkeypatch.setattr(hamiltonian.HMCWithinGibbs, "adapt", lambda kernel, *_: kernel)


def fit_growth(times=TIMES, data=COUNTS, **options):
    fit = tt.fit_ode_mixture(
        tt.constant_growth, times, data, **{"components": tt.Counts(), "seed": 0} | PRIORS | options
    )
    assert "Hamiltonian" in fit.sampler.kernel
    assert fit.sampler.solves >= fit.sigma.numel()
    return fit


def assert_matches(fit, exact):
    assert_matches_quadrature(fit.theta, RATES, exact)
    assert_matches_quadrature(fit.sigma.log(), np.log(SIGMAS), exact)


def log_posterior_of_counts():
    return log_posterior(TIMES, lambda rows, share: stats.binom.logpmf(COUNTS[rows, 1], COUNTS[rows].sum(), share))


@pytest.mark.parametrize("seed", [0, 1])
def test_counts_under_a_large_unknown_sigma(seed):
    """It makes a funnel, in which a steady force would be accepted often, and yet lose a sixth of the variance."""
    assert_matches(fit_growth(seed=seed), log_posterior_of_counts())


@pytest.mark.usefixtures("each_force")
def test_unlabelled_items():
    means = [0.0, 2.0]
    sds = [1.0, 0.7]
    times, sample = draw_growth(tt.Gaussians(2), 25, {"mean": means, "sd": sds})
    known = tt.Gaussians(2, mean=Normal(torch.tensor(means), 1e-4), sd=LogNormal(torch.tensor(sds).log(), 1e-4))
    exact = log_posterior_of_items(times, stats.norm.pdf(sample.data.numpy()[:, None], means, sds))
    assert_matches(fit_growth(times, sample.data, components=known), exact)


@pytest.mark.usefixtures("each_force")
def test_own_times_among_ties():
    times, sample = draw_growth(tt.Counts(1), 1, times=OWN_AND_TIED_TIMES, sigma=0.8)
    counts = sample.data.numpy()
    assert_matches(fit_growth(times, counts), log_posterior_of_items(times, counts))


@pytest.mark.usefixtures("each_force")
def test_a_component_that_one_series_never_shows():
    """The prior of its start there is cut off by a wall."""
    times = np.arange(4.0)
    second = np.array([[3, 6, 8, 13], [0, 0, 0, 0]])
    counts = np.stack([20 - second.ravel(), second.ravel()], 1)
    options = {"series": np.repeat([0, 1], 4), "initial_prior": [0, Normal(0, 10)], "sigma": 1e-4}
    fit = fit_growth(np.tile(times, 2), counts, **options)

    rates, starts = np.ix_(np.linspace(-1, 2, 121), np.linspace(-60, 5, 651))
    shares = special.expit(starts + rates * times[:, None, None])
    shown, absent = stats.binom.logpmf(second[..., None, None], 20, shares).sum(1) + stats.norm.logpdf(starts, 0, 10)
    exact = stats.norm.logpdf(rates, 0, 0.5) + special.logsumexp(shown, 1, keepdims=True) + absent
    assert_matches_quadrature(fit.theta, rates, exact)
    assert_matches_quadrature(fit.initial[..., 1, 1], starts, exact)


def test_a_seed_repeats_and_no_tensor_is_made_on_the_default_device(monkeypatch):
    """Short runs will do, converged or not."""
    monkeypatch.setattr(hamiltonian, "_POINTS", 0)
    monkeypatch.setattr(hamiltonian, "_STEADY_POINTS", 0)
    monkeypatch.setattr(tt.ODEMixtureFit, "checked", lambda fit: fit)
    times, sample = draw_growth(tt.Counts(1), 1, times=OWN_AND_TIED_TIMES)
    options = {"sigma": None, "chains": 64, "extensions": 0, "device": "cpu"}
    first = fit_growth(times, sample.data, **options)
    with torch.device("meta"):  # on a GPU, a tensor made on the default device would be on the wrong one
        second = fit_growth(times, sample.data, **options)
    assert len(first.theta) == 64
    assert torch.equal(first.theta, second.theta)
    assert torch.equal(first.weights, second.weights)


def interrupt(watch):
    raise KeyboardInterrupt


def run_out_of_time(watch):
    watch.deadline = time.monotonic()


def assert_rough_draws():
    with pytest.warns(tt.FitWarning, match="stopped"):
        fit = fit_growth()
    assert not fit.converged
    assert fit.theta.median().item() == pytest.approx(0.4, abs=0.2)
    assert fit.weights.isfinite().all()


@pytest.mark.parametrize("stop", [interrupt, run_out_of_time])
@pytest.mark.parametrize("stage", ["warm-up step 2", "draw 2 ", "draw 9 "])
def test_a_stop_in_any_stage_gives_rough_draws(stage, stop, monkeypatch):
    note = Watch.note

    def stopping(watch, text, points=None):
        note(watch, text, points)
        if text.startswith(stage) and watch.bar is not None:
            stop(watch)

    monkeypatch.setattr(Watch, "note", stopping)
    assert_rough_draws()


def test_a_time_limit_that_passes_during_the_set_up_gives_rough_draws(monkeypatch):
    def with_no_time(posterior, modes, effort, random):
        return hamiltonian.sample_by_hmc_within_gibbs(posterior, modes, effort._replace(deadline=0), random)

    monkeypatch.setattr(inference, "sample_by_hmc_within_gibbs", with_no_time)
    assert_rough_draws()


def test_ctrl_c_during_the_set_up_is_passed_on(monkeypatch):
    """There is nothing yet to give, as during the search."""
    monkeypatch.setattr(hamiltonian, "ScoresJacobian", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        fit_growth()
