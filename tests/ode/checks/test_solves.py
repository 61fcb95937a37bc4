"""What a fit says of the paths that its solver could not finish."""

import math

import pytest
import torch
from torch.distributions import LogNormal

import tasep_torch as tt
from tests.support.odes import DECAY, TIMES, decay


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    """So that a path is given up on soon."""
    monkeypatch.setattr("tasep_torch.ode.solving.solver.MOST_STEPS", 100)
    monkeypatch.setattr("tasep_torch.ode.inference.posterior._QUICK_STEPS", 50)


def shaken(t, x, theta):
    """A decay with a faint ripple, which takes over 100 steps from a frequency of about 30."""
    return -theta[..., :1] * x + 1e-6 * torch.sin(theta[..., 1:] * t)


def fit_shaken(frequency, **options):
    priors = {"prior": [LogNormal(0, 1), LogNormal(math.log(frequency), 1)], "initial_prior": 2, "sigma": 0.1}
    return tt.fit_ode(shaken, TIMES, DECAY, **priors, **options, seed=0)


def test_a_fit_that_misses_much_of_the_posterior_raises():
    with pytest.raises(tt.ConvergenceError, match=r"gave up on .* oscillates very fast") as caught:
        fit_shaken(frequency=10, chains=64, extensions=0)
    assert not caught.value.fit.converged
    assert "NOT CONVERGED. The solver gave up" in repr(caught.value.fit)


def test_a_fit_that_misses_a_thin_tail_warns():
    with pytest.warns(tt.FitWarning, match="thin tail"):
        fit = fit_shaken(frequency=0.7)
    assert 0 < fit.sampler.unsolved < 0.02 * fit.sampler.solves
    assert f"{fit.sampler.unsolved:,} of {fit.sampler.solves:,} unsolved" in repr(fit)


@pytest.mark.parametrize(
    ("f", "options", "cause"),
    [
        (lambda t, x, theta: (100 + theta) * x**2, {"initial_prior": 1}, "Every path that was tried blew up"),
        (lambda t, x, theta: -(1 + theta) * (2 * (x > 0) - 1), {"initial_prior": 1}, "gave up on every path.*chatters"),
        (lambda t, x, theta: decay(t, x, theta) - 1e9, {"noise": "lognormal"}, "finite likelihood.*could be solved"),
    ],
    ids=["blow-up", "chatter", "negative"],
)
def test_a_fit_with_no_start_names_the_cause(f, options, cause, monkeypatch):
    def middle_of_the_priors(posterior, *_):
        return posterior, posterior.likelihood.times.new_zeros(1, posterior.prior.size)

    monkeypatch.setattr("tasep_torch.ode.fit.find_starts", middle_of_the_priors)
    monkeypatch.setattr("tasep_torch.ode.solving.solver.MOST_STEPS", 5000)
    with pytest.raises(ValueError, match=cause):
        tt.fit_ode(f, TIMES, abs(DECAY), prior=LogNormal(0, 1), seed=0, **options)
