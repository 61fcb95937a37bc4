"""Turn the user's plain torch f into a graph of scalars.

A node travels through f as a NaN whose payload is its index. So torch itself does all that only moves numbers, such as
views, indexing, stacking and assignment, and only arithmetic needs a rule. A Python `if` is followed both ways.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..systems import RightHandSide
from .graph import STATE, TIME, Graph, Node, Value, evaluate, needed_for, where
from .rules import MOVES, RULES

_LOST_PAYLOAD = 0x7FFC << 48  # the bits of a quiet NaN that no arithmetic makes. Those of node i are i + 1 more.
_PAYLOAD_BITS = 2**29  # the lowest bits, which float32 drops
_MOST_BRANCHES = 1000  # runs of f, to follow its `if` statements
_MOST_NODES = 20_000  # a step holds f seven times, and LLVM's time grows faster than its size
_AGREEMENT = 1e-5  # between f and its trace. It is loose because torch rounds (t < 2) * 0.3 to float32.

# Past these, numbers are out of torch's sight.
_WAYS_OUT_OF_TORCH = frozenset(["numpy", "__array__", "__dlpack__", "tolist", "item", "__float__", "__int__"])


class Untraceable(Exception):
    """f cannot be compiled. The message says why, as a clause about f."""


@dataclass(frozen=True)
class Trace:
    """f as a graph. Two traces are equal if they compute the same thing in the same way, and so can share code."""

    time: Node = field(compare=False)
    state: list[Node] = field(compare=False)
    theta: list[Node] = field(compare=False)
    slopes: list[Value] = field(compare=False)
    spelling: str


def trace(f: RightHandSide, times: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> Trace:
    """The trace of f, checked against f itself at each of the times, for x [examples, states] and θ likewise.

    Raises:
        Untraceable: If f does what a graph cannot hold.
    """
    graph = Graph()
    time = graph.input(TIME)
    state = graph.inputs(x.shape[1], STATE)
    parameters = graph.inputs(theta.shape[1])
    slopes = _Branches(graph, lambda: f(_pack(time), _pack([state]), _pack([parameters]))).follow({})
    traced = Trace(time, state, parameters, slopes, _spell([time, *state, *parameters], slopes))
    for moment in times:
        _require_agreement(traced, f(moment, x, theta), moment, x, theta)
    return traced


def _spell(inputs: list[Node], outputs: list[Value]) -> str:
    operations = needed_for(outputs)
    numbers: dict[Any, int] = {node: number for number, node in enumerate([*inputs, *operations])}
    lines = [(node.operation, [numbers.get(operand, operand) for operand in node.operands]) for node in operations]
    return repr((len(inputs), lines, [numbers.get(output, output) for output in outputs]))


def _require_agreement(
    traced: Trace, slopes: torch.Tensor, time: torch.Tensor, x: torch.Tensor, theta: torch.Tensor
) -> None:
    columns = torch.cat([x, theta], 1).T.cpu().numpy()
    inputs = {traced.time: float(time), **dict(zip([*traced.state, *traced.theta], columns, strict=True))}
    found = np.stack([np.broadcast_to(slope, len(x)) for slope in evaluate(traced.slopes, inputs)], 1)
    wanted = slopes.detach().cpu().numpy()
    is_finite = np.isfinite(wanted)
    scale = np.abs(wanted, where=is_finite, out=np.zeros(wanted.shape)).max(0)
    if not np.isclose(found, wanted, rtol=_AGREEMENT, atol=_AGREEMENT * scale)[is_finite].all():
        raise Untraceable("it gives other numbers than its trace, as when it is random or mixes the paths of a batch")


def _pack(values: Any) -> torch.Tensor:
    values = np.asarray(values, object)
    bits = [
        _LOST_PAYLOAD + 1 + value.index if isinstance(value, Node) else np.float64(value).view(np.int64)
        for value in values.flat
    ]
    return torch.from_numpy(np.array(bits, np.int64).view(np.float64).reshape(values.shape))


def _unpack(graph: Graph, tensor: torch.Tensor) -> np.ndarray:
    numbers = tensor.detach().double().numpy()
    values = numbers.astype(object)
    payloads = numbers.view(np.int64) - _LOST_PAYLOAD
    if (payloads == 0).any():
        raise Untraceable("it passes through float32")
    is_node = (payloads > 0) & (payloads < _PAYLOAD_BITS)
    values[is_node] = [graph.nodes[payload - 1] for payload in payloads[is_node]]
    return values


def _holds_nodes(argument: Any) -> bool:
    return isinstance(argument, torch.Tensor) and bool(argument.isnan().any())


class _Arithmetic(TorchDispatchMode):
    """Sees each of torch's basic operations, and applies its rule."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import all of torch.compile

    def __torch_dispatch__(self, operation: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs or {}))
        if operation.is_view or name in MOVES or not any(map(_holds_nodes, tree_leaves((args, kwargs)))):
            return tree_map_only(torch.Tensor, _in_float64, operation(*args, **kwargs))
        rule = RULES.get(name.removesuffix("_"))
        if rule is None:
            raise Untraceable(f"it uses {name}")
        operands, options = tree_map_only(torch.Tensor, lambda tensor: _unpack(self.graph, tensor), (args, kwargs))
        with np.errstate(all="ignore"):
            result = _pack(rule(*operands, **options))
        if len(self.graph.nodes) > _MOST_NODES:
            raise Untraceable(f"it has over {_MOST_NODES:,} operations")
        return args[0].copy_(result) if name.endswith("_") else result


def _in_float64(tensor: torch.Tensor) -> torch.Tensor:
    """Any new tensor may come to hold nodes."""
    return tensor.double() if tensor.is_floating_point() else tensor


class _Undecided(BaseException):
    """f asked for the truth of a mask. It is no `Exception`, so that f cannot catch it."""

    def __init__(self, mask: Node) -> None:
        self.mask = mask


class _Branches(TorchFunctionMode):
    """Sees where numbers leave torch. It answers each `if`, and runs f again for the other answer."""

    def __init__(self, graph: Graph, call: Callable[[], torch.Tensor]) -> None:
        super().__init__()
        self.graph = graph
        self.call = call
        self.runs = 0
        self.answers: dict[Node, bool] = {}

    def follow(self, answers: dict[Node, bool]) -> list[Value]:
        """The slopes, over all the branches that begin with these answers."""
        self.runs += 1
        if self.runs > _MOST_BRANCHES:
            raise Untraceable(f"it has over {_MOST_BRANCHES:,} branches")
        self.answers = answers
        try:
            with torch.no_grad(), _Arithmetic(self.graph), self:
                slopes = self.call()
            return list(_unpack(self.graph, slopes)[0])
        except _Undecided as question:
            mask = question.mask
        except Untraceable:
            raise
        except Exception as error:  # f has already run on numbers, so it is the symbols that it cannot take
            raise Untraceable(f"tracing it raised {error!r}") from error
        if_true = self.follow(answers | {mask: True})
        if_false = self.follow(answers | {mask: False})
        return [where(mask, yes, no) for yes, no in zip(if_true, if_false, strict=True)]

    def __torch_function__(self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__bool__" or name in _WAYS_OUT_OF_TORCH:
            with torch._C._DisableTorchDispatch():
                if _holds_nodes(args[0]):
                    if name != "__bool__":
                        raise Untraceable("it turns a tensor into a Python number or a NumPy array")
                    return self._answer(_unpack(self.graph, args[0]).item())
        return function(*args, **(kwargs or {}))

    def _answer(self, value: Node) -> bool:
        mask = value if _comparison(value) else abs(value)
        assert isinstance(mask, Node)
        answer = self.answers.get(mask, _implied(mask, self.answers))
        if answer is None:
            raise _Undecided(mask)
        return answer


def _comparison(mask: Node) -> tuple[Value, Value, bool] | None:
    """The two sides of a comparison, and whether the mask is true where the first is the lower."""
    if mask.operation == "jump" and mask.operands[2:] in ((1, 0), (0, 1)):
        return mask.operands[0], mask.operands[1], mask.operands[2] == 1
    return None


def _implied(mask: Node, answers: dict[Node, bool]) -> bool | None:
    """The answer, if earlier ones bound the same node on one side of this constant.

    Without this, a loop over n windows of time would have 4ⁿ branches.
    """
    lowest: dict[Value, float] = {}
    highest: dict[Value, float] = {}
    for earlier, answer in answers.items():
        if comparison := _comparison(earlier):
            left, right, means_below = comparison
            low, high = (left, right) if answer == means_below else (right, left)
            if isinstance(high, float):
                highest[low] = min(high, highest.get(low, math.inf))
            if isinstance(low, float):
                lowest[high] = max(low, lowest.get(high, -math.inf))

    def is_surely_below(low: Value, high: Value) -> bool:
        top = low if isinstance(low, float) else highest.get(low, math.inf)
        bottom = high if isinstance(high, float) else lowest.get(high, -math.inf)
        return top < bottom

    if comparison := _comparison(mask):
        left, right, means_below = comparison
        if is_surely_below(left, right):
            return means_below
        if is_surely_below(right, left):
            return not means_below
    return None
