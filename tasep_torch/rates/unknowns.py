"""What a search varies: the waits of one gene, or the waits of labels and the entry rates of the genes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .gene import Gene
from .stays import mean_field_waits, window_sums

SHORTEST_WAIT = 1e-4  # as a share of the mean. A shorter one would change no density by more than that share.
_FULLEST_START = 0.8  # of a window that the data overfill. A start that is nearly jammed would be slow to simulate.


class Unknowns(Protocol):
    """Arrays over the unknowns are flat. Lists have an array [sites] for each gene."""

    genes: Sequence[Gene]
    start: np.ndarray
    lowest: np.ndarray

    def waits(self, values: np.ndarray) -> list[np.ndarray]: ...

    def gradient(self, values: np.ndarray, on_waits: Sequence[np.ndarray]) -> np.ndarray: ...

    def curvature(self, values: np.ndarray, of_waits: Sequence[np.ndarray]) -> np.ndarray:
        """The diagonal of a loss's second derivatives, where those of the waits have this diagonal and no more."""


class FreeWaits:
    """Each site of one gene has a wait of its own."""

    def __init__(self, gene: Gene) -> None:
        self.genes: Sequence[Gene] = [gene]
        guess = _first_guess(gene)
        self.lowest = np.full_like(guess, SHORTEST_WAIT * guess.mean())
        self.start = np.maximum(guess, self.lowest)

    def waits(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    def gradient(self, values: np.ndarray, on_waits: Sequence[np.ndarray]) -> np.ndarray:
        return on_waits[0]

    def curvature(self, values: np.ndarray, of_waits: Sequence[np.ndarray]) -> np.ndarray:
        return of_waits[0]


class TiedWaits:
    """The unknowns are each label's wait, and then the logarithm of each gene's entry rate, in one unit of time.

    That unit is arbitrary. It starts as the mean wait of all the sites.

    Attributes:
        labels: For each gene, the number of each site's label.
        frequencies: [labels], each one's share of all the sites.
    """

    def __init__(self, genes: Sequence[Gene], labels: Sequence[np.ndarray]) -> None:
        self.genes = genes
        self.labels = labels
        self._all_labels = np.concatenate(labels)
        self.frequencies = np.bincount(self._all_labels) / len(self._all_labels)
        self._label_count = len(self.frequencies)
        guesses = [_first_guess(gene) for gene in genes]
        reads = self.by_label([gene.reads for gene in genes])
        label_waits = reads / self.by_label([np.full_like(gene.density, gene.reads.mean()) for gene in genes])
        label_waits = np.maximum(label_waits, SHORTEST_WAIT)
        entry_rates = [guess.sum() / label_waits[own].sum() for guess, own in zip(guesses, labels, strict=True)]
        self.start = np.concatenate([label_waits, np.log(entry_rates)])
        self.lowest = np.concatenate([np.full(self._label_count, SHORTEST_WAIT), np.full(len(genes), -np.inf)])

    def label_waits(self, values: np.ndarray) -> np.ndarray:
        return values[: self._label_count]

    def entry_rates(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values[self._label_count :])

    def waits(self, values: np.ndarray) -> list[np.ndarray]:
        return [rate * values[own] for rate, own in zip(self.entry_rates(values), self.labels, strict=True)]

    def gradient(self, values: np.ndarray, on_waits: Sequence[np.ndarray]) -> np.ndarray:
        return self._chained(values, on_waits, power=1)

    def curvature(self, values: np.ndarray, of_waits: Sequence[np.ndarray]) -> np.ndarray:
        return self._chained(values, of_waits, power=2)

    def _chained(self, values: np.ndarray, of_waits: Sequence[np.ndarray], power: int) -> np.ndarray:
        """Sums over the sites, each times a power of its wait's derivative."""
        rates = self.entry_rates(values)
        of_labels = self.by_label([rate**power * each for rate, each in zip(rates, of_waits, strict=True)])
        of_entries = [waits**power @ each for waits, each in zip(self.waits(values), of_waits, strict=True)]
        return np.concatenate([of_labels, of_entries])

    def by_label(self, of_sites: Sequence[np.ndarray]) -> np.ndarray:
        return np.bincount(self._all_labels, np.concatenate(of_sites))


def _first_guess(gene: Gene) -> np.ndarray:
    """The mean-field waits, once each site has been thinned as much as the most overfilled window that holds it."""
    size = min(gene.particle_size, len(gene.density))
    sums = window_sums(gene.density, size)
    overfill = np.where(sums >= 1, sums / _FULLEST_START, 1)
    thinning = sliding_window_view(np.pad(overfill, (size - 1, 0), mode="edge"), size).max(1)
    return mean_field_waits(gene.density / thinning, size)
