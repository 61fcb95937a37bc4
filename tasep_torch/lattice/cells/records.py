"""What the kernels of both cell engines are given, and what they give back.

A *set* is one member's parameters, known by its row in an engine's tables. The records hold tensors on the engine's
device, and inside a kernel its own kind of array. One that is not wanted has no rows.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from ...core.devices import from_host

REPLICAS = 32  # the parts of a block that have tallies of their own
NO_STOP = -1
CERTAIN = 2**31  # a *limit* is a chance times this. The thing happens if half of a random word is below its limit.

_Record = TypeVar("_Record", bound=tuple)


class BlockArrays(NamedTuple):
    """Blocks of lattices, as `engine.Blocks` describes them. Each field is int64, [blocks]."""

    sets: Any
    indices: Any
    counts: Any
    keys: Any
    starts: Any  # where the first lattice lies in the records
    bonds: Any  # whose crossings are counted


class Legs(NamedTuple):
    """The stretches of time that make up a run. Each ends at a stop, or where the mix changes.

    Attributes:
        updates: int64, in each leg: [blocks, legs] in parallel time, and [lattices, legs] in continuous time.
        mixes: int64, [legs], the row of the mix that holds.
        stops: int64, [legs], the column of the records to fill at the leg's end, or `NO_STOP`.
        earlier: The runs that these lattices have made before, below 2¹⁶. It keeps their random numbers fresh.
    """

    updates: Any
    mixes: Any
    stops: Any
    earlier: int


class Records(NamedTuple):
    """The state of some lattices, and what is kept of them on the way. All but `cells` start as zeros.

    Attributes:
        cells: [lattices, cells], 0 or the species + 1. It is moved on in place.
        snapshots: [lattices, stops, cells], in the same dtype.
        crossings: int64, [lattices, stops], net, since the start of the legs.
        stays: int64, [blocks, species + 1, sites, replicas]. At even intervals the kernel looks at the lattices, and
            counts the rears of each species on each site. The last row counts those that are blocked.
        moves: int64, [lattices, kinds], how often each kind of move was made. Each engine has its own kinds.
        flows: int64, [blocks, sites, replicas], the net crossings of each bond, in continuous time.
    """

    cells: Any
    snapshots: Any
    crossings: Any
    stays: Any
    moves: Any
    flows: Any

    @staticmethod
    def of(cells: torch.Tensor, stops: int, keeps_cells: bool) -> "Records":
        """Without the tallies, which are the last three."""
        lattices, width = cells.shape

        def counts(*shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=torch.int64, device=cells.device)

        snapshots = cells.new_zeros(lattices if keeps_cells else 0, stops, width)
        return Records(cells, snapshots, counts(lattices, stops), counts(0, 0, 0, 0), counts(0, 0), counts(0, 0, 0))


def for_numba(record: _Record) -> _Record:
    """The same record, with NumPy's views of its tensors."""
    return type(record)(*(field.numpy() if isinstance(field, torch.Tensor) else field for field in record))


def for_triton(record: _Record, device: torch.device) -> _Record:
    """The same record, with its arrays sent to the device."""
    return type(record)(
        *(from_host(field.copy(), device) if isinstance(field, np.ndarray) else field for field in record)
    )


def to_limits(chances: np.ndarray) -> np.ndarray:
    return np.rint(np.minimum(chances, 1) * CERTAIN).astype(np.uint32)
