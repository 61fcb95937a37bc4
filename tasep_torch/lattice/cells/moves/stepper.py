"""The cell moves behind the interface of `cells.stepper`."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from ....core import devices
from ....core.random import ATTEMPT_STREAMS
from ....kernels.cpu.threads import run_in_chunks
from ...models import Model
from ..records import REPLICAS, BlockArrays, Legs, Records, for_numba
from ..stepper import groups_that_fit
from .attempts import BURST
from .classes import Classes, bytes_of_classes, classes_of, has_classes
from .records import Lattices
from .tables import Schedule, bytes_of_tables, tables_of

if TYPE_CHECKING:
    from .gpu.launch import Launcher

_MOST_IN_A_BLOCK = 1024
_CELLS_IN_A_BLOCK = 2**20  # so that blocks of long lattices can be shared among ranks

# These only set the speed on a CPU.
_SECONDS_FOR_AN_ATTEMPT = 1e-9
_LONGEST_SIDE_BY_SIDE = 2**14  # sites; longer lattices would push one another out of the cache
_FEW_BYTES_OF_CLASSES = 2**20  # these are always made, so that a small job needs no kernel of its own


class CellMoves:
    """A `CellEngine` for continuous time."""

    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        self._model = model
        self._seed = seed
        self._device = device

    def block_sizes(self, members: np.ndarray) -> np.ndarray:
        return _block_sizes(self._model, members)

    def updates_in_unit_time(self, members: np.ndarray) -> np.ndarray:
        return np.concatenate([Schedule(self._model, group).rate for group in self._groups(members)])

    def steppers(self, members: np.ndarray) -> Iterator["MoveStepper"]:
        for group in self._groups(members):
            yield MoveStepper(self._model, group, self._seed, self._device)

    def _groups(self, members: np.ndarray) -> list[np.ndarray]:
        return groups_that_fit(members, bytes_of_tables(self._model) + bytes_of_classes(self._model))


def _block_sizes(model: Model, members: np.ndarray) -> np.ndarray:
    return (_CELLS_IN_A_BLOCK // model.flat("length", members)).clip(REPLICAS, _MOST_IN_A_BLOCK)


class MoveStepper:
    """A `Stepper` for any members of a batch."""

    def __init__(self, model: Model, members: np.ndarray, seed: int, device: torch.device) -> None:
        self.members = members
        self.schedule = Schedule(model, members)
        self.tables = tables_of(model, members, self.schedule)
        self._block_sizes = _block_sizes(model, members)
        self._bytes_of_classes = bytes_of_classes(model)
        self._seed = seed
        self._device = device

    def updates_in(self, durations: np.ndarray, blocks: BlockArrays) -> np.ndarray:
        """The attempts are a Poisson process. They are drawn on the host, so that every device gets the same."""
        by_block = []
        for own_set, index, count, key in zip(blocks.sets, blocks.indices, blocks.counts, blocks.keys, strict=True):
            random = np.random.default_rng([self._seed, ATTEMPT_STREAMS, key, index])
            by_block.append(random.poisson(self.schedule.rate[own_set] * durations, (count, len(durations))))
        return np.concatenate(by_block)

    def run(self, blocks: BlockArrays, legs: Legs, records: Records) -> None:
        lattices = Lattices.of(blocks, self._block_sizes)
        if devices.runs_on_triton(self._device):
            self._launcher.launch_lattices(lattices, legs, records)
        else:
            self._run_on_cpu(lattices, legs, records)

    @cached_property
    def _launcher(self) -> "Launcher":
        # Only the back end in use is imported, since a machine without a GPU may have no Triton.
        from .gpu.launch import Launcher

        return Launcher(self.tables, self._seed, self._device)

    @cached_property
    def _classes(self) -> Classes | None:
        return classes_of(self.tables) if has_classes(self.tables) else None

    def _repays_classes(self, legs: Legs) -> bool:
        """Each byte of them takes about as long to fill as an attempt gains."""
        return len(self.members) * self._bytes_of_classes <= max(legs.updates.sum(), _FEW_BYTES_OF_CLASSES)

    def _run_on_cpu(self, lattices: Lattices, legs: Legs, records: Records) -> None:
        from .cpu.legs import run_lattices
        from .cpu.slate import LANES

        count = len(lattices.sets)
        attempts = max(legs.updates.sum() / count, 1)
        fills_lanes_alone = attempts > len(legs.stops) * BURST * LANES
        crowds = count < LANES * torch.get_num_threads() or self.tables.lattices.length.max() > _LONGEST_SIDE_BY_SIDE
        side_by_side = bool(len(records.stays) or not (fills_lanes_alone and crowds))
        arrays = for_numba(records)
        seed = np.uint64(self._seed)
        classes = self._classes if arrays.cells.itemsize == 1 and self._repays_classes(legs) else None
        work = partial(run_lattices, self.tables, classes, seed, lattices, legs, arrays, side_by_side)
        step = LANES if side_by_side else 1
        run_in_chunks(work, count, attempts * _SECONDS_FOR_AN_ATTEMPT, step=step, rows=len(legs.stops))
