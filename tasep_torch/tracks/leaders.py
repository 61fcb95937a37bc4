"""Find who is ahead of each vehicle on its own path, with no map of the road.

A *gate* stands across the path at the start of each stretch. The *leader* is the last vehicle that went through it the
same way, and the *headway* is the time since. That is known even when the leader has left the view. So lanes, curves,
crossings and loops are one case.

Without a lane's name, the traffic shows how wide a gate is: two vehicles that are seen abreast are in different lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.cpu.jit import inline, kernel, uncounted
from .grid import cell_key, find_slot, new_table
from .paths import NO_LANE, Tracks
from .stretches import Stretches

_REACH = 1.5  # in usual stretches: how far to either side a gate can reach
_SAME_WAY = math.cos(math.radians(45))
_OVERLAP = 0.1  # of a stretch beyond its ends, which closes the gaps at the bends between stretches
_MOST_LOOKED_AT = 32  # passages of one cell, from the latest
_MOST_CELLS = 16  # in which one stretch is filed
_FEWEST_ABREAST = 5
_NEAREST_ABREAST = 0.1  # the quantile of their distances apart that is taken for a lane's width
_GATE_IN_A_LANE = 0.6  # how far a gate reaches to either side, as a share of that width
_SAMPLE = 100_000  # stretches, from which the width is found

NO_LEADER = -1


class Leaders(NamedTuple):
    """Each is [stretches], and is of the gate at a stretch's start."""

    stretch: np.ndarray  # of the leader
    headway: np.ndarray  # where there is no leader, the time for which there is known to have been none
    offset: np.ndarray  # by how much the leader passed to one side


class _Line(NamedTuple):
    """A stretch."""

    x: float
    y: float
    along_x: float  # its direction
    along_y: float
    length: float
    start: float  # in time
    duration: float


def find_leaders(tracks: Tracks, stretches: Stretches) -> tuple[Leaders, float]:
    """And a lane's width, which is 0 where no two vehicles were seen abreast."""
    start = tracks.time[stretches.first]
    order = start.argsort()
    began = np.full(tracks.runs.max() + 1, np.inf)
    np.minimum.at(began, tracks.runs[stretches.vehicle[~stretches.is_joined]], start[~stretches.is_joined])
    reach = _REACH * stretches.length
    width = 0.0
    if tracks.is_planar:
        middle = order[max(len(order) - _SAMPLE, 0) // 2 :][:_SAMPLE]
        width = _lane_width(stretches, _sweep(tracks, stretches, middle, began, reach, reach), middle)
    half_gate = _GATE_IN_A_LANE * width or reach
    return _sweep(tracks, stretches, order, began, reach, half_gate), width


def _lane_width(stretches: Stretches, anywhere: Leaders, swept: np.ndarray) -> float:
    led = swept[anywhere.stretch[swept] != NO_LEADER]
    ahead = anywhere.headway[led] * np.exp(stretches.log_speed[anywhere.stretch[led]])
    abreast = anywhere.offset[led][ahead < anywhere.offset[led]]
    return float(np.quantile(abreast, _NEAREST_ABREAST)) if len(abreast) >= _FEWEST_ABREAST else 0.0


class _Index(NamedTuple):
    """For each cell of the plane, a chain of the stretches that have passed it, from the latest. Links count from 1."""

    cells: np.ndarray  # a table of `grid`, whose numbers are the first links
    stretch: np.ndarray  # [links]
    earlier: np.ndarray  # [links], the next link, or 0
    reach: float  # half the side of a cell


@kernel
def _sweep(
    tracks: Tracks, stretches: Stretches, order: np.ndarray, began: np.ndarray, reach: float, half_gate: float
) -> Leaders:
    """In order of time, each stretch looks among those that were filed near its gate, and is then filed itself."""
    count = len(stretches.first)
    leaders = Leaders(np.full(count, NO_LEADER, np.int32), np.zeros(count), np.zeros(count, np.float32))
    links = 1 + _count_passages(tracks, stretches, order, reach)
    index = _Index(new_table(links), np.empty(links, np.int32), np.empty(links, np.int32), reach)
    _look_and_file(tracks, stretches, order, began, half_gate, index, leaders)
    return leaders


@uncounted
def _look_and_file(
    tracks: Tracks,
    stretches: Stretches,
    order: np.ndarray,
    began: np.ndarray,
    half_gate: float,
    index: _Index,
    leaders: Leaders,
) -> None:
    side = 2 * index.reach
    link = 0
    for stretch in order:
        own = _line_of(tracks, stretches, stretch)
        run = tracks.runs[stretches.vehicle[stretch]]
        leaders.headway[stretch] = own.start - began[run]
        # Its own cell comes first, since a leader that is found there cuts short the search of the three nearest.
        column = math.floor(own.x / side)
        row = math.floor(own.y / side)
        next_column = column + (1 if own.x / side - column >= 0.5 else -1)
        next_row = row + (1 if own.y / side - row >= 0.5 else -1)
        for cell in (column, row), (next_column, row), (column, next_row), (next_column, next_row):
            latest = index.cells[find_slot(index.cells, cell_key(cell[0], cell[1], run)), 1]
            _look_along_chain(tracks, stretches, stretch, own, half_gate, index, latest, leaders)

        parts = _parts_of(own, index.reach)
        for part in range(parts):
            along = own.length * (part + 0.5) / parts
            column = math.floor((own.x + along * own.along_x) / side)
            key = cell_key(column, math.floor((own.y + along * own.along_y) / side), run)
            slot = find_slot(index.cells, key)
            link += 1
            index.stretch[link] = stretch
            index.earlier[link] = index.cells[slot, 1]
            index.cells[slot, 0] = key
            index.cells[slot, 1] = link


@inline
def _look_along_chain(
    tracks: Tracks,
    stretches: Stretches,
    stretch: int,
    own: _Line,
    half_gate: float,
    index: _Index,
    link: int,
    leaders: Leaders,
) -> None:
    """Note any leader of this stretch that is nearer than the one so far."""
    for _ in range(_MOST_LOOKED_AT):
        if not link:
            return
        other = index.stretch[link]
        link = index.earlier[link]
        if stretches.vehicle[other] == stretches.vehicle[stretch]:
            continue
        latest_crossing = 2 * tracks.time[stretches.last[other]] - tracks.time[stretches.first[other]]
        if own.start - latest_crossing > leaders.headway[stretch]:
            return
        line = _line_of(tracks, stretches, other)
        time, offset = _through_gate(own, line, stretches, other)
        if 0 <= own.start - time < leaders.headway[stretch] and offset < index.reach:
            is_in_gate = tracks.is_planar and offset < half_gate + _bulge(tracks, stretches, other, line)
            if is_in_gate or _share_a_lane(tracks, stretches, stretch, other):
                leaders.headway[stretch] = own.start - time
                leaders.stretch[stretch] = other
                leaders.offset[stretch] = offset


@inline
def _count_passages(tracks: Tracks, stretches: Stretches, order: np.ndarray, reach: float) -> int:
    total = 0
    for stretch in order:
        total += _parts_of(_line_of(tracks, stretches, stretch), reach)
    return total


@inline
def _parts_of(line: _Line, reach: float) -> int:
    return min(math.ceil(line.length / reach), _MOST_CELLS)


@inline
def _line_of(tracks: Tracks, stretches: Stretches, number: int) -> _Line:
    first = stretches.first[number]
    last = stretches.last[number]
    x = tracks.x[last] - tracks.x[first]
    y = tracks.y[last] - tracks.y[first]
    length = math.sqrt(x * x + y * y)
    start = tracks.time[first]
    return _Line(tracks.x[first], tracks.y[first], x / length, y / length, length, start, tracks.time[last] - start)


@inline
def _through_gate(own: _Line, other: _Line, stretches: Stretches, number: int) -> tuple[float, float]:
    """When the other stretch, which has this number, crosses the gate, and how far to one side. NaN if it does not."""
    cosine = own.along_x * other.along_x + own.along_y * other.along_y
    x = own.x - other.x
    y = own.y - other.y
    share = (x * own.along_x + y * own.along_y) / (cosine * other.length)
    # A track's first row lies anywhere within one step of the view's edge, and so does its last.
    is_last = number + 1 == len(stretches.first) or not stretches.is_joined[number + 1]
    lowest = -_OVERLAP if stretches.is_joined[number] else -1.0
    highest = 2.0 if is_last else 1 + _OVERLAP
    if cosine < _SAME_WAY or not lowest <= share <= highest:
        return math.nan, math.nan
    return other.start + share * other.duration, abs(x * other.along_y - y * other.along_x)


@inline
def _bulge(tracks: Tracks, stretches: Stretches, number: int, line: _Line) -> float:
    """How far a curved path may lie from its stretch, to judge by the turn from the stretch before."""
    if not stretches.is_joined[number]:
        return 0.0
    before = _line_of(tracks, stretches, number - 1)
    return line.length * abs(before.along_x * line.along_y - before.along_y * line.along_x) / 8


@inline
def _share_a_lane(tracks: Tracks, stretches: Stretches, one: int, other: int) -> bool:
    """By name. On a line, those with no name share one."""
    lane = tracks.lane[stretches.first[one]]
    if lane == NO_LANE and tracks.is_planar:
        return False
    return lane in (tracks.lane[stretches.first[other]], tracks.lane[stretches.last[other]])
