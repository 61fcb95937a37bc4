"""Rates of which the data fix only a combination."""

import numpy as np

from tests.oracles.small_odes import Noise, Problem

from .pieces import either, log_uniform, sample_times, wide

COMBINATIONS = {
    "difference": lambda first, second: first - second,
    "sum": lambda first, second: first + second,
    "product": lambda first, second: first * second,
    "ratio": lambda first, second: first / second,
    "series": lambda first, second: first * second / (first + second),
}


def ridge(random):
    """A decay at a rate that is made of two. The posterior is about 10 to 1,000 times longer than it is wide."""
    name = either(random, *COMBINATIONS)
    combine = COMBINATIONS[name]
    return Problem(
        f=lambda t, x, theta: -combine(theta[..., 0:1], theta[..., 1:2]) * x,
        solution=lambda t, first, second, x0: [x0 * np.exp(-combine(first, second) * t)],
        times=sample_times(random, 3),
        theta={"first": wide(random, random.uniform(0.5, 1)), "second": wide(random, random.uniform(0.3, 0.8))},
        initial={"x0": 10.0},
        noise=[Noise("lognormal", log_uniform(random, 0.003, 0.3))],
        first_cells=[300, 300],  # or the thin end of a sum, which runs along an axis, can lie between the nodes
        remark=name,
    )
