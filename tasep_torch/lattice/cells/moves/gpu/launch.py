"""Launch the Triton kernel of the cell moves. The host goes through the legs, and the cells stay on the device."""

import math

import numpy as np
import torch
import triton
import triton.language as tl

from .....kernels.gpu.launch import WARP, Pace, launch
from ...records import NO_STOP, Legs, Records, for_triton
from ..attempts import BURST, first_burst
from ..records import Lattices
from ..tables import Tables
from .bursts import DeviceTables, Progress, run_bursts
from .road import Options
from .tallies import Tallies

# Rough figures, which only set the length of a launch.
_SECONDS_FOR_A_BURST = 6e-5
_LATTICES_AT_ONCE = 2**16


class Launcher:
    """Holds a stepper's tables on its device."""

    def __init__(self, tables: Tables, seed: int, device: torch.device) -> None:
        self._on_host = tables
        self._by_set = for_triton(tables.lattices, device)
        self._tables = for_triton(DeviceTables(tables.limits, tables.slot_tiles, tables.mix_limits), device)
        self._seed = seed
        self._device = device

    def launch_lattices(self, lattices: Lattices, legs: Legs, records: Records) -> None:
        """Gives the integers of `cpu.legs.run_lattices`, and has the same needs for tallies."""
        count = len(lattices.sets)
        attempts = legs.updates.T
        bursts = (attempts + (BURST - 1)) // BURST
        first_bursts = first_burst(legs.earlier) + bursts.cumsum(0) - bursts
        progress = for_triton(Progress(attempts, first_bursts, np.zeros(count, np.int64)), self._device)
        lattices = for_triton(lattices, self._device)
        pace = Pace(_SECONDS_FOR_A_BURST * math.ceil(count / _LATTICES_AT_ONCE), self._device)

        for leg, (mix, stop) in enumerate(zip(legs.mixes.tolist(), legs.stops.tolist(), strict=True)):
            for piece in pace.pieces(int(bursts[leg].max())):
                self._launch(lattices, progress, records, leg, mix, piece)
            if stop != NO_STOP:
                records.crossings[lattices.positions, stop] = progress.crossings
                if len(records.snapshots):
                    records.snapshots[lattices.positions, stop] = records.cells[lattices.positions]

    def _launch(
        self, lattices: Lattices, progress: Progress, records: Records, leg: int, mix: int, bursts: range
    ) -> None:
        count = len(lattices.sets)
        _, mixes, later_species = self._tables.mix_limits.shape
        launch(
            run_bursts,
            triton.cdiv(count, WARP),
            records.cells,
            lattices,
            self._by_set,
            self._tables,
            progress,
            Tallies(records.stays, records.moves, records.flows),
            seed=self._seed,
            leg=leg,
            mix=mix,
            first_burst=bursts.start,
            stop_burst=bursts.stop,
            has_flows=int(len(records.flows) > 0),
            count=count,
            width=records.cells.stride(0),
            rows=self._tables.limits.shape[1],
            slots=self._tables.slot_tiles.shape[1],
            mixes=mixes,
            species=later_species + 1,
            sites=records.stays.shape[2],
            OPTIONS=self._options(records),
            num_warps=1,
        )

    def _options(self, records: Records) -> Options:
        tables = self._on_host
        return Options(
            symbol_bits=tl.constexpr(tables.symbol_bits),
            is_ring=tl.constexpr(tables.is_ring),
            has_slots=tl.constexpr(tables.slot_tiles.size > 0),
            has_long_particles=tl.constexpr(bool(tables.lattices.reach.max() > 1)),
            widest_tile=tl.constexpr(int(tables.lattices.tile.max())),
            has_tallies=tl.constexpr(len(records.stays) > 0),
        )
