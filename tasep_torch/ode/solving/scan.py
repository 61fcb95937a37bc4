"""Find the times to step to, for a solver that cannot see into f: from its graph, or else by trying it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..dynamics import Dynamics
from ..systems import RightHandSide
from .allowances import gap_at
from .arithmetic import leaves
from .graph import STATE, TIME, Graph, Node, Substitution, evaluate
from .switches import Switches
from .tracing import Trace

SCAN_CELLS = 1000  # a pulse that is briefer than one of these can be missed

_FLAT = 1e-6  # of a slope's range over the scan, under which a change in it is none
_ROUNDING = 1e-12  # of a slope, likewise
_ABRUPT = 2  # times the change in a cell beside it, from which a cell may hold a jump
_SMOOTH = 0.2  # a change that bisection brings down to this share is no jump
_BISECTIONS = 60  # enough to reach neighbouring numbers
_NOISE_STEP = 1e-6  # of the states
_COARSE = 1e-9  # of a slope
_GAP_GROWTH = 4  # for as long as rounding in f keeps a landmark just ahead


def landmark_times(traced: Trace, theta: torch.Tensor, origin: float, end: float) -> list[float]:
    """Where f switches or peaks in time, for any of these θ, [parameters, paths]. Times count from the origin."""
    graph = Graph()
    time = graph.input(TIME)
    state = graph.inputs(len(traced.state), STATE)
    parameters = graph.inputs(len(traced.theta))
    probe, longest, slack = graph.inputs(3)
    own_inputs = zip([traced.time, *traced.state, *traced.theta], [time, *state, *parameters], strict=True)
    reach = Switches(time, state, Substitution(dict(own_inputs)).each(traced.slopes), probe).reach(
        probe, longest, slack
    )

    inputs: dict[Node, Any] = dict(zip(parameters, theta.detach().cpu().numpy(), strict=True))
    times = [0.0]
    gap = 0.0
    while times[-1] < end:
        gap = max(gap, gap_at(times[-1], end, origin))
        start = times[-1] + gap
        (ahead,) = evaluate([reach], inputs | {probe: origin + start, longest: max(end - start, gap), slack: gap / 2})
        times.append(start + float(np.min(ahead)))
        gap = _GAP_GROWTH * gap if np.min(ahead) < gap else 0.0
    return times[1:-1]


def is_coarse(f: RightHandSide, time: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> bool:
    """Whether its slopes are noisy in the states, as they are in float32. A fourth difference leaves only noise."""
    slopes = [f(time.clone(), x * (1 + _NOISE_STEP * step), theta.clone()).double().clone() for step in range(5)]
    noise = torch.stack(slopes).diff(n=4, dim=0).abs().amax((0, 1))
    return bool((noise > _COARSE * slopes[0].abs().amax(0)).any())


def reads_time(f: RightHandSide, time: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> bool:
    with _Reading(time) as reading:
        f(time, x.clone(), theta)
    return reading.has_read


class _Reading(TorchFunctionMode):
    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__()
        self._tensor = tensor
        self.has_read = False

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if not isinstance(result, torch.dtype | torch.device | torch.Size):
            self.has_read |= any(leaf is self._tensor for leaf in leaves((args, kwargs)))
        return result


def scan_over(dynamics: Dynamics, end: float) -> np.ndarray:
    """The times at which to try f, on its own clock. There is one between any two switches that were given."""
    origin = dynamics.origin
    grid = origin + np.linspace(gap_at(0, end, origin), end - gap_at(end, end, origin), SCAN_CELLS + 1)
    switches = np.unique(dynamics.switches or [])
    between = (switches[1:] + switches[:-1]) / 2
    return np.union1d(grid, between[(between > grid[0]) & (between < grid[-1])])


def scanned_times(f: RightHandSide, x: torch.Tensor, theta: torch.Tensor, times: np.ndarray) -> np.ndarray:
    """Where f jumps or turns, as far as these times show, for x [examples, states] and θ likewise."""

    def slopes_at(time: float) -> np.ndarray:
        slopes = f(x.new_tensor(time), x.clone(), theta)
        return slopes.detach().double().cpu().numpy().flatten()

    slopes = np.nan_to_num(np.stack([slopes_at(time) for time in times]), posinf=0, neginf=0)
    changes = np.diff(slopes, axis=0)
    changes[abs(changes) <= _FLAT * np.ptp(slopes, axis=0) + _ROUNDING * abs(slopes).max(0)] = 0

    sizes = np.pad(abs(changes), [(1, 1), (0, 0)])
    abruptness = sizes[1:-1] - _ABRUPT * np.minimum(sizes[:-2], sizes[2:])
    found = []
    for cell in np.flatnonzero((abruptness > 0).any(1)):
        jump = _jump_between(slopes_at, abruptness[cell].argmax(), times[cell], times[cell + 1])
        if jump is not None:
            found.append(jump)
            changes[cell] = 0

    turns = (np.diff(np.sign(changes), axis=0) != 0).any(1)
    return np.array([*found, *times[1:-1][turns]])


def _jump_between(slopes_at: Callable[[float], np.ndarray], column: int, early: float, late: float) -> float | None:
    before = slopes_at(early)[column]
    after = slopes_at(late)[column]
    least_change = _SMOOTH * abs(after - before)
    for _ in range(_BISECTIONS):
        middle = (early + late) / 2
        if not early < middle < late:
            break
        slope = slopes_at(middle)[column]
        if abs(slope - before) > abs(after - slope):
            late = middle
            after = slope
        else:
            early = middle
            before = slope
        if not abs(after - before) > least_change:
            return None
    return float(late)
