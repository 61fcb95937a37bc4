"""The systems whose solves are timed, and how a solver is held to one accuracy on them.

Each system's slopes are plain arithmetic on a sequence of states, so one function serves torch, JAX and SciPy.
"""

import functools
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.integrate import solve_ivp

from tasep_torch.cli.bench.timing import time_once

MOST_ERROR = 1e-4  # of each state's peak
CHECKED_PATHS = 32  # the first of a batch
SPREAD = 0.1  # of log θ across a batch
TOLERANCES = np.logspace(-2, -9, 15)
BATCHES = {"cpu": [256, 4096, 32_768], "cuda": [4096, 65_536, 524_288]}
LEAST_GAIN = 1.25  # in rate from one batch size to the next. With less, there is little overhead left to hide.
REPEATS = 3


def lotka_volterra(x, theta):
    r1, r2, r3, eta1, eta2, eta3, a12, a13, a21, a23, a31, a32 = theta
    return [
        r1 * x[0] * (1 - (x[0] + a12 * x[1] + a13 * x[2]) / eta1),
        r2 * x[1] * (1 - (x[1] + a21 * x[0] + a23 * x[2]) / eta2),
        r3 * x[2] * (1 - (x[2] + a31 * x[0] + a32 * x[1]) / eta3),
    ]


def fitzhugh_nagumo(x, theta):
    voltage, recovery = x
    a, b, c = theta
    return [c * (voltage - voltage**3 / 3 + recovery), -(voltage - a + b * recovery) / c]


def robertson(x, theta):
    first = theta[0] * x[0] - theta[2] * x[1] * x[2]
    second = theta[1] * x[1] ** 2
    return [-first, first - second, second]


class System(NamedTuple):
    slopes: Callable
    times: np.ndarray
    initial: list[float]
    typical_theta: list[float]
    is_stiff: bool = False

    def f(self, t, x, theta):
        return torch.stack(self.slopes(x.unbind(-1), theta.unbind(-1)), dim=-1)

    def theta(self, batch):
        """[batch, parameters]. A larger batch begins with a smaller one."""
        return self.typical_theta * np.random.default_rng(0).lognormal(0, SPREAD, (batch, len(self.typical_theta)))


EVEN_TIMES = np.linspace(0, 20, 41)
SYSTEMS = {
    "lotka_volterra": System(
        lotka_volterra, EVEN_TIMES, [0.5, 0.3, 0.2], [1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5]
    ),
    "fitzhugh_nagumo": System(fitzhugh_nagumo, EVEN_TIMES, [-1.0, 1.0], [0.2, 0.2, 3]),
    "robertson": System(robertson, np.r_[0, np.logspace(-3, 5, 25)], [1.0, 0.0, 0.0], [0.04, 3e7, 1e4], is_stiff=True),
}


class Rate(NamedTuple):
    solves_per_s: float
    batch: int
    tolerance: float
    error: float

    def __str__(self):
        return f"batch {self.batch:,}, tolerance {self.tolerance:.0e}, error {self.error:.0e}"


@functools.cache
def exact_paths(name):
    """[checked paths, times, states], by SciPy."""
    system = SYSTEMS[name]
    solve = partial(solve_ivp, lambda t, x, theta: system.slopes(x, theta), system.times[[0, -1]], system.initial)
    paths = [
        solve("LSODA", system.times, args=[theta], rtol=1e-10, atol=1e-16).y.T for theta in system.theta(CHECKED_PATHS)
    ]
    return np.array(paths)


def peaks(name):
    """[states]. The peers are told these, to scale their absolute tolerances."""
    return abs(exact_paths(name)).max((0, 1))


def best_rate(name, device, solve, to_device):
    """A solver's rate once compiled, at its best batch size and the loosest tolerance that is accurate enough.

    `solve(theta, tolerance)` gives [batch, times, states], and `to_device` makes its θ from NumPy's.
    """
    clock = time.process_time if device == "cpu" else time.perf_counter
    rates = []
    for batch in BATCHES[device]:
        theta = to_device(SYSTEMS[name].theta(batch))
        # The errors are checked on the same paths in every batch, so a tolerance that has failed is not tried again.
        tolerances = TOLERANCES[TOLERANCES <= rates[-1].tolerance] if rates else TOLERANCES
        tolerance, error = _loosest_tolerance(name, partial(solve, theta), tolerances)
        seconds = min(time_once(partial(solve, theta, tolerance), clock=clock).seconds for _ in range(REPEATS))
        rates.append(Rate(batch / seconds, batch, tolerance, error))
        if len(rates) > 1 and rates[-1].solves_per_s < LEAST_GAIN * rates[-2].solves_per_s:
            break
    return max(rates)


def _loosest_tolerance(name, solve, tolerances):
    for tolerance in tolerances.tolist():
        paths = np.array(solve(tolerance)[:CHECKED_PATHS].tolist())
        error = (abs(paths - exact_paths(name)) / peaks(name)).max()
        if error < MOST_ERROR:
            return tolerance, error
    raise AssertionError(f"In {name}, no tolerance gives an error under {MOST_ERROR}")
