"""Where EM starts: at particles that lie far from the species placed so far, as in k-means++.

Distances are taken between *positions*. That is the law's variance-stabilising scale, on which the particles of every
species have the same spread.

Bins are drawn from arrays [bins, starts, sets]. The sets come last, since a large batch has far more sets than bins.
"""

from typing import NamedTuple

import numpy as np
import torch

from ...core.devices import slices
from ..histogram import Histogram
from ..short_rows import ascending_order, running_totals

# k-means++ picks by squared distance, under which a common species' own spread outweighs a rare species' distance.
# Higher powers of it seek out rare species, and lower ones suit species that overlap, so the starts take turns to raise
# it to the powers 1, 4, 2 and 8. Squaring is far quicker than `pow`.
_SQUARINGS = (0, 2, 1, 3)

# Of the fourth power of a standard normal.
_MEAN_OF_FOURTH_POWER = 3
_VARIANCE_OF_FOURTH_POWER = 96
_SUSPICIOUS_EXCESS = 3  # standard errors; a false suspicion costs only time

_SPARE_FAILURES = 0.5  # keep a start away from hop = 1, which EM could never leave
_SPARE_HOPS = 0.01  # let a particle that made no hops be picked
_SMALLEST_SHARE = 1e-300  # keeps two empty species from giving 0 / 0


class _Nearest(NamedTuple):
    """The species that is nearest to each bin, [sets, bins]."""

    rank: torch.Tensor  # by speed, fastest first
    squared_distance: torch.Tensor  # in standard deviations of that bin's particles


def spread_starts(data: Histogram, species: int, starts: int, random: np.random.Generator) -> torch.Tensor:
    """[sets, starts, species], the odds of random starts. Each species is placed on one particle."""
    sets, bins = data.counts.shape
    device = data.counts.device
    uniforms = _uniforms(random, (starts, species), device)
    odds = _odds_of_bins(data)
    picks = []
    for part in slices(sets, starts * bins, device):
        positions = _for_all_starts(data.law.position(odds[part]))
        precision = _for_all_starts(_precision(data.compact_hops[part]))
        counts = _for_all_starts(data.counts[part].double())
        picks.append(_k_means_plus_plus(positions, precision, counts, uniforms).permute(2, 1, 0))
    return odds.gather(1, torch.cat(picks).flatten(1)).view(sets, starts, species)


def has_stray_particles(data: Histogram, odds: torch.Tensor) -> torch.Tensor:
    """[sets], whether the particles nearest to one of these species, [sets, species], lie too far out to be its own.

    It tests their fourth moment about the species against that of a normal distribution.
    """
    nearest = _nearest_species(data, odds)
    excess_by_bin = data.counts * (nearest.squared_distance.square() - _MEAN_OF_FOURTH_POWER)
    excess = torch.zeros_like(odds).scatter_add_(1, nearest.rank, excess_by_bin)
    particles = torch.zeros_like(odds).scatter_add_(1, nearest.rank, data.counts.double())
    standard_error = (_VARIANCE_OF_FOURTH_POWER * particles).sqrt()
    return (excess > _SUSPICIOUS_EXCESS * standard_error).any(1)


def split_and_merge_starts(
    data: Histogram, mix: torch.Tensor, odds: torch.Tensor, starts: int, random: np.random.Generator
) -> torch.Tensor:
    """[sets, starts, species], these odds, [sets, species], with a spare species moved to a distant particle."""
    order = ascending_order(odds)
    odds = odds.gather(1, order)
    spare = _easiest_to_spare(mix.gather(1, order), data.law.position(odds))
    # One spare species is tried with every power of the distance, and then the next.
    turns = (torch.arange(starts, device=odds.device) // len(_SQUARINGS)) % spare.shape[1]
    moved_species = spare[:, turns]
    new_odds = _odds_of_bins(data).gather(1, _pick_distant_bins(data, odds, starts, random))
    unmoved = odds[:, None].repeat(1, starts, 1)
    return unmoved.scatter_(2, moved_species[..., None], new_odds[..., None])


def _k_means_plus_plus(
    positions: torch.Tensor, precision: torch.Tensor, counts: torch.Tensor, uniforms: torch.Tensor
) -> torch.Tensor:
    """[species, starts, sets], a bin for each species, which is likelier the further it lies from those before it.

    Args:
        positions: [bins, 1, sets]
        precision: [bins or 1, 1, sets], of the positions.
        counts: [bins, 1, sets]
        uniforms: [starts, species]
    """
    starts, species = uniforms.shape
    positions = positions.expand(-1, starts, -1)
    precision_of_bins = counts * precision
    picks = [_pick(precision_of_bins, uniforms[:, 0])]
    to_nearest = None
    for k in range(1, species):
        to_latest = (positions - positions.gather(0, picks[-1])).square_()
        to_nearest = to_latest if to_nearest is None else torch.minimum(to_nearest, to_latest)
        if species > 2:
            weights = _raise_to_powers(to_nearest * precision).mul_(counts)
        else:  # EM itself draws one of the two to the rare particles
            weights = to_nearest * precision_of_bins
        picks.append(_pick(weights, uniforms[:, k]))
    return torch.cat(picks)


def _easiest_to_spare(mix: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """[sets, species − 1], the smaller of each two neighbouring species, in order of Ward's cost of merging them.

    The species must be in order of position.
    """
    faster = mix[:, :-1]
    slower = mix[:, 1:]
    reduced_share = faster * slower / (faster + slower).clamp(min=_SMALLEST_SHARE)
    cost = reduced_share * positions.diff().square()
    pairs = ascending_order(cost)
    faster_is_smaller = (faster < slower).gather(1, pairs)
    return torch.where(faster_is_smaller, pairs, pairs + 1)


def _pick_distant_bins(data: Histogram, odds: torch.Tensor, starts: int, random: np.random.Generator) -> torch.Tensor:
    """[sets, starts], a bin for each start, which is likelier the further it lies from these species."""
    sets, bins = data.counts.shape
    uniforms = _uniforms(random, (starts,), odds.device)
    squared_distance = _nearest_species(data, odds).squared_distance
    picks = []
    for part in slices(sets, starts * bins, odds.device):
        weights = _raise_to_powers(_for_all_starts(squared_distance[part]).repeat(1, starts, 1))
        picks.append(_pick(weights * _for_all_starts(data.counts[part]), uniforms))
    return torch.cat(picks, -1)[0].T


def _nearest_species(data: Histogram, odds: torch.Tensor) -> _Nearest:
    centres = data.law.position(odds.gather(1, ascending_order(odds)))
    midpoints = (centres[:, :-1] + centres[:, 1:]) / 2
    positions = data.law.position(_odds_of_bins(data))
    rank = torch.searchsorted(midpoints, positions)
    squared_distance = (positions - centres.gather(1, rank)).square() * _precision(data.compact_hops)
    return _Nearest(rank, squared_distance)


def _odds_of_bins(data: Histogram) -> torch.Tensor:
    """[sets, bins], the odds of a species that is placed on each bin."""
    return (data.failures.double() + _SPARE_FAILURES) / data.compact_hops.clamp(min=1)


def _precision(hops: torch.Tensor) -> torch.Tensor:
    """Of a particle's position, whose standard deviation is 1 / (2 √hops)."""
    return 4 * (hops.double() + _SPARE_HOPS)


def _uniforms(random: np.random.Generator, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """In (0, 1], so that a bin of no weight is never picked."""
    return torch.from_numpy(1 - random.random(shape)).to(device)


def _for_all_starts(values: torch.Tensor) -> torch.Tensor:
    """[sets, bins] as [bins, 1, sets]."""
    return values.T.contiguous()[:, None]


def _pick(weights: torch.Tensor, uniforms: torch.Tensor) -> torch.Tensor:
    """[1, starts, sets], a bin drawn by the weights [bins, starts or 1, sets], with each start's uniform number."""
    cumulative = running_totals(weights)
    is_passed = cumulative < uniforms[:, None] * cumulative[-1]
    return is_passed.sum(0, keepdim=True, dtype=torch.int32).long()


def _raise_to_powers(squared_distance: torch.Tensor) -> torch.Tensor:
    """Raise each start's, of [bins, starts, sets], to that start's power, in place."""
    for first_start, squarings in enumerate(_SQUARINGS):
        of_these_starts = squared_distance[:, first_start :: len(_SQUARINGS)]
        for _ in range(squarings):
            of_these_starts.square_()
    return squared_distance
