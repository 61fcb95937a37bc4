"""Recognise tracks that really are a lattice, and count their hops and trials."""

from typing import NamedTuple

import numpy as np

from .geometry import Tracks

_SAMPLE = 100_000  # rows, for a quick first look
_MOVE_DECIMALS = 6  # within which moves are of one length
_MOST_KINDS_OF_MOVE = 12  # a lattice has a stay, a hop and a wrap, and a few more where rows are missing
_MOST_STEPS = 1e9  # from the least value to the greatest; beyond that any values would be nearly whole multiples
_OFF_GRID = 0.01  # of a step, which allows for rounding in a file


class LatticeCounts(NamedTuple):
    """Each [vehicles]."""

    hops: np.ndarray
    trials: np.ndarray


def lattice_counts(tracks: Tracks) -> LatticeCounts | None:
    """None unless each step is a stay, or a hop into a cell that was empty."""
    if _has_many_kinds_of_move(tracks):
        return None
    step = _whole_steps(tracks.time)
    cell = _whole_steps(tracks.position)
    if step is None or cell is None:
        return None
    order = np.argsort(tracks.vehicle, kind="stable")
    return _count(tracks.vehicle[order], step[order], cell[order], tracks.lane[order], len(tracks.ids))


def _has_many_kinds_of_move(tracks: Tracks) -> bool:
    """As continuous tracks soon have."""
    rows = np.argsort(tracks.vehicle[:_SAMPLE], kind="stable")
    same_vehicle = np.diff(tracks.vehicle[rows]) == 0
    moves = np.diff(tracks.position[rows])[same_vehicle]
    return len(np.unique(moves.round(_MOVE_DECIMALS))) > _MOST_KINDS_OF_MOVE


def _whole_steps(values: np.ndarray) -> np.ndarray | None:
    """As whole multiples of the least gap between them, if they are."""
    gaps = np.diff(np.unique(values))
    if not len(gaps) or np.ptp(values) > _MOST_STEPS * gaps.min():
        return None
    steps = (values - values.min()) / gaps.min()
    whole = steps.round()
    return whole.astype(np.int64) if np.abs(steps - whole).max() < _OFF_GRID else None


def _count(
    vehicle: np.ndarray, step: np.ndarray, cell: np.ndarray, lane: np.ndarray, vehicles: int
) -> LatticeCounts | None:
    """From rows in order of vehicle, and then of time."""
    cells = int(cell.max()) + 1
    # The rows whose vehicle is seen again at the next step, in the same lane.
    (followed,) = np.nonzero((np.diff(vehicle) == 0) & (np.diff(step) == 1) & (np.diff(lane) == 0))
    move = np.diff(cell)[followed]
    next_cell = cell[followed] + 1
    is_ring = (move == 1 - cells).any()
    if is_ring:
        move %= cells
        next_cell %= cells

    # Each cell of each lane at each step gets one number, so that a sorted list tells which are occupied.
    first_number = (lane * (step.max() + 1) + step) * (cells + 1)
    occupied = np.sort(first_number + cell)
    is_blocked = _is_among(first_number[followed] + next_cell, occupied)
    is_trial = ~is_blocked & (next_cell < cells)

    obeys_the_rules = (move == 0) | ((move == 1) & is_trial)
    shares_a_cell = np.diff(occupied) == 0
    if not move.any() or not obeys_the_rules.all() or shares_a_cell.any():
        return None
    return LatticeCounts(
        hops=np.bincount(vehicle[followed], weights=move, minlength=vehicles),
        trials=np.bincount(vehicle[followed], weights=is_trial, minlength=vehicles),
    )


def _is_among(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """As `np.isin`, without sorting again."""
    nearest_above = np.searchsorted(ascending, values).clip(max=len(ascending) - 1)
    return ascending[nearest_above] == values
