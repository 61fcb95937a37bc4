"""Read a diagram in continuous time, whose rows are snapshots of a lane.

Any number of hops can fall between two rows, so they are taken to be the fewest that lead from one to the next. Nothing
overtakes, so the n-th hop into a cell is the n-th particle's, and each hop is dated by the first row that shows it. A
wait begins and ends with a hop. Both dates are late by half a row on average, so the waits have no bias.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.checks import Data, whole_number
from .evidence import BEYOND_DOUBT
from .reading import occupied_cells
from .rear_cells import common_width, least_distance

# A particle's mean wait must span this many rows. Then rounding adds at most 4% to the variance of a wait, and next to
# no particle can cross the lane unseen.
_FEWEST_ROWS_IN_A_WAIT = 2
_QUICKEST_SHARE = 0.1  # of the particles, which are excused from that, since some are quick by chance


class Waits(NamedTuple):
    """Each is [particles], from the particle in the highest cell back."""

    entry_rows: np.ndarray  # 0 for a particle that is there from the start
    hops: np.ndarray
    free_rows: np.ndarray  # the time in which the way ahead was free


def arrival_rows(rears: np.ndarray) -> np.ndarray:
    """[particles, cells + 1]: the first row in which a particle has reached each cell, and then left the last.

    It is 0 where the particle had done so before the diagram starts, and `len(rears)` where it never does.
    """
    before_each_cell = np.pad(rears, [(0, 0), (1, 0)]).cumsum(1, dtype=np.int32)  # [rows, cells + 1], particles
    # The hops into a cell are the entries, less the gain of the cells before it. None can be negative.
    entries = np.diff(before_each_cell, axis=0).max(1)
    particles = before_each_cell[0, -1] + np.concatenate([[0], entries.cumsum()])
    numbers = np.arange(particles[-1])
    return np.stack([np.searchsorted(particles - before, numbers, "right") for before in before_each_cell.T], 1)


def read_snapshots(diagram: Data, particle_size: int | None, ends_at_exit: bool) -> Waits:
    """Each particle's hops and free time. Unless the diagram `ends_at_exit`, its last cells are not counted."""
    rears = occupied_cells(diagram)
    arrivals = arrival_rows(rears)
    size = _checked_size(rears, arrivals, particle_size)
    cells = rears.shape[1]
    # At a window's end the particle that blocks may be out of sight.
    counted_cells = cells if ends_at_exit else max(cells - size, 0)
    waits = _waits(arrivals, len(rears), size, counted_cells)
    _require_close_rows(waits)
    return waits


def _waits(arrivals: np.ndarray, row_count: int, size: int, counted_cells: int) -> Waits:
    """From the first `counted_cells` cells. The end of the diagram cuts a wait short."""
    targets = slice(1, counted_cells + 1)
    is_seen = (arrivals > 0) & (arrivals < row_count)
    rows = arrivals.clip(max=row_count - 1)
    leader_makes_room = np.zeros_like(rows)
    leader_makes_room[1:, :-size] = rows[:-1, size:]
    free_from = np.maximum(rows[:, :counted_cells], leader_makes_room[:, targets])
    free_rows = rows[:, targets] - free_from
    return Waits(entry_rows=arrivals[:, 0], hops=is_seen[:, targets].sum(1), free_rows=free_rows.sum(1))


def _checked_size(rears: np.ndarray, arrivals: np.ndarray, size: int | None) -> int:
    """The particles' size: as given, or else 1 unless the diagram shows more beyond doubt."""
    remedy = "pass the particles' true size, and in continuous time mark only each one's rear cell."
    cells = rears.shape[1]
    closest = least_distance(rears, False)
    if size is not None:
        size = whole_number("particle_size", size)
        if closest < min(size, cells):
            raise ValueError(f"diagram has particles {closest} cells apart, but particle_size={size}; {remedy}")
        return size
    if (width := common_width(rears)) > 1:
        raise ValueError(f"diagram marks {width} cells at a time; {remedy}")
    if not 1 < closest < cells:
        return 1

    as_long = _waits(arrivals, len(rears), closest, cells - closest)
    as_short = _waits(arrivals, len(rears), 1, cells - closest)
    # The chance that each particle waits so much longer with no hop, given its other waits.
    log_chance = as_long.hops @ (np.log1p(as_long.free_rows) - np.log1p(as_short.free_rows))
    return closest if log_chance < math.log(BEYOND_DOUBT) else 1


def _require_close_rows(waits: Waits) -> None:
    has_hopped = waits.hops > 0
    if not has_hopped.any():
        return
    rows_in_a_wait = np.quantile(waits.free_rows[has_hopped] / waits.hops[has_hopped], _QUICKEST_SHARE)
    if rows_in_a_wait < _FEWEST_ROWS_IN_A_WAIT:
        raise ValueError(
            f"diagram's rows are too far apart to time the hops: its quick particles wait {rows_in_a_wait:.2g} rows "
            f"for each, and need {_FEWEST_ROWS_IN_A_WAIT}. Pass a diagram with a shorter interval, in which traffic "
            "moves to higher columns."
        )
