"""Whole fits, against quadrature and reference posteriors, and what they refuse."""

import math
import warnings

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats
from torch.distributions import Gamma, LogNormal, Normal, Poisson, Uniform

import tasep_torch as tt
from tasep_torch.mcmc.base import Info
from tasep_torch.ode.priors import Unknown
from tests.oracles import reference_problems
from tests.support.odes import DECAY, NOISE, TIMES, assert_matches_quadrature, decay, needs_references


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_the_default_is_the_true_posterior(noise):
    data = DECAY.copy() if noise == "normal" else 2 * np.exp(-0.7 * TIMES + 0.1 * NOISE)
    data[4] = np.nan
    priors = {"prior": Gamma(2.0, 2.0), "initial_prior": Uniform(1.0, 3.0), "sigma": LogNormal(-2.0, 0.5)}
    fit = tt.fit_ode(decay, TIMES, data, **priors, noise=noise, seed=0)
    rate, start, sigma = np.ix_(np.linspace(0.3, 1.3, 150), np.linspace(1.2, 3, 150), np.linspace(0.02, 0.5, 100))
    link = np.log if noise == "lognormal" else np.asarray
    log_density = stats.gamma.logpdf(rate, 2, scale=0.5) + stats.lognorm.logpdf(sigma, 0.5, scale=np.exp(-2))
    for t, y in zip(np.delete(TIMES, 4), np.delete(data, 4), strict=True):
        log_density = log_density + stats.norm.logpdf(link(y), link(start * np.exp(-rate * t)), sigma)
    for draws, grid in (fit.theta, rate), (fit.initial, start), (fit.sigma, sigma):
        assert_matches_quadrature(draws, grid, log_density)
    middle = fit.paths([2.0, 9.0]).mean[:, 0].cpu()
    for found, t in zip(middle, (2, 9), strict=True):
        assert found == pytest.approx((special.softmax(log_density) * start * np.exp(-rate * t)).sum(), rel=0.05)


def test_both_of_two_modes_are_found():
    fit = tt.fit_ode(
        lambda t, x, theta: -(theta**2) * x, TIMES, DECAY, prior=Normal(0.3, 1), initial_prior=2, sigma=0.1, seed=0
    )
    root = np.linspace(-2, 2, 4001)
    paths = 2 * np.exp(-np.outer(root**2, TIMES))
    log_density = stats.norm.logpdf(root, 0.3) + stats.norm.logpdf(DECAY, paths, 0.1).sum(1)
    assert_matches_quadrature(fit.theta, root, log_density)


@pytest.mark.parametrize("solver", [True, False])
@pytest.mark.parametrize("forcing", [torch.sin, lambda t: 1.0 if t > 1902 else -1.0], ids=["smooth", "branching"])
def test_a_hidden_state_of_a_forced_system(solver, forcing):
    def f(t, x, theta):
        return torch.stack([x[..., 1], theta[..., 0] * forcing(t) - x[..., 0] - x[..., 1]], -1)

    times = 1900 + np.linspace(0, 6, 13)
    noise = stats.norm.rvs(scale=0.1, size=13, random_state=0)
    unit = integrate.solve_ivp(
        lambda t, x: [x[1], float(forcing(torch.tensor(t))) - x[0] - x[1]],
        times[[0, -1]],
        [0, 0],
        t_eval=times,
        rtol=1e-9,
        atol=1e-11,
    ).y[0]
    data = np.stack([2 * unit + noise, np.full(13, np.nan)], 1)
    options = {"prior": Normal(0, 5), "initial_prior": [0, 0], "sigma": 0.1, "solver": solver, "seed": 0}
    with warnings.catch_warnings(action="ignore", category=tt.FitWarning):
        try:
            fit = tt.fit_ode(f, times, data, **options)
        except tt.ConvergenceError as error:
            fit = error.fit
    says_it_is_off = bool(fit.warnings) or not fit.converged
    assert says_it_is_off == (not solver and forcing is not torch.sin)
    variance = 1 / (unit @ unit / 0.01 + 1 / 25)
    mean = variance * unit @ data[:, 0] / 0.01
    if solver:
        sds = 0.1
    elif forcing is torch.sin:
        sds = 0.5
    else:
        sds = 2  # a Gaussian process cannot follow a kink
    assert fit.theta.mean().item() == pytest.approx(mean, abs=sds * variance**0.5)


def test_paths_that_blow_up_are_rejected():
    data = 1 / (1 - 0.18 * TIMES) + 0.3 * NOISE
    fit = tt.fit_ode(
        lambda t, x, theta: theta * x**2, TIMES, data, prior=LogNormal(0, 2), initial_prior=1, sigma=0.3, seed=0
    )
    rate = np.linspace(0.17, 0.19, 2001)
    log_density = stats.lognorm.logpdf(rate, 2) + stats.norm.logpdf(data, 1 / (1 - np.outer(rate, TIMES)), 0.3).sum(1)
    weights = special.softmax(log_density)
    assert fit.theta.mean().item() == pytest.approx(weights @ rate, abs=0.1 * fit.theta.std().item())
    assert fit.sampler.divergences > 0


@pytest.mark.parametrize("solver", [True, False])
@pytest.mark.parametrize(("origin", "second", "metre"), [(1900, 1, 1), (1.7e9, 86400, 1e-9), (0, 1e-6, 1e12)])
def test_units_and_the_origin_change_nothing(solver, origin, second, metre):
    plain = tt.fit_ode(decay, TIMES, DECAY, prior=LogNormal(0, 1), solver=solver, seed=0)
    other = tt.fit_ode(
        decay, origin + second * TIMES, metre * DECAY, prior=LogNormal(-np.log(second), 1), solver=solver, seed=0
    )
    for ours, theirs in (other.theta * second, plain.theta), (other.sigma / metre, plain.sigma):
        assert ours.mean().item() == pytest.approx(theirs.mean().item(), abs=0.05 * theirs.std().item())
        assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.05)


def test_the_solver_makes_no_false_mode():
    """One Runge-Kutta step between the data would decay as slowly at a rate of 2.1 as the ODE does at 1."""
    times = np.arange(4)
    data = 2 * np.exp(-times) + 0.1 * NOISE[:4]
    fit = tt.fit_ode(decay, times, data, prior=LogNormal(0, 2), initial_prior=2, sigma=0.1, seed=0)
    rate = np.linspace(0.3, 6, 5001)
    log_density = stats.lognorm.logpdf(rate, 2) + stats.norm.logpdf(data, 2 * np.exp(-np.outer(rate, times)), 0.1).sum(
        1
    )
    assert_matches_quadrature(fit.theta, rate, log_density)


@pytest.mark.parametrize("options", [{}, {"solver": False}, {"poster": tt.PosterDensity(0.01), "sigma": 0.1}])
def test_no_tensor_is_made_on_the_default_device(options):
    """On a GPU, such a tensor would be on the wrong device."""
    prior = Gamma(2.0, 2.0)
    state = torch.get_rng_state()

    def short_fit():
        try:
            return tt.fit_ode(decay, TIMES, DECAY, prior=prior, extensions=1, seed=1, device="cpu", **options)
        except tt.ConvergenceError as error:  # further extensions would only repeat the same operations
            return error.fit

    expected = short_fit().theta
    with torch.device("meta"):
        found = short_fit()
        assert found.paths([9.0]).mean.isfinite().all()
    assert torch.equal(found.theta, expected)
    assert torch.equal(torch.get_rng_state(), state)


def test_without_the_solver_the_draws_need_no_solve(monkeypatch):
    monkeypatch.setattr("tasep_torch.ode.solving.solver.Solver.solve", None)
    monkeypatch.setattr("tasep_torch.ode.inference.matching_check._true_points", lambda *_: None)
    with pytest.warns(tt.FitWarning, match="has not been checked"):
        fit = tt.fit_ode(decay, TIMES, DECAY, prior=LogNormal(0, 1), solver=False, chains=2048, seed=0)
    assert fit.theta.shape[0] == 2048
    assert fit.sampler.kernel == "Hamiltonian Monte Carlo"
    assert fit.sampler.solver_steps is None
    assert fit.paths().mean[:, 0].tolist() == pytest.approx(2 * np.exp(-0.7 * TIMES), abs=0.1)


def test_a_proposal_that_is_not_trusted_falls_back_on_crank_nicolson(monkeypatch):
    monkeypatch.setattr("tasep_torch.mcmc.importance_sampling.Pilot.trusted", False)
    times = np.array([0, 1, 2])
    data = np.array([0.1, 0.4, 1.1])
    fit = tt.fit_ode(
        lambda t, x, theta: theta + 0 * x, times, data, prior=Normal(0, 1), initial_prior=0, sigma=0.3, seed=0
    )
    assert fit.sampler.fell_back
    assert "Sampler: t-preconditioned Crank-Nicolson (the fallback)" in repr(fit)
    slope = np.linspace(-1, 2, 3001)
    log_density = stats.norm.logpdf(slope) + stats.norm.logpdf(data, np.outer(slope, times), 0.3).sum(1)
    assert_matches_quadrature(fit.theta, slope, log_density)


def test_a_fit_that_has_not_converged_raises(monkeypatch):
    def stay(self, target, state, random):
        never = torch.zeros_like(state.chains.energy, dtype=torch.bool)
        return state, Info(accepted=never, divergent=never)

    monkeypatch.setattr("tasep_torch.mcmc.hmc.HMC.step", stay)
    with pytest.raises(tt.ConvergenceError, match=r"disagree on .*theta\[0\] \(R-hat") as caught:
        tt.fit_ode(decay, TIMES, DECAY, prior=LogNormal(0, 1), solver=False, extensions=1, seed=0)
    assert "NOT CONVERGED" in repr(caught.value.fit)


@needs_references
@pytest.mark.parametrize("name", [*reference_problems.WELL_IDENTIFIED, "lv3_one_start_sigma0.1"])
def test_reference_posteriors(name):
    problem = reference_problems.load(name)
    errors = reference_problems.errors(problem, reference_problems.fit_ode(problem))
    assert max(errors) < (0.15 if "one_start" in name else 0.1)


@needs_references
@pytest.mark.parametrize("name", reference_problems.WELL_IDENTIFIED)
def test_reference_means_without_the_solver(name):
    problem = reference_problems.load(name)
    assert reference_problems.errors(problem, reference_problems.fit_ode(problem, solver=False))[0] < 0.35


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": lambda t, x, theta: (theta * x)[..., 0]}, "f returned shape.*must return the shape of x"),
        ({"f": lambda t, x, theta: [x]}, "f returned a list"),
        ({"f": lambda t, x, theta: theta[0] * x[0]}, "f returned shape"),
        ({"f": lambda t, x, theta: x * theta[..., 1, None]}, "prior has one entry for each parameter"),
        ({"f": lambda t, x, theta: x * theta[..., :1], "prior": Normal(torch.zeros(2), 1)}, "prior has 2 entries"),
        ({"f": tt.competitive_lotka_volterra(1), "prior": Normal(torch.zeros(3), 1)}, "f has 2 parameters, but prior"),
        ({"f": tt.predator_prey}, "f has 2 states, but the data have 1"),
        ({"f": lambda t, x, theta: theta * x * torch.nan}, "blew up"),
        ({"prior": Poisson(1.0)}, "prior has the support.*continuous"),
        ({"prior": [1.0]}, "nothing unknown"),
        ({"initial_prior": Normal(torch.zeros(3), 1)}, "initial_prior has 3 states, but the data have 1 column"),
        ({"noise": "lognormal", "observations": DECAY - 1}, "log-normal noise needs positive data"),
        ({"noise": "laplace"}, "noise is 'laplace'"),
        ({"sigma": Normal(1, 0.2)}, "sigma can be zero or negative"),
        ({"sigma": 0}, "sigma can be zero"),
        ({"times": TIMES[:2], "observations": DECAY[:2]}, "too few points"),
        ({"observations": DECAY * np.nan}, "too few points"),
        ({"times": TIMES[1:]}, "one time for each row"),
        ({"times": TIMES * np.nan}, "times holds NaN"),
        ({"chains": 100}, "multiple of 32"),
        ({"poster": tt.PosterDensity(0.1)}, "needs sigma as numbers"),
        ({"poster": tt.PosterDensity(-1), "sigma": 1}, "gamma is -1"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        tt.fit_ode(**{"f": decay, "times": TIMES, "observations": DECAY, "prior": LogNormal(0, 1), **change})


@pytest.mark.parametrize(
    "priors",
    [
        {},
        {"initial_prior": LogNormal(0, 1)},
        {"initial_prior": [LogNormal(0, 1)]},
        {"initial_prior": [1.0], "prior": LogNormal(torch.zeros(100_000), 1)},
    ],
    ids=["default", "one", "list", "theta"],
)
def test_too_many_unknowns_are_refused_before_their_priors_are_built(priors, monkeypatch):
    sizes = []
    measure = Unknown._measure

    def counted(self, *arguments):
        sizes.append(self.size)
        assert sum(sizes) < 10
        return measure(self, *arguments)

    monkeypatch.setattr(Unknown, "_measure", counted)
    with pytest.raises(ValueError, match=r"100,00\d unknowns or more.*at most 500"):
        tt.fit_ode(decay, [0, 1, 2], np.ones((100_000, 3, 1)), **{"prior": LogNormal(0, 1)} | priors)


def test_a_forecast_follows_a_forcing_that_is_outside_torch():
    """Such a forcing is compiled from samples, which cover only the data at first."""

    def f(t, x, theta):
        return math.cos(t) - theta * x

    def exact(time, rate):
        return (rate * np.cos(time) + np.sin(time) - rate * np.exp(-rate * time)) / (1 + rate**2)

    times = np.linspace(0, 6, 13)
    data = exact(times, 1) + stats.norm.rvs(scale=1e-3, size=13, random_state=0)
    fit = tt.fit_ode(f, times, data, prior=LogNormal(0, 1), initial_prior=0, sigma=1e-3, switches=[], seed=0)
    for later in 5, 9, 40:
        assert fit.paths([later]).mean.item() == pytest.approx(exact(later, fit.theta.mean().item()), abs=1e-3)


def test_a_last_parameter_that_only_times_a_brief_pulse_is_used():
    def f(t, x, theta):
        return 100 * ((t - theta[..., 1:]).abs() < 0.005) - theta[..., :1] * x

    times = np.arange(8.0)
    data = np.where(times > 2.5, np.exp(-0.5 * (times - 2.5)), 0) + stats.norm.rvs(scale=0.01, size=8, random_state=0)
    fit = tt.fit_ode(f, times, data, prior=[LogNormal(0, 1), Normal(3, 1)], initial_prior=0, sigma=0.01, seed=0)
    assert fit.theta[..., 1].mean().item() == pytest.approx(2.5, abs=4 * fit.theta[..., 1].std().item())
    assert fit.theta[..., 1].std() < 0.05


@pytest.mark.parametrize("family", [Gamma, torch.distributions.InverseGamma])
def test_a_vague_prior_of_the_noise(family):
    """Over the range that matters both are nearly flat in the logarithm, and their far tails underflow."""
    vague = family(torch.tensor(0.01, dtype=torch.float64), 0.01)
    fit = tt.fit_ode(decay, TIMES, DECAY, prior=LogNormal(0, 1), initial_prior=2, sigma=vague, seed=0)
    rate, sigma = np.meshgrid(np.geomspace(0.2, 2.5, 400), np.geomspace(1e-3, 3, 400), indexing="ij")
    paths = 2 * np.exp(-rate[..., None] * TIMES)
    log_density = stats.norm.logpdf(np.ravel(DECAY), paths, sigma[..., None]).sum(-1) + stats.norm.logpdf(np.log(rate))
    log_density += vague.log_prob(torch.from_numpy(sigma)).numpy() + np.log(sigma)
    assert_matches_quadrature(fit.sigma.log(), np.log(sigma[0]), special.logsumexp(log_density, 0))
