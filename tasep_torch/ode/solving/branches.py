"""Follow the choices of f: each Python `if` both ways, and each lookup in a table to all its rows."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from .arithmetic import Arithmetic, leaves, mapped
from .graph import Graph, Node, Value, if_below, where
from .packing import Untraceable, holds_nodes, pack, true_dtype, unpack

_MOST_BRANCHES = 1000  # runs of f, to follow its `if` statements
_MOST_ROWS = 2000  # of a table

# Past these, numbers are out of torch's sight.
_WAYS_OUT_OF_TORCH = frozenset(
    ["numpy", "__array__", "__dlpack__", "tolist", "item", "__float__", "__int__", "__index__"]
)
_COMPARISONS = frozenset(["lt", "le", "gt", "ge", "__lt__", "__le__", "__gt__", "__ge__"])


class _Undecided(BaseException):
    """f asked for the truth of a mask. It is no `Exception`, so that f cannot catch it."""

    def __init__(self, mask: Node) -> None:
        self.mask = mask


class Branches(TorchFunctionMode):
    """Sees f's own calls to torch. It answers each `if`, and runs f again for the other answer."""

    def __init__(self, graph: Graph, call: Callable[[], torch.Tensor]) -> None:
        super().__init__()
        self._graph = graph
        self._call = call
        self._runs = 0
        self._answers: dict[Node, bool] = {}
        self._comparisons: dict[tuple[Any, ...], torch.Tensor] = {}  # each run repeats those of the one before
        self._error: Exception | None = None  # f may have caught it, and taken a way that it never takes on numbers

    def follow(self, answers: dict[Node, bool]) -> list[Value]:
        """The slopes, over all the branches that begin with these answers."""
        self._runs += 1
        if self._runs > _MOST_BRANCHES:
            raise Untraceable(f"it has over {_MOST_BRANCHES:,} branches")
        self._answers = answers
        try:
            return self._run()
        except _Undecided as question:
            mask = question.mask
        except Untraceable:
            raise
        except Exception as error:  # f has already run on numbers, so it is the symbols that it cannot take
            raise Untraceable(f"tracing it raised {error!r}") from error
        if_true = self.follow(answers | {mask: True})
        if_false = self.follow(answers | {mask: False})
        return [where(mask, yes, no) for yes, no in zip(if_true, if_false, strict=True)]

    def _run(self) -> list[Value]:
        arithmetic = Arithmetic(self._graph)
        try:
            with torch.inference_mode(False), torch.no_grad(), arithmetic, self:
                slopes = self._call()
            if self._error is not None:
                raise self._error
            return list(unpack(self._graph, slopes)[0])
        finally:
            arithmetic.undo_writes()

    def __torch_function__(self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        try:
            return self._apply(function, getattr(function, "__name__", ""), args, kwargs or {})
        except Exception as error:
            self._error = error
            raise

    def _apply(self, function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if name in _WAYS_OUT_OF_TORCH and _is_symbolic(args[0]):
            raise Untraceable("it turns a tensor into a Python number or a NumPy array")
        if name == "__bool__" and _is_symbolic(args[0]):
            return self._answer(self._values(args[0]).item())
        if name in _COMPARISONS and not kwargs and args[0].ndim == 0 and isinstance(args[1], int | float):
            return self._compare(function, *args)
        if name == "__getitem__" and _is_symbolic(args[1]):
            return self._look_up(*args)
        if name == "__setitem__" and _is_symbolic(args[1]):
            return _assign_where(*args)
        if name in ("tensor", "as_tensor", "new_tensor") and isinstance(args[-1], list) and _is_symbolic(args[-1]):
            return _stacked(args[-1]).to(function(*args[:-1], 0.0, **kwargs))
        if name in ("full", "full_like", "new_full") and len(args) > 1 and _is_symbolic(args[-1]):
            return function(*args[:-1], 0.0, **kwargs).copy_(args[-1])
        return function(*args, **kwargs)

    def _values(self, tensor: torch.Tensor) -> np.ndarray:
        with torch._C._DisableTorchDispatch():
            return unpack(self._graph, tensor)

    def _compare(self, function: Any, scalar: torch.Tensor, number: float) -> torch.Tensor:
        key = (function, self._values(scalar).item(), number)
        mask = self._comparisons[key] if key in self._comparisons else function(scalar, number)
        with torch._C._DisableTorchDispatch():
            self._comparisons[key] = mask.clone()
        return mask

    def _look_up(self, table: torch.Tensor, places: Any) -> torch.Tensor:
        index, *others = filter(_is_symbolic, leaves(places))
        if others or index.numel() != 1 or index.dtype != torch.int64:
            raise Untraceable("it selects by a mask, or by several indices, that depend on its arguments")
        rows = []
        for row in count():
            if row > _MOST_ROWS:
                raise Untraceable(f"it looks up a table of over {_MOST_ROWS:,} rows")
            try:
                rows.append(table[_replacing(index, torch.full(index.shape, row), places)])
            except IndexError:
                break

        place = self._values(index).item()
        columns = np.stack([self._values(row).ravel() for row in rows], 1)
        values = np.array([_entry(column, place) for column in columns], object)
        return pack(values.reshape(rows[0].shape), rows[0].dtype)

    def _answer(self, value: Value) -> bool:
        if not isinstance(value, Node):
            return bool(value)
        mask = value if _comparison(value) else abs(value)
        assert isinstance(mask, Node)
        answer = self._answers[mask] if mask in self._answers else _implied(mask, self._answers)
        if answer is None:
            raise _Undecided(mask)
        self._answers[mask] = answer
        return answer


def _is_symbolic(nest: Any) -> bool:
    with torch._C._DisableTorchDispatch():
        return any(map(holds_nodes, leaves(nest)))


def _replacing(old: torch.Tensor, new: torch.Tensor, nest: Any) -> Any:
    return mapped(lambda tensor: new if tensor is old else tensor, nest)


def _entry(column: np.ndarray, place: Value) -> Value:
    """A negative place counts from the end. One beyond the column gives NaN."""
    place = if_below(place, 0.0, place + len(column), place)
    entry: Value = math.nan
    for row in reversed(range(len(column))):
        entry = if_below(place, row + 0.5, column[row], entry)
    return if_below(place, 0.0, math.nan, entry)


def _stacked(nest: Any) -> torch.Tensor:
    if isinstance(nest, list | tuple):
        return torch.stack([_stacked(item) for item in nest])
    return nest.reshape(()) if isinstance(nest, torch.Tensor) else torch.tensor(nest, dtype=torch.float64)


def _assign_where(tensor: torch.Tensor, mask: Any, value: Any) -> None:
    is_mask = isinstance(mask, torch.Tensor) and true_dtype(mask.dtype) == torch.bool
    if not is_mask or getattr(value, "ndim", 0) > 0:
        raise Untraceable("it assigns to places that depend on its arguments")
    tensor.masked_fill_(mask.reshape(mask.shape + (1,) * (tensor.ndim - mask.ndim)), value)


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
