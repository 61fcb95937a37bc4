"""The cell bits behind the interface of `cells.stepper`."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from ....core import devices
from ....kernels.cpu.threads import run_in_chunks
from ...models import Model
from ..rates import is_ring, reaches
from ..records import BlockArrays, Legs, Records, for_numba
from ..stepper import groups_that_fit
from .tables import bytes_of_tables, tables_of
from .tape import BITS, LANES, Tape, bits_for

if TYPE_CHECKING:
    from .gpu.launch import Launcher

# A step has a fixed cost, which a longer tape spreads over more words. A shorter one wastes less on a few lattices.
_MOST_WORDS = 32
_SECONDS_FOR_A_WORD = 2e-8  # roughly, in one step. It only sets the size of each thread's chunks.


class CellBits:
    """A `CellEngine` for parallel time."""

    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        self._model = model
        self._seed = seed
        self._device = device
        self._latest: BitStepper | None = None

    def block_sizes(self, members: np.ndarray) -> np.ndarray:
        return LANES * BITS // self._usual_bits(members)

    def updates_in_unit_time(self, members: np.ndarray) -> np.ndarray:
        return self._model.flat("length", members).astype(float)

    def steppers(self, members: np.ndarray, bits: np.ndarray | None = None) -> Iterator["BitStepper"]:
        """`bits` is each member's `Tape.bits`, if not the usual ones."""
        model = self._model
        if bits is None:
            bits = self._usual_bits(members)
        shapes = np.stack([model.flat("length", members), reaches(model, members), bits], 1)
        distinct, group = np.unique(shapes, axis=0, return_inverse=True)
        for index, (length, reach, own_bits) in enumerate(distinct.tolist()):
            tape = Tape.of(length, reach, own_bits, is_ring(model))
            for part in groups_that_fit(members[group.ravel() == index], bytes_of_tables(model, tape)):
                yield self._stepper_of(part, tape)

    def _stepper_of(self, members: np.ndarray, tape: Tape) -> "BitStepper":
        """A large ensemble asks for the same one, chunk after chunk."""
        latest = self._latest
        if latest is None or latest.tape != tape or not np.array_equal(latest.members, members):
            latest = self._latest = BitStepper(self._model, members, tape, self._seed, self._device)
        return latest

    def _usual_bits(self, members: np.ndarray) -> np.ndarray:
        return bits_for(self._model.flat("length", members) + reaches(self._model, members), _MOST_WORDS)


class BitStepper:
    """A `Stepper` for members that share a tape."""

    def __init__(self, model: Model, members: np.ndarray, tape: Tape, seed: int, device: torch.device) -> None:
        self.members = members
        self.tape = tape
        self._tables = tables_of(model, members, tape)
        self._seed = np.uint64(seed)
        self._device = device

    def updates_in(self, durations: np.ndarray, blocks: BlockArrays) -> np.ndarray:
        return np.tile(durations.astype(np.int64), (len(blocks.sets), 1))

    def run(self, blocks: BlockArrays, legs: Legs, records: Records) -> None:
        """The kernels count the crossings of the last bond. Those of another need the snapshots."""
        if (blocks.bonds == self.tape.length - 1).all():
            self._launch(blocks, legs, records)
            return
        groups = _lattices_by_bond(blocks)
        before = [self._beyond(bond, records.cells[lattices]) for bond, lattices in groups]
        self._launch(blocks, legs, records)
        for (bond, lattices), at_start in zip(groups, before, strict=True):
            # What crossed the bond has crossed the last one too, or lies between them.
            records.crossings[lattices] += self._beyond(bond, records.snapshots[lattices]) - at_start[:, None]

    def _beyond(self, bond: int, cells: torch.Tensor) -> torch.Tensor:
        """The particles between this bond and the last, in cells [..., cells]."""
        return cells[..., bond + 1 : self.tape.length].sign().sum(-1, dtype=torch.int32)

    def _launch(self, blocks: BlockArrays, legs: Legs, records: Records) -> None:
        if devices.runs_on_triton(self._device):
            self._launcher.launch_blocks(blocks, legs, records)
            return
        from .cpu.run import run_teams
        from .cpu.teams import Teams

        has_tallies = len(records.stays) > 0
        teams = Teams.one_for_each(blocks) if has_tallies else Teams.fewest(self.tape, self._tables, blocks, legs)
        steps = max(int(legs.updates.sum()) // len(blocks.sets), 1)
        work = partial(run_teams, self.tape, self._tables, self._seed, blocks, teams, legs, for_numba(records))
        run_in_chunks(work, len(teams.starts) - 1, steps * self.tape.words * _SECONDS_FOR_A_WORD, rows=steps)

    @cached_property
    def _launcher(self) -> "Launcher":
        # Only the back end in use is imported, since a machine without a GPU may have no Triton.
        from .gpu.launch import Launcher

        return Launcher(self.tape, self._tables, int(self._seed), self._device)


def _lattices_by_bond(blocks: BlockArrays) -> list[tuple[int, slice]]:
    """Each run of blocks that have one bond, and follow one another in the records."""
    ends = blocks.starts + blocks.counts
    goes_on = (blocks.bonds[1:] == blocks.bonds[:-1]) & (blocks.starts[1:] == ends[:-1])
    runs = np.split(np.arange(len(ends)), np.flatnonzero(~goes_on) + 1)
    return [(blocks.bonds[run[0]], slice(blocks.starts[run[0]], ends[run[-1]])) for run in runs]
