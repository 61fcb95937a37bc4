"""The GPU's back end: the steps are printed as Triton functions, and one launch solves a batch, a path to a thread."""

from functools import lru_cache
from typing import Any

import triton
import triton.language as tl

from ...kernels.gpu.launch import WARP, launch
from ...kernels.gpu.translate import jit_source
from .graph import Node, Value, needed_for
from .records import Mode, Progress, Settings
from .schedule import Batch, Schedule, Solution
from .step import build_step
from .tracing import Trace

_STEPS_KEPT = 64  # compiled, for the latest fs
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}

# The places in the tuple of what a path carries.
_TIME = tl.constexpr(Progress._fields.index("time"))
_SIZE = tl.constexpr(Progress._fields.index("size"))
_MODE = tl.constexpr(Progress._fields.index("mode"))
_TRIES = tl.constexpr(Progress._fields.index("tries"))
_FIRST_STATE = tl.constexpr(len(Progress._fields))
_SETTINGS = tl.constexpr(len(Settings._fields))

_WARP = tl.constexpr(WARP)
_EXPLICIT = tl.constexpr(Mode.EXPLICIT.value)
_STIFF = tl.constexpr(Mode.STIFF.value)
_AWAITS_STIFF_STEP = tl.constexpr(Mode.AWAITS_STIFF_STEP.value)


def solve(
    traced: Trace, schedule: Schedule, batch: Batch, settings: Settings, *, with_stiff: bool, may_postpone: bool
) -> Solution:
    """As `cpu.solve`. Nothing is postponed, since a slow path holds up only its own warp."""
    solution = Solution.empty(schedule, batch)
    paths = len(batch.series)
    launch(
        _solve,
        triton.cdiv(paths, WARP),
        solution.states,
        modes=solution.modes,
        tries=solution.tries,
        initial=batch.initial.contiguous(),
        theta=batch.theta.contiguous(),
        series=batch.series.contiguous(),
        stops=schedule.stops,
        doses=schedule.doses,
        settings=schedule.stops.new_tensor(settings),  # as arguments, Triton would round them to float32
        path_count=paths,
        stop_count=len(schedule.stops),
        dose_columns=schedule.doses.shape[2],
        EXPLICIT_STEP=_printed(traced, Mode.EXPLICIT),
        STIFF_STEP=_printed(traced, Mode.STIFF) if with_stiff else None,
        STATES=len(traced.state),
        PARAMETERS=len(traced.theta),
        num_warps=1,
    )
    return solution


@lru_cache(_STEPS_KEPT)
def _printed(traced: Trace, mode: Mode) -> Any:
    """The step as a Triton function, from a tuple of its inputs to one of its outputs."""
    step = build_step(traced, mode)
    function_name = f"{mode.name.lower()}_step"
    lines = [f"def {function_name}(inputs):", f"{', '.join(map(_name, step.inputs))} = inputs"]
    lines += [f"{_name(node)} = {_expression(node)}" for node in needed_for(step.outputs)]
    lines.append(f"return {', '.join(map(_name, step.outputs))}")
    return jit_source(function_name, "\n    ".join(lines) + "\n", {"__name__": __name__, "tl": tl})


def _name(value: Value) -> str:
    if isinstance(value, Node):
        return f"v{value.index}"
    return f"tl.full([{WARP}], float('{float(value)!r}'), tl.float64)"  # a bare literal could be rounded to float32


def _expression(node: Node) -> str:
    operands = [_name(operand) for operand in node.operands]
    if node.operation in _SYMBOLS:
        return f"{operands[0]} {_SYMBOLS[node.operation]} {operands[1]}"
    if len(operands) == 1:
        return f"tl.{node.operation}({operands[0]})"
    return f"tl.where({operands[0]} < {operands[1]}, {operands[2]}, {operands[3]})"


@triton.jit(do_not_specialize=["path_count", "stop_count", "dose_columns"])
def _solve(
    states: tl.tensor,
    modes: tl.tensor,
    tries: tl.tensor,
    initial: tl.tensor,
    theta: tl.tensor,
    series: tl.tensor,
    stops: tl.tensor,
    doses: tl.tensor,
    settings: tl.tensor,
    path_count: tl.tensor,
    stop_count: tl.tensor,
    dose_columns: tl.tensor,
    EXPLICIT_STEP: tl.constexpr,
    STIFF_STEP: tl.constexpr,
    STATES: tl.constexpr,
    PARAMETERS: tl.constexpr,
) -> None:
    # Threads beyond the last path repeat it, and store the same numbers.
    stride = path_count.to(tl.int64)
    path = tl.minimum(tl.program_id(0).to(tl.int64) * _WARP + tl.arange(0, _WARP), stride - 1)
    zero = tl.zeros([_WARP], tl.float64)
    dose_column = tl.load(series + path)

    carried = ()
    for place in tl.static_range(_FIRST_STATE):
        carried = carried + (zero + tl.load(stops + stop_count - 1) if place == _SIZE else zero,)
    for state in tl.static_range(STATES):
        carried = carried + (tl.load(initial + state * stride + path),)
    for state in tl.static_range(STATES):
        carried = carried + (tl.abs(carried[_FIRST_STATE + state]),)
    parameters = ()
    for parameter in tl.static_range(PARAMETERS):
        parameters = parameters + (tl.load(theta + parameter * stride + path),)
    other_settings = ()
    for setting in tl.static_range(1, _SETTINGS):
        other_settings = other_settings + (zero + tl.load(settings + setting),)

    for index in range(stop_count):
        stop = zero + tl.load(stops + index)
        fixed = parameters + (stop,) + other_settings
        while _any_behind(carried, stop, _EXPLICIT, _EXPLICIT if STIFF_STEP is None else _STIFF):
            if STIFF_STEP is None:  # noqa: SIM114, as this test is made when the kernel compiles
                carried = EXPLICIT_STEP(carried + fixed)
            elif _any_behind(carried, stop, _EXPLICIT, _EXPLICIT):
                carried = EXPLICIT_STEP(carried + fixed)
            else:
                carried = STIFF_STEP(carried + fixed)

        dosed = carried[:_FIRST_STATE]
        for state in tl.static_range(STATES):
            value = carried[_FIRST_STATE + state]
            row = index * STATES + state
            tl.store(states + row * stride + path, tl.where(carried[_TIME] < stop, float("nan"), value))
            dosed = dosed + (value + tl.load(doses + row * dose_columns.to(tl.int64) + dose_column),)
        carried = dosed + carried[_FIRST_STATE + STATES :]

    is_waiting = (carried[_MODE] == _STIFF) & (carried[_TIME] < tl.load(stops + stop_count - 1))
    tl.store(modes + path, tl.where(is_waiting, _AWAITS_STIFF_STEP, carried[_MODE].to(tl.int32)))
    tl.store(tries + path, carried[_TRIES].to(tl.int32))


@triton.jit
def _any_behind(carried: tl.tuple, stop: tl.tensor, MODE: tl.constexpr, OTHER_MODE: tl.constexpr) -> tl.tensor:
    is_in_mode = (carried[_MODE] == MODE) | (carried[_MODE] == OTHER_MODE)
    return tl.max((is_in_mode & (carried[_TIME] < stop)).to(tl.int32)) > 0
