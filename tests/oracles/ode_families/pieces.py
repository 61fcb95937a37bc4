"""Random priors, times and noises, and the formulas that several families share."""

import numpy as np
import torch
from scipy import special

from tests.oracles.small_odes import Noise, Unknown


def log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def either(random, *choices):
    return choices[random.integers(len(choices))]


def log_normal(random, truth, sd):
    """An unknown whose truth is within 1.5 sds of its prior's centre."""
    return Unknown(truth, "LogNormal", (np.log(truth) + sd * random.uniform(-1.5, 1.5), sd))


def normal(random, truth, sd):
    return Unknown(truth, "Normal", (truth + sd * random.uniform(-1.5, 1.5), sd))


def wide(random, truth):
    """A positive unknown under one of the weak priors that people write."""
    return either(
        random,
        log_normal(random, truth, 1.0),
        log_normal(random, truth, 2.0),
        log_normal(random, truth, 3.0),
        Unknown(truth, "Uniform", (0.0, truth * log_uniform(random, 1.5, 100))),
        Unknown(truth, "HalfCauchy", (truth * log_uniform(random, 0.1, 10),)),
        Unknown(truth, "Exponential", (1 / (truth * log_uniform(random, 0.5, 20)),)),
    )


def perhaps_wide(random, truth):
    return either(random, truth, wide(random, truth))


def sample_times(random, span, fewest=6, most=20):
    """Even or uneven times after 0, up to `span`."""
    count = random.integers(fewest, most + 1)
    gaps = either(random, np.ones(count), random.uniform(0.2, 1.8, count))
    return span * gaps.cumsum() / gaps.sum()


def from_zero(times):
    return np.append(0.0, times)


def normal_noise(random, size, times, may_be_unknown=True):
    """One to ten percent of `size`: known, known for each point, or unknown."""
    sigma = size * log_uniform(random, 0.01, 0.1)
    choices = [sigma, sigma * np.exp(random.uniform(-1, 1, len(times)))]
    if may_be_unknown:
        choices += [wide(random, sigma), Unknown(sigma, "HalfNormal", (3 * sigma,))]
    return Noise("normal", either(random, *choices))


def log_normal_noise(random, may_be_unknown=True):
    sigma = log_uniform(random, 0.03, 0.3)
    return Noise("lognormal", perhaps_wide(random, sigma) if may_be_unknown else sigma)


def first_order_loss(t, x, theta):
    return -theta * x


def absorption(t, x, theta):
    """From the gut to the blood, and out."""
    absorbed = theta[..., 0] * x[..., 0]
    return torch.stack([-absorbed, absorbed - theta[..., 1] * x[..., 1]], dim=-1)


def bateman(t, first, second):
    """The share of a dose that has left one compartment at the rate `first`, and not yet the next at `second`."""
    return first * t * np.exp(-np.minimum(first, second) * t) * special.exprel(-abs(first - second) * t)


def infused(t, loss, start, end):
    """What is left of an inflow of 1 from `start` to `end`."""
    duration = np.clip(t - start, 0, end - start)
    return duration * special.exprel(-loss * duration) * np.exp(-loss * np.maximum(t - end, 0))


def logistic_growth(t, x, theta):
    return theta[..., 0:1] * x * (1 - x / theta[..., 1:2])
