"""One try at an adaptive step, as a graph: its size, the method, the error test, and what becomes of the path.

Each path has its own time, step size and method, and knows nothing of the others in its batch. The error that a step
may make in a state, is

    tolerance × (the state + floor × (its peak so far + tolerance × the peak of any state))

So the control is relative, and needs no units, until a state has fallen to a tiny share of what it was.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from .allowances import allowed_error
from .graph import Graph, Node, Value, apply, dot, if_below, if_finite, larger, smaller, where
from .methods import Attempt, dormand_prince, rodas
from .records import Mode, Progress, Settings
from .span import Span
from .tracing import Trace

_ROUNDING = 1e-15  # of a sum, as a share of its terms
_TINY = 1e-290  # keeps the allowed error of a state that is zero from being zero

# The usual controller (Hairer, Nørsett and Wanner, 1993), with a fourth root, which is two square roots.
_SAFETY = 0.85
_MOST_SHRINKING = 0.2
_MOST_GROWTH = 6

# A path changes method after about this many steps in a row that the other would have made better.
_DOUBTS_TO_CHANGE = 6
_FEWEST_STIFF_STEPS = 4  # to the next stop. With fewer, the dearer method has nothing to save.

_LEAST_ADVANCE = 1e-14  # of the time, by a try that has not stalled
_STILL_GROWING = 1 + 1e-9


class Step(NamedTuple):
    """The inputs are the `Progress`, the states, their peaks, θ and the `Settings`.

    The outputs replace the first three.
    """

    inputs: list[Node]
    outputs: list[Value]


def build_step(traced: Trace, mode: Mode) -> Step:
    """It leaves a path as it is if that is in another mode, or has reached the stop."""
    graph = Graph()
    progress = Progress(*graph.inputs(len(Progress._fields)))
    state = graph.inputs(len(traced.state))
    peaks = graph.inputs(len(traced.state))
    theta = graph.inputs(len(traced.theta))
    settings = Settings(*graph.inputs(len(Settings._fields)))
    inputs = list(graph.nodes)

    span = Span(traced, state, theta, progress, settings)
    size = span.size
    attempt = (rodas if mode == Mode.STIFF else dormand_prince)(span, state, size)
    weights = _error_weights(span.magnitudes(state), state, peaks, attempt, settings)
    excess = _excess(attempt, weights, span, peaks)
    is_accepted = if_below(excess, 1.0, 1.0, 0.0)

    remaining = settings.stop - progress.time
    time = where(is_accepted, if_below(size, remaining, progress.time + size, settings.stop), progress.time)
    stalls = if_below(_LEAST_ADVANCE * time, time - progress.time, 0.0, progress.stalls + 1)
    doubts = _doubts(mode, attempt.squared_stiffness(weights), size, remaining, progress, settings)
    doubts = where(is_accepted, doubts, progress.doubts)

    next_mode = if_below(doubts, _DOUBTS_TO_CHANGE, mode, Mode.EXPLICIT if mode == Mode.STIFF else Mode.STIFF)
    next_mode = if_below(progress.tries, settings.most_tries, next_mode, Mode.UNSOLVED)
    next_mode = if_below(stalls, settings.most_stalls, next_mode, _fate_of_stalled(attempt, peaks))
    tried = Progress(
        time=time,
        size=_next_size(size, progress.size, excess),
        mode=next_mode,
        tries=progress.tries + 1,
        stalls=stalls,
        doubts=if_below(doubts, _DOUBTS_TO_CHANGE, doubts, 0.0),
        least_probe=span.next_least_probe(),
    )

    is_running = if_below(abs(progress.mode - mode), 0.5, if_below(0.0, remaining, 1.0, 0.0), 0.0)
    moves = is_running * is_accepted
    next_progress = [where(is_running, new, old) for new, old in zip(tried, progress, strict=True)]
    next_state = [where(moves, new, old) for new, old in zip(attempt.state, state, strict=True)]
    next_peaks = [larger(peak, abs(value)) for peak, value in zip(peaks, next_state, strict=True)]
    return Step(inputs, [*next_progress, *next_state, *next_peaks])


def _error_weights(
    slope_magnitudes: list[Value], state: Sequence[Value], peaks: Sequence[Value], attempt: Attempt, settings: Settings
) -> list[Value]:
    """One over the error that each state may have. That is never less than rounding in f makes anyway."""
    sizes = [larger(abs(end), abs(start)) for start, end in zip(state, attempt.state, strict=True)]
    highest = reduce(larger, [*peaks, *sizes])
    weights = []
    for size, peak, magnitude, memory in zip(sizes, peaks, slope_magnitudes, attempt.memories, strict=True):
        allowed = allowed_error(size, peak, highest, settings.tolerance, settings.floor)
        weights.append(1 / (allowed + _ROUNDING * memory * magnitude + _TINY))
    return weights


def _excess(attempt: Attempt, weights: list[Value], span: Span, peaks: Sequence[Value]) -> Value:
    """The square of the error over what is allowed. It is NaN outside the domain of f, and after an overflow."""
    scaled_errors = [error * weight for error, weight in zip(attempt.errors, weights, strict=True)]
    excess = dot(scaled_errors, scaled_errors)
    # No step gives a small relative error in a state that rises as a high power of the time, from all zeros.
    leaves_all_zeros = where(reduce(larger, peaks), 0.0, if_below(span.size, span.probe_gap, 1.0, 0.0))
    excess = span.judge_jumps(where(leaves_all_zeros, 0.0, excess))
    return if_finite(sum(attempt.errors) + sum(attempt.state), excess, math.nan)


def _next_size(size: Value, wanted_size: Value, excess: Value) -> Value:
    ideal = _SAFETY / apply("sqrt", apply("sqrt", apply("sqrt", excess)))
    scaled = size * smaller(larger(_MOST_SHRINKING, ideal), _MOST_GROWTH)
    # A good step that was cut short by a stop says nothing against the size that was wanted.
    if_accepted = if_below(size, wanted_size, larger(scaled, wanted_size), scaled)
    return if_below(excess, 1.0, if_accepted, scaled)


def _doubts(
    mode: Mode, squared_stiffness: Value, size: Value, remaining: Value, progress: Progress, settings: Settings
) -> Value:
    """One more if the other method would have done better, and otherwise half of one less."""
    more = progress.doubts + 1
    fewer = larger(progress.doubts - 0.5, 0.0)
    if mode == Mode.STIFF:
        return if_below(4 * squared_stiffness, settings.squared_stiffness, more, fewer)
    if_stiff = if_below(_FEWEST_STIFF_STEPS * size, remaining, more, progress.doubts)
    return if_below(settings.squared_stiffness, squared_stiffness, if_stiff, fewer)


def _fate_of_stalled(attempt: Attempt, peaks: Sequence[Value]) -> Value:
    """It has blown up if even its shortest step leaves the domain of f, or takes a state to a new peak."""
    fate = if_finite(sum(attempt.errors), Mode.UNSOLVED, Mode.BLEW_UP)
    for end, peak in zip(attempt.state, peaks, strict=True):
        fate = if_below(_STILL_GROWING * peak, abs(end), Mode.BLEW_UP, fate)
    return fate
