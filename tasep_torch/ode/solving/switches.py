"""Find where f changes abruptly, so that no step passes over such a place.

Error control sees only what its stages land on, and a brief pulse can lie between them. But the graph shows where f
can hide one. Each comparison, rounding, exponential, square and sine has a *landmark*: an expression that is zero where
it switches or peaks. Newton's method predicts the next zero of each, which is exact if it is linear in the time, as
`t - lag` and `t % 24 - 1` are. The step ends at the first of them. That is worked out for each path, from its own θ.

A jump that depends on the time alone is also *frozen*: the whole step takes the branch that holds just after its start.
So f is smooth over every step, and it does not matter whether the user wrote < or ≤. A jump that depends on the state
is not frozen. Steps close in on it, and only a very brief one may cross it. The same holds for the zero of a
denominator: x / (K + x) is near 1 on both sides of its pole, so an error estimate sees nothing of a step across.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .calculus import derivatives, magnitudes
from .graph import STATE, TIME, Node, Substitution, Value, apply, dependence, if_below, larger, needed_for, smaller

_QUARTER_PERIOD = math.pi / 2  # a sine is monotonic, and of one sign, between multiples of this
_LEAST_CHORD = 0.25  # of the step. Just past one zero, the chord finds that one again, and not the next.
_AT_THE_THRESHOLD = 1e-30  # a state that decays towards a threshold would otherwise limit the steps for ever
_NEAR_A_POLE = 1e-6  # of the terms of a denominator
_ROUNDING = 1e-13  # of its terms, within which the sign of a landmark means nothing


class Branch(NamedTuple):
    """Which side of a jump a state is on."""

    taken: Value  # a number for the side
    is_clear: Value  # a mask


class Switches:
    """The landmarks of f, for a step whose frozen jumps are decided at the time `probe`, on the user's clock.

    Attributes:
        slopes: Those of f, with its jumps in time frozen.
        branches: Its jumps in the state.
        poles: Each factor of a denominator that depends on the state. If it has an offset, as K + x does, it comes with
            a mask of whether its terms all but cancel.
    """

    def __init__(self, time: Node, state: Sequence[Node], slopes: Sequence[Value], probe: Value) -> None:
        self._time = time
        self._state = state
        self._at_probe = Substitution({time: probe})
        self._in_time: dict[Value, None] = {}  # sets of landmarks, in a fixed order
        self._in_state: dict[Value, None] = {}
        self.branches: list[Branch] = []
        self.poles: dict[Node, Value | None] = {}
        self._frozen: dict[Value, None] = {}  # those landmarks in time whose signs decide the frozen jumps

        rebuilt: dict[Any, Value] = {}
        for node in needed_for(slopes):
            rebuilt[node] = self._visit(node.operation, [rebuilt.get(operand, operand) for operand in node.operands])
        self.slopes = [rebuilt.get(slope, slope) for slope in slopes]

    @property
    def has_frozen_jumps(self) -> bool:
        return bool(self._frozen)

    def reach(self, probe: Value, longest: Value, slack: Value) -> Value:
        """How far past the probe the next landmark in time lies, up to `longest`.

        One that is under `slack` behind may only seem so through rounding, and counts as being at the probe.
        """
        landmarks = list(self._in_time)
        rates = derivatives(landmarks, {self._time: 1.0})
        for landmark, rate in zip(landmarks, rates, strict=True):
            ahead = -self._at_probe(landmark) / self._at_probe(rate)
            longest = if_below(-slack, ahead, smaller(longest, larger(ahead, 0.0)), longest)

        # Where Newton's method overshoots a curved landmark, the chord falls short of it.
        at_end = Substitution({self._time: probe + longest})
        shortest = longest
        for landmark, rate in zip(landmarks, rates, strict=True):
            if landmark in self._frozen and dependence(rate):
                first = self._at_probe(landmark)
                last = at_end(landmark)
                chord = longest * larger(first / (first - last), _LEAST_CHORD)
                shortest = if_below(first * last, 0.0, smaller(shortest, chord), shortest)
        return shortest

    def times_to_thresholds(self, state: Sequence[Value], slopes: Sequence[Value]) -> list[Value]:
        """For each jump that depends on the state, the time in which these slopes would reach it."""
        landmarks = list(self._in_state)
        direction: dict[Node, Value] = {self._time: 1.0, **dict(zip(self._state, slopes, strict=True))}
        at_state = Substitution(dict(zip(self._state, state, strict=True)))
        times = []
        for landmark, rate in zip(landmarks, derivatives(landmarks, direction), strict=True):
            gap = at_state(self._at_probe(landmark))
            gap = if_below(abs(gap), _AT_THE_THRESHOLD, 0.0, gap)
            times.append(-gap / at_state(self._at_probe(rate)))
        return times

    def has_switched(self, time: Value) -> Value:
        """A mask: whether any frozen jump takes another branch at this time than at the probe."""
        at_time = Substitution({self._time: time})
        switched: Value = 0.0
        for landmark in self._frozen:
            switched = if_below(self._at_probe(landmark) * at_time(landmark), 0.0, 1.0, switched)
        return switched

    def _visit(self, operation: str, operands: list[Value]) -> Value:
        """The operation, frozen if it is a jump in time. Its landmarks are noted."""
        argument = operands[0]
        if operation in ("jump", "kink"):
            argument = operands[0] - operands[1]
        depends_on = dependence(argument)
        if operation == "div" and dependence(operands[1]) & STATE:
            self.poles.update({factor: _is_cancelling(factor) for factor in _factors_with_state(operands[1])})

        if depends_on & STATE:
            if operation == "jump":
                self._in_state[argument] = None
                (magnitude,) = magnitudes([argument])
                is_clear = if_below(_ROUNDING * magnitude, abs(argument), 1.0, 0.0)
                self.branches.append(Branch(taken=if_below(argument, 0.0, 1.0, 0.0), is_clear=is_clear))
            elif operation == "floor":
                whole = apply("floor", argument)
                self._in_state.update(dict.fromkeys(_between_integers(argument, whole)))
                self.branches.append(Branch(taken=whole, is_clear=1.0))
        elif depends_on & TIME:
            if operation == "jump":
                self._freeze([argument])
                return if_below(self._at_probe(argument), 0.0, operands[2], operands[3])
            if operation == "floor":
                whole = apply("floor", self._at_probe(argument))
                self._freeze(_between_integers(argument, whole))
                return whole
            self._in_time.update(dict.fromkeys(self._smooth_landmarks(operation, operands, argument)))
        return apply(operation, *operands)

    def _freeze(self, landmarks: list[Value]) -> None:
        self._in_time.update(dict.fromkeys(landmarks))
        self._frozen.update(dict.fromkeys(landmarks))

    def _smooth_landmarks(self, operation: str, operands: list[Value], argument: Value) -> list[Value]:
        if operation in ("sin", "cos"):
            quarters = argument / _QUARTER_PERIOD
            return _between_integers(quarters, apply("floor", self._at_probe(quarters)))
        is_square = operation == "mul" and operands[0] is operands[1]
        if is_square or operation in ("exp", "abs", "kink"):
            return _simple_zeros(argument)
        return []


def _factors_with_state(value: Value) -> list[Node]:
    if not isinstance(value, Node) or not value.depends_on & STATE:
        return []
    if value.operation == "mul":
        return _factors_with_state(value.operands[0]) + _factors_with_state(value.operands[1])
    return [value]


def _has_offset(value: Value) -> bool:
    """Whether it is a sum with a term that does not depend on the state."""
    if isinstance(value, Node) and value.depends_on & STATE:
        return value.operation in ("add", "sub") and any(map(_has_offset, value.operands))
    return True


def _is_cancelling(value: Node) -> "Value | None":
    if not _has_offset(value):
        return None
    (magnitude,) = magnitudes([value])
    return if_below(abs(value), _NEAR_A_POLE * magnitude, 1.0, 0.0)


def _between_integers(value: Value, whole: Value) -> list[Value]:
    return [value - whole, value - (whole + 1)]


def _simple_zeros(value: Value) -> list[Value]:
    """The factors at whose zeros in time this is zero. Newton's method is slow at a double zero, and finds theirs."""
    if not isinstance(value, Node) or not value.depends_on:
        return []
    match value.operation:
        case "mul":
            return _simple_zeros(value.operands[0]) + _simple_zeros(value.operands[1])
        case "div" | "sqrt" | "abs":
            return _simple_zeros(value.operands[0])
        case "log":
            return [value.operands[0] - 1]
        case "exp" | "sin" | "cos":
            return []  # it has none, or has its own landmarks
    return [value]
