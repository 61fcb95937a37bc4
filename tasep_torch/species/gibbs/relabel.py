"""Undo label switching by pivotal reordering: give each species one number in every draw of every chain.

Ordering by speed alone would renumber the species whenever a stray particle opened one of its own, or a rare one
emptied. So the draws that have the usual number of species give a *pivot*: the median size and position of the fastest
species, of the next, and so on. A draw that departs from the pivot is matched to it, greedily.
"""

from typing import NamedTuple

import torch

from ...core.devices import slices
from ..short_rows import ascending_order

_DISPLACED = 2  # sds of a particle from the pivot's position, beyond which a species may be another one
_LOG_OVERLAP_OF_EMPTY = -1e30  # a species with no particles is matched last, but it is matched


class _Species(NamedTuple):
    """Each [..., species], in order of speed. Empty species come last, at an infinite position."""

    sizes: torch.Tensor
    positions: torch.Tensor


def align(sizes: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """[sets, draws, species], the order in which to take each draw's species.

    Args:
        sizes: [sets, draws, species], the particles in each species.
        positions: [sets, draws, species], on the law's variance-stabilising scale, in sds of one particle.
    """
    # A match needs few digits, and float32 halves the work.
    sizes = sizes.float()
    positions = torch.where(sizes > 0, positions.float(), torch.inf)
    order = ascending_order(positions)
    positions = positions.gather(-1, order)
    sizes = sizes.gather(-1, order)

    occupied = sizes.count_nonzero(-1)
    usually_occupied = _mode(occupied, highest=sizes.shape[-1])
    is_usual = (occupied == usually_occupied)[..., None]
    pivot = _Species(sizes=_median(sizes, is_usual), positions=_median(positions, is_usual))

    is_displaced = (positions - pivot.positions[:, None]).abs() > _DISPLACED
    departs = (is_displaced | ~is_usual).any(-1)
    departing_sets, departing_draws = departs.nonzero(as_tuple=True)
    pivot_species = int(usually_occupied.max())
    for part in slices(len(departing_sets), pivot_species * sizes.shape[-1], sizes.device):
        sets = departing_sets[part]
        draws = departing_draws[part]
        departing = _Species(sizes[sets, draws], positions[sets, draws])
        their_pivots = _Species(pivot.sizes[sets, :pivot_species], pivot.positions[sets, :pivot_species])
        matched = _match_greedily(_log_overlap(departing, their_pivots))
        order[sets, draws] = order[sets, draws].gather(1, matched)
    return order


def _mode(values: torch.Tensor, highest: int) -> torch.Tensor:
    """[sets, 1], the commonest of [sets, draws], and the lowest if several tie. `Tensor.mode` may differ on a GPU."""
    ones = values.new_ones(()).expand_as(values)
    tallies = values.new_zeros(len(values), highest + 1).scatter_add_(1, values, ones)
    return tallies.argmax(1, keepdim=True)


def _median(values: torch.Tensor, is_counted: torch.Tensor) -> torch.Tensor:
    """[sets, species], over the draws that are counted."""
    return torch.where(is_counted, values, torch.nan).nanmedian(1).values


def _log_overlap(draws: _Species, pivots: _Species) -> torch.Tensor:
    """[draws, species, pivot's species], the logarithm of the number of particles that each pair could share.

    It is the smaller one's size, times the Bhattacharyya coefficient of two unit normals, exp(−distance² / 8).
    """
    sizes = draws.sizes[:, :, None]
    pivot_sizes = pivots.sizes[:, None]
    distance = draws.positions[:, :, None] - pivots.positions[:, None]
    log_overlap = torch.minimum(sizes.log(), pivot_sizes.log()) - distance.square() / 8
    log_overlap.masked_fill_(sizes == 0, _LOG_OVERLAP_OF_EMPTY)
    log_overlap.masked_fill_(pivot_sizes == 0, -torch.inf)
    return log_overlap


def _match_greedily(log_overlap: torch.Tensor) -> torch.Tensor:
    """[draws, species], the species that takes each number. The pairs that overlap most are matched first."""
    draws, species, pivot_species = log_overlap.shape
    device = log_overlap.device
    each_draw = torch.arange(draws, device=device)
    # A species that stays unmatched comes after the pivot's, in order of speed.
    numbers = (pivot_species + torch.arange(species, device=device)).repeat(draws, 1)
    for _ in range(pivot_species):
        largest, pair = log_overlap.flatten(1).max(1)
        chosen = pair // pivot_species
        number = pair % pivot_species
        is_match = largest > -torch.inf
        numbers[each_draw, chosen] = torch.where(is_match, number, numbers[each_draw, chosen])
        log_overlap[each_draw, chosen] = -torch.inf
        log_overlap[each_draw, :, number] = -torch.inf
    return ascending_order(numbers)
