"""Tracks that really are a lattice, whose hops and trials can be counted."""

import numpy as np

from .geometry import Tracks

_SAMPLE = 100_000


def _whole_steps(values: np.ndarray) -> np.ndarray | None:
    """As whole multiples of the least gap between them, if they are."""
    gaps = np.diff(np.unique(values))
    if not len(gaps) or np.ptp(values) > 1e9 * gaps.min():
        return None
    steps = (values - values.min()) / gaps.min()
    return steps.round().astype(np.int64) if np.abs(steps - steps.round()).max() < 0.01 else None


def lattice_counts(tracks: Tracks) -> tuple[np.ndarray, np.ndarray] | None:
    """Each vehicle's hops and trials, or None unless each step is a stay, or a hop into a cell that was empty."""
    # Real tracks soon show more kinds of move than a stay, a hop and a wrap, which is quick to see.
    early = np.argsort(tracks.vehicle[:_SAMPLE], kind="stable")
    moves = np.diff(tracks.place[early])[np.diff(tracks.vehicle[early]) == 0]
    if len(np.unique(moves.round(6))) > 12:
        return None
    step, cell = _whole_steps(tracks.time), _whole_steps(tracks.place)
    if step is None or cell is None:
        return None
    width = int(cell.max()) + 1
    order = np.argsort(tracks.vehicle, kind="stable")
    vehicle, step, cell, lane = (column[order] for column in (tracks.vehicle, step, cell, tracks.lane))
    (seen,) = np.nonzero((np.diff(vehicle) == 0) & (np.diff(step) == 1) & (np.diff(lane) == 0))
    move = np.diff(cell)[seen]
    closed = (move == 1 - width).any()
    move = move % width if closed else move
    moment = (lane * (step.max() + 1) + step) * (width + 1)
    taken = np.sort(moment + cell)
    ahead = (moment + ((cell + 1) % width if closed else cell + 1))[seen]
    free = (taken[np.searchsorted(taken, ahead).clip(max=len(taken) - 1)] != ahead) & (
        closed | (cell[seen] < width - 1)
    )
    if not move.any() or ((move != 0) & ((move != 1) | ~free)).any() or (np.diff(taken) == 0).any():
        return None
    return np.bincount(vehicle[seen], move, len(tracks.ids)), np.bincount(vehicle[seen], free, len(tracks.ids))
