"""What each vehicle's track says of the speed that it would choose.

A vehicle that is held up shows its leader's speed, which is only a lower bound on its own. So each gives its top speed,
and the *doubt* that traffic set it. The doubt falls with the room that the vehicle left unused at that speed, and with
the time for which it did so.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.cpu.jit import kernel
from .following import closest_vehicles, following_of
from .leaders import NO_LEADER, Leaders, find_leaders
from .paths import Tracks
from .places import Places, compare_places, locate
from .roads import shifts_of_roads
from .stretches import Stretches

_LARGEST_PEAK = 2.5  # fluctuations, by which one stretch is believed to be faster than both its neighbours
_FALLING_BACK = 2  # the factor on the headway of a vehicle whose leader is faster
_CROWDED = 4  # lane widths of room ahead, below which a vehicle is in a queue, however slow that is
_WITNESS = 2  # closest headways, from which a vehicle shows the speed of a place
_NOTABLE = 0.05  # the share of the driving that is in slow places, from which the result says so

# A doubt is the hazard, in each unit of log speed, that traffic stops a vehicle from going faster. Each window's room
# shrinks it by a power of the share of followers that leave as much. These are fitted to one survey of SUMO's roads.
_WINDOWS = 2, 3, 5, 8  # stretches in a row
_LARGEST_RISE = 0.25  # of the speed within a window, as a share of the tolerance
_POWER = 0.15
_DOUBT_IF_FOLLOWING = 14
_LEAST_DOUBT = 0.01
FREE_DOUBT = 1  # below it, a vehicle drove freely


class FreeSpeeds(NamedTuple):
    """Arrays are [vehicles]."""

    log_speed: np.ndarray  # on the open road, or NaN if nothing is known
    doubt: np.ndarray
    remarks: list[str]


class _Driving(NamedTuple):
    """Each is [vehicles, ...]."""

    top: np.ndarray  # log speed
    cruising: np.ndarray  # the mean of those near it
    rooms: np.ndarray  # [vehicles, windows], the longest headway that it kept up for each, near its top
    fastest: np.ndarray  # the stretch with that speed


def free_speeds(tracks: Tracks, stretches: Stretches) -> FreeSpeeds:
    leaders, lane_width = find_leaders(tracks, stretches)
    stretches = stretches._replace(log_speed=_without_swerves(stretches, lane_width))
    top = np.full(len(tracks.runs), -np.inf)
    np.maximum.at(top, stretches.vehicle, stretches.log_speed)
    room, is_steady = _room_ahead(stretches, leaders, _CROWDED * lane_width)
    place, road_of_place = locate(tracks, stretches)
    closest = closest_vehicles(tracks, stretches, leaders, place, lane_width)
    is_witness = is_steady & (room > (_WITNESS * closest.headway if closest.are_followers else 0))
    places = compare_places(stretches, place, top, is_witness)
    following = following_of(stretches, leaders, closest, top, is_eligible=is_steady & ~places.is_slow)

    driving = _best_driving(stretches, places, room, len(top))
    shares = following.share_beyond(driving.rooms) if following else (driving.rooms == 0).astype(float)
    doubt = _LEAST_DOUBT + _DOUBT_IF_FOLLOWING * shares.prod(1) ** _POWER

    is_free = doubt < FREE_DOUBT
    top_over_cruising = np.median(driving.top[is_free] - driving.cruising[is_free]) if is_free.any() else 0
    log_speed = np.where(np.isfinite(driving.top), driving.top - top_over_cruising, np.nan)
    road = road_of_place[place[driving.fastest]]
    shifts = shifts_of_roads(road[is_free], log_speed[is_free], road_of_place.max() + 1)[road]
    return FreeSpeeds(log_speed + shifts, doubt, _remarks(stretches, places, shifts))


def _remarks(stretches: Stretches, places: Places, shifts: np.ndarray) -> list[str]:
    remarks = []
    if stretches.noisy_vehicles:
        remarks.append(f"{stretches.noisy_vehicles:,} vehicles are too unsteady beside the rest to show their speeds.")
    if places.is_slow.mean() > _NOTABLE or np.nan_to_num(shifts).any():
        remarks.append(
            "Speed goes with the place, and not only the vehicle. These speeds are those of the fastest places."
        )
    if np.isnan(shifts).any():
        remarks.append(
            f"{np.isnan(shifts).sum():,} vehicles keep to a road whose speeds cannot be matched with the rest."
        )
    return remarks


@kernel
def _without_swerves(stretches: Stretches, lane_width: float) -> np.ndarray:
    """A change of lane, or a tracker's slip, makes one stretch longer. At a track's end no neighbour could show it."""
    speeds = stretches.log_speed
    believed = speeds - np.log1p((lane_width / stretches.length) ** 2) / 2
    for stretch in range(1, len(speeds) - 1):
        if stretches.is_joined[stretch] and stretches.is_joined[stretch + 1]:
            beside = max(speeds[stretch - 1], speeds[stretch + 1])
            believed[stretch] = min(speeds[stretch], beside + _LARGEST_PEAK * stretches.fluctuation)
    return believed


@kernel
def _room_ahead(stretches: Stretches, leaders: Leaders, least_gap: float) -> tuple[np.ndarray, np.ndarray]:
    """For each stretch, the less of the headways at its ends, and whether its speed is that of its neighbours."""
    count = len(stretches.first)
    log_speed = stretches.log_speed
    room = np.empty(count)
    is_steady = np.empty(count, np.bool_)
    for stretch in range(count):
        before = stretch - stretches.is_joined[stretch]
        after = stretch + (stretch + 1 < count and stretches.is_joined[stretch + 1])
        is_steady[stretch] = abs(log_speed[after] - log_speed[before]) < stretches.tolerance and before < after
        room[stretch] = min(leaders.headway[stretch], leaders.headway[after])
        leader = leaders.stretch[stretch]
        if least_gap and room[stretch] * np.exp(log_speed[stretch]) < least_gap:
            room[stretch] = 0
        elif leader != NO_LEADER and log_speed[leader] > log_speed[stretch] + stretches.tolerance:
            room[stretch] *= _FALLING_BACK
    return room, is_steady


@kernel
def _best_driving(stretches: Stretches, places: Places, room: np.ndarray, vehicles: int) -> _Driving:
    speeds = stretches.log_speed + places.slowing
    top = np.full(vehicles, -np.inf)
    fastest = np.zeros(vehicles, np.int64)
    for stretch, vehicle in enumerate(stretches.vehicle):
        if speeds[stretch] > top[vehicle]:
            top[vehicle] = speeds[stretch]
            fastest[vehicle] = stretch

    totals = np.zeros(vehicles)
    counts = np.zeros(vehicles)
    rooms = np.zeros((vehicles, len(_WINDOWS)))
    in_a_row = 0
    for stretch, vehicle in enumerate(stretches.vehicle):
        is_near_top = speeds[stretch] > top[vehicle] - stretches.tolerance
        totals[vehicle] += is_near_top * speeds[stretch]
        counts[vehicle] += is_near_top
        in_a_row = in_a_row * stretches.is_joined[stretch] + 1 if is_near_top and places.is_telling[stretch] else 0
        least_room = room[stretch]
        looked_back = 1
        for number, window in enumerate(_WINDOWS):
            if window > in_a_row:
                break
            while looked_back < window:
                least_room = min(least_room, room[stretch - looked_back])
                looked_back += 1
            if speeds[stretch] - speeds[stretch + 1 - window] < _LARGEST_RISE * stretches.tolerance:
                rooms[vehicle, number] = max(rooms[vehicle, number], least_room)
    return _Driving(top, totals / counts, rooms, fastest)
