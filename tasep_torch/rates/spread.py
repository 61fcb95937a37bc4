"""The shape of an interval: a count's own skewed uncertainty, together with a normal one from everything else."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from .gene import JEFFREYS_READS

_USUAL_LEVEL = 0.9
_WIDEST_DETERMINED = 4  # the ratio of the ends of such an interval. A count needs six reads to be within it.


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


class Spread(NamedTuple):
    """Some waits, and what is known of them. All the arrays have one shape."""

    waits: np.ndarray
    reads: np.ndarray  # that each rests on
    wait_of_a_read: np.ndarray  # by how much one more of them would lengthen it
    other_variance: np.ndarray
    entry_variance: float = 0  # the relative one of a factor on all the rates, whose errors are normal
    fewest_reads: float = 0  # for a wait to count as determined

    @staticmethod
    def normal(waits: np.ndarray, variances: np.ndarray) -> "Spread":
        return Spread(waits, np.ones_like(waits), np.zeros_like(waits), variances)

    def relative_to_entry(self, rate: float, variance: float) -> "Spread":
        return Spread(
            self.waits * rate, self.reads, self.wait_of_a_read * rate, self.other_variance * rate**2, variance
        )

    def rates(self, level: float) -> Interval:
        """Jeffreys's interval for the reads, joined with the normal one by the rule of Zou and Donner (2008)."""
        tail = (1 - level) / 2
        fewer = np.maximum(self.reads - gammaincinv(self.reads + JEFFREYS_READS, tail), 0)
        more = gammaincinv(self.reads + JEFFREYS_READS, 1 - tail) - self.reads
        other = ndtri(tail) * np.sqrt(self.other_variance)
        shortest = self.waits - np.hypot(fewer * self.wait_of_a_read, other)
        longest = self.waits + np.hypot(more * self.wait_of_a_read, other)
        is_bounded = (shortest > 0) & (self.reads >= JEFFREYS_READS)
        fastest = np.divide(1, shortest, out=np.full_like(shortest, np.inf), where=is_bounded)
        rates = 1 / self.waits
        of_entry = ndtri(tail) * np.sqrt(self.entry_variance) * rates
        lower = rates - np.hypot(rates - 1 / longest, of_entry) if self.entry_variance else 1 / longest
        return Interval(np.maximum(lower, 0), rates + np.hypot(fastest - rates, of_entry))

    def is_determined(self) -> np.ndarray:
        lower, upper = self.rates(_USUAL_LEVEL)
        return (upper <= _WIDEST_DETERMINED * lower) & (self.reads >= self.fewest_reads)
