"""Recognise tracks that really are a lattice, and count their hops and trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .paths import Tracks

_MOVE_DECIMALS = 6  # within which moves are of one length
_MOST_KINDS_OF_MOVE = 12  # a lattice has a stay, a hop and a wrap, and a few more where rows are missing
_MOST_STEPS = 1e9  # from the least value to the greatest; beyond that any values would be nearly whole multiples
_MOST_STAYS = 30  # for each hop in a log. With more, its times are continuous ones that were rounded.
_OFF_GRID = 0.01  # of a step, which allows for rounding in a file


class LatticeCounts(NamedTuple):
    """Each [vehicles]."""

    hops: np.ndarray
    trials: np.ndarray


def lattice_counts(tracks: Tracks) -> LatticeCounts | None:
    """None unless each step is a stay, or a hop into a cell that was empty."""
    steps = tracks.some_steps()
    if not len(steps) or len(np.unique(tracks.step_lengths(steps).round(_MOVE_DECIMALS))) > _MOST_KINDS_OF_MOVE:
        return None
    along, across = sorted((tracks.x, tracks.y), key=lambda axis: -np.count_nonzero(axis[steps] - axis[steps - 1]))
    step = _whole_steps(tracks.time)
    cell = _whole_steps(along)
    if step is None or cell is None:
        return None

    move = np.diff(cell, prepend=0)
    is_hop = ~tracks.starts_afresh & (np.abs(move) == 1)
    travel = np.bincount(tracks.vehicle, move * is_hop)
    goes_back = (np.where(travel == 0, travel.sum(), travel) < 0)[tracks.vehicle]
    keys = pd.DataFrame({"run": tracks.runs[tracks.vehicle], "name": tracks.lane, "across": across, "back": goes_back})
    lane = keys.groupby(list(keys)).ngroup().to_numpy()
    cell = np.where(goes_back, cell.max() - cell, cell)

    if not move[~tracks.starts_afresh].all():
        return _count(tracks.vehicle, step, cell, lane, len(tracks.runs))

    # A log of hops alone leaves out the stays, which are the very evidence.
    lasts = np.append(np.where(is_hop[1:], np.diff(step), 1), 1)
    if lasts.mean() > _MOST_STAYS:
        return None
    rows = np.arange(len(step)).repeat(lasts)
    stayed = np.arange(len(rows)) - (lasts.cumsum() - lasts)[rows]
    return _count(tracks.vehicle[rows], step[rows] + stayed, cell[rows], lane[rows], len(tracks.runs))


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
    is_ring = (move == 1 - cells).any()
    if is_ring:
        move %= cells
    if not move.any() or not np.isin(move, (0, 1)).all():
        return None

    gaps = _gaps(lane * (step.max() + 1) + step, cell, cells, is_ring)
    if gaps.min() == 0:
        return None
    # Particles are as long as the least distance between two, unless one hops even from there.
    size = gaps.min()
    is_touching = gaps[followed] == size
    if (move[is_touching] == 1).any() or np.isinf(size):
        if size == 1:
            return None
        is_touching[:] = False
    is_trial = ~is_touching & (is_ring | (cell[followed] + 1 < cells))
    return LatticeCounts(
        hops=np.bincount(vehicle[followed], weights=move, minlength=vehicles),
        trials=np.bincount(vehicle[followed], weights=is_trial, minlength=vehicles),
    )


def _gaps(moment: np.ndarray, cell: np.ndarray, cells: int, is_ring: bool) -> np.ndarray:
    """For each row, the cells to the next particle at the same moment, which is a lane at one step, or infinity."""
    order = np.argsort(moment * cells + cell)
    in_order = cell[order]
    is_first = np.diff(moment[order], prepend=-1) != 0
    is_last = np.roll(is_first, -1)
    ahead = np.roll(in_order, -1).astype(float)
    ahead[is_last] = in_order[is_first] + cells if is_ring else np.inf
    gaps = np.empty(len(cell))
    gaps[order] = ahead - in_order
    return gaps
