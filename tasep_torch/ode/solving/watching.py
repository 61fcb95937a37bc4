"""Watch what f does with tensors that require grad. Autograd is silent where it loses a gradient or meets a jump."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .arithmetic import mapped

_DETACHING = frozenset(["detach", "get"])  # the second gets an attribute, such as `data`
_TO_NUMBERS = frozenset(["item", "float", "tolist", "numpy", "array"])
_TO_WHOLE_NUMBERS = frozenset(["bool", "int", "index"])
_STAIRCASES = frozenset(
    ["sign", "sgn", "heaviside", "floor", "ceil", "round", "trunc", "fix", "floor_divide", "floordiv", "rfloordiv"]
)
_SAWTEETH = frozenset(["mod", "remainder", "fmod"])


class NoGradient(Exception):
    """Autograd would be wrong. The message says why, and what to do."""


def needing_grad(data: Any) -> Iterator[torch.Tensor]:
    """The tensors that require grad, in any nest of lists."""
    if isinstance(data, torch.Tensor):
        if data.requires_grad:
            yield data
    elif isinstance(data, list | tuple):
        for item in data:
            yield from needing_grad(item)


def _name(function: Any) -> str:
    return getattr(function, "__name__", "").strip("_")


def _sources(name: str, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """The arguments that require grad, and whose values an operation reads. To detach a leaf is to give it up."""
    if name.endswith("_like") or name.startswith("new_"):
        args = args[1:]
    elif name.endswith("_as") or name == "to":
        args = args[:1]
    sources = list(needing_grad([args, *kwargs.values()]))
    return [source for source in sources if not source.is_leaf] if name in _DETACHING else sources


class Holdings(TorchFunctionMode):
    """Collects the tensors that require grad and that f holds, such as the weights of a module."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[int, torch.Tensor] = {}  # by their ids

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = _name(function)
        result = function(*args, **(kwargs or {}))
        sources = _sources(name, args, kwargs or {})
        if name == "get" and getattr(result, "requires_grad", False):
            sources = [args[0]]  # a view, such as its transpose
        self.tensors.update({id(tensor): tensor for tensor in sources})
        return result


class Replacing(TorchFunctionMode):
    """Gives f other tensors in place of those that it holds, which are named by their ids."""

    def __init__(self, replacements: Mapping[int, torch.Tensor]) -> None:
        super().__init__()
        self._replacements = replacements

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(lambda tensor: self._replacements.get(id(tensor), tensor), (args, kwargs or {}))
        return function(*args, **kwargs)


class Audit(TorchFunctionMode):
    """Entered for each call of f along a path, it raises `NoGradient` if a gradient is lost or a jump can move.

    A jump is a result that depends on a gradient's source, has no gradient of its own, and changes along the path.
    """

    def __init__(self) -> None:
        super().__init__()
        self._first_outcomes: dict[tuple[str, int], torch.Tensor] = {}
        self._uses: Counter[str] = Counter()  # in this call of f
        self.has_left_grad_mode = False

    def __enter__(self) -> "Audit":
        self._uses.clear()
        return super().__enter__()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = _name(function)
        has_sources = bool(_sources(name, args, kwargs))
        result = function(*args, **kwargs)
        if has_sources and not torch.is_grad_enabled():
            self.has_left_grad_mode = True  # as a custom `autograd.Function` rightly does
        elif has_sources:
            self._judge(name, args, result, is_rounded=kwargs.get("rounding_mode") is not None)
        return result

    def _judge(self, name: str, args: Any, result: Any, is_rounded: bool) -> None:
        if not isinstance(result, torch.Tensor):
            if name in _TO_NUMBERS:
                raise NoGradient(lost_in(name))
            if name in _TO_WHOLE_NUMBERS:
                self._require_constant(name, torch.tensor(result))
        elif is_rounded or name in _STAIRCASES or not result.is_floating_point():
            self._require_constant(name, result)
        elif name in _SAWTEETH:
            self._require_constant(name, ((args[0] - result) / args[1]).round())
        elif name == "frac":
            self._require_constant(name, args[0].trunc())
        elif not result.requires_grad:
            raise NoGradient(lost_in(name))

    def _require_constant(self, name: str, outcome: torch.Tensor) -> None:
        self._uses[name] += 1
        first = self._first_outcomes.setdefault((name, self._uses[name]), outcome.detach().clone())
        if not torch.equal(first, outcome):
            raise NoGradient(
                f"f jumps (in {name}) at a time or a threshold that depends on something that requires grad; write the "
                "switch with torch.sigmoid, or with clamp or maximum if f is continuous there, or make it a constant"
            )


def lost_in(name: str) -> str:
    return f"f takes numbers out of autograd's sight (in {name}); write it with torch's operations, such as torch.stack"
