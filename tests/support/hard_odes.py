"""ODEs that solvers get wrong, with their exact solutions."""

import math
from typing import NamedTuple

import numpy as np
import torch

from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.events import Dose
from tasep_torch.ode.solving.solver import Solver


class Problem(NamedTuple):
    f: object
    times: list
    initial: list
    theta: list
    exact: object = None  # at the last time
    doses: tuple = ()
    origin: float = 0.0


def solve(problem, tolerance, thetas=None, device="cpu"):
    """For the problem's own θ, or for thetas [parameters, paths]."""

    def tensor(values):
        return torch.as_tensor(values, dtype=torch.float64, device=device)

    theta = tensor(problem.theta)
    thetas = theta[:, None] if thetas is None else tensor(thetas)
    initial = tensor(problem.initial)
    dynamics = Dynamics(problem.f, problem.origin, problem.doses)
    solver = Solver.of(dynamics, tensor(problem.times), initial, theta, tolerance)
    assert solver.obstacle is None
    series = max(len(problem.doses), 1)
    return solver.solve(initial[:, None, None].expand(-1, series, thetas.shape[1]), thetas)


def robertson(t, x, k):
    first = k[..., 0] * x[..., 0]
    second = k[..., 1] * x[..., 1] ** 2
    third = k[..., 2] * x[..., 1] * x[..., 2]
    return torch.stack([third - first, first - second - third, second], -1)


def absorption(t, x, k):
    return torch.stack([-k[..., 0] * x[..., 0], k[..., 0] * x[..., 0] - x[..., 1]], -1)


def _clocked_pulse(t, x, k):
    clock = x[..., 0]
    return torch.stack([torch.ones_like(clock), k[..., 0] * ((clock > 30) & (clock < 30.25))], -1)


def _cancelling(t, x, k):
    """The second slope is zero but for rounding."""
    first = x[..., 0]
    return torch.stack([-k[..., 0] * first, first * 0.1 + first * 0.2 - first * 0.3], -1)


def _cancelled_pole(t, x, k):
    """The fraction is 0 / 0 on the way."""
    voltage = x[..., 0]
    return torch.stack([k[..., 0], (2 * voltage).sin() / (2 * voltage.sin())], -1)


def _gate(t, x, k):
    """The two fractions differ by the voltage."""
    voltage = x[..., 0]
    return torch.stack([k[..., 0], 2 * (voltage / (1 - (-voltage).exp()) - voltage / voltage.expm1())], -1)


def _resurgence(t, x, k):
    return k * (t - 10) * x


def _infused(start, stop, rate=0.04, end=72):
    return (math.exp(-rate * (end - stop)) - math.exp(-rate * (end - start))) / rate


def _input(g, theta, area, end=72, origin=0.0):
    """dx/dt = g(t, θ), from zero."""
    return Problem(lambda t, x, k: g(t, k) + 0 * x, [0, end], [0], [theta], [area], origin=origin)


EPOCH = 1.7e9
ROBERTSON = Problem(robertson, [0, *np.logspace(-3, 5, 9)], [1, 0, 0], [0.04, 3e7, 1e4])

PROBLEMS = {
    "an infusion": Problem(
        lambda t, x, k: ((t >= 31) & (t < 31.5)) * 1.0 - k * x, [0, 72], [0], [0.04], [_infused(31, 31.5)]
    ),
    "daily infusions": Problem(
        lambda t, x, k: ((t + 24) % 24 < 0.5) * 1.0 - k * x,
        [0, 24, 72],
        [0],
        [0.04],
        [sum(_infused(day, day + 0.5) for day in (0, 24, 48))],
    ),
    "a lag that is a parameter": _input(lambda t, lag: ((t - lag).abs() < 1e-3).double(), 17.3, 2e-3),
    "a root after a lag": _input(lambda t, lag: torch.where(t > lag, (t - lag).sqrt(), 0), 8, 2 / 3 * 64**1.5),
    "a root before a switch": _input(lambda t, end: torch.where(t < end, (end - t).sqrt(), 0), 9, 18),
    "a countdown": _input(lambda t, k: (k - t).floor().clamp(min=0), 10, 45),
    "a narrow Gaussian": _input(lambda t, width: torch.exp(-(((t - 30) / width) ** 2)), 0.01, 0.01 * math.pi**0.5),
    "a smooth pulse": _input(lambda t, k: torch.sigmoid(k * (t - 30)) * torch.sigmoid(k * (30.5 - t)), 1e3, 0.5),
    "the tips of a sine": _input(lambda t, level: (t.sin() > level).double(), 0.999, 24 * math.acos(0.999)),
    "a dip of a parabola": _input(lambda t, k: (t * t - 60 * t + k < 0).double(), 899.99, 0.2),
    "a pulse in epoch seconds": _input(
        lambda t, k: k * ((t - EPOCH) % 3600 < 60), 1, 60 * 24, end=86_400, origin=EPOCH
    ),
    "a high power from zero": _input(lambda t, k: k * t**7, 1, 32, end=2),
    "a high power of a difference": _input(lambda t, k: (t - k) ** 12, 1000, 2 / 13, end=2, origin=999),
    "a pole at the start": _input(lambda t, k: k / t.sqrt(), 1, 4, end=4),
    "a clock among the states": Problem(_clocked_pulse, [0, 72], [0, 0], [1], [72, 0.25]),
    "elimination at a fixed rate": Problem(lambda t, x, k: (x > 0.25) * -k, [0, 3], [1], [1], [0.25]),
    "saturated elimination": Problem(lambda t, x, k: -x / (k + x), [0, 3], [1], [1e-6], [0]),
    "elimination that is saturated almost to the end": Problem(
        lambda t, x, k: -3e3 * x / (k + x), [0, 50], [1], [1e-14], [0]
    ),
    "a gate's rate through 0 / 0": Problem(_gate, [0, 3], [-1, 0], [1], [2, 3]),
    "a singularity that cancels": Problem(_cancelled_pole, [0, 3], [-1, 0], [1], [2, math.sin(2) + math.sin(1)]),
    "a transient too fast for the clock": Problem(
        absorption, [0, 2], [0, 0], [1e18], [0, math.exp(-1.5)], doses=([Dose(0.5, 0, 1.0)],)
    ),
    "a fast state that tracks an input": Problem(
        lambda t, x, k: -k * (x - t.cos()) - t.sin(), [0, 100], [1], [1e6], [math.cos(100)]
    ),
    "a slope of rounding errors": Problem(_cancelling, [0, 2], [1, 0], [1], [math.exp(-2), 0]),
    "a fall to 1e-18 and back": Problem(_resurgence, [0, 20], [1], [0.83], [1]),
    "a chain of twelve compartments": Problem(
        lambda t, x, k: k * (torch.nn.functional.pad(x[..., :-1], (1, 0)) - x),
        [0, 10],
        [1] + [0] * 11,
        [1],
        [math.exp(-10) * 10**stage / math.factorial(stage) for stage in range(12)],
    ),
}
