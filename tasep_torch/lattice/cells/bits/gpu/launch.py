"""Launch the Triton kernels of the cell bits. The host goes through the legs, and the state stays on the device."""

import math
from typing import Any

import numpy as np
import torch
import triton

from .....core.devices import from_host
from .....kernels.gpu.launch import Pace, launch
from ...records import NO_STOP, BlockArrays, Legs, Records, for_triton
from ..tables import Tables, has_exit_apart
from ..tape import LANES, Tape
from .steps import WORDS_OF_A_STREAM, State, run_steps
from .sweep import STAYS_AT_ONCE
from .tables import DeviceTables, numbers_of
from .transfers import JOBS_IN_A_PROGRAM, add_last_hops, add_stays, pack, unpack

_MOST_SPECIES_IN_A_SWEEP = 3  # the first digits of each take 15 registers
_ROOM_FOR_PAIRS = (8, 12, 16)  # in registers. Each size is a kernel to compile.
_MOST_REGISTERS = 72  # for the planes. More would take too long to compile.
_WARPS_OF_A_TRANSFER = 16

# Rough figures, which only set the length of a launch.
_SECONDS_FOR_A_WORD = 2e-7  # of one plane, in one step
_BLOCKS_AT_ONCE = 2000


class Launcher:
    """Holds a stepper's tables on its device."""

    def __init__(self, tape: Tape, tables: Tables, seed: int, device: torch.device) -> None:
        self.tape = tape
        self.seed = seed
        self.device = device
        self.species = tables.digits.shape[2]
        sweeps = triton.cdiv(self.species, _MOST_SPECIES_IN_A_SWEEP)
        self.species_in_a_sweep = triton.cdiv(self.species, sweeps)
        self.planes = sweeps * self.species_in_a_sweep
        self.pairs_in_registers = _room_for(tape, self.species) if sweeps == 1 else 0
        self.tape_numbers = from_host(numbers_of(tape), device)
        self.tables = for_triton(DeviceTables.of(tables, self.planes), device)

    def launch_blocks(self, blocks: BlockArrays, legs: Legs, records: Records) -> None:
        """Gives the integers of `cpu.run.run_teams`."""
        run = _Run(self, blocks, legs, has_looks=len(records.stays) > 0)
        run.convert(pack, records.cells)
        for leg, stop in enumerate(legs.stops.tolist()):
            run.advance(leg)
            if stop != NO_STOP:
                run.add_last_hops(records.crossings[:, stop, None].expand(-1, self.species))
                if len(records.snapshots):
                    run.convert(unpack, records.snapshots[:, stop])
        run.convert(unpack, records.cells)
        if len(records.stays):
            run.add_stays(records.stays)
            run.add_last_hops(records.moves)


def _room_for(tape: Tape, species: int) -> int:
    """The pairs to keep in registers, or 0. A long particle looks at a word that the compiler cannot know."""
    if tape.reach > 1:
        return 0
    return next((pairs for pairs in _ROOM_FOR_PAIRS if tape.words <= 2 * pairs <= _MOST_REGISTERS // species), 0)


class _Run:
    """Some blocks on their way through the legs."""

    def __init__(self, launcher: Launcher, blocks: BlockArrays, legs: Legs, has_looks: bool) -> None:
        tape, planes = launcher.tape, launcher.planes
        self._launcher = launcher
        self._count = len(blocks.sets)
        self._blocks = for_triton(blocks, launcher.device)
        self._legs = legs
        self._has_looks = has_looks
        steps_before = np.pad(legs.updates.T.cumsum(0), [(1, 0), (0, 0)])  # [legs + 1, blocks]
        self._steps_before = from_host(np.ascontiguousarray(steps_before), launcher.device)
        self._steps_made = self._steps_before[0]
        self._levels = max(int(steps_before.max()).bit_length(), 1)
        at_once = STAYS_AT_ONCE.value
        self._words_of_stays = triton.cdiv((planes + 1) * tape.words, at_once) * at_once if has_looks else 0
        self._state = State(
            planes=self._zeros(planes, tape.words),
            occupied=self._zeros(0 if launcher.pairs_in_registers else tape.words),
            streams=self._zeros(WORDS_OF_A_STREAM.value),
            last_hops=self._zeros(2, self._levels, planes),
            stays=self._zeros(2, self._levels, self._words_of_stays),
        )
        turns = math.ceil(self._count / _BLOCKS_AT_ONCE)
        self._pace = Pace(_SECONDS_FOR_A_WORD * planes * tape.words * max(turns, 1), launcher.device)

    def advance(self, leg: int) -> None:
        launcher = self._launcher
        for piece in self._pace.pieces(int(self._legs.updates[:, leg].max())):
            launch(
                run_steps,
                self._count,
                launcher.tape_numbers,
                self._state,
                launcher.tables,
                self._blocks,
                seed=launcher.seed,
                earlier_runs=int(self._legs.earlier),
                leg_starts=self._steps_before[leg],
                leg_ends=self._steps_before[leg + 1],
                first_in_leg=piece.start,
                stop_in_leg=piece.stop,
                mix=int(self._legs.mixes[leg]),
                mixes=launcher.tables.entry_limits.shape[1],
                planes=launcher.planes,
                has_exit_apart=int(has_exit_apart(launcher.tape)),
                levels=self._levels,
                words_of_stays=self._words_of_stays,
                PAIRS_IN_REGISTERS=launcher.pairs_in_registers,
                SPECIES=launcher.species_in_a_sweep,
                LOOKS=self._has_looks,
                num_warps=1,
            )
        self._steps_made = self._steps_before[leg + 1]

    def convert(self, kernel: Any, cells: torch.Tensor) -> None:
        """`pack` or `unpack` cells [lattices, cells]. Only a lane has a cell after its last site."""
        tape = self._launcher.tape
        self._transfer(
            kernel,
            tape.words,
            memory=self._state.planes,
            blocks=self._blocks,
            cells=cells,
            lattice_stride=cells.stride(0),
            width=min(cells.shape[1], tape.length if tape.is_ring else tape.length + 1),
        )

    def add_last_hops(self, totals: torch.Tensor) -> None:
        """To totals [lattices, species]."""
        self._transfer(
            add_last_hops,
            self._launcher.tape.lattices_in_a_lane,
            memory=self._state.last_hops,
            blocks=self._blocks,
            totals=totals,
            lattice_stride=totals.stride(0),
            species_stride=totals.stride(1),
            levels=self._levels,
            steps=self._steps_made,
        )

    def add_stays(self, totals: torch.Tensor) -> None:
        self._transfer(
            add_stays,
            self._launcher.tape.length,
            memory=self._state.stays,
            totals=totals,
            sites=totals.shape[2],
            words_of_stays=self._words_of_stays,
            levels=self._levels,
            steps=self._steps_made,
        )

    def _transfer(self, kernel: Any, jobs_in_a_lane: int, **own: Any) -> None:
        """Launch a kernel of `transfers` with its `own` arguments, and those that all take."""
        launcher = self._launcher
        jobs = self._count * LANES * jobs_in_a_lane
        launch(
            kernel,
            triton.cdiv(jobs, JOBS_IN_A_PROGRAM.value),
            launcher.tape_numbers,
            jobs,
            species=launcher.species,
            planes=launcher.planes,
            num_warps=_WARPS_OF_A_TRANSFER,
            **own,
        )

    def _zeros(self, *rows: int) -> torch.Tensor:
        """uint32, [blocks, *rows, lanes]."""
        shape = self._count, *rows, LANES
        return torch.zeros(shape, dtype=torch.int32, device=self._launcher.device).view(torch.uint32)
