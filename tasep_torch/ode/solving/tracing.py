"""Turn the user's plain torch f into a graph of scalars.

f runs on tensors that carry nodes, by `packing`. So torch itself does all that only moves numbers, such as views,
indexing, stacking and assignment, and only `arithmetic` needs `rules`. Its `branches` are all followed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..systems import RightHandSide
from .branches import Branches
from .graph import STATE, TIME, Graph, Node, Value, evaluate, needed_for
from .packing import Untraceable, pack

_AGREEMENT = 1e-5  # between f and its trace. It is loose because torch rounds (t < 2) * 0.3 to float32.

SymbolicCall = Callable[[Node, torch.Tensor, torch.Tensor], torch.Tensor]
"""f, from the node of the time, and from tensors that carry those of the states and θ."""


@dataclass(frozen=True)
class Trace:
    """f as a graph. Two traces are equal if they compute the same thing in the same way, and so can share code."""

    time: Node = field(compare=False)
    state: list[Node] = field(compare=False)
    theta: list[Node] = field(compare=False)
    slopes: list[Value] = field(compare=False)
    spelling: str


def trace(
    f: RightHandSide, times: torch.Tensor, x: torch.Tensor, theta: torch.Tensor, call: SymbolicCall | None = None
) -> Trace:
    """The trace of f, checked against f itself at each of the times, for x [examples, states] and θ likewise.

    `call` runs in place of f on the symbols.

    Raises:
        Untraceable: If f does what a graph cannot hold.
    """
    wanted = _slopes_at(f, times, x, theta)
    if not np.array_equal(wanted, _slopes_at(f, times.flip(0), x, theta)[::-1], equal_nan=True):
        raise Untraceable("it gives other numbers when it is called again, as when it is random or has a memory")

    graph = Graph()
    time = graph.input(TIME)
    state = graph.inputs(x.shape[1], STATE)
    parameters = graph.inputs(theta.shape[1])
    symbolic = call or (lambda time, x, theta: f(pack(time), x, theta))
    slopes = Branches(graph, lambda: symbolic(time, pack([state]), pack([parameters]))).follow({})
    traced = Trace(time, state, parameters, slopes, _spell([time, *state, *parameters], slopes))
    for moment, true_slopes in zip(times.tolist(), wanted, strict=True):
        _require_agreement(traced, true_slopes, moment, x, theta)
    return traced


def _slopes_at(f: RightHandSide, times: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> np.ndarray:
    """f may write into its arguments, or return the same buffer each time."""
    return np.stack(
        [f(time.clone(), x.clone(), theta.clone()).detach().double().cpu().numpy().copy() for time in times]
    )


def _spell(inputs: list[Node], outputs: list[Value]) -> str:
    operations = needed_for(outputs)
    numbers: dict[Any, int] = {node: number for number, node in enumerate([*inputs, *operations])}
    lines = [(node.operation, [numbers.get(operand, operand) for operand in node.operands]) for node in operations]
    return repr((len(inputs), lines, [numbers.get(output, output) for output in outputs]))


def _require_agreement(traced: Trace, wanted: np.ndarray, time: float, x: torch.Tensor, theta: torch.Tensor) -> None:
    columns = torch.cat([x, theta], 1).T.cpu().numpy()
    inputs = {traced.time: time, **dict(zip([*traced.state, *traced.theta], columns, strict=True))}
    found = np.stack([np.broadcast_to(slope, len(x)) for slope in evaluate(traced.slopes, inputs)], 1)
    is_finite = np.isfinite(wanted)
    scale = np.abs(wanted, where=is_finite, out=np.zeros(wanted.shape)).max(0)
    if not np.isclose(found, wanted, rtol=_AGREEMENT, atol=_AGREEMENT * scale)[is_finite].all():
        raise Untraceable("it gives other numbers than its trace, as when it mixes the paths of a batch")
