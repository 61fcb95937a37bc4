"""Launch the Numba kernels. `back_ends.Kernels` describes the functions that the Triton launcher has too."""

import math
from functools import partial

import numpy as np
import torch

from ....core.devices import empty
from ....kernels.cpu.threads import run_in_chunks
from ..records import TIME_FIELDS, Lattices, LaunchParameters, Outputs, Segment, Walk
from .open import advance_open, simulate_open
from .ring import advance_rings
from .scalar import simulate_one_by_one
from .segments import as_arrays
from .waits import LANES
from .walk_back import walk_back_open, walk_back_rings

_FEWEST_LANES = 8  # with fewer busy, lattices are quicker one by one

# Rough costs, which only set the size of each thread's chunks.
_SECONDS_FOR_A_HOP = 2e-10
_HOPS_FOR_A_ROWS_START = 10
_ONE_BY_ONE_FACTOR = 4


def outputs(lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> Outputs:
    return Outputs(
        times=empty((TIME_FIELDS, lattices, particles), dtype, device),
        species=empty((lattices, particles), torch.int32, device),
    )


def simulate(parameters: LaunchParameters, lattices: Lattices, ticks: torch.dtype, out: Outputs) -> None:
    count, particles = out.species.shape
    arrays = Outputs(out.times.numpy(), out.species.numpy())
    dtype = np.dtype(f"i{ticks.itemsize}")
    seconds = _seconds_for_a_lattice(parameters, particles)
    mix_changes = parameters.tables.thresholds.shape[1] > 1
    if _fill_vectors(count) or mix_changes:
        work = partial(simulate_open, parameters, lattices.for_numba(), dtype, arrays)
        run_in_chunks(work, count, seconds, step=LANES, rows=particles)
    else:
        work = partial(simulate_one_by_one, parameters, lattices.for_numba(), dtype, arrays)
        run_in_chunks(work, count, _ONE_BY_ONE_FACTOR * seconds, rows=particles)


def advance(parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> None:
    _advance(parameters, lattices, segment, all_rows=None)


def record_rows(parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> torch.Tensor:
    """Advance one lattice, and give all its rows, [rows, columns]. Only an open lattice's have column 0, the entry."""
    columns = parameters.width + 1 if segment.ring is None else parameters.width
    all_rows = segment.last_row.new_zeros(len(segment.rows), columns)
    _advance(parameters, lattices, segment, all_rows)
    return all_rows


def _advance(parameters: LaunchParameters, lattices: Lattices, segment: Segment, all_rows: torch.Tensor | None) -> None:
    kernel = advance_open if segment.ring is None else advance_rings
    tape = None if segment.tape is None else segment.tape.numpy()
    work = partial(kernel, parameters, lattices.for_numba(), as_arrays(segment, all_rows), tape)
    rows = len(segment.rows)
    run_in_chunks(work, len(lattices.sets), _seconds_for_a_lattice(parameters, rows), step=LANES, rows=rows)


def walk_back(parameters: LaunchParameters, lattices: Lattices, walk: Walk) -> None:
    arrays = Walk._make(field.numpy() if isinstance(field, torch.Tensor) else field for field in walk)
    kernel = walk_back_open if parameters.has_entry else walk_back_rings
    work = partial(kernel, parameters, lattices.for_numba(), arrays)
    rows = walk.end_row - walk.first_row
    run_in_chunks(work, len(lattices.sets), _seconds_for_a_lattice(parameters, rows), step=LANES, rows=rows)


def cells_in_flight(width: int, lattices: int) -> int:
    lattices_in_a_thread = LANES if _fill_vectors(lattices) else 1
    busy_threads = min(torch.get_num_threads(), math.ceil(lattices / lattices_in_a_thread))
    return (width + 2) * lattices_in_a_thread * busy_threads


def _fill_vectors(lattices: int) -> bool:
    """Whether so many lattices keep enough lanes of every thread busy."""
    return lattices >= _FEWEST_LANES * torch.get_num_threads()


def _seconds_for_a_lattice(parameters: LaunchParameters, rows: int) -> float:
    return rows * (parameters.width + _HOPS_FOR_A_ROWS_START) * _SECONDS_FOR_A_HOP
