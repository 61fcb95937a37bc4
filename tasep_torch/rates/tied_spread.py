"""How well the profiles determine tied waits: the sandwich covariance of the linearised fit.

A gene's derivatives come from runs in which one label at a time is a little slower. Its own entry rate is eliminated
first, so the work grows in proportion to the genes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.devices import in_parts
from .fitted import Fitted
from .lanes import Lanes
from .spread import Spread
from .stays import density_of
from .unknowns import TiedWaits

_NUDGE = 0.03  # of a label's wait, or of the mean wait if that is longer
_RIDGE = 1e-9  # so weak a prior that what the data leave open has an endless interval, and nothing else feels it
_OUTLIER = 4  # sds
_GENES_AT_ONCE = 64


class TiedSpreads(NamedTuple):
    """The unit of time is the mean wait of all the sites. `sites` alone is in units of each gene's wait to enter."""

    labels: Spread
    entries: Spread  # [genes], of the waits to enter
    sites: list[Spread]


class _TiedGene(NamedTuple):
    fitted: Fitted
    entry_rate: float
    labels: np.ndarray  # its distinct ones
    places: np.ndarray  # [sites], of each site's label among those


class _Evidence(NamedTuple):
    """What one gene says of its labels' waits, once its entry rate has followed them."""

    curvature: np.ndarray  # [labels, labels], of the misfit
    score_covariance: np.ndarray  # [labels, labels], of the misfit's gradient
    plain_curvature: np.ndarray  # [labels], at a fixed entry rate


class _Entry(NamedTuple):
    """The logarithm of one gene's entry rate."""

    slopes: np.ndarray  # [labels], by which it follows the waits
    variance: float  # at fixed waits


def tied_spreads(unknowns: TiedWaits, values: np.ndarray, fits: Sequence[Fitted], lanes: Lanes) -> TiedSpreads:
    unit = unknowns.frequencies @ unknowns.label_waits(values)
    waits = unknowns.label_waits(values) / unit
    entry_rates = unit / unknowns.entry_waits(values)
    genes = [
        _TiedGene(fitted, rate, *np.unique(labels, return_inverse=True))
        for fitted, rate, labels in zip(fits, entry_rates, unknowns.labels, strict=True)
    ]
    covariance, entries = _covariance(genes, waits, unknowns.frequencies, lanes)
    counts = _LabelCounts(unknowns, genes, waits)

    entry_variances = []
    sites = []
    for gene, entry in zip(genes, entries, strict=True):
        among_own = covariance[np.ix_(gene.labels, gene.labels)]
        with_entry = among_own @ entry.slopes
        entry_variances.append(abs(entry.variance + entry.slopes @ with_entry))
        own_waits = waits[gene.labels]
        variances = among_own.diagonal() + 2 * own_waits * with_entry + own_waits**2 * entry_variances[-1]
        of_entry = min(entry_variances[-1], np.abs(variances / own_waits**2).min())
        of_labels = counts.spread(gene.labels[gene.places], (variances - own_waits**2 * of_entry)[gene.places])
        sites.append(of_labels.relative_to_entry(gene.entry_rate, of_entry))
    return TiedSpreads(
        labels=counts.spread(np.arange(len(waits)), covariance.diagonal()),
        entries=Spread.normal(1 / entry_rates, np.array(entry_variances) / entry_rates**2),
        sites=sites,
    )


class _LabelCounts:
    """The reads of each label, which skew its interval."""

    def __init__(self, unknowns: TiedWaits, genes: Sequence[_TiedGene], waits: np.ndarray) -> None:
        fits = [gene.fitted for gene in genes]
        reads_in_unit_wait = [
            np.full(len(gene.places), gene.fitted.gene.depth * gene.fitted.current * gene.entry_rate) for gene in genes
        ]
        self._waits = waits
        self._reads = unknowns.by_label([fitted.gene.reads for fitted in fits])
        self._wait_of_a_read = 1 / unknowns.by_label(reads_in_unit_wait)
        expected_reads = unknowns.by_label([fitted.gene.depth * fitted.density for fitted in fits])
        self._variances = expected_reads * self._wait_of_a_read**2

    def spread(self, labels: np.ndarray, variances: np.ndarray) -> Spread:
        """As much of each variance as the label's own reads can account for is put down to them."""
        variances = np.abs(variances)  # rounding may leave a zero negative
        reads = self._reads[labels]
        share = np.where(reads >= 1, np.minimum(variances / self._variances[labels], 1), 1)
        other_variance = np.maximum(variances - self._variances[labels], 0)
        return Spread(self._waits[labels], reads, self._wait_of_a_read[labels] * np.sqrt(share), other_variance)


def _covariance(
    genes: Sequence[_TiedGene], waits: np.ndarray, frequencies: np.ndarray, lanes: Lanes
) -> tuple[np.ndarray, list[_Entry]]:
    """Of the labels' waits, when their mean is held at 1."""
    excess = _excess_variance([gene.fitted for gene in genes], unknowns=len(waits) + len(genes) - 1)
    curvature = np.zeros((len(waits), len(waits)))
    score_covariance = np.zeros_like(curvature)
    ridge = np.zeros(len(waits))
    entries = []
    for gene, slopes in zip(genes, _slopes(genes, waits, lanes), strict=True):
        evidence, entry = _linearised(gene, waits[gene.labels], slopes, excess)
        own = np.ix_(gene.labels, gene.labels)
        curvature[own] += evidence.curvature
        score_covariance[own] += evidence.score_covariance
        ridge[gene.labels] += _RIDGE * evidence.plain_curvature
        entries.append(entry)
    response = np.linalg.inv(curvature + np.diag(ridge))
    response -= np.outer(waits, frequencies @ response)
    return response @ (score_covariance + np.diag(ridge)) @ response.T, entries


def _slopes(genes: Sequence[_TiedGene], waits: np.ndarray, lanes: Lanes) -> Iterator[np.ndarray]:
    """For each gene [labels, sites], the derivatives of its density with respect to its labels' waits."""
    nudges = _NUDGE * np.maximum(waits, 1)
    for numbers in in_parts(np.arange(len(genes)), _GENES_AT_ONCE):
        part = [genes[number] for number in numbers]
        nudged = [gene.fitted.waits + np.diag(gene.entry_rate * nudges[gene.labels])[:, gene.places] for gene in part]
        changes = lanes.changes_in_blocking(
            [gene.fitted.waits for gene in part], nudged, [gene.fitted.span for gene in part]
        )
        for gene, their_waits, change in zip(part, nudged, changes, strict=True):
            fitted = gene.fitted
            densities = density_of(their_waits + fitted.blocked.times + change, fitted.gene.particle_size)
            yield (densities - fitted.density) / nudges[gene.labels, None]


def _linearised(gene: _TiedGene, waits: np.ndarray, slopes: np.ndarray, excess: float) -> tuple[_Evidence, _Entry]:
    fitted = gene.fitted
    weights = fitted.gene.curvature(fitted.density)
    to_entry = fitted.entry_slopes
    # A quicker entry is the same as longer waits. Noise that broke this law would pass for information.
    shares = np.bincount(gene.places) / waits[gene.places].sum()
    slopes = slopes + np.outer(shares, to_entry - waits @ slopes)
    entry_influence = weights * to_entry / (weights @ to_entry**2)
    entry_slopes = -slopes @ entry_influence
    following = slopes + np.outer(entry_slopes, to_entry)

    # How an error in each site's density moves the gradient, and in the last row the entry rate.
    influences = np.vstack([following * weights, entry_influence])
    of_total = influences @ fitted.density / fitted.density.sum()
    of_reads = influences - of_total[:, None]  # the mean density is given, so the reads' total has no say
    variances = _variances(fitted, excess)
    covariance = (of_reads * variances) @ of_reads.T + (influences * fitted.noise) @ influences.T
    noise_in_total = (of_total[-1] * fitted.current) ** 2 * fitted.blocked.variance_of_sum

    evidence = _Evidence((following * weights) @ following.T, covariance[:-1, :-1], slopes**2 @ weights)
    return evidence, _Entry(entry_slopes, covariance[-1, -1] + noise_in_total)


def _variances(fitted: Fitted, excess: float) -> np.ndarray:
    """Of the observed densities. A site far outside the common scatter, such as a pause, speaks for itself."""
    common = fitted.density / fitted.gene.depth + excess * fitted.density**2
    own = np.square(fitted.gene.density - fitted.density)
    is_outlier = own > _OUTLIER**2 * (common + fitted.gene.depth**-2)  # one stray read is never an outlier
    return np.where(is_outlier, own, common)


def _excess_variance(fits: Sequence[Fitted], unknowns: int) -> float:
    """The squared share by which sites scatter about the fit, beyond their counts' noise. It is Pearson's estimate."""
    sites = sum(len(fitted.density) for fitted in fits)
    if sites <= unknowns:
        return 0
    squares = sum(np.sum((each.gene.density - each.density) ** 2 * each.gene.depth / each.density) for each in fits)
    reads = sum(fitted.gene.depth * fitted.density.sum() for fitted in fits)
    return max((squares * sites / (sites - unknowns) - sites) / reads, 0)
