"""Speeds and headways, as a row of detectors along each lane would measure them.

The detectors are evenly spaced, and cut a lane into *stretches*. A vehicle's time *headway* at a detector is the time
since the one before it passed there, which is known even when that one has left the view.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.cpu.jit import kernel
from .geometry import Tracks

# In spacings from the entrance. So near it, a vehicle may show its speed before it is held up.
_FIRST_DETECTOR = 0.01

_CROSSING = np.dtype(
    [
        ("vehicle", np.int64),
        ("lane", np.int64),
        ("detector", np.int64),
        ("time", np.float64),
        ("time_before", np.float64),  # at the detector before, or NaN if the vehicle was not seen there
    ]
)


class Stretches(NamedTuple):
    """One element for each stretch that a vehicle drove from end to end."""

    vehicle: np.ndarray
    speed: np.ndarray
    headway: np.ndarray  # the less of those at its two ends
    leader_speed: np.ndarray  # on the same stretch, or NaN if that is not known


def measure_stretches(tracks: Tracks, spacing: float, lane_length: float) -> Stretches:
    crossings = _crossings(tracks, spacing, lane_length)
    recording_began = tracks.time.min()
    # One key sorts by lane, by detector and then by time, so that each crossing comes just after its leader's.
    detectors = crossings["detector"].max(initial=0) + 1
    place = crossings["lane"] * detectors + crossings["detector"]
    duration = tracks.time.max() - recording_began + 1
    order = np.argsort(place * duration + (crossings["time"] - recording_began))
    crossings = crossings.take(order)
    has_no_leader = np.diff(place[order], prepend=-1) != 0

    entered = crossings["time_before"]
    left = crossings["time"]
    with np.errstate(divide="ignore"):
        speed = spacing / (left - entered)
    behind_leader = np.fmin(np.diff(left, prepend=0), np.diff(entered, prepend=0))
    # The first to pass a detector may follow one who passed before the recording began.
    headway = np.where(has_no_leader, left - recording_began, behind_leader)
    leader_speed = np.where(has_no_leader, np.nan, np.roll(speed, 1))
    known = np.isfinite(speed)
    return Stretches(crossings["vehicle"][known], speed[known], headway[known], leader_speed[known])


def _crossings(tracks: Tracks, spacing: float, lane_length: float) -> np.ndarray:
    """A `_CROSSING` for each time that a vehicle passes a detector."""

    def find(out: np.ndarray) -> int:
        return _find_crossings(
            vehicles=tracks.vehicle,
            time=tracks.time,
            position=tracks.position,
            lane=tracks.lane,
            vehicle_count=len(tracks.ids),
            origin=origin,
            spacing=spacing,
            leap=lane_length / 2,
            out=out,
        )

    origin = float(tracks.position.min()) + _FIRST_DETECTOR * spacing
    count = find(np.empty(0, _CROSSING))
    crossings = np.empty(count, _CROSSING)
    find(crossings)
    return crossings


@kernel
def _find_crossings(
    vehicles: np.ndarray,
    time: np.ndarray,
    position: np.ndarray,
    lane: np.ndarray,
    vehicle_count: int,
    origin: float,
    spacing: float,
    leap: float,
    out: np.ndarray,
) -> int:
    """Count the crossings, and write as many as `out` has room for. Their times are interpolated between rows."""
    last_row = np.full(vehicle_count, -1)
    last_detector = np.zeros(vehicle_count, np.int64)
    last_crossed = np.zeros(vehicle_count)
    count = 0
    for row in range(len(time)):
        vehicle = vehicles[row]
        before = last_row[vehicle]
        last_row[vehicle] = row
        detector = math.floor((position[row] - origin) / spacing)
        # A track starts afresh in a new lane, and after the leap from the end of a loop to its start.
        if before < 0 or lane[before] != lane[row] or abs(position[row] - position[before]) > leap:
            last_detector[vehicle] = detector
            last_crossed[vehicle] = np.nan
        while last_detector[vehicle] < detector:
            last_detector[vehicle] += 1
            to_detector = origin + last_detector[vehicle] * spacing - position[before]
            fraction = to_detector / (position[row] - position[before])
            crossed = time[before] + fraction * (time[row] - time[before])
            if count < len(out):
                crossing = out[count]
                crossing.vehicle = vehicle
                crossing.lane = lane[row]
                crossing.detector = last_detector[vehicle]
                crossing.time = crossed
                crossing.time_before = last_crossed[vehicle]
            last_crossed[vehicle] = crossed
            count += 1
    return count
