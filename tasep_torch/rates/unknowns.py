"""What a search varies: the waits of one gene, or the waits of labels and the entry rates of the genes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .fitted import Fitted
from .gene import Gene
from .stays import mean_field_waits, window_sums

SHORTEST_WAIT = 1e-4  # as a share of the mean. A shorter one would change no density by more than that share.
_FULLEST_START = 0.8  # of a window that the data overfill. A start that is nearly jammed would be slow to simulate.


class Unknowns(Protocol):
    """Arrays over the unknowns are flat. Lists have an array [sites] for each gene."""

    genes: Sequence[Gene]
    start: np.ndarray
    lowest: np.ndarray
    has_entries: bool  # among the unknowns, so that the fits need their `entry_slopes`

    def waits(self, values: np.ndarray) -> list[np.ndarray]: ...

    def gradient(self, values: np.ndarray, on_waits: Sequence[np.ndarray]) -> np.ndarray: ...

    def curvature(self, values: np.ndarray, fits: Sequence[Fitted]) -> np.ndarray:
        """About the diagonal of the misfit's second derivatives."""


class FreeWaits:
    """Each site of one gene has a wait of its own."""

    has_entries = False

    def __init__(self, gene: Gene) -> None:
        self.genes: Sequence[Gene] = [gene]
        guess = _first_guess(gene)
        self.lowest = np.full_like(guess, SHORTEST_WAIT * guess.mean())
        self.start = np.maximum(guess, self.lowest)

    def waits(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    def gradient(self, values: np.ndarray, on_waits: Sequence[np.ndarray]) -> np.ndarray:
        return on_waits[0]

    def curvature(self, values: np.ndarray, fits: Sequence[Fitted]) -> np.ndarray:
        return fits[0].curvature()


class TiedWaits:
    """The unknowns are each label's wait, and then each gene's wait to enter, in one unit of time.

    That unit is arbitrary. It starts as about the mean wait of all the sites.

    Attributes:
        labels: For each gene, the number of each site's label.
        frequencies: [labels], each one's share of all the sites.
    """

    has_entries = True

    def __init__(self, genes: Sequence[Gene], labels: Sequence[np.ndarray]) -> None:
        self.genes = genes
        self.labels = labels
        self._all_labels = np.concatenate(labels)
        self.frequencies = np.bincount(self._all_labels) / len(self._all_labels)
        reads = self.by_label([gene.reads for gene in genes])
        label_waits = reads / self.by_label([np.full_like(gene.density, gene.reads.mean()) for gene in genes])
        label_waits = np.maximum(label_waits, SHORTEST_WAIT)
        entry_waits = [
            label_waits[own].sum() / _first_guess(gene).sum() for gene, own in zip(genes, labels, strict=True)
        ]
        self.start = np.maximum(np.concatenate([label_waits, entry_waits]), SHORTEST_WAIT)
        self.lowest = np.full_like(self.start, SHORTEST_WAIT)

    def label_waits(self, values: np.ndarray) -> np.ndarray:
        return values[: len(self.frequencies)]

    def entry_waits(self, values: np.ndarray) -> np.ndarray:
        return values[len(self.frequencies) :]

    def waits(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[own] / entry for entry, own in zip(self.entry_waits(values), self.labels, strict=True)]

    def gradient(self, values: np.ndarray, on_waits: Sequence[np.ndarray]) -> np.ndarray:
        entries = self.entry_waits(values)
        on_labels = self.by_label([each / entry for entry, each in zip(entries, on_waits, strict=True)])
        on_scales = np.array([waits @ each for waits, each in zip(self.waits(values), on_waits, strict=True)])
        return np.concatenate([on_labels, -on_scales / entries])

    def curvature(self, values: np.ndarray, fits: Sequence[Fitted]) -> np.ndarray:
        entries = self.entry_waits(values)
        of_labels = self.by_label([fitted.curvature() / entry**2 for entry, fitted in zip(entries, fits, strict=True)])
        of_scales = np.array([fitted.gene.curvature(fitted.density) @ fitted.entry_slopes**2 for fitted in fits])
        return np.concatenate([of_labels, of_scales / entries**2])

    def by_label(self, of_sites: Sequence[np.ndarray]) -> np.ndarray:
        return np.bincount(self._all_labels, np.concatenate(of_sites))


def _first_guess(gene: Gene) -> np.ndarray:
    """The mean-field waits, once each site has been thinned as much as the most overfilled window that holds it."""
    size = min(gene.particle_size, len(gene.density))
    sums = window_sums(gene.density, size)
    overfill = np.where(sums >= 1, sums / _FULLEST_START, 1)
    thinning = sliding_window_view(np.pad(overfill, (size - 1, 0), mode="edge"), size).max(1)
    return mean_field_waits(gene.density / thinning, size)
