"""Cut each vehicle's own path into *stretches* of about one length, and measure its speed on each.

A stretch is a straight line from one row to the first that is far enough away. So noise does not add up along it, and
a position that is held between two fixes does no harm.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.cpu.jit import kernel
from .paths import Tracks, distance

_IN_A_TRACK = 40  # of the usual extent. Short stretches find more free driving, and long ones measure better.
_OTHER_COUNTS = 160, 640, 20, 10, 5  # more if they cut the corners of a long route, and fewer if positions are noisy
_QUIET = 0.03  # the fluctuation of the speed above which other lengths are tried
_QUIETER = 0.8  # the most that is left of it, if the length was the cause
_NOISIER = 3  # times the usual fluctuation
_FEWEST_VOTES = 2  # by which a vehicle's rough stretches must outnumber its others
_LEAST_FLUCTUATION = 0.005
_SAME_SPEED = 4  # fluctuations
_LEAST_TOLERANCE = 0.05  # since a speed also drifts
_MEDIAN_OF_A_BEND = 0.6745 * np.sqrt(6)  # the median size of a second difference of standard normal numbers
_SAMPLE = 100_000  # stretches


class Stretches(NamedTuple):
    """Arrays have an element for each stretch, in order of vehicle and then of time."""

    first: np.ndarray  # row
    last: np.ndarray
    vehicle: np.ndarray
    log_speed: np.ndarray
    is_joined: np.ndarray  # whether it begins where the one before it ended
    length: float  # the usual one
    fluctuation: float  # the sd of a log speed from one stretch to the next
    tolerance: float  # within which two log speeds count as equal
    noisy_vehicles: int  # whose stretches were left out


def cut_into_stretches(tracks: Tracks) -> Stretches | None:
    """None if nobody moves. Stretches are as short as the noise allows."""
    extents = _extents(tracks)
    if not extents.any():
        return None
    extent = np.quantile(extents, 0.5, weights=extents, method="inverted_cdf")
    best = _of_length(tracks, extent / _IN_A_TRACK)
    for count in _OTHER_COUNTS:
        if best.fluctuation <= _QUIET:
            break
        other = _of_length(tracks, extent / count)
        cut_corners = other.fluctuation < _QUIET and other.log_speed.mean() > best.log_speed.mean() + _QUIET
        if other.fluctuation < _QUIETER * best.fluctuation and (count < _IN_A_TRACK or cut_corners):
            best = other
    best = _without_noisy_vehicles(best)
    return best if len(best.first) else None


def _without_noisy_vehicles(stretches: Stretches) -> Stretches:
    """Where some have far worse positions than the rest, their top speeds are their noise."""
    middle, bends = _bends(stretches.log_speed, stretches.is_joined)
    is_rough = bends > _MEDIAN_OF_A_BEND * max(_NOISIER * stretches.fluctuation, _QUIET)
    votes = np.bincount(stretches.vehicle[middle], 2.0 * is_rough - 1, stretches.vehicle.max(initial=0) + 1)
    is_noisy = votes >= _FEWEST_VOTES
    if not is_noisy.any():
        return stretches
    is_kept = ~is_noisy[stretches.vehicle]
    kept = {name: column[is_kept] for name, column in stretches._asdict().items() if isinstance(column, np.ndarray)}
    return stretches._replace(**kept, noisy_vehicles=int(is_noisy.sum()))


def _bends(log_speed: np.ndarray, is_joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stretches that have two neighbours, and the sizes of their second differences."""
    is_inner = is_joined[1:-1] & is_joined[2:]
    return np.flatnonzero(is_inner) + 1, np.abs(np.diff(log_speed, 2))[is_inner]


@kernel
def _extents(tracks: Tracks) -> np.ndarray:
    """How far each piece of track between two leaps gets from its start."""
    extents = np.zeros(tracks.starts_afresh.sum())
    piece = -1
    start = 0
    for row in range(len(tracks.time)):
        if tracks.starts_afresh[row]:
            piece += 1
            start = row
        extents[piece] = max(extents[piece], distance(tracks, start, row))
    return extents


def _of_length(tracks: Tracks, least_length: float) -> Stretches:
    first, last, speeds = _cut(tracks, least_length)
    log_speed = np.log(speeds)
    is_joined = first == np.roll(last, 1)
    some = slice(None, None, len(first) // _SAMPLE + 1)
    bends = _bends(log_speed, is_joined)[1][some]
    lengths = speeds[some] * (tracks.time[last[some]] - tracks.time[first[some]])
    fluctuation = max(float(np.median(bends)) / _MEDIAN_OF_A_BEND if len(bends) else 0, _LEAST_FLUCTUATION)
    return Stretches(
        first=first,
        last=last,
        vehicle=tracks.vehicle[first],
        log_speed=log_speed,
        is_joined=is_joined,
        length=float(np.median(lengths)) if len(lengths) else least_length,
        fluctuation=fluctuation,
        tolerance=max(_SAME_SPEED * fluctuation, _LEAST_TOLERANCE),
        noisy_vehicles=0,
    )


@kernel
def _cut(tracks: Tracks, least_length: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row, the last row and the speed of each stretch."""
    rows = len(tracks.time)
    first = np.empty(rows, np.int64)
    last = np.empty(rows, np.int64)
    speeds = np.empty(rows)
    count = 0
    mark = 0
    is_held = False  # at the first position of a piece, which may have been reached before the first row
    for row in range(rows):
        length = distance(tracks, mark, row)
        if tracks.starts_afresh[row]:
            mark = row
            is_held = False
        elif length == 0 and tracks.starts_afresh[mark]:
            is_held = True
        elif is_held:
            mark = row
            is_held = False
        elif length >= least_length:
            first[count] = mark
            last[count] = row
            speeds[count] = length / (tracks.time[row] - tracks.time[mark])
            count += 1
            mark = row
    return first[:count], last[:count], speeds[:count]
