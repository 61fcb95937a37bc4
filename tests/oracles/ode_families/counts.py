"""Counts, with many zeros among them."""

import numpy as np
import torch
from scipy import special

from tests.oracles.small_odes import Noise, Problem, Unknown

from . import pieces
from .pieces import either, from_zero, log_uniform, perhaps_wide, sample_times, wide


def _count_noise(random):
    dispersion = log_uniform(random, 0.03, 0.5)
    return either(
        random,
        Noise("poisson"),
        Noise("poisson"),
        Noise("negative_binomial", dispersion),
        Noise("negative_binomial", Unknown(dispersion, "Exponential", (3.0,))),
        Noise("negative_binomial", wide(random, dispersion)),
    )


def dying_out(random):
    start = log_uniform(random, 5, 5000)
    return Problem(
        f=pieces.first_order_loss,
        solution=lambda t, k, x0: [x0 * np.exp(-k * t)],
        times=from_zero(sample_times(random, 10, fewest=8)),
        theta={"k": wide(random, np.log(start) * random.uniform(0.1, 0.3))},
        initial={"x0": perhaps_wide(random, start)},
        noise=[_count_noise(random)],
    )


def incidence(random):
    """The new cases between the samples of a logistic epidemic. Late ones are differences of nearly equal states."""

    def observe(t, x, theta):
        return torch.diff(x, dim=-2, prepend=x[..., :1, :])

    def solution(t, rate, size, x0):
        # A difference of logistic curves, as a product that does not cancel.
        earlier = np.append(np.nan, t[:-1])
        odds = x0 / (size - x0)
        reached = special.expit(rate * t + np.log(odds))
        spared = special.expit(-rate * earlier - np.log(odds))
        return [-size * reached * spared * np.expm1(-rate * (t - earlier))]

    size = log_uniform(random, 100, 1e5)
    return Problem(
        f=pieces.logistic_growth,
        solution=solution,
        times=from_zero(sample_times(random, 30, fewest=12)),
        theta={
            "rate": wide(random, np.log(size) / random.uniform(9, 18)),
            "size": either(random, size, Unknown(size, "Uniform", (10.0, size * log_uniform(random, 2, 20)))),
        },
        initial={"x0": 1.0},
        noise=[_count_noise(random)],
        observe=observe,
    )


def mixed_columns(random):
    """One stage is measured with log-normal noise, and the next is counted."""
    return Problem(
        f=pieces.absorption,
        solution=lambda t, k1, k2, first, second: [first * np.exp(-k1 * t), first * pieces.bateman(t, k1, k2)],
        times=sample_times(random, 10),
        theta={"k1": wide(random, log_uniform(random, 0.2, 1)), "k2": wide(random, log_uniform(random, 0.2, 5))},
        initial={"first": log_uniform(random, 20, 500), "second": 0.0},
        noise=[pieces.log_normal_noise(random), Noise("poisson")],
    )
