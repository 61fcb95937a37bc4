"""How well a profile determines waits that are all free: a parametric bootstrap.

Each draw of new reads is matched by steps of the mean-field inverse, which runs of the true process correct. A few
dozen draws would give rough quantiles, so they only tell how a wait follows its own reads, and what variance is left.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from ..core.random import REDRAW_STREAMS
from .fitted import Fitted
from .gene import JEFFREYS_READS
from .lanes import Lanes
from .spread import Interval, Spread
from .stays import density_of, mean_field_waits

_DRAWS = 31  # with the fit itself they fill a vector
_STEPS = 2
# Where the mean site has few reads, those with enough for a narrow interval are mostly the lucky ones.
_SPARSE = 5
_BEYOND_LUCK = 20


def current_interval(fitted: Fitted, level: float) -> Interval:
    """The current is the share of time that the first sites are all empty, so their share of the reads decides it."""
    gene = fitted.gene
    first = gene.reads[: gene.particle_size].sum()
    others = gene.reads[gene.particle_size :].sum()
    shares = betaincinv(first + JEFFREYS_READS, others + JEFFREYS_READS, [(1 + level) / 2, (1 - level) / 2])
    lower, upper = 1 - gene.density.sum() * shares
    return Interval(np.clip(lower, 0, fitted.current), np.maximum(upper, fitted.current))


def free_spreads(fits: Sequence[Fitted], lanes: Lanes) -> list[Spread]:
    draws = [_Draws(fitted, lanes.seed) for fitted in fits]
    for _ in range(_STEPS):
        changes = lanes.changes_in_blocking(
            [fitted.waits for fitted in fits], [each.waits for each in draws], [fitted.span for fitted in fits]
        )
        for each, change in zip(draws, changes, strict=True):
            each.step(change)
    return [each.spread() for each in draws]


class _Draws:
    """Arrays are [draws, sites]."""

    def __init__(self, fitted: Fitted, seed: int) -> None:
        gene = fitted.gene
        generator = np.random.default_rng([seed, REDRAW_STREAMS])
        reads = generator.gamma(fitted.density * gene.depth + JEFFREYS_READS, size=(_DRAWS, len(gene.density)))
        self._fitted = fitted
        self._profiles = reads * (fitted.density.sum() / reads.sum(1, keepdims=True))
        self._aims = self._mean_field(self._profiles)
        # Where a draw is emptier than its neighbours allow, the wait that it needs is negative.
        self._needed = fitted.waits + self._aims - self._mean_field(fitted.density)

    def _mean_field(self, density: np.ndarray) -> np.ndarray:
        return mean_field_waits(density, self._fitted.gene.particle_size)

    @property
    def waits(self) -> np.ndarray:
        return np.maximum(self._needed, 0)

    def step(self, change_in_blocking: np.ndarray) -> None:
        stays = self.waits + np.maximum(self._fitted.blocked.times + change_in_blocking, 0)
        self._needed = self.waits + self._aims - self._mean_field(density_of(stays, self._fitted.gene.particle_size))

    def spread(self) -> Spread:
        fitted = self._fitted
        gene = fitted.gene
        changes = self._needed - fitted.waits
        own_changes = (self._profiles - fitted.density) / fitted.current
        slopes = (changes * own_changes).sum(0) / np.maximum(np.square(own_changes).sum(0), np.finfo(float).tiny)
        other_variance = np.square(changes - slopes * own_changes).sum(0) / (_DRAWS - 1) + fitted.blocked.variances
        if not fitted.is_explained:  # then the wait is no surer than the site's fit
            other_variance += np.square((gene.density - fitted.density) / fitted.current)
        given_the_total = np.sqrt(1 - fitted.density / fitted.density.sum())
        wait_of_a_read = np.abs(slopes) * given_the_total / (gene.depth * fitted.current)
        fewest_reads = _BEYOND_LUCK if gene.reads.mean() < _SPARSE else 0
        return Spread(fitted.waits, gene.reads, wait_of_a_read, other_variance, fewest_reads=fewest_reads)
