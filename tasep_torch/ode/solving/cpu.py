"""The CPU's back end: one Numba loop, the same for every f, which calls the compiled steps on groups of paths."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...kernels.cpu.jit import inline, kernel
from ...kernels.cpu.threads import HALT, run_in_chunks
from .llvm import LANES, MachineCode, compile_step
from .records import Mode, Progress, Settings
from .schedule import Batch, Schedule, Solution
from .step import build_step
from .tracing import Trace

_STEPS_KEPT = 64  # compiled, for the latest fs
_SECONDS_PER_STOP_AND_STATE = 1e-8  # of a path, roughly

# A path that keeps the others of its group waiting is postponed, and then solved beside other slow ones.
_FEW_LANES = LANES // 4
_PATIENCE = 16  # steps that few lanes take, beyond as many as the whole group took
_FEWEST_PATHS_TO_POSTPONE = 8 * LANES

# The rows of a group's array, which are the inputs of a step.
_TIME = Progress._fields.index("time")
_SIZE = Progress._fields.index("size")
_MODE = Progress._fields.index("mode")
_TRIES = Progress._fields.index("tries")
_FIRST_STATE = len(Progress._fields)


class _Job(NamedTuple):
    explicit_step: int  # its address
    stiff_step: int  # likewise, or 0
    may_postpone: bool
    settings: np.ndarray
    stops: np.ndarray
    doses: np.ndarray
    initial: np.ndarray
    theta: np.ndarray
    series: np.ndarray
    states: np.ndarray
    modes: np.ndarray
    tries: np.ndarray


def solve(
    traced: Trace, schedule: Schedule, batch: Batch, settings: Settings, *, with_stiff: bool, may_postpone: bool
) -> Solution:
    """One pass over a batch. Without the stiff step, a path that needs it is left waiting."""
    explicit = _compiled(traced, Mode.EXPLICIT)
    stiff = _compiled(traced, Mode.STIFF) if with_stiff else None
    solution = Solution.empty(schedule, batch)
    paths = len(batch.series)
    job = _Job(
        explicit_step=explicit.address,
        stiff_step=stiff.address if stiff else 0,
        may_postpone=may_postpone and paths >= _FEWEST_PATHS_TO_POSTPONE,
        settings=np.array(settings, np.float64),
        stops=schedule.stops.numpy(),
        doses=schedule.doses.numpy(),
        initial=batch.initial.contiguous().numpy(),
        theta=batch.theta.contiguous().numpy(),
        series=batch.series.contiguous().numpy(),
        states=solution.states.numpy(),
        modes=solution.modes.numpy(),
        tries=solution.tries.numpy(),
    )
    seconds_each = _SECONDS_PER_STOP_AND_STATE * len(schedule.stops) * len(traced.state)
    run_in_chunks(lambda start, stop, signals: _solve_groups(job, start, stop, signals), paths, seconds_each, LANES)
    return solution


@lru_cache(_STEPS_KEPT)
def _compiled(traced: Trace, mode: Mode) -> MachineCode:
    return compile_step(build_step(traced, mode))


@kernel
def _solve_groups(job: _Job, start: int, stop: int, signals: np.ndarray) -> None:
    first_setting = _FIRST_STATE + 2 * len(job.initial) + len(job.theta)
    rows = _aligned_rows(first_setting + len(job.settings))
    for setting in range(len(job.settings)):
        for lane in range(LANES):
            rows[first_setting + setting, lane] = job.settings[setting]

    for first in range(start, stop, LANES):
        count = min(LANES, stop - first)
        _load(job, rows, first, count)
        patience = _PATIENCE
        for index in range(len(job.stops)):
            for lane in range(LANES):
                rows[first_setting, lane] = job.stops[index]
            patience = _advance(job, rows, job.stops[index], patience, signals)
            _record_and_dose(job, rows, index, first, count)
        for lane in range(count):
            job.modes[first + lane] = rows[_MODE, lane]
            job.tries[first + lane] = rows[_TRIES, lane]


@inline
def _aligned_rows(count: int) -> np.ndarray:
    """[count, LANES], with no row across two cache lines."""
    room = np.zeros((count + 1) * LANES)
    skipped = LANES - np.int64(room.ctypes.data) // room.itemsize % LANES
    return room[skipped : skipped + count * LANES].reshape(count, LANES)


@inline
def _load(job: _Job, rows: np.ndarray, first: int, count: int) -> None:
    """Lanes beyond the last path have nothing to do."""
    states = len(job.initial)
    for lane in range(LANES):
        path = first + min(lane, count - 1)
        for row in range(_FIRST_STATE):
            rows[row, lane] = 0
        rows[_SIZE, lane] = job.stops[-1]
        if lane >= count:
            rows[_MODE, lane] = Mode.POSTPONED.value
        for state in range(states):
            rows[_FIRST_STATE + state, lane] = job.initial[state, path]
            rows[_FIRST_STATE + states + state, lane] = abs(job.initial[state, path])
        for parameter in range(len(job.theta)):
            rows[_FIRST_STATE + 2 * states + parameter, lane] = job.theta[parameter, path]


@inline
def _advance(job: _Job, rows: np.ndarray, stop: float, patience: int, signals: np.ndarray) -> int:
    """Step until every lane is at the stop or has ended. It returns the patience that is left."""
    while not signals[HALT]:
        explicit = 0
        stiff = 0
        for lane in range(LANES):
            is_behind = rows[_TIME, lane] < stop
            explicit += is_behind & (rows[_MODE, lane] == Mode.EXPLICIT.value)
            stiff += is_behind & (rows[_MODE, lane] == Mode.STIFF.value)
        if explicit + stiff == 0:
            break
        patience += 1 if explicit + stiff > _FEW_LANES else -1
        if job.may_postpone and patience < 0:
            _set_aside(rows, stop, Mode.EXPLICIT.value, Mode.POSTPONED.value)
            _set_aside(rows, stop, Mode.STIFF.value, Mode.AWAITS_STIFF_STEP.value)
            patience = _PATIENCE
        elif explicit:
            _call(job.explicit_step, rows.ctypes.data)
        elif job.stiff_step:
            _call(job.stiff_step, rows.ctypes.data)
        else:
            _set_aside(rows, stop, Mode.STIFF.value, Mode.AWAITS_STIFF_STEP.value)
    return patience


@inline
def _set_aside(rows: np.ndarray, stop: float, mode: int, new_mode: int) -> None:
    for lane in range(LANES):
        if rows[_TIME, lane] < stop and rows[_MODE, lane] == mode:
            rows[_MODE, lane] = new_mode


@inline
def _record_and_dose(job: _Job, rows: np.ndarray, index: int, first: int, count: int) -> None:
    stop = job.stops[index]
    for state in range(len(job.initial)):
        row = _FIRST_STATE + state
        for lane in range(count):
            job.states[index, state, first + lane] = rows[row, lane] if rows[_TIME, lane] >= stop else math.nan
        if job.doses.shape[2] > 1 or job.doses[index, state, 0] != 0:
            for lane in range(count):
                rows[row, lane] += job.doses[index, state, job.series[first + lane]]


@intrinsic
def _call(_: Any, function: Any, argument: Any) -> Any:
    """Call the C function at an address, with one pointer that is given as an integer."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [values[1].type])
        builder.call(builder.inttoptr(values[0], signature.as_pointer()), [values[1]])

    return types.none(function, argument), emit
