"""Tracks as motion along lanes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..kernels.cpu.jit import kernel

_SAMPLE = 50_000
_MOST_UNNAMED_LANES = 12


class Tracks(NamedTuple):
    """One element for each row. Each vehicle's rows are in order of time."""

    vehicle: np.ndarray  # int32, into `ids`
    time: np.ndarray
    place: np.ndarray  # along the lane, rising the way that the traffic goes
    lane: np.ndarray  # int32
    ids: pd.Index


def tracks_of(table: pd.DataFrame) -> Tracks:
    vehicle, ids = table["id"].factorize()
    axes = [table[name].to_numpy() for name in ("x", "y") if name in table]
    time, lane = (
        table["time"].to_numpy(),
        table["lane"].factorize()[0] + 1 if "lane" in table else np.zeros(len(table), np.int32),
    )
    usable = np.logical_and.reduce([vehicle >= 0, *map(np.isfinite, (time, *axes))])
    if not usable.any():
        raise ValueError("No row has an id, a time and a position; check the columns.")
    vehicle, lane = vehicle.astype(np.int32), lane.astype(np.int32)
    order: np.ndarray | slice = slice(None) if usable.all() else np.flatnonzero(usable)
    if not _in_order(vehicle[order], time[order], len(ids)):
        order = np.flatnonzero(usable)[np.argsort(time[usable], kind="stable")]
    vehicle, time, lane, *axes = (column[order] for column in (vehicle, time, lane, *axes))
    place, across = (axes[0], None) if len(axes) == 1 else _along(*axes)
    if (
        across is not None
        and "lane" not in table
        and len(levels := np.unique(across[:_SAMPLE].round(2))) <= _MOST_UNNAMED_LANES
    ):
        borders = (levels[1:] + levels[:-1])[np.diff(levels) > 0.05] / 2
        lane = np.searchsorted(borders, across).astype(np.int32) if len(borders) else lane

    # Each direction is a lane of its own. A vehicle that barely moves goes the way of the rest.
    extent = np.ptp(place)
    travel = _travel(vehicle, place, lane, extent / 2, len(ids))
    backward = np.where(np.abs(travel) > extent / 10, travel, travel.sum()) < 0
    if backward.any():
        place, lane = np.where(backward[vehicle], -place, place), 2 * lane + backward[vehicle]
    return Tracks(vehicle, time, np.ascontiguousarray(place), lane, pd.Index(np.asarray(ids)))


def _along(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The distance along a straight road and across it, or the distance around a loop."""
    some = np.stack([axis[:: len(x) // _SAMPLE + 1] for axis in (x, y)])
    low, high = np.quantile(some, [0.001, 0.999], axis=1)
    centre = (low + high) / 2
    offsets = (some[0] - centre[0]) + 1j * (some[1] - centre[1])
    sector = ((np.angle(offsets) / np.pi + 1) * 32).astype(int) % 64
    # A loop surrounds an empty middle.
    if len(np.unique(sector // 4)) == 16 and np.quantile(np.abs(offsets), 0.002) > 0.25 * (high - low).min() / 2:
        middle = pd.Series(offsets).groupby(sector).mean().to_numpy()
        distance = np.concatenate([[0], np.abs(np.diff(middle, append=middle[0])).cumsum()])
        angles = np.append(np.angle(middle), np.angle(middle[0]) + 2 * np.pi)
        return np.interp(
            (np.arctan2(y - centre[1], x - centre[0]) - angles[0]) % (2 * np.pi) + angles[0], angles, distance
        ), None
    centred = some - some.mean(1, keepdims=True)
    along = np.linalg.eigh(centred @ centred.T)[1][:, 1]
    if np.abs(along).max() > 0.999:  # which keeps lanes and cells exact
        return (x, y) if abs(along[0]) > 0.5 else (y, x)
    along *= np.sign(along[np.abs(along).argmax()])
    return along[0] * x + along[1] * y, along[0] * y - along[1] * x


@kernel
def _in_order(vehicle: np.ndarray, time: np.ndarray, count: int) -> bool:
    latest = np.full(count, -np.inf)
    for row in range(len(time)):
        if time[row] < latest[vehicle[row]]:
            return False
        latest[vehicle[row]] = time[row]
    return True


@kernel
def _travel(vehicle: np.ndarray, place: np.ndarray, lane: np.ndarray, leap: float, count: int) -> np.ndarray:
    """Each vehicle's net motion, leaving out changes of lane and leaps from the end of a loop to its start."""
    travel, last = np.zeros(count), np.full(count, -1)
    for row in range(len(place)):
        before = last[vehicle[row]]
        if before >= 0 and lane[before] == lane[row] and abs(place[row] - place[before]) < leap:
            travel[vehicle[row]] += place[row] - place[before]
        last[vehicle[row]] = row
    return travel
