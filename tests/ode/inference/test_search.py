"""The search and its polish, on problems whose modes are known."""

import math
import time

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch.distributions import HalfNormal, LogNormal, Normal, Uniform

import tasep_torch as tt
from tasep_torch.ode.inference.descent import Plan
from tasep_torch.ode.inference.multistart import polish
from tasep_torch.ode.inference.search import _Round
from tests.support.odes import DECAY, TIMES, decay


class Searched(Exception):
    pass


@pytest.fixture
def modes_of(monkeypatch):
    """Takes the arguments of `fit_ode`, and gives θ at each mode, [modes, parameters], and the modes."""

    def stop(posterior, starts, effort, *_):
        posterior, modes = polish(posterior, starts, effort.deadline)
        raise Searched(posterior.unpack(modes.points.T)[1].T.cpu().numpy(), modes)

    def search(*arguments, seed=0, **options):
        with pytest.raises(Searched) as caught:
            tt.fit_ode(*arguments, seed=seed, **options)
        return caught.value.args

    monkeypatch.setattr("tasep_torch.ode.fit.infer", stop)
    return search


def noisy_path(f, times, initial, theta, sd):
    def slope(t, x):
        return f(t, torch.tensor(x), torch.tensor(theta)).numpy()

    path = integrate.solve_ivp(slope, times[[0, -1]], initial, "DOP853", t_eval=times, rtol=1e-9, atol=1e-11).y.T
    return path + stats.norm.rvs(scale=sd, size=path.shape, random_state=0)


def lorenz(t, state, theta):
    x, y, z = state.unbind(-1)
    s, r, b = theta.unbind(-1)
    return torch.stack([s * (y - x), x * (r - z) - y, x * y - b * z], -1)


def rotation(t, x, theta):
    return theta * torch.stack([x[..., 1], -x[..., 0]], -1)


def rotated(times, frequency, sd):
    path = np.stack([np.cos(frequency * times), -np.sin(frequency * times)], 1)
    return path + stats.norm.rvs(scale=sd, size=path.shape, random_state=0)


@pytest.mark.parametrize("seed", range(2))
def test_chaos_does_not_lose_the_true_mode(modes_of, seed):
    times = np.linspace(0, 4, 41)
    truth = [10, 28, 8 / 3]
    data = noisy_path(lorenz, times, [-8, 7, 27], truth, sd=1)
    prior = LogNormal(torch.tensor([8.0, 20, 2]).log(), 0.7)
    theta, _ = modes_of(lorenz, times, data, prior=prior, sigma=1, seed=seed)
    assert theta[0] == pytest.approx(truth, rel=0.1)


def test_more_than_six_aliases_are_found_and_weighed(modes_of):
    times = np.arange(12.0)
    prior = Normal(25, 15)
    theta, modes = modes_of(rotation, times, rotated(times, 1, 0.05), prior=prior, initial_prior=[1, 0], sigma=0.05)
    aliases = 1 + 2 * math.pi * np.arange(-6, 15)
    masses = stats.norm.pdf(aliases, 25, 15) / stats.norm.pdf(aliases, 25, 15).sum()
    weights = modes.log_evidence.softmax(0).cpu().numpy()
    for alias, mass in zip(aliases, masses, strict=True):
        if mass > 0.005:
            assert weights[abs(theta[:, 0] - alias) < 0.1].sum() == pytest.approx(mass, rel=0.05)


def test_the_alias_of_a_cycle_of_four_rates_is_found(modes_of):
    """It fits exactly as well, with all the rates in the same proportion."""
    times = np.arange(14.0)
    truth = [1.5, 1.0, 3.0, 1.0]
    data = noisy_path(tt.predator_prey, times, [2, 1], truth, sd=0.05)
    prior = LogNormal(torch.tensor(truth).log() + 0.7, 1)
    theta, _ = modes_of(tt.predator_prey, times, data, prior=prior, initial_prior=[2, 1], sigma=0.05)
    speeds = (theta / truth).mean(1)
    assert any(abs(speeds - 1) < 0.05)
    assert any(speeds > 3)
    assert theta / speeds[:, None] == pytest.approx(np.broadcast_to(truth, theta.shape), rel=0.1)


def test_a_guess_leads_to_a_mode_that_needs_many_steps(modes_of):
    """The prior's own draws come nowhere near it."""
    times = np.array([0, 0.001, 0.002, 0.004, 0.007, 3])
    data = rotated(times, 800, 1e-3)
    options = {"prior": LogNormal(0, 1), "initial_prior": [1, 0], "sigma": 1e-3}
    theta, _ = modes_of(rotation, times, data, **options, guess=[800.1])
    assert theta[0, 0] == pytest.approx(800, abs=0.01)


def test_no_state_need_be_observed(modes_of):
    def observe(t, x, theta):
        return x.square()

    theta, _ = modes_of(
        decay, TIMES, 4 * np.exp(-1.4 * TIMES), observe=observe, prior=LogNormal(0, 3), sigma=0.01, initial_prior=2
    )
    assert theta[0, 0] == pytest.approx(0.7, abs=0.001)


def test_f_need_not_be_finite_at_the_data(modes_of):
    times = np.linspace(0, 7, 15)
    data = (2 - 0.25 * times) ** 2
    data[-2:] = -0.05
    options = {"prior": Uniform(0.0, 3.0), "initial_prior": 4, "sigma": 0.1}
    theta, _ = modes_of(lambda t, x, theta: -theta * x.sqrt(), times, data, **options)
    assert theta[0, 0] == pytest.approx(0.5, abs=0.01)


def test_a_search_that_is_out_of_time_gives_what_it_has(modes_of, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    _, modes = modes_of(decay, TIMES, DECAY, prior=LogNormal(0, 1), time_limit=1)
    assert modes.energies[0].isfinite()
    assert next(ticks) < 20


def test_data_without_noise_are_refused():
    with pytest.raises(ValueError, match=r"no noise to speak of.*Pass sigma as a number"):
        tt.fit_ode(decay, TIMES, 2 * np.exp(-0.7 * TIMES), prior=LogNormal(0, 1), seed=0)


def test_the_search_allows_the_steps_that_the_prior_needs(modes_of, monkeypatch):
    monkeypatch.setattr("tasep_torch.ode.inference.search._ROUNDS", [_Round(48, 0, Plan(2.5, most_steps=2))] * 2)
    times = np.array([0, 0.1, 0.2, 0.4, 0.7, 9])
    theta, _ = modes_of(rotation, times, rotated(times, 7, 0.01), prior=Uniform(5, 9), initial_prior=[1, 0], sigma=0.01)
    assert theta[0, 0] == pytest.approx(7, abs=0.01)


def test_a_mode_far_in_the_tails_of_the_prior_is_found(modes_of):
    """The isomerisation of alpha-pinene, whose rates are all a million times smaller than the prior's."""

    def pinene(t, x, theta):
        first, _, third, _, fifth = x.unbind(-1)
        a, b, c, d, e = theta.unbind(-1)
        exchange = d * third - e * fifth
        return torch.stack([-(a + b) * first, a * first, b * first - c * third - exchange, c * third, exchange], -1)

    times = np.array([0, 1230, 3060, 4920, 7800, 10680, 15030, 22620, 36420.0])
    truth = [5.9e-5, 3e-5, 2e-5, 2.7e-4, 4e-5]
    data = noisy_path(pinene, times, [100, 0, 0, 0, 0], truth, sd=0.3)
    prior = HalfNormal(torch.full((5,), 10.0))
    theta, _ = modes_of(pinene, times, data, prior=prior, initial_prior=[100, 0, 0, 0, 0], sigma=0.3)
    assert np.log(theta[0]) == pytest.approx(np.log(truth), abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_two_rates_are_found_in_either_order(modes_of, monkeypatch, seed):
    """The outflow of a chain is the same in both, so the prior alone weighs them. One random start must do."""
    monkeypatch.setattr("tasep_torch.ode.inference.search._ROUNDS", [_Round(1, 0, Plan(2.5, most_steps=2000))])

    def chain(t, x, theta):
        first, second = (theta * x).unbind(-1)
        return torch.stack([-first, first - second], -1)

    def outflow(t, x, theta):
        return (theta * x)[..., 1]

    times = np.linspace(0, 6, 13)
    data = 3 * 0.5 / (3 - 0.5) * (np.exp(-0.5 * times) - np.exp(-3 * times))
    prior = LogNormal(torch.tensor([1.0, -1.0]), 1)
    options = {"prior": prior, "initial_prior": [1, 0], "observe": outflow, "sigma": 1e-3}
    theta, modes = modes_of(chain, times, data, **options, guess=[3, 0.5], seed=seed)
    assert theta == pytest.approx(np.array([[3, 0.5], [0.5, 3]]), rel=0.01)
    assert -modes.log_evidence.diff().item() == pytest.approx(2 * math.log(3 / 0.5), abs=0.01)
