"""Turn a table of coordinates into motion along lanes.

Two coordinates are taken to lie along one straight road, or around one loop. Each direction of travel becomes a lane of
its own, in which the position rises.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..kernels.cpu.jit import kernel

_SAMPLE = 50_000  # rows that the road's shape is judged by, so that this takes no longer for a large file

# A loop surrounds an empty middle.
_STRAY = 0.001  # the share of points at each side that the bounding box leaves out
_SECTORS = 64  # around the centre; a loop's centre line has a point in each
_SECTORS_IN_A_GROUP = 4  # a loop has points in every such group
_STRAY_IN_THE_MIDDLE = 0.002  # the share of points that may lie there
_MIDDLE = 0.25  # its radius, as a share of half the box's shorter side

_ALONG_AN_AXIS = 0.999  # the cosine from which a road counts as running along x or y: within 2.6°

# A simulator puts each lane at one exact distance across the road.
_MOST_UNNAMED_LANES = 12
_LANE_DECIMALS = 2
_NARROWEST_LANE = 0.05  # in the data's unit

_LEAST_TRAVEL = 10  # a vehicle that moves less than the road's extent over this shows no direction of its own


class Tracks(NamedTuple):
    """One element for each row. Each vehicle's rows are in order of time."""

    vehicle: np.ndarray  # int32, into `ids`
    time: np.ndarray
    position: np.ndarray  # along the lane, rising the way that the traffic goes
    lane: np.ndarray  # int32
    ids: pd.Index


def tracks_of(table: pd.DataFrame) -> Tracks:
    """From the columns of `io.columns.select`."""
    vehicle, ids = table["id"].factorize()
    vehicle = vehicle.astype(np.int32)
    rows = _usable_rows(table, vehicle, len(ids))
    position = table["x"].to_numpy()[rows]
    across = None
    if "y" in table:
        position, across = _road_coordinates(position, table["y"].to_numpy()[rows])
    if "lane" in table:
        codes, _ = table["lane"].factorize()
        lane = codes.astype(np.int32)[rows] + 1  # 0 where it is missing
    elif across is not None:
        lane = _unnamed_lanes(across)
    else:
        lane = np.zeros(len(position), np.int32)
    tracks = Tracks(
        vehicle=vehicle[rows],
        time=table["time"].to_numpy()[rows],
        position=np.ascontiguousarray(position),
        lane=lane,
        ids=pd.Index(np.asarray(ids)),
    )
    return _all_forwards(tracks)


def _usable_rows(table: pd.DataFrame, vehicle: np.ndarray, vehicles: int) -> np.ndarray | slice:
    """An index of the rows that have an id, a time and a position, with each vehicle's in order of time."""
    usable = vehicle >= 0
    for name in ("time", "x", "y"):
        if name in table:
            usable &= np.isfinite(table[name].to_numpy())
    if not usable.any():
        raise ValueError("No row has an id, a time and a position; check the columns.")
    time = table["time"].to_numpy()
    rows = slice(None) if usable.all() else np.flatnonzero(usable)  # a slice copies nothing
    if _is_in_order(vehicle[rows], time[rows], vehicles):
        return rows
    return np.flatnonzero(usable)[np.argsort(time[usable], kind="stable")]


@kernel
def _is_in_order(vehicle: np.ndarray, time: np.ndarray, vehicles: int) -> bool:
    latest = np.full(vehicles, -np.inf)
    for row in range(len(time)):
        if time[row] < latest[vehicle[row]]:
            return False
        latest[vehicle[row]] = time[row]
    return True


def _road_coordinates(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The distance along a straight road and across it, or only the distance around a loop."""
    stride = len(x) // _SAMPLE + 1
    sample = np.stack([x[::stride], y[::stride]])
    low, high = np.quantile(sample, [_STRAY, 1 - _STRAY], axis=1)
    centre_x, centre_y = (low + high) / 2
    offsets = (sample[0] - centre_x) + 1j * (sample[1] - centre_y)
    sector = ((np.angle(offsets) / np.pi + 1) * (_SECTORS // 2)).astype(int) % _SECTORS

    surrounds_centre = len(np.unique(sector // _SECTORS_IN_A_GROUP)) == _SECTORS // _SECTORS_IN_A_GROUP
    middle_radius = _MIDDLE * (high - low).min() / 2
    if surrounds_centre and np.quantile(np.abs(offsets), _STRAY_IN_THE_MIDDLE) > middle_radius:
        centre_line = pd.Series(offsets).groupby(sector).mean().to_numpy()
        return _around_loop(np.arctan2(y - centre_y, x - centre_x), centre_line), None
    return _along_and_across(x, y, sample)


def _around_loop(angle: np.ndarray, centre_line: np.ndarray) -> np.ndarray:
    """The distance to each angle along the centre line, whose points are complex numbers in order of angle."""
    sides = np.abs(np.diff(centre_line, append=centre_line[0]))
    distances = np.concatenate([[0], sides.cumsum()])
    first_angle = np.angle(centre_line[0])
    angles = np.append(np.angle(centre_line), first_angle + 2 * np.pi)
    return np.interp((angle - angles[0]) % (2 * np.pi) + angles[0], angles, distances)


def _along_and_across(x: np.ndarray, y: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The road runs along the first principal axis of the sample, [2, rows]."""
    centred = sample - sample.mean(1, keepdims=True)
    direction = np.linalg.eigh(centred @ centred.T).eigenvectors[:, -1]
    main_axis = np.abs(direction).argmax()
    if abs(direction[main_axis]) > _ALONG_AN_AXIS:  # no rotation, which keeps lanes and cells exact
        return (x, y) if main_axis == 0 else (y, x)
    cos, sin = direction * np.sign(direction[main_axis])
    return cos * x + sin * y, cos * y - sin * x


def _unnamed_lanes(across: np.ndarray) -> np.ndarray:
    """Each row's lane, if the distance across the road takes a few exact values. Otherwise all are in one."""
    levels = np.unique(across[:_SAMPLE].round(_LANE_DECIMALS))
    midpoints = (levels[1:] + levels[:-1]) / 2
    borders = midpoints[np.diff(levels) > _NARROWEST_LANE]
    if len(levels) > _MOST_UNNAMED_LANES or not len(borders):
        return np.zeros(len(across), np.int32)
    return np.searchsorted(borders, across).astype(np.int32)


def _all_forwards(tracks: Tracks) -> Tracks:
    """Mirror the vehicles that go backwards, and give them lanes of their own."""
    extent = np.ptp(tracks.position)
    travel = _net_travel(tracks.vehicle, tracks.position, tracks.lane, extent / 2, len(tracks.ids))
    # A vehicle that barely moves goes the way of the rest.
    goes_backwards = np.where(np.abs(travel) > extent / _LEAST_TRAVEL, travel, travel.sum()) < 0
    if not goes_backwards.any():
        return tracks
    backwards = goes_backwards[tracks.vehicle]
    return tracks._replace(
        position=np.where(backwards, -tracks.position, tracks.position),
        lane=np.where(backwards, 2 * tracks.lane + 1, 2 * tracks.lane),
    )


@kernel
def _net_travel(vehicle: np.ndarray, position: np.ndarray, lane: np.ndarray, leap: float, vehicles: int) -> np.ndarray:
    """Each vehicle's net motion, leaving out changes of lane and leaps from the end of a loop to its start."""
    travel = np.zeros(vehicles)
    last_row = np.full(vehicles, -1)
    for row in range(len(position)):
        before = last_row[vehicle[row]]
        if before >= 0 and lane[before] == lane[row] and abs(position[row] - position[before]) < leap:
            travel[vehicle[row]] += position[row] - position[before]
        last_row[vehicle[row]] = row
    return travel
