"""The two methods, as arithmetic on the values of a graph. Each tries one step, and estimates its error."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from .graph import Value, apply, dot
from .tracing import Untraceable

_MOST_ELIMINATIONS = 10_000  # in an LU factorisation, as for 31 states that all affect each other


class System(Protocol):
    """f, over one step."""

    def slopes(self, elapsed: Value, state: Sequence[Value]) -> list[Value]:
        """At this time after the step's start."""

    def jacobian(self, state: Sequence[Value]) -> list[list[Value]]:
        """At the start. [i][j] is the derivative of slope i by state j. The last column is by the time."""


class Attempt(NamedTuple):
    state: list[Value]  # at the end of the step
    errors: list[Value]  # not finite if the new state is outside f's domain
    memories: list[Value]  # for how long each state adds up the rounding errors of its slope
    # From a weight for each state, the square of the step over the time scale of the fastest mode.
    squared_stiffness: Callable[[Sequence[Value]], Value]


# Dormand and Prince (1980). For each stage, its time and the weights of the earlier slopes.
_DORMAND_PRINCE: list[tuple[float, list[float]]] = [
    (0, []),
    (1 / 5, [1 / 5]),
    (3 / 10, [3 / 40, 9 / 40]),
    (4 / 5, [44 / 45, -56 / 15, 32 / 9]),
    (8 / 9, [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729]),
    (1, [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656]),
    (1, [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84]),
]
_DORMAND_PRINCE_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]


def dormand_prince(system: System, state: Sequence[Value], size: Value) -> Attempt:
    """The explicit Runge-Kutta method of order 5. Its stiffness test compares its last two stages, as Hairer's does."""
    stages = []
    slopes: list[list[Value]] = [[] for _ in state]  # each state's, stage by stage
    for share, weights in _DORMAND_PRINCE:
        stages.append([start + size * dot(weights, earlier) for start, earlier in zip(state, slopes, strict=True)])
        for earlier, slope in zip(slopes, system.slopes(share * size, stages[-1]), strict=True):
            earlier.append(slope)

    def squared_stiffness(weights: Sequence[Value]) -> Value:
        slope_gaps = [weight * (own[-1] - own[-2]) for weight, own in zip(weights, slopes, strict=True)]
        state_gaps = [weight * (last - sixth) for weight, sixth, last in zip(weights, *stages[-2:], strict=True)]
        return size * size * dot(slope_gaps, slope_gaps) / dot(state_gaps, state_gaps)

    errors = [size * dot(_DORMAND_PRINCE_ERROR, own) for own in slopes]
    return Attempt(stages[-1], errors, [size] * len(state), squared_stiffness)


class _RosenbrockStage(NamedTuple):
    share: float  # of the step, at which f is evaluated
    of_time_derivative: float
    in_state: list[float]  # the weights of the earlier increments
    in_right_side: list[float]


# Rodas4P, of Steinebach (1995). Unlike the first Rodas4, it keeps its order when a fast state tracks an input.
_RODAS_DIAGONAL = 0.25
_RODAS_FIFTH = [-7.170454962423024, -4.741636671481785, -16.31002631330971, -1.062004044111401]
_RODAS = [
    _RosenbrockStage(0, 0.25, [], []),
    _RosenbrockStage(0.75, -0.5, [3], [-12]),
    _RosenbrockStage(
        0.21, -0.023504, [1.831036793486759, 0.4955183967433795], [-8.791795173947035, -2.207865586973518]
    ),
    _RosenbrockStage(
        0.63,
        -0.0362,
        [2.304376582692669, -0.05249275245743001, -1.176798761832782],
        [10.81793056857153, 6.780270611428266, 19.53485944642410],
    ),
    _RosenbrockStage(1, 0, _RODAS_FIFTH, [34.19095006749676, 15.49671153725963, 54.74760875964130, 14.16005392148534]),
    _RosenbrockStage(
        1,
        0,
        [*_RODAS_FIFTH, 1],
        [34.62605830930532, 15.30084976114473, 56.99955578662667, 18.40807009793095, -5.714285714285717],
    ),
]


def rodas(system: System, state: Sequence[Value], size: Value) -> Attempt:
    """The L-stable Rosenbrock method of order 4, for stiff systems. It solves linear equations, and never iterates."""
    states = range(len(state))
    jacobian = system.jacobian(state)
    shift = 1 / (_RODAS_DIAGONAL * size)
    factors = _factorise([[(shift if i == j else 0.0) - jacobian[i][j] for j in states] for i in states])

    increments: list[list[Value]] = [[] for _ in states]  # each state's, stage by stage
    for stage in _RODAS:
        reached = [state[i] + dot(stage.in_state, increments[i]) for i in states]
        slopes = system.slopes(stage.share * size, reached)
        right_side = [
            slopes[i]
            + dot(stage.in_right_side, increments[i]) / size
            + stage.of_time_derivative * size * jacobian[i][-1]
            for i in states
        ]
        for earlier, increment in zip(increments, _solve(factors, right_side), strict=True):
            earlier.append(increment)
    end = [reached[i] + increments[i][-1] for i in states]

    # No stage was at the end itself. These are zero where f is defined there, and otherwise NaN.
    outside_domain = [slope - slope for slope in system.slopes(size, end)]
    # This bounds the sum of the squared eigenvalues, and does not depend on the states' units.
    squared_rates = sum((abs(jacobian[i][j] * jacobian[j][i]) for i in states for j in states), start=0.0)
    return Attempt(
        state=end,
        errors=[increments[i][-1] + outside_domain[i] for i in states],
        memories=[size / (1 + size * abs(jacobian[i][i])) for i in states],
        squared_stiffness=lambda _: size * size * squared_rates,
    )


def _factorise(matrix: list[list[Value]]) -> list[list[Value]]:
    """L and U in place, with the reciprocals of the pivots on the diagonal.

    There is no pivoting. A bad pivot fails the step, and a shorter step has a stronger diagonal.
    """
    eliminations = 0
    for pivot, pivot_row in enumerate(matrix):
        pivot_row[pivot] = apply("div", 1.0, pivot_row[pivot])
        columns = [column for column in range(pivot + 1, len(matrix)) if pivot_row[column] != 0]
        for row in matrix[pivot + 1 :]:
            if row[pivot] != 0:
                row[pivot] = row[pivot] * pivot_row[pivot]
                eliminations += len(columns)
                for column in columns:
                    row[column] = row[column] - row[pivot] * pivot_row[column]
        if eliminations > _MOST_ELIMINATIONS:
            raise Untraceable("it is stiff, and too many of its states affect each other")
    return matrix


def _solve(factors: list[list[Value]], right_side: list[Value]) -> list[Value]:
    solution = list(right_side)
    for index, row in enumerate(factors):
        solution[index] = solution[index] - dot(row[:index], solution)
    for index, row in reversed(list(enumerate(factors))):
        solution[index] = (solution[index] - dot(row[index + 1 :], solution[index + 1 :])) * row[index]
    return solution
