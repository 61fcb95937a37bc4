"""Launch the Triton kernels. `back_ends.Kernels` describes the public functions."""

import math
from functools import partial
from typing import Any

import torch
import triton.language as tl
from torch.nn.functional import pad

from ....core.devices import from_host
from ....kernels.gpu.launch import WARP, launch
from ..records import BLOCK, TIME_FIELDS, Lattices, LaunchParameters, Outputs, RingState, Segment, Tables, Walk
from .layout import Layout
from .open import OpenRecords, advance_open, simulate_open
from .open_row import OpenOptions
from .ring import RingTensors, advance_rings
from .walk_back import WalkTensors, walk_back_open, walk_back_rings

_THREADS_IN_FLIGHT = 2**21  # of lattices that need memory: several times what a GPU runs at once


def outputs(lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> Outputs:
    # Neighbouring threads hold neighbouring lattices, so that order is the quick one to write.
    return Outputs(
        times=torch.empty(TIME_FIELDS, particles, lattices, dtype=dtype, device=device).mT,
        species=torch.empty(particles, lattices, dtype=torch.int32, device=device).T,
    )


def simulate(parameters: LaunchParameters, lattices: Lattices, ticks: torch.dtype, out: Outputs) -> None:
    count, particles = out.species.shape
    step = _lattices_in_a_launch(parameters.width, count)
    for start in range(0, count, step):
        some = lattices.take(slice(start, start + step))
        layout = Layout(parameters.width, len(some.sets))
        _launch(
            simulate_open,
            parameters,
            some,
            layout,
            memory=out.species.new_zeros(_cells_to_simulate(layout), dtype=ticks),
            out=Outputs(out.times[:, start:], out.species[start:]),
            particles=particles,
            mixes=parameters.tables.thresholds.shape[1],
            exit_delay=parameters.exit_delay,
            out_lattices=count,
            OPTIONS=_open_options(parameters, layout),
        )


def cells_in_flight(width: int, lattices: int) -> int:
    return _cells_to_simulate(Layout(width, _lattices_in_a_launch(width, lattices)))


def _cells_to_simulate(layout: Layout) -> int:
    """A lattice of one block starts empty in its thread's registers, and never needs memory."""
    return math.prod(layout.memory_shape) if layout.blocks > 1 else 0


def _lattices_in_a_launch(width: int, lattices: int) -> int:
    blocks = Layout(width, 1).blocks_in_a_row
    if blocks == 1:
        return lattices
    return min(lattices, max(_THREADS_IN_FLIGHT // blocks, 1))


def advance(parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> None:
    layout = Layout(parameters.width, len(lattices.sets))
    memory = layout.spread(segment.last_row)
    # The kernels always record a checkpoint, since a second version of each would take seconds to compile.
    checkpoints = 1 if segment.checkpoint_times is None else segment.checkpoint_times.shape[1]
    checkpoint_times = memory.new_empty(checkpoints, layout.lattices)
    if segment.ring is None:
        _advance_open(parameters, lattices, segment, layout, memory, checkpoint_times)
    else:
        _advance_rings(parameters, lattices, segment, segment.ring, layout, memory, checkpoint_times)
    segment.last_row.copy_(layout.collect(memory))
    if segment.checkpoint_times is not None:
        segment.checkpoint_times.copy_(checkpoint_times.T)


def _advance_open(
    parameters: LaunchParameters,
    lattices: Lattices,
    segment: Segment,
    layout: Layout,
    memory: torch.Tensor,
    checkpoint_times: torch.Tensor,
) -> None:
    """It always takes the sums, so that burn-in and measurement share one compiled kernel."""
    sums = memory.new_zeros(parameters.tables.hop_scales.shape[1] + 1, *memory.shape)
    _launch(
        advance_open,
        parameters,
        lattices,
        layout,
        memory=memory,
        recorded=OpenRecords(checkpoint_times, sums),
        tape=segment.tape,
        tape_blocks=_blocks_on(segment.tape),
        first_row=segment.rows.start,
        end_row=segment.rows.stop,
        interval=len(segment.rows) // len(checkpoint_times),
        mixes=parameters.tables.thresholds.shape[1],
        OPTIONS=_open_options(parameters, layout),
    )
    if segment.particle_counts is None or segment.stays is None or segment.blocked is None:
        return
    time_sums = sums[:-1]
    wait_sums = sums[-1]
    entry_sums, particle_counts = layout.spare_slots(time_sums).unbind(-1)
    # A sum of times may wrap around, but the difference of two neighbours is still right.
    stays = layout.collect(time_sums).diff(prepend=entry_sums[..., None])
    segment.particle_counts.copy_(particle_counts.T)
    segment.stays.copy_(stays.transpose(0, 1))
    segment.blocked.copy_(stays.sum(0) - layout.collect(wait_sums))


def _advance_rings(
    parameters: LaunchParameters,
    lattices: Lattices,
    segment: Segment,
    ring: RingState,
    layout: Layout,
    memory: torch.Tensor,
    checkpoint_times: torch.Tensor,
) -> None:
    rings = RingTensors(
        history=ring.history.T.contiguous(),
        species=layout.spread(ring.species),
        checkpoint_times=checkpoint_times,
        total_trials=memory.new_empty(layout.lattices, dtype=torch.int64),
        trials=None if segment.trials is None else torch.zeros_like(memory),
        stays=None if segment.stays is None else memory.new_zeros(*segment.stays.shape[1:], layout.lattices),
        blocked=None if segment.blocked is None else memory.new_zeros(segment.blocked.shape[1], layout.lattices),
        tape=segment.tape,
    )
    _launch(
        advance_rings,
        parameters,
        lattices,
        layout,
        memory=memory,
        rings=rings,
        first_row=segment.rows.start,
        end_row=segment.rows.stop,
        interval=len(segment.rows) // len(checkpoint_times),
        ring_length=parameters.ring_length,
        tape_blocks=_blocks_on(segment.tape),
        HAS_SITES=parameters.ring_length > 0,
    )
    ring.history.copy_(rings.history.T)
    if segment.trials is not None:
        segment.trials.copy_(layout.collect(rings.trials))
    if segment.stays is not None:
        segment.stays.copy_(rings.stays.movedim(-1, 0))
    if segment.blocked is not None:
        segment.blocked.copy_(rings.blocked.T)
    if segment.total_trials is not None:
        segment.total_trials.copy_(rings.total_trials[:, None])


def _blocks_on(tape: torch.Tensor | None) -> int:
    return 0 if tape is None else tape.shape[2]


def walk_back(parameters: LaunchParameters, lattices: Lattices, walk: Walk) -> None:
    device = walk.tape.device
    tables = parameters.tables
    count, width = walk.row_adjoints.shape
    _, species_count, sites = walk.hop_sums.shape
    tensors = WalkTensors(
        tape=walk.tape,
        waiting_weights=walk.waiting_weights,
        blocked_weights=walk.blocked_weights,
        row_adjoints=pad(walk.row_adjoints, (0, parameters.gap)).T.contiguous(),
        hop_sums=walk.hop_sums.movedim(0, -1).contiguous(),
        widths=from_host(tables.widths, device),
        waits=walk.row_adjoints.new_empty(BLOCK, count),
    )
    walk_with = partial(
        launch,
        lattices=lattices,
        seed=int(parameters.seed),
        count=count,
        first_row=walk.first_row,
        end_row=walk.end_row,
        tape_blocks=_blocks_on(walk.tape),
        species_count=species_count,
        sites=sites,
        num_warps=1,
    )
    if parameters.has_entry:
        walk_with(
            walk_back_open,
            count // WARP,
            walk.entry_sums,
            walk=tensors,
            thresholds=from_host(tables.thresholds, device),
            gap=parameters.gap,
            SEARCH_DEPTH=_search_depth(tables),
        )
    else:
        history_adjoints = walk.history_adjoints.T.contiguous()
        walk_with(
            walk_back_rings,
            count // WARP,
            history_adjoints,
            walk=tensors,
            species=walk.species.T.contiguous(),
            holes=from_host(tables.holes, device),
            ring_length=parameters.ring_length,
            site_offset=parameters.site_offset,
        )
        walk.history_adjoints.copy_(history_adjoints.T)
    walk.row_adjoints.copy_(tensors.row_adjoints[:width].T)
    walk.hop_sums.copy_(tensors.hop_sums.movedim(-1, 0))


def _search_depth(tables: Tables) -> int:
    return tables.thresholds.shape[2].bit_length() - 1


def _open_options(parameters: LaunchParameters, layout: Layout) -> OpenOptions:
    mixes = parameters.tables.thresholds.shape[1]
    return OpenOptions(
        gap=tl.constexpr(parameters.gap),
        search_depth=tl.constexpr(_search_depth(parameters.tables)),
        has_sites=tl.constexpr(parameters.tables.site_scales.size > 0),
        has_exit=tl.constexpr(parameters.has_exit),
        exits_differ=tl.constexpr(parameters.tables.exit_scales.shape[1] > 1),
        ends_early=tl.constexpr(parameters.ragged or layout.blocks > 1),
        mix_changes=tl.constexpr(mixes > 1),
    )


def _launch(
    kernel: Any, parameters: LaunchParameters, lattices: Lattices, layout: Layout, memory: torch.Tensor, **own: Any
) -> None:
    """Launch a kernel with its `own` arguments, and those that all three take."""
    _, species_count, sites = parameters.tables.site_scales.shape
    launch(
        kernel,
        layout.programs,
        memory,
        lattices=lattices,
        tables=Tables._make(from_host(table, memory.device) for table in parameters.tables),
        offset=float(parameters.offset),
        seed=int(parameters.seed),
        count=layout.lattices,
        passes=layout.passes,
        species_count=species_count,
        sites=sites,
        site_offset=parameters.site_offset,
        TILING=layout.tiling(),
        num_warps=layout.warps,
        **own,
    )
