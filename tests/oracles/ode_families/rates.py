"""Rates under wide priors, fast rates, and stiffness."""

import numpy as np
import torch
from scipy import special

from tests.oracles.small_odes import Problem

from . import pieces
from .pieces import either, from_zero, log_normal_noise, log_uniform, normal_noise, perhaps_wide, sample_times, wide


def _exponential(t, k, x0):
    return [x0 * np.exp(-k * t)]


def decay(random):
    """A step that is too long for a fast rate can mimic a slow decay, and so make a false mode."""
    times = from_zero(sample_times(random, 5))
    return Problem(
        f=pieces.first_order_loss,
        solution=_exponential,
        times=times,
        theta={"k": wide(random, log_uniform(random, 0.2, 3))},
        initial={"x0": either(random, 10.0, pieces.normal(random, 10.0, 3.0), wide(random, 10.0))},
        noise=[normal_noise(random, 10, times)],
    )


def decades(random):
    """A fall or a rise through up to 15 powers of ten, whose smallest values count as much as its largest."""
    rate = np.log(10) * random.uniform(4, 15) / 10
    return Problem(
        f=pieces.first_order_loss,
        solution=_exponential,
        times=from_zero(sample_times(random, 10)),
        theta={"k": either(random, wide(random, rate), wide(random, rate), pieces.normal(random, -rate, rate))},
        initial={"x0": perhaps_wide(random, 1.0)},
        noise=[log_normal_noise(random)],
    )


def fast_absorption(random):
    """The dose is absorbed before the first sample, so the likelihood is flat towards fast rates."""
    times = sample_times(random, 24, most=12)
    return Problem(
        f=pieces.absorption,
        solution=lambda t, ka, ke, gut, blood: [None, gut * pieces.bateman(t, ka, ke)],
        times=times,
        theta={"ka": wide(random, log_uniform(random, 2, 1000) / times[0]), "ke": perhaps_wide(random, 0.1)},
        initial={"gut": 10.0, "blood": 0.0},
        noise=[None, normal_noise(random, 10, times)],
    )


def stiff_exchange(random):
    """Two forms interconvert up to a million times faster than they are sampled, and the second is slowly lost."""

    def f(t, x, theta):
        flow = theta[..., 0] * (x[..., 0] - theta[..., 1] * x[..., 1])
        return torch.stack([-flow, flow - theta[..., 2] * x[..., 1]], dim=-1)

    def solution(t, speed, ratio, loss, free, bound):
        gap = np.sqrt((speed * (1 + ratio) - loss) ** 2 + 4 * speed * ratio * loss)
        fast = (speed * (1 + ratio) + loss + gap) / 2
        slow = speed * loss / fast
        passed = pieces.bateman(t, fast, slow) / fast
        return [free * (np.exp(-fast * t) + (fast - speed) * passed), free * speed * passed]

    times = sample_times(random, 10)
    speed = log_uniform(random, 1e2, 1e6) / times[0]
    return Problem(
        f=f,
        solution=solution,
        times=times,
        theta={
            "speed": either(random, speed, pieces.log_normal(random, speed, either(random, 1.0, 2.0))),
            "ratio": wide(random, log_uniform(random, 0.3, 3)),
            "loss": wide(random, log_uniform(random, 0.2, 1)),
        },
        initial={"free": 1.0, "bound": 0.0},
        noise=[log_normal_noise(random, may_be_unknown=False), log_normal_noise(random, may_be_unknown=False)],
    )


def stiff_tracking(random):
    """A state follows a slow forcing closely, as in Prothero and Robinson's test of stiff solvers."""

    def f(t, x, theta):
        return theta[..., 0:1] * (theta[..., 1:2] * torch.sin(t) - x)

    def solution(t, k, height, x0):
        return [x0 * np.exp(-k * t) + height * k / (1 + k**2) * (k * np.sin(t) - np.cos(t) + np.exp(-k * t))]

    times = sample_times(random, 10, fewest=10)
    return Problem(
        f=f,
        solution=solution,
        times=times,
        theta={"k": wide(random, log_uniform(random, 3, 1e6) / times[0]), "height": pieces.normal(random, 2.0, 3.0)},
        initial={"x0": 1.0},
        noise=[normal_noise(random, 2, times)],
    )


def michaelis_menten(random):
    """Saturated elimination. It turns stiff as the substrate runs out, and has a pole just below zero."""

    def f(t, x, theta):
        return -theta[..., 0:1] * x / (theta[..., 1:2] + x)

    def solution(t, most, half, x0):
        return [half * special.wrightomega(np.log(x0 / half) + (x0 - most * t) / half)]

    times = sample_times(random, 10, fewest=10)
    half = log_uniform(random, 0.01, 3)
    return Problem(
        f=f,
        solution=solution,
        times=times,
        theta={"most": wide(random, random.uniform(1.2, 2.5)), "half": wide(random, half)},
        initial={"x0": 10.0},
        noise=[normal_noise(random, 5, times, may_be_unknown=False)],
    )
