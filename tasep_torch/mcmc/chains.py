"""A batch of chains, and the ways to pick from it.

A record here is a named tuple or a dict, whose entries are tensors with the chains last, other records, or None.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from ..core.random import Random

ByProducts = TypeVar("ByProducts")
Record = TypeVar("Record")

# A stray's energy is above the median by this multiple of √dimensions, and this margin. The energy of a normal
# target has an sd of √(dimensions / 2), so a chain that has reached the target is hardly ever taken for one.
_STRAY_SPREAD = 3
_STRAY_MARGIN = 8


class Chains(NamedTuple, Generic[ByProducts]):
    """Points, and what their target says of them."""

    points: torch.Tensor  # [dimensions, chains]
    energy: torch.Tensor  # [chains]
    by_products: ByProducts  # a record of what else the target worked out, or None. Kernels only carry it along.


def map_tensors(function: Callable[..., torch.Tensor], *records: Any) -> Any:
    """The record that results from applying a function to the matching tensors of records of one kind."""
    first = records[0]
    if isinstance(first, torch.Tensor):
        return function(*records)
    if first is None:
        return None
    if isinstance(first, dict):
        return {name: map_tensors(function, *[record[name] for record in records]) for name in first}
    return first._make([map_tensors(function, *entries) for entries in zip(*records, strict=True)])


def take(record: Record, index: torch.Tensor | slice) -> Record:
    """Some of the chains, by their numbers."""
    if isinstance(index, slice):
        return map_tensors(lambda values: values[..., index], record)
    # Along the last dimension, `gather` is several times quicker than indexing.
    return map_tensors(lambda values: values.gather(-1, index.expand(*values.shape[:-1], -1)), record)


def select(condition: torch.Tensor, if_true: Record, if_false: Record) -> Record:
    """`torch.where` for records, with one condition for each chain."""

    def choose(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return first if first is second else torch.where(condition, first, second)

    return map_tensors(choose, if_true, if_false)


def concatenate(records: Sequence[Record]) -> Record:
    """The chains of all the records, side by side."""
    return map_tensors(lambda *parts: torch.cat(parts, -1), *records)


def without_strays(chains: Chains, random: Random) -> torch.Tensor:
    """[chains], an index for `take` that replaces each chain whose energy is far above the rest by a random other.

    This breaks detailed balance, and so is only for warm-up.
    """
    dimensions, count = chains.points.shape
    highest_energy = chains.energy.median() + _STRAY_SPREAD * math.sqrt(dimensions) + _STRAY_MARGIN
    is_typical = chains.energy < highest_energy
    donors = random.choice(is_typical.double(), count).clamp(max=count - 1)
    return torch.where(is_typical, torch.arange(count, device=donors.device), donors)
