"""Trace an f that works on the time outside torch, as with `math.sin(t)`, `np.interp(t, ...)` or a SciPy spline.

All that the time can do is to change the numbers that f combines with the states and θ. Those are its *signals*. They
are sampled, and put into the graph as `pieces` of polynomials. That needs f to make the same calls at every time.
"""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..systems import RightHandSide
from .arithmetic import leaves, mapped
from .graph import Node
from .packing import Untraceable, pack
from .pieces import fit_pieces, in_graph
from .tracing import Trace, trace


def trace_with_signals(
    f: RightHandSide, moments: torch.Tensor, x: torch.Tensor, theta: torch.Tensor, scan: np.ndarray
) -> Trace:
    """As `trace`. It holds over the span of the scan, which is the times at which the pieces are checked.

    Raises:
        Untraceable: If it is not the time alone that keeps f from a graph.
    """
    moment = moments[:1].reshape(())
    trace(f, moments[:1], x, theta, lambda _, x, theta: f(moment.clone(), x, theta))
    recorder = _Recorder(f, x[:1], theta[:1])
    constants = recorder.numbers_at(float(moment))
    scanned = np.stack([recorder.numbers_at(time) for time in scan])
    is_signal = ((scanned != constants) & ~(np.isnan(scanned) & np.isnan(constants))).any(0)
    pieces = fit_pieces(lambda time: recorder.numbers_at(time)[is_signal], scan, scanned[:, is_signal])

    def call(time: Node, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        values = constants.astype(object)
        values[is_signal] = in_graph(pieces, time)
        operands = iter(np.split(values, np.cumsum(recorder.sizes)))
        with _Operands([x, theta], lambda operand: _replaced(operand, operands)):
            return f(moment.clone(), x, theta)

    return trace(f, moments, x, theta, call)


def _replaced(operand: Any, replacements: Iterator[np.ndarray]) -> Any:
    values = next(replacements)
    if not any(isinstance(value, Node) for value in values):
        return operand
    if isinstance(operand, torch.Tensor):
        return pack(values.reshape(operand.shape), operand.dtype)
    return pack(values.reshape(np.shape(operand)))


class _Recorder:
    """Calls f on numbers."""

    def __init__(self, f: RightHandSide, x: torch.Tensor, theta: torch.Tensor) -> None:
        self._f = f
        self._x = x
        self._theta = theta
        self._calls: list[Any] | None = None
        self.sizes: list[int] = []  # of the operands

    def numbers_at(self, time: float) -> np.ndarray:
        """Those of all the operands, end to end."""
        numbers: list[np.ndarray] = []

        def note(operand: Any) -> Any:
            plain = operand.detach().cpu().double().numpy() if isinstance(operand, torch.Tensor) else operand
            numbers.append(np.array(plain, np.float64).ravel())
            return operand

        inputs = [self._x.clone(), self._theta.clone()]
        clock = self._x.new_tensor(time)
        with _Operands(inputs, note) as operands:
            slopes = self._f(clock, *inputs)
        calls = [*operands.calls, operands.serials.get(id(slopes))]
        self.sizes = [len(part) for part in numbers]
        self._calls = self._calls or calls
        if calls != self._calls or calls[-1] is None:
            raise Untraceable("it makes other calls at other times")
        return np.concatenate([np.empty(0), *numbers])


class _Operands(TorchFunctionMode):
    """Visits the numbers that f passes to torch beside what it has made from its inputs, and may replace them.

    Attributes:
        serials: A number for each tensor that was made from the inputs, by its id.
        calls: All else about the calls that had such a tensor.
    """

    def __init__(self, inputs: Sequence[torch.Tensor], visit: Callable[[Any], Any]) -> None:
        super().__init__()
        self._visit = visit
        self._kept: list[torch.Tensor] = []  # so that no id is used twice
        self.serials: dict[int, int] = {}
        self.calls: list[Any] = []
        self._adopt(inputs)

    def __torch_function__(self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        arguments = (args, kwargs or {})
        if not any(id(leaf) in self.serials for leaf in leaves(arguments)):
            return function(*args, **arguments[1])
        name = getattr(function, "__name__", "")
        if name == "__bool__":
            raise Untraceable("it branches on the states")  # and would visit other operands on the other branch
        self.calls.append(name)
        is_written = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if is_written and id(args[0]) not in self.serials:
            self._adopt_written(args[0])
        args, kwargs = mapped(self._operand, arguments, object)
        result = function(*args, **kwargs)
        self._adopt(result if isinstance(result, tuple | list) else [result])
        return result

    def _adopt_written(self, tensor: torch.Tensor) -> None:
        """What it holds already is an operand too."""
        whole = tensor if tensor._base is None else tensor._base
        contents = self._operand(whole)
        if contents is not whole:
            whole.copy_(contents)
        self._adopt([whole, tensor])

    def _operand(self, leaf: Any) -> Any:
        if id(leaf) in self.serials:
            self.calls.append(self.serials[id(leaf)])
        elif isinstance(leaf, Real | np.ndarray | np.bool_ | torch.Tensor):
            self.calls.append(getattr(leaf, "shape", ()))
            return self._visit(leaf)
        else:
            self.calls.append(leaf)
        return leaf

    def _adopt(self, results: Sequence[Any]) -> None:
        for tensor in results:
            if isinstance(tensor, torch.Tensor):
                self.serials.setdefault(id(tensor), len(self._kept))
                self._kept.append(tensor)
