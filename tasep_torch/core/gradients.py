"""Keep track of the tensors that an argument was made from, so that no gradient is lost in silence."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from .checks import as_tensor
from .devices import CPU


def tracked(name: str, data: Any) -> torch.Tensor | None:
    """A copy in float64 on the CPU that passes gradients back, or None if nothing in the data requires one.

    The data have been checked. Lists may hold tensors at any depth, and shorter rows are padded with ones.
    """
    return _assembled(name, data) if torch.is_grad_enabled() and _requires_grad(data) else None


def _requires_grad(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_requires_grad, data))
    return isinstance(data, torch.Tensor) and data.requires_grad


def _assembled(name: str, data: Any) -> torch.Tensor:
    if not _requires_grad(data):
        return as_tensor(name, data).to(CPU, torch.float64)
    if isinstance(data, torch.Tensor):
        return _Copy.apply(data, name)
    items = [_assembled(name, item) for item in data]
    return pad_sequence(items, batch_first=True, padding_value=1) if items[0].ndim else torch.stack(items)


class _Copy(torch.autograd.Function):
    """It refuses a gradient once the original has changed, since that would belong to the old values."""

    @staticmethod
    def forward(context: Any, original: torch.Tensor, name: str) -> torch.Tensor:
        context.original = original.detach()
        context.values = context.original.clone()
        context.name = name
        return original.to(CPU, torch.float64, copy=True)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        if not torch.equal(context.original, context.values):
            raise RuntimeError(
                f"{context.name} has changed since the model copied it; "
                "make the model again after each step of the optimiser."
            )
        return gradient.to(context.original), None


def without_gradient(values: torch.Tensor, sources: Iterable[torch.Tensor], why: str) -> torch.Tensor:
    """The same values, but a gradient that passes from them to any of the sources raises a RuntimeError."""
    sources = [source for source in sources if source.requires_grad]
    if not (sources and values.is_floating_point() and torch.is_grad_enabled()):
        return values
    return values + _Refusal.apply(why, *sources)


class _Refusal(torch.autograd.Function):
    """A zero. It is a node of its own, so that gradients with respect to other tensors alone never reach it."""

    @staticmethod
    def forward(context: Any, why: str, *sources: torch.Tensor) -> torch.Tensor:
        context.why = why
        return torch.zeros((), dtype=torch.float64, device=CPU)

    @staticmethod
    def backward(context: Any, _: torch.Tensor) -> None:
        raise RuntimeError(context.why)
