"""Launch the Numba kernels."""

import numpy as np
import torch

from ....core.devices import empty
from ....kernels.cpu.threads import run_in_chunks
from ..records import Lattices, LaunchParameters, Outputs, Segment
from .open import advance_lanes, simulate_across
from .ring import advance_rings
from .scalar import simulate_along
from .waits import LANES

_FEWEST_LANES = 8  # with fewer busy, lattices are quicker one by one


def outputs(lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> Outputs:
    return Outputs(empty((3, lattices, particles), dtype, device), empty((lattices, particles), torch.int32, device))


def simulate(parameters: LaunchParameters, lattices: Lattices, ticks: torch.dtype, out: Outputs) -> None:
    """From empty."""
    (count, particles), arrays = out.species.shape, Outputs(*(tensor.numpy() for tensor in out))
    dtype, seconds = np.dtype(f"i{ticks.itemsize}"), _seconds(parameters, particles)
    if _is_many(count) or parameters.tables.thresholds.shape[1] > 1:
        run_in_chunks(
            lambda *span: simulate_across(parameters, lattices, *span, dtype, arrays), count, seconds, LANES, particles
        )
    else:
        run_in_chunks(
            lambda *span: simulate_along(parameters, lattices, *span, dtype, arrays), count, 4 * seconds, rows=particles
        )


def advance(parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> None:
    _advance(parameters, lattices, segment, segment.last_row.numpy()[:0])


def record_rows(parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> torch.Tensor:
    """Advance one lattice, and give all its rows, [rows, columns]. Those of a ring start at column 1."""
    columns = parameters.width + 1 if segment.ring is None else parameters.width
    all_rows = segment.last_row.new_zeros(len(segment.rows), columns)
    _advance(parameters, lattices, segment, all_rows.numpy())
    return all_rows


def _advance(parameters: LaunchParameters, lattices: Lattices, segment: Segment, all_rows: np.ndarray) -> None:
    last_row = segment.last_row.numpy()
    count = len(last_row)

    def array(record: torch.Tensor | None, *empty_shape: int) -> np.ndarray:
        return np.empty((count, *empty_shape), last_row.dtype) if record is None else record.numpy()

    rows = segment.rows.start, segment.rows.stop
    given = [last_row, array(segment.checkpoint_times, 0)]
    if segment.ring is None:
        kernel = advance_lanes
        given += [array(segment.particle_counts, 0), array(segment.column_sums, 0, 0), all_rows]
    else:
        kernel = advance_rings
        given += [array(segment.stays, 0, 0), all_rows, segment.ring.history.numpy(), segment.ring.species.numpy()]
        given += [array(segment.trials, 0)]
    seconds = _seconds(parameters, len(segment.rows))
    run_in_chunks(
        lambda *span: kernel(parameters, lattices, *span, rows, *given), count, seconds, LANES, len(segment.rows)
    )


def cells_in_flight(width: int, lattices: int) -> int:
    lanes = LANES if _is_many(lattices) else 1
    return (width + 2) * lanes * min(torch.get_num_threads(), -(-lattices // lanes))


def _is_many(lattices: int) -> bool:
    return lattices >= _FEWEST_LANES * torch.get_num_threads()


def _seconds(parameters: LaunchParameters, rows: int) -> float:
    return rows * (parameters.width + 10) * 2e-10
