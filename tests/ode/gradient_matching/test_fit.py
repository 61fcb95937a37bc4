"""`fit_ode(solver=False)` against the true posterior, by quadrature over ODEs that have closed solutions.

Gradient matching is an approximation. So the tolerances here state how good it is, and lie far above the Monte Carlo
error of 0.025 sd.
"""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.distributions import LogNormal

import tasep_torch as tt


class Comparison(NamedTuple):
    """Of each parameter's logarithm."""

    bias: np.ndarray  # in true sds
    width_ratio: np.ndarray


def compare_with_quadrature(f, solution, times, truth, initial, sigma, seed=0):
    """Draw data from `solution(time, *theta)`, a list of states, and fit them under a standard log-normal prior."""
    exact_path = np.array([solution(time, *truth) for time in times])
    data = exact_path + sigma * np.random.default_rng(seed).standard_normal(exact_path.shape)
    prior = LogNormal(torch.zeros(len(truth)), 1)
    fit = tt.fit_ode(f, times, data, prior=prior, initial_prior=initial, sigma=sigma, solver=False, seed=seed)
    draws = fit.theta.log().flatten(0, 1).cpu().numpy()

    log_theta = np.stack(np.meshgrid(*[np.log(value) + np.linspace(-1.2, 1.2, 201) for value in truth]))
    log_density = stats.norm.logpdf(log_theta).sum(0)
    for time, observed in zip(times, data, strict=True):
        for value, state in zip(observed, solution(time, *np.exp(log_theta)), strict=True):
            log_density -= ((value - state) / sigma) ** 2 / 2
    weights = special.softmax(log_density).ravel()
    points = log_theta.reshape(len(truth), -1).T
    mean = weights @ points
    sd = np.sqrt(weights @ (points - mean) ** 2)
    return Comparison(bias=(draws.mean(0) - mean) / sd, width_ratio=draws.std(0) / sd)


def compare_logistic_growth(start, sigma, seed):
    """Its div f = rate (1 − 2 x / capacity) changes sign along the path."""

    def solution(time, rate, capacity):
        return [capacity / (1 + (capacity / start - 1) * np.exp(-rate * time))]

    logistic = tt.competitive_lotka_volterra(1)
    return compare_with_quadrature(logistic, solution, np.linspace(0, 8, 17), [1, 2], start, sigma, seed)


@pytest.mark.parametrize("seed", [0, 1])
def test_noisy_logistic_growth_has_the_true_mean_and_width(seed):
    # Without the term ½ ∫ div f dt, the rate is too low by 0.5 to 0.7 sd.
    bias, width_ratio = compare_logistic_growth(start=0.3, sigma=0.25, seed=seed)
    np.testing.assert_allclose(bias, 0, atol=0.2)
    np.testing.assert_allclose(width_ratio, 1, atol=0.12)


def test_the_slack_widens_a_rate_that_a_small_known_start_pins():
    bias, width_ratio = compare_logistic_growth(start=0.1, sigma=0.1, seed=0)
    np.testing.assert_allclose(bias, 0, atol=0.2)
    assert 1 < width_ratio[0] < 1.7
    assert width_ratio[1] == pytest.approx(1, abs=0.12)


def compare_stiff_pair(fast_rate, fast_start):
    """A slow state decays from 2 at an unknown rate, and a fast state follows it."""

    def f(t, x, theta):
        slow, fast = x.unbind(-1)
        return torch.stack([-theta[..., 0] * slow, fast_rate * (slow - fast)], -1)

    def solution(time, rate):
        slow = 2 * np.exp(-rate * time)
        gain = fast_rate / (fast_rate - rate)
        return [slow, gain * slow + (fast_start - 2 * gain) * np.exp(-fast_rate * time)]

    return compare_with_quadrature(f, solution, np.linspace(0, 5, 16), [0.7], [2, fast_start], sigma=0.1)


def test_a_stiff_system_that_starts_on_its_slow_manifold():
    bias, width_ratio = compare_stiff_pair(fast_rate=1000, fast_start=2)
    np.testing.assert_allclose(bias, 0, atol=0.3)
    np.testing.assert_allclose(width_ratio, 1, atol=0.2)


def test_a_transient_that_is_shorter_than_the_grids_step_is_found_out():
    with pytest.raises(tt.ConvergenceError, match=r"far from the true posterior.*Leave out solver=False") as raised:
        compare_stiff_pair(fast_rate=1000, fast_start=0)
    assert not raised.value.fit.converged
