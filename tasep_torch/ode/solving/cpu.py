"""The CPU's back end: one Numba loop, the same for every f, which calls the compiled steps on groups of paths."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...kernels.cpu import simd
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
        doses=schedule.doses.contiguous().numpy(),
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
    """The loops over stops and steps pass no array to a function of their own, since Numba would count each use."""
    simd.align_stack()
    state_count, path_count = job.initial.shape
    first_setting = _FIRST_STATE + 2 * state_count + len(job.theta)
    rows = simd.repeat(_in_all_lanes(0), first_setting + len(job.settings))
    address = simd.scalars(rows).ctypes.data
    for setting in range(len(job.settings)):
        rows[first_setting + setting] = _in_all_lanes(job.settings[setting])

    for first in range(start, stop, LANES):
        paths = min(simd.arange(LANES, np.int64) + first, stop - 1)  # spare lanes repeat the last path
        _load(job, rows, paths)
        patience = _PATIENCE
        for index in range(len(job.stops)):
            rows[first_setting] = _in_all_lanes(job.stops[index])
            while not signals[HALT]:
                is_behind = rows[_TIME] < job.stops[index]
                is_explicit = is_behind & (rows[_MODE] == Mode.EXPLICIT.value)
                is_stiff = is_behind & (rows[_MODE] == Mode.STIFF.value)
                if not simd.any_lane(is_explicit | is_stiff):
                    break
                patience += 1 if _count(is_explicit | is_stiff) > _FEW_LANES else -1
                if job.may_postpone and patience < 0:
                    rows[_MODE] = simd.where(is_explicit, Mode.POSTPONED.value, rows[_MODE])
                    rows[_MODE] = simd.where(is_stiff, Mode.AWAITS_STIFF_STEP.value, rows[_MODE])
                    patience = _PATIENCE
                elif simd.any_lane(is_explicit):
                    _call(job.explicit_step, address)
                elif job.stiff_step:
                    _call(job.stiff_step, address)
                else:
                    rows[_MODE] = simd.where(is_stiff, Mode.AWAITS_STIFF_STEP.value, rows[_MODE])

            has_arrived = rows[_TIME] >= job.stops[index]
            for state in range(state_count):
                place = index * state_count + state
                value = rows[_FIRST_STATE + state]
                simd.scatter(job.states, paths + place * path_count, simd.where(has_arrived, value, math.nan))
                if job.doses.shape[2] > 1 or job.doses[index, state, 0] != 0:
                    doses = simd.gather(job.doses, simd.gather(job.series, paths) + place * job.doses.shape[2])
                    rows[_FIRST_STATE + state] = value + doses
        simd.scatter(job.modes, paths, simd.cast(rows[_MODE], np.int8))
        simd.scatter(job.tries, paths, simd.cast(rows[_TRIES], np.int32))


@inline
def _load(job: _Job, rows: np.ndarray, paths: simd.Vector) -> None:
    state_count, path_count = job.initial.shape
    for row in range(_FIRST_STATE):
        rows[row] = _in_all_lanes(0)
    rows[_SIZE] = _in_all_lanes(job.stops[-1])
    for state in range(state_count):
        initial = simd.gather(job.initial, paths + state * path_count)
        rows[_FIRST_STATE + state] = initial
        rows[_FIRST_STATE + state_count + state] = max(initial, 0 - initial)
    for parameter in range(len(job.theta)):
        rows[_FIRST_STATE + 2 * state_count + parameter] = simd.gather(job.theta, paths + parameter * path_count)


@inline
def _in_all_lanes(value: float) -> simd.Vector:
    return simd.full(LANES, value, np.float64)


@intrinsic
def _count(_: Any, mask: Any) -> Any:
    """In how many lanes it is true."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> ir.Value:
        return builder.ctpop(builder.bitcast(values[0], ir.IntType(LANES)))

    return types.uint8(mask), emit


@intrinsic
def _call(_: Any, function: Any, argument: Any) -> Any:
    """Call the C function at an address, with one pointer that is given as an integer."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [values[1].type])
        builder.call(builder.inttoptr(values[0], signature.as_pointer()), [values[1]])

    return types.none(function, argument), emit
