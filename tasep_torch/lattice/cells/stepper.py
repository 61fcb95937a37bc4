"""The one interface of the two cell engines."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch

from ...core.devices import CPU, require_memory
from ..models import Model
from .records import BlockArrays, Legs, Records

_BYTES_OF_TABLES_AT_ONCE = 2**26


class Stepper(Protocol):
    """Runs lattices of some members, whose tables it holds. A member's set is its place among them."""

    members: np.ndarray

    def updates_in(self, durations: np.ndarray, blocks: BlockArrays) -> np.ndarray:
        """`Legs.updates`, for legs of these durations in time."""

    def run(self, blocks: BlockArrays, legs: Legs, records: Records) -> None:
        """A lattice's results depend on its parameters and cells, the seed, its key and its number alone."""


class CellEngine(Protocol):
    """Bound to one model, seed and device."""

    def block_sizes(self, members: np.ndarray) -> np.ndarray:
        """[members], the lattices in a full block."""

    def updates_in_unit_time(self, members: np.ndarray) -> np.ndarray:
        """[members], the cells that one lattice updates."""

    def steppers(self, members: np.ndarray) -> Iterator[Stepper]:
        """One for each group of these members that can share a launch."""


def cell_engine_for(model: Model, seed: int, device: torch.device) -> CellEngine:
    if model.continuous:
        from .moves.stepper import CellMoves

        return CellMoves(model, seed, device)
    from .bits.stepper import CellBits

    return CellBits(model, seed, device)


def groups_that_fit(members: np.ndarray, bytes_each: int) -> list[np.ndarray]:
    """Cut the members into groups whose tables take little memory."""
    require_memory(bytes_each, CPU, "The rates of one lattice", "pass a shorter lattice, or fewer species")
    size = max(_BYTES_OF_TABLES_AT_ONCE // bytes_each, 1)
    return [members[first : first + size] for first in range(0, len(members), size)]
