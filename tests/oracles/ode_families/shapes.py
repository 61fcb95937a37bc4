"""Posteriors of awkward shapes: several modes, curved ridges, a cliff and a ring."""

import numpy as np
import torch

from tests.oracles.small_odes import Noise, Problem, Unknown

from . import pieces
from .pieces import either, from_zero, log_normal, log_uniform, normal_noise, perhaps_wide, sample_times, wide

# Over 20 noise sds above any data. The quadrature needs a finite likelihood to see a peak that is next to a cliff.
AS_GOOD_AS_INFINITE = 1e7


def flip_flop(random):
    """The rates of absorption and elimination can swap, if the dose changes to suit. Only the priors weigh the two."""
    times = 24 * np.geomspace(0.02, 1, random.integers(8, 13))
    return Problem(
        f=pieces.absorption,
        solution=lambda t, ka, ke, gut, blood: [None, gut * pieces.bateman(t, ka, ke)],
        times=times,
        theta={
            "ka": Unknown(log_uniform(random, 0.5, 2), "LogNormal", (-0.7, either(random, 1.0, 1.5, 2.0))),
            "ke": Unknown(log_uniform(random, 0.08, 0.2), "LogNormal", (-1.6, either(random, 1.0, 1.5, 2.0))),
        },
        initial={"gut": Unknown(10.0, "LogNormal", (random.uniform(2, 4), 1.5)), "blood": 0.0},
        noise=[None, Noise("normal", log_uniform(random, 0.15, 0.6))],
    )


def logistic(random):
    """The data may end before growth slows, and then they only bound the capacity from below."""
    times = sample_times(random, 10)
    noise = [pieces.log_normal_noise(random, may_be_unknown=False), normal_noise(random, 30, times, False)]
    return Problem(
        f=pieces.logistic_growth,
        solution=lambda t, rate, capacity, x0: [1 / (np.exp(-rate * t) / x0 - np.expm1(-rate * t) / capacity)],
        times=times,
        theta={"rate": wide(random, log_uniform(random, 0.25, 1.5)), "capacity": wide(random, 100.0)},
        initial={"x0": either(random, 2.0, log_normal(random, 2.0, 1.0))},
        noise=[either(random, *noise)],
    )


def blow_up(random):
    """Much of the prior reaches infinity before the last sample, and the truth does so soon after."""

    def solution(t, k, x0):
        return [1 / np.maximum(1 / x0 - k * t, 1 / AS_GOOD_AS_INFINITE)]

    times = from_zero(sample_times(random, 1))
    start = perhaps_wide(random, 1.0)
    noises = [Noise("lognormal", log_uniform(random, 0.1, 0.5))]
    if not isinstance(start, Unknown):  # with both unknown, normal noise leaves too thin a ridge for the quadrature
        noises.append(normal_noise(random, 5, times))
    return Problem(
        f=lambda t, x, theta: theta * x**2,
        solution=solution,
        times=times,
        theta={"k": wide(random, 1 - log_uniform(random, 0.03, 0.5))},
        initial={"x0": start},
        noise=[either(random, *noises)],
    )


def oscillator(random):
    """So few samples that other frequencies fit too. Even samples have exact aliases."""

    def f(t, x, theta):
        return theta * torch.stack([x[..., 1], -x[..., 0]], dim=-1)

    def solution(t, frequency, x0, v0):
        return [x0 * np.cos(frequency * t) + v0 * np.sin(frequency * t), None]

    velocity = either(random, 0.5, pieces.normal(random, 0.5, 1.0))
    return Problem(
        f=f,
        solution=solution,
        times=sample_times(random, random.uniform(8, 20), fewest=6, most=12),
        theta={"frequency": Unknown(random.uniform(1, 5), "Uniform", (0.2, 6.0))},
        initial={"x0": pieces.normal(random, 2.0, 2.0), "v0": velocity},
        noise=[Noise("normal", log_uniform(random, 0.15, 0.8)), None],
        first_cells=[300, 4, 4] if isinstance(velocity, Unknown) else [600, 12],
    )


def ring(random):
    """The data fix only a² + b²."""

    def f(t, x, theta):
        return -theta.square().sum(-1, keepdim=True) * x

    times = sample_times(random, 4)
    angle = random.uniform(0, 2 * np.pi)
    return Problem(
        f=f,
        solution=lambda t, a, b, x0: [x0 * np.exp(-(a**2 + b**2) * t)],
        times=times,
        theta={
            "a": Unknown(0.8 * np.cos(angle), "Normal", (either(random, 0.0, 0.5), 1.0)),
            "b": Unknown(0.8 * np.sin(angle), "Normal", (0.0, 1.0)),
        },
        initial={"x0": 10.0},
        noise=[normal_noise(random, 10, times, may_be_unknown=False)],
    )
