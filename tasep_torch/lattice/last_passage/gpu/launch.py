"""Launch the Triton kernels, with the interface of `hops_cpu`."""

import math
from typing import Any

import torch
import triton
from torch.nn.functional import pad

from ....kernels.gpu.launch import launch
from ..records import BLOCK, Lattices, LaunchParameters, Outputs, Segment
from .open import lanes
from .ring import rings

_MOST_BLOCKS = 256  # in one program; more threads would leave each too few registers
_THREADS_IN_FLIGHT = 2**21  # of lattices that need memory: several times what a GPU runs at once


class _Layout:
    """How lattices of one width are spread over threads, and over the memory of `rows_gpu`."""

    def __init__(self, width: int, lattices: int) -> None:
        self.cells, self.lattices = min(width, BLOCK), lattices
        self.blocks = min(triton.next_power_of_2(triton.cdiv(width, BLOCK)), _MOST_BLOCKS)
        self.segments = triton.cdiv(width, self.blocks * BLOCK)
        self.threads = 128 if self.blocks == 1 else max(self.blocks, 32)  # in one warp a scan needs no shared memory
        self.programs = triton.cdiv(lattices * self.blocks, self.threads)
        self.shape = self.programs, self.cells + 2, self.threads // self.blocks, self.segments * self.blocks

    def constants(self) -> dict[str, Any]:
        sizes = {"THREADS": self.threads, "BLOCKS": self.blocks, "CELLS": self.cells, "IN_MEMORY": self.segments > 1}
        return sizes | {"num_warps": self.threads // 32}

    def spread(self, rows: torch.Tensor) -> torch.Tensor:
        """[programs, cells + 2, lattices, blocks] from [lattices, width]."""
        programs, _, lattices, blocks = self.shape
        rows = pad(rows, (0, blocks * self.cells - rows.shape[1], 0, programs * lattices - len(rows)))
        return pad(rows.reshape(programs, lattices, blocks, -1), (0, 2)).movedim(-1, 1).contiguous()

    def by_lattice(self, memory: torch.Tensor) -> torch.Tensor:
        """[..., lattices, blocks, cells + 2]"""
        return memory.movedim(-3, -1).flatten(-4, -3)[..., : self.lattices, :, :]

    def collect(self, memory: torch.Tensor, width: int) -> torch.Tensor:
        """The inverse of `spread`."""
        return self.by_lattice(memory)[..., : self.cells].flatten(-2)[..., :width]


def outputs(lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> Outputs:
    # Neighbouring threads hold neighbouring lattices, so that order is the quick one to write.
    species = torch.empty(particles, lattices, dtype=torch.int32, device=device)
    return Outputs(species.new_empty(3, particles, lattices, dtype=dtype).mT, species.T)


def simulate(parameters: LaunchParameters, lattices: Lattices, ticks: torch.dtype, out: Outputs) -> None:
    count, particles = out.species.shape
    step = _per_launch(parameters.width, count)
    for start in range(0, count, step):
        some = Lattices(*(values[start : start + step] for values in lattices))
        layout = _Layout(parameters.width, len(some.sets))
        memory = out.species.new_zeros(layout.shape if layout.blocks > 1 else 1, dtype=ticks)
        tensors = memory, out.times[:, start:], out.species[start:], memory, memory
        _launch_lanes(parameters, some, layout, tensors, range(particles), 1, count)


def advance(parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> None:
    count, width = segment.last_row.shape
    layout, rows = _Layout(parameters.width, count), segment.rows
    checkpoints = 1 if segment.checkpoint_times is None else segment.checkpoint_times.shape[1]
    memory, marks = layout.spread(segment.last_row), segment.last_row.new_empty(checkpoints, count)
    interval, species = len(rows) // checkpoints, parameters.tables.hop_scales.shape[1]
    if segment.ring is not None:
        trials, history = torch.zeros_like(memory), segment.ring.history.T.contiguous()
        sums = trials if segment.stays is None else memory.new_zeros(*segment.stays.shape[1:], count)
        launch(
            rings,
            layout.programs,
            *(memory, trials, sums, marks, history, layout.spread(segment.ring.species)),
            *_on_device(parameters, lattices, memory),
            *(count, rows.start, rows.stop, interval, layout.segments, species),
            *(parameters.tables.site_scales.shape[2], parameters.ring_length, parameters.site_offset),
            SITES=parameters.ring_length > 0,
            STAYS=segment.stays is not None,
            TRIALS=segment.trials is not None,
            **layout.constants(),
        )
        segment.ring.history.copy_(history.T)
        if segment.trials is not None:
            segment.trials.copy_(layout.collect(trials, width))
        if segment.stays is not None:
            segment.stays.copy_(sums.movedim(-1, 0))
    else:
        sums = memory.new_zeros(species, *memory.shape)
        _launch_lanes(parameters, lattices, layout, (memory, memory, memory, sums, marks), rows, interval, 0)
        if segment.particle_counts is not None and segment.column_sums is not None:
            first_block = layout.by_lattice(sums)[..., 0, :]
            segment.particle_counts.copy_(first_block[..., -1].T)
            segment.column_sums[..., 0] = first_block[..., -2].T
            segment.column_sums[..., 1:] = layout.collect(sums, width).transpose(0, 1)
    segment.last_row.copy_(layout.collect(memory, width))
    if segment.checkpoint_times is not None:
        segment.checkpoint_times.copy_(marks.T)


def _launch_lanes(
    parameters: LaunchParameters,
    lattices: Lattices,
    layout: _Layout,
    tensors: tuple[torch.Tensor, ...],
    rows: range,
    interval: int,
    out_lattices: int,
) -> None:
    (_, species, sites), (_, mixes, padded) = parameters.tables.site_scales.shape, parameters.tables.thresholds.shape
    launch(
        lanes,
        layout.programs,
        *(*tensors, *_on_device(parameters, lattices, tensors[0]), layout.lattices, rows.start, rows.stop, interval),
        *(layout.segments, species, sites, mixes, parameters.site_offset, parameters.exit_delay, out_lattices),
        GAP=parameters.gap,
        SEARCH_DEPTH=padded.bit_length() - 1,
        SITES=sites > 0,
        EXIT=parameters.has_exit,
        ENDS_EARLY=parameters.ragged or layout.blocks > 1,
        CHANGING_MIX=mixes > 1,
        LEG=not out_lattices,
        **layout.constants(),
    )


def _on_device(parameters: LaunchParameters, lattices: Lattices, beside: torch.Tensor) -> tuple[Any, ...]:
    groups: tuple[Any, ...] = lattices, parameters.tables
    moved = (type(group)(*(torch.from_numpy(table).to(beside.device) for table in group)) for group in groups)
    return *moved, float(parameters.offset), int(parameters.seed)


def cells_in_flight(width: int, lattices: int) -> int:
    layout = _Layout(width, _per_launch(width, lattices))
    return math.prod(layout.shape) * (layout.blocks > 1)


def _per_launch(width: int, lattices: int) -> int:
    blocks = _Layout(width, 1).shape[-1]
    return lattices if blocks == 1 else min(lattices, max(_THREADS_IN_FLIGHT // blocks, 1))
