"""Each vehicle's rows in order of time, with the leaps that are no driving marked."""

from typing import NamedTuple

import numpy as np

from ..kernels.cpu.jit import inline, kernel

_LEAP = 6  # times the speed of the steps around it
_SPIKE = 2.5  # likewise, for both steps of a row that lies off the path
_NEAR = 6  # rows
_USUAL = 0.75  # the quantile of all the moves' speeds below which no step is suspect, as noise at rest would be
_SAMPLE = 100_000  # rows that judge a whole file, so that a large one takes no longer

_IS_SPIKE = 1
_IS_LEAP = 2

NO_LANE = -1


class Tracks(NamedTuple):
    """Arrays have an element for each row. They are in order of vehicle, and then of time."""

    vehicle: np.ndarray  # int32
    time: np.ndarray
    x: np.ndarray
    y: np.ndarray  # zeros, if there is only a position along the road
    lane: np.ndarray  # int32
    starts_afresh: np.ndarray  # whether a row is its vehicle's first, or comes after a leap
    runs: np.ndarray  # int32, [vehicles]. Vehicles of different runs never meet.
    is_planar: bool  # whether there is a y

    def only(self, rows: np.ndarray | slice) -> "Tracks":
        time, x, y = (read_only(column[rows]) for column in (self.time, self.x, self.y))
        return Tracks(
            self.vehicle[rows], time, x, y, self.lane[rows], self.starts_afresh[rows], self.runs, self.is_planar
        )

    def step_lengths(self, rows: np.ndarray) -> np.ndarray:
        """Of the steps that end at these rows."""
        return np.hypot(self.x[rows] - self.x[rows - 1], self.y[rows] - self.y[rows - 1])

    def some_steps(self) -> np.ndarray:
        """The rows at which they end, from all over the file."""
        if len(self.time) <= _SAMPLE:
            return np.flatnonzero(~self.starts_afresh)
        rows = np.random.default_rng(0).integers(len(self.time), size=_SAMPLE)
        return rows[~self.starts_afresh[rows]]


def read_only(values: np.ndarray) -> np.ndarray:
    """As the arrays of pandas are. Numba would compile every kernel again for others."""
    return np.broadcast_to(np.ascontiguousarray(values), values.shape)


def in_order(vehicle: np.ndarray, time: np.ndarray) -> np.ndarray | slice:
    """An index that sorts by vehicle and then by time. A slice copies nothing."""
    if _is_sorted(vehicle, time):
        return slice(None)
    order = _by_vehicle(vehicle)
    if _is_sorted(vehicle[order], read_only(time[order])):
        return order
    by_time = time.argsort()
    return by_time[_by_vehicle(vehicle[by_time])]


@kernel
def _is_sorted(vehicle: np.ndarray, time: np.ndarray) -> bool:
    for row in range(1, len(time)):
        if vehicle[row] < vehicle[row - 1] or (vehicle[row] == vehicle[row - 1] and time[row] < time[row - 1]):
            return False
    return True


@kernel
def _by_vehicle(vehicle: np.ndarray) -> np.ndarray:
    """A stable counting sort."""
    places = np.zeros(vehicle.max() + 2, np.int64)
    for number in vehicle:
        places[number + 1] += 1
    places = places.cumsum()
    order = np.empty(len(vehicle), np.int64)
    for row, number in enumerate(vehicle):
        order[places[number]] = row
        places[number] += 1
    return order


@kernel
def runs_by_restarts(vehicle: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For rows in the file's order. A run ends where a vehicle comes at a time that is no later than its last."""
    latest = np.zeros(vehicle.max() + 1)
    last_run = np.full(len(latest), -1)
    runs = np.empty(len(vehicle), np.int64)
    run = 0
    for row, number in enumerate(vehicle):
        run += last_run[number] == run and time[row] <= latest[number]
        runs[row] = last_run[number] = run
        latest[number] = time[row]
    return runs


class Jumps(NamedTuple):
    """Each holds rows."""

    spikes: np.ndarray  # far from the rows before and after, which agree with each other
    leaps: np.ndarray  # far from the row before, as at the end of a loop


def find_jumps(tracks: Tracks) -> Jumps:
    steps = tracks.some_steps()
    speeds = tracks.step_lengths(steps) / (tracks.time[steps] - tracks.time[steps - 1])
    if not speeds.any():
        return Jumps(steps[:0], steps[:0])
    kinds = _kinds_of_jump(tracks, np.quantile(speeds[speeds > 0], _USUAL))
    (rows,) = np.nonzero(kinds)
    return Jumps(rows[kinds[rows] == _IS_SPIKE], rows[kinds[rows] == _IS_LEAP])


@kernel
def _kinds_of_jump(tracks: Tracks, usual_speed: float) -> np.ndarray:
    rows = len(tracks.time)
    kinds = np.zeros(rows, np.int8)
    for row in range(1, rows):
        speed = _speed(tracks, row - 1, row)
        if speed <= _SPIKE * usual_speed or kinds[row - 1] == _IS_SPIKE:
            continue
        around = max(usual_speed, _speed_around(tracks, row))
        after = row + 1  # the code for a missing value may last for several rows
        while after < rows and tracks.vehicle[after] == tracks.vehicle[row] and distance(tracks, row, after) == 0:
            after += 1
        back = _speed(tracks, after - 1, after) if after < rows else 0.0
        if back and min(speed, back) > _SPIKE * max(_speed(tracks, row - 1, after), around):
            kinds[row:after] = _IS_SPIKE
        elif speed > _LEAP * around:
            kinds[row] = _IS_LEAP
    return kinds


@inline
def _speed_around(tracks: Tracks, row: int) -> float:
    """The median of the vehicle's moves near this row, which other jumps among them do not sway."""
    speeds = np.empty(2 * _NEAR + 1)
    count = 0
    for other in range(max(row - _NEAR, 1), min(row + _NEAR + 1, len(tracks.time))):
        speed = _speed(tracks, other - 1, other)
        if speed and other != row and tracks.vehicle[other] == tracks.vehicle[row]:
            speeds[count] = speed
            count += 1
    for speed in speeds[:count]:
        if np.sum(speeds[:count] < speed) <= (count - 1) // 2 < np.sum(speeds[:count] <= speed):
            return speed
    return 0.0


@inline
def _speed(tracks: Tracks, first: int, last: int) -> float:
    """0 between two vehicles."""
    if tracks.vehicle[first] != tracks.vehicle[last]:
        return 0.0
    return distance(tracks, first, last) / (tracks.time[last] - tracks.time[first])


@inline
def distance(tracks: Tracks, first: int, last: int) -> float:
    return np.sqrt((tracks.x[last] - tracks.x[first]) ** 2 + (tracks.y[last] - tracks.y[first]) ** 2)
