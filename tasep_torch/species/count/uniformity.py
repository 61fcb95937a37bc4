"""Tests of goodness of fit by the probability integral transform.

If a fit is right, each particle's value of the fitted distribution function is uniform. Here that value is scaled to
[−1, 1], where Legendre's polynomials are orthogonal. A whole number of trials stands for an interval of such values.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import Legendre
from scipy import special

from ..em.search import Maxima
from ..histogram import Histogram

FALSE_ALARM_RATE = 1e-5  # of each test for rough departures

_DEGREES = 6  # of the polynomials in Neyman's smooth test
_SMOOTH_LIMIT = 22.5  # χ² with 6 degrees of freedom, at 0.001; fitted parameters make it far rarer than that
_FEWEST_EXPECTED = 5  # particles in a bin of Pearson's test, by the usual rule
_NARROW = 1e-6  # an interval whose integral would lose its digits, and which counts as a point


class Intervals(NamedTuple):
    """The ends of each bin's interval in the fitted distribution, each [sets, bins]."""

    low: np.ndarray
    high: np.ndarray


class _Sample(NamedTuple):
    """The particles that made the commonest number of hops."""

    intervals: Intervals
    counts: np.ndarray  # [sets, bins]
    particles: np.ndarray  # [sets, 1], with the others
    others: np.ndarray  # [sets, 1]


def is_not_uniform(data: Histogram, fit: Maxima, commonest_hops: torch.Tensor) -> torch.Tensor:
    """[sets], whether Neyman's smooth test or Pearson's χ² test rejects the fit.

    Had every particle been followed for the commonest number of hops, their trials would follow the law. The others'
    are unknown, so each gets the benefit of the doubt, and these tests have power only while the others are few.
    """
    counts = data.counts.masked_fill(data.hops != commonest_hops, 0).cpu().numpy()
    particles = data.counts.sum(1, keepdim=True).cpu().numpy()
    others = particles - counts.sum(1, keepdims=True)
    sample = _Sample(fitted_intervals(data, fit, commonest_hops), counts, particles, others)
    rejected = _fails_smooth_test(sample) | _fails_pearsons_test(sample)
    return torch.from_numpy(rejected).to(fit.mix.device)


def _fails_smooth_test(sample: _Sample) -> np.ndarray:
    """Under a uniform distribution, every polynomial has the mean 0."""
    statistic = np.zeros(sample.particles.shape)
    for degree in range(1, _DEGREES + 1):
        total = (sample.counts * mean_legendre(degree, sample.intervals)).sum(1, keepdims=True)
        highest_value = math.sqrt(2 * degree + 1)
        departure = np.abs(total) - sample.others * highest_value
        statistic += departure.clip(min=0) ** 2 / sample.particles
    return statistic[:, 0] > _SMOOTH_LIMIT


def _fails_pearsons_test(sample: _Sample) -> np.ndarray:
    """It sees the rough departures that a smooth test cannot. A time has no probability, so no bin of times counts."""
    expected = sample.particles * (sample.intervals.high - sample.intervals.low) / 2
    counted = (expected > _FEWEST_EXPECTED) & (sample.counts > 0)
    departure = np.where(counted, np.abs(sample.counts - expected) - sample.others, 0).clip(min=0)
    statistic = (departure**2 / np.maximum(expected, 1)).sum(1)
    degrees_of_freedom = counted.sum(1) + 1
    return statistic > special.chdtri(degrees_of_freedom, FALSE_ALARM_RATE)


def fitted_intervals(data: Histogram, fit: Maxima, hops: torch.Tensor) -> Intervals:
    """Where each bin's failures lie in the fitted distribution for these hops, which are [sets, 1] or [sets, bins]."""
    fewer, no_more = data.law.cdf(
        hops=hops[:, None].clamp(min=1).cpu().numpy(),
        failures=data.failures[:, None].cpu().numpy(),
        odds=fit.odds[..., None].cpu().numpy(),
    )
    mix = fit.mix[..., None].cpu().numpy()
    return Intervals(low=2 * (mix * fewer).sum(1) - 1, high=2 * (mix * no_more).sum(1) - 1)


def mean_legendre(degree: int, intervals: Intervals) -> np.ndarray:
    """The mean of the orthonormal Legendre polynomial over each interval."""
    polynomial = Legendre.basis(degree) * math.sqrt(2 * degree + 1)
    integral = polynomial.integ()
    width = intervals.high - intervals.low
    mean = (integral(intervals.high) - integral(intervals.low)) / np.maximum(width, _NARROW)
    return np.where(width > _NARROW, mean, polynomial(intervals.low))
