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
_GENES_AT_ONCE = 64


class TiedSpreads(NamedTuple):
    """The unit of time is the mean wait of all the sites. `sites` alone is in units of each gene's wait to enter."""

    labels: Spread
    entries: Spread  # [genes], of the waits to enter
    sites: list[Spread]


class _Share(NamedTuple):
    """What one gene says of its own labels. Arrays run over those."""

    labels: np.ndarray
    curvature: np.ndarray  # of the misfit, [labels, labels], once the entry rate has followed
    plain_curvature: np.ndarray  # its diagonal, at a fixed entry rate
    score_covariance: np.ndarray  # [labels, labels], of the misfit's gradient
    entry_slopes: np.ndarray  # how the logarithm of the entry rate follows each label's wait
    entry_variance: float  # of that logarithm, at fixed waits


def tied_spreads(unknowns: TiedWaits, values: np.ndarray, fits: Sequence[Fitted], lanes: Lanes) -> TiedSpreads:
    frequencies = np.bincount(np.concatenate(unknowns.labels)) / sum(map(len, unknowns.labels))
    unit = frequencies @ unknowns.label_waits(values)
    waits = unknowns.label_waits(values) / unit
    entry_rates = unknowns.entry_rates(values) * unit

    covariance, shares = _covariance(_shares(unknowns, waits, entry_rates, fits, lanes), len(waits))
    # Hold the mean wait at 1.
    with_mean = covariance @ frequencies
    covariance += np.outer(waits, waits * (frequencies @ with_mean) - with_mean) - np.outer(with_mean, waits)

    reads = unknowns.by_label([fitted.gene.reads for fitted in fits])
    reads_in_unit_wait = unknowns.by_label(
        [np.full_like(each.waits, each.gene.depth * each.current * rate) for each, rate in zip(fits, entry_rates, strict=True)]
    )
    expected_reads = unknowns.by_label([fitted.gene.depth * fitted.density for fitted in fits])
    counted = _Counted(waits, reads, expected_reads, 1 / reads_in_unit_wait)

    entry_variances = np.empty(len(fits))
    sites = []
    for gene, (share, labels, rate) in enumerate(zip(shares, unknowns.labels, entry_rates, strict=True)):
        among_own = covariance[np.ix_(share.labels, share.labels)]
        with_entry = among_own @ share.entry_slopes
        entry_variances[gene] = share.entry_variance + share.entry_slopes @ with_entry
        own_waits = waits[share.labels]
        variances = among_own.diagonal() + 2 * own_waits * with_entry + own_waits**2 * entry_variances[gene]
        sites.append(counted.spread(labels, variances[np.searchsorted(share.labels, labels)], factor=rate))

    total_reads = np.array([max(fitted.gene.reads.sum(), 1) for fitted in fits])
    entries = Spread(1 / entry_rates, total_reads, np.zeros(len(fits)), np.abs(entry_variances) / entry_rates**2)
    return TiedSpreads(counted.spread(np.arange(len(waits)), covariance.diagonal()), entries, sites)


class _Counted(NamedTuple):
    """Each is [labels]."""

    waits: np.ndarray
    reads: np.ndarray
    expected_reads: np.ndarray
    wait_of_a_read: np.ndarray

    def spread(self, labels: np.ndarray, variances: np.ndarray, factor: float = 1) -> Spread:
        """As much of each variance as the label's own reads account for has the skew of their count."""
        variances = np.abs(variances)  # rounding may leave a zero negative
        of_own_reads = self.expected_reads[labels] * self.wait_of_a_read[labels] ** 2
        is_counted = self.reads[labels] >= 1
        wait_of_a_read = self.wait_of_a_read[labels] * np.where(is_counted, np.minimum(variances / of_own_reads, 1), 1) ** 0.5
        other_variance = np.maximum(variances - of_own_reads, 0)
        return Spread(self.waits[labels] * factor, self.reads[labels], wait_of_a_read * factor, other_variance * factor**2)


def _covariance(shares: Iterator[_Share], labels: int) -> tuple[np.ndarray, list[_Share]]:
    """Of the labels' waits. The shares come back without their matrices, which would fill the memory."""
    curvature = np.zeros((labels, labels))
    score_covariance = np.zeros((labels, labels))
    ridge = np.zeros(labels)
    kept = []
    for share in shares:
        block = np.ix_(share.labels, share.labels)
        curvature[block] += share.curvature
        score_covariance[block] += share.score_covariance
        ridge[share.labels] += _RIDGE * share.plain_curvature
        kept.append(share._replace(curvature=np.empty(0), score_covariance=np.empty(0)))
    inverse = np.linalg.inv(curvature + np.diag(ridge))
    return inverse @ (score_covariance + np.diag(ridge)) @ inverse, kept


def _shares(
    unknowns: TiedWaits, waits: np.ndarray, entry_rates: np.ndarray, fits: Sequence[Fitted], lanes: Lanes
) -> Iterator[_Share]:
    excess = _excess_variance(fits, len(waits) + len(fits) - 1)
    nudges = _NUDGE * np.maximum(waits, 1)
    for part in in_parts(np.arange(len(fits)), _GENES_AT_ONCE):
        own_labels = [np.unique(unknowns.labels[gene]) for gene in part]
        variants = []
        for gene, labels in zip(part, own_labels, strict=True):
            changes = (labels[:, None] == unknowns.labels[gene]) * (entry_rates[gene] * nudges[labels, None])
            variants.append(np.vstack([fits[gene].waits, fits[gene].waits + changes]))
        found = lanes.blocked_in_variants(variants, [fits[gene].span for gene in part])
        for gene, labels, their_waits, blocked in zip(part, own_labels, variants, found, strict=True):
            fitted = fits[gene]
            stays = their_waits[1:] + fitted.blocked.times + blocked[1:] - blocked[0]
            slopes = (density_of(stays, fitted.gene.particle_size) - fitted.density) / nudges[labels, None]
            yield _share_of(fitted, labels, waits[labels], slopes, excess)


def _share_of(fitted: Fitted, labels: np.ndarray, waits: np.ndarray, slopes: np.ndarray, excess: float) -> _Share:
    """`slopes` is [labels, sites], the derivatives of the density with respect to the labels' waits."""
    weights = fitted.gene.curvature(fitted.density)
    to_entry = waits @ slopes  # a quicker entry is the same as longer waits
    entry_influence = weights * to_entry / (weights @ to_entry**2)
    entry_slopes = -slopes @ entry_influence
    following = slopes + np.outer(entry_slopes, to_entry)

    shares_of_reads = fitted.density / fitted.density.sum()
    variances = fitted.density / fitted.gene.depth + excess * fitted.density**2
    influences = np.vstack([following * weights, entry_influence])
    on_total = influences @ shares_of_reads
    given_the_total = influences - on_total[:, None]
    covariance = (given_the_total * variances) @ given_the_total.T + (influences * fitted.noise) @ influences.T
    noise_in_total = (on_total[-1] * fitted.current) ** 2 * fitted.blocked.variance_of_sum
    return _Share(
        labels=labels,
        curvature=(following * weights) @ following.T,
        plain_curvature=slopes**2 @ weights,
        score_covariance=covariance[:-1, :-1],
        entry_slopes=entry_slopes,
        entry_variance=covariance[-1, -1] + noise_in_total,
    )


def _excess_variance(fits: Sequence[Fitted], unknowns: int) -> float:
    """The squared share by which sites scatter about the fit, beyond their counts' noise. It is Pearson's estimate."""
    sites = sum(len(fitted.density) for fitted in fits)
    if sites <= unknowns:
        return 0
    squares = sum(np.sum((each.gene.density - each.density) ** 2 * each.gene.depth / each.density) for each in fits)
    reads = sum(fitted.gene.depth * fitted.density.sum() for fitted in fits)
    return max((squares * sites / (sites - unknowns) - sites) / reads, 0)
