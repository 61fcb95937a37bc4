"""Run each of torch's basic operations on tensors that carry nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...core.devices import CPU
from .graph import Graph
from .packing import MOST_NODES, Untraceable, holds_nodes, pack, true_dtype, unpack
from .rules import INDICES, MASK_RULES, MOVES, RULES, convert


def leaves(nest: Any) -> list[Any]:
    """Of lists, tuples and dicts. Torch's own `pytree` takes longer than most of the operations of an f."""
    if type(nest) in (list, tuple):
        return [leaf for item in nest for leaf in leaves(item)]
    return leaves(list(nest.values())) if type(nest) is dict else [nest]


def mapped(function: Callable[[Any], Any], nest: Any, kind: type = torch.Tensor) -> Any:
    """The same nest, with the function applied to its leaves of this kind."""
    if type(nest) in (list, tuple):
        return type(nest)([mapped(function, item, kind) for item in nest])
    if type(nest) is dict:
        return {key: mapped(function, item, kind) for key, item in nest.items()}
    return function(nest) if isinstance(nest, kind) else nest


class Arithmetic(TorchDispatchMode):
    """It works on the CPU and in float64, whatever f holds."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self._overwritten: list[tuple[torch.Tensor, torch.Tensor]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import all of torch.compile

    def undo_writes(self) -> None:
        """A buffer of f's must not be left with nodes in it."""
        while self._overwritten:
            tensor, contents = self._overwritten.pop()
            tensor.data.copy_(contents)

    def __torch_dispatch__(self, operation: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        kwargs = {key: CPU if key == "device" else option for key, option in (kwargs or {}).items()}
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise Untraceable("it is random")
        if operation.is_view:
            return operation(*args, **kwargs) if name != "lift_fresh" else _working_copy(args[0])
        if name.endswith("_"):
            self._before_writing(args[0], name)
        args, kwargs = mapped(_working_copy, (args, kwargs))

        if not any(map(holds_nodes, leaves((args, kwargs)))):
            return mapped(_working_copy, operation(*args, **kwargs))
        if name in MOVES:
            return mapped(_working_copy, operation(*self._of_one_kind(name, args), **kwargs))
        result = self._by_rule(operation, name, args, kwargs)
        return args[0].copy_(*self._of_one_kind("copy_", [args[0], result])[1:]) if name.endswith("_") else result

    def _before_writing(self, tensor: torch.Tensor, name: str) -> None:
        if _working_copy(tensor) is not tensor:
            raise Untraceable(f"it writes into a tensor of its own (in {name})")
        self._overwritten.append((tensor.detach(), tensor.clone()))

    def _of_one_kind(self, name: str, args: Sequence[Any]) -> Sequence[Any]:
        """Torch must not convert what it moves."""
        if name in ("cat", "stack") and len({part.dtype for part in args[0]}) > 1:
            kind = torch.cat([_stand_in(part).new_ones(1) for part in args[0]]).dtype
            return [[self._converted(part, kind) for part in args[0]], *args[1:]]
        if name in ("copy_", "fill_") and isinstance(args[1], torch.Tensor) and args[1].dtype != args[0].dtype:
            source = self._converted(args[1], args[0].dtype)
            if source.dtype != args[0].dtype:
                raise Untraceable(f"it writes into a tensor of {args[0].dtype}")
            return [args[0], source, *args[2:]]
        return args

    def _converted(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return pack(self._values_as(tensor, dtype), dtype)

    def _values_as(self, tensor: torch.Tensor, dtype: torch.dtype) -> np.ndarray:
        values = unpack(self.graph, tensor)
        is_exact = torch.can_cast(true_dtype(tensor.dtype), true_dtype(dtype))
        return values if is_exact else convert(values, dtype)

    def _by_rule(self, operation: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if name == "_to_copy":
            return self._converted(args[0], kwargs.get("dtype") or args[0].dtype)
        name = name.removesuffix("_")
        if "out" in kwargs or not (name in RULES or name in MASK_RULES):
            raise Untraceable(f"it uses {name}")
        if any(isinstance(operand, torch.Tensor) and operand.count_nonzero() > MOST_NODES for operand in args):
            raise Untraceable(f"it has over {MOST_NODES:,} operations")

        # Torch says what kind of number the result is, as when the sum of two masks is a mask.
        example = operation(*mapped(_stand_in, args), **mapped(_stand_in, kwargs))
        gives_mask = name in MASK_RULES and example.dtype == torch.bool
        if not gives_mask and name not in RULES:
            raise Untraceable(f"it uses {name} on whole numbers")
        operand_kind = torch.bool if gives_mask else kwargs.get("dtype") or torch.float64
        operands, options = mapped(lambda tensor: self._values_as(tensor, operand_kind), (list(args), kwargs))
        if name in INDICES:
            operands[INDICES[name]] = mapped(_plain_indices, args[INDICES[name]])
        with np.errstate(all="ignore"):
            result = (MASK_RULES if gives_mask else RULES)[name](*operands, **options)
        if isinstance(example, tuple):
            return tuple(pack(part, like.dtype) for part, like in zip(result, example, strict=True))
        return pack(result, example.dtype)


def _working_copy(tensor: torch.Tensor) -> torch.Tensor:
    """Any new tensor may come to hold nodes."""
    return tensor.to(CPU, torch.float64 if tensor.is_floating_point() else tensor.dtype)


def _stand_in(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_floating_point() or not holds_nodes(tensor):
        return tensor.clone()
    return torch.ones_like(tensor, dtype=true_dtype(tensor.dtype))


def _plain_indices(tensor: torch.Tensor) -> np.ndarray:
    if holds_nodes(tensor):
        raise Untraceable("it assigns to places that depend on its arguments")
    return tensor.numpy()
