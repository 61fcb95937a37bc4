"""Tell the speed of a place from that of a vehicle.

A *place* is a small square of the plane, with a direction. How much slower one is than another shows in the vehicles
that drive freely through both. Species differ most on the *open road*, which is the fastest places. A slower place may
keep their ratios, as a hill does, or erase them, as a low limit does, and those same vehicles show which.

A *road* is a set of places that vehicles link. Two roads can be compared only through their mixtures of speeds.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..kernels.cpu.jit import kernel
from .grid import cell_key
from .paths import Tracks
from .stretches import Stretches

_DIRECTIONS = 8
_ACROSS = np.array([(0, 1), (-1, 1), (1, 0), (1, 1)] * 2)  # the square to one side, for each direction

_FEWEST_WITNESSES = 3  # stretches of free driving, for a place or a vehicle to have a speed of its own
_SLOWED = 0.06  # in log speed below a vehicle's top, beside its fluctuation
_FAVOUR = 0.1  # in log speed. A witness whose top speed is so much higher counts e times as much.
_FASTEST = 0.95  # the quantile of the top speeds above which none counts for more
_KEEPS_RATIOS = 0.04  # the scatter of the vehicles' own slowing, up to which one factor describes it


class Places(NamedTuple):
    """Each is [stretches]."""

    is_slow: np.ndarray
    slowing: np.ndarray  # in log speed, against the open road. It is 0 unless a slow place `is_telling`.
    is_telling: np.ndarray  # whether free driving here shows a vehicle's own speed


class _Witnesses(NamedTuple):
    place: np.ndarray
    vehicle: np.ndarray
    log_speed: np.ndarray


def locate(tracks: Tracks, stretches: Stretches) -> tuple[np.ndarray, np.ndarray]:
    """Each stretch's place, and each place's road."""
    own_keys, side_keys = _keys(tracks, stretches)
    place, keys = pd.factorize(own_keys)
    side_key = np.empty_like(keys)
    side_key[place] = side_keys
    return place, _roads(place, stretches.vehicle, beside=pd.Index(keys).get_indexer(side_key))


def compare_places(stretches: Stretches, place: np.ndarray, top: np.ndarray, is_witness: np.ndarray) -> Places:
    """`top` is each vehicle's highest log speed. Witnesses are the stretches that were driven freely and steadily."""
    witnesses = _Witnesses(place[is_witness], stretches.vehicle[is_witness], stretches.log_speed[is_witness])
    is_slow = _slow_places(witnesses, top, place.max() + 1, stretches.fluctuation)
    if not is_slow.any():
        return Places(np.zeros(len(place), bool), np.zeros(len(place)), np.ones(len(place), bool))
    slowing, keeps_ratios, has_open_speed = _slowing(witnesses, is_slow, len(top), stretches.fluctuation)
    # A factor holds only for steady driving, and a vehicle that showed its speed on the open road needs none.
    is_corrected = (is_slow & keeps_ratios)[place] & is_witness & ~has_open_speed[stretches.vehicle]
    return Places(is_slow[place], np.where(is_corrected, slowing[place], 0), ~is_slow[place] | is_corrected)


@kernel
def _keys(tracks: Tracks, stretches: Stretches) -> tuple[np.ndarray, np.ndarray]:
    """Of each stretch's place, and of the place beside it."""
    own = np.empty(len(stretches.first), np.int64)
    beside = np.empty_like(own)
    for stretch, (first, last) in enumerate(zip(stretches.first, stretches.last)):  # noqa: B905, Numba has no strict
        column = int(np.floor((tracks.x[first] + tracks.x[last]) / 2 / stretches.length))
        row = int(np.floor((tracks.y[first] + tracks.y[last]) / 2 / stretches.length))
        x = tracks.x[last] - tracks.x[first]
        y = tracks.y[last] - tracks.y[first]
        angle = np.arctan2(y, x) if y else (0.0 if x > 0 else np.pi)
        direction = round(angle / (2 * np.pi) * _DIRECTIONS) % _DIRECTIONS
        kind = direction + _DIRECTIONS * tracks.runs[stretches.vehicle[stretch]]
        own[stretch] = cell_key(column, row, kind)
        beside[stretch] = cell_key(column + _ACROSS[direction, 0], row + _ACROSS[direction, 1], kind)
    return own, beside


def _roads(place: np.ndarray, vehicle: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """Each place's road. Places are linked by a vehicle that drives through both, or by lying side by side."""
    is_same_vehicle = vehicle[1:] == vehicle[:-1]
    moves = pd.unique((place[:-1] * len(beside) + place[1:])[is_same_vehicle])
    (paired,) = np.nonzero(beside >= 0)
    ends = np.append(moves // len(beside), paired), np.append(moves % len(beside), beside[paired])
    links = coo_array((np.ones(len(ends[0])), ends), (len(beside), len(beside)))
    return connected_components(links, directed=False)[1]


def _slow_places(witnesses: _Witnesses, top: np.ndarray, places: int, fluctuation: float) -> np.ndarray:
    """Those where the fastest free vehicles keep below their tops. A limit shows in no other, nor in one that joins."""
    favour = np.exp(np.minimum(top - np.quantile(top[np.isfinite(top)], _FASTEST), 0) / _FAVOUR)[witnesses.vehicle]
    is_slowed = witnesses.log_speed < top[witnesses.vehicle] - _SLOWED - 2 * fluctuation
    votes = np.bincount(witnesses.place, np.where(is_slowed, favour, -favour), places)
    return (votes > 0) & (np.bincount(witnesses.place[is_slowed], minlength=places) >= _FEWEST_WITNESSES)


def _slowing(
    witnesses: _Witnesses, is_slow: np.ndarray, vehicles: int, fluctuation: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each place, the mean slowing and whether all share it. For each vehicle, whether its open speed is known."""
    is_open = ~is_slow[witnesses.place]
    open_counts = np.bincount(witnesses.vehicle[is_open], minlength=vehicles)
    open_speed = np.bincount(witnesses.vehicle[is_open], witnesses.log_speed[is_open], vehicles) / open_counts.clip(1)
    has_open_speed = open_counts >= _FEWEST_WITNESSES

    place, vehicle, log_speed = (column[has_open_speed[witnesses.vehicle]] for column in witnesses)
    counts = np.bincount(place, minlength=len(is_slow))
    slowing = np.bincount(place, open_speed[vehicle] - log_speed, len(is_slow)) / counts.clip(1)
    squares = np.bincount(place, (open_speed[vehicle] - log_speed - slowing[place]) ** 2, len(is_slow))
    keeps_ratios = (counts >= 2 * _FEWEST_WITNESSES) & (squares <= (counts - 1) * (_KEEPS_RATIOS**2 + fluctuation**2))
    return slowing, keeps_ratios, has_open_speed
