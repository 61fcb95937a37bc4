"""Launch the Numba kernels."""

import numpy as np
import torch

from ....core.devices import empty
from ....kernels.cpu.threads import run_in_chunks
from ..records import Lattices, LaunchParameters, Leg, Outputs
from .open import advance_lanes, simulate_across
from .ring import advance_rings
from .scalar import simulate_along
from .waits import LANES

_FEWEST_LANES = 8  # with fewer busy, lattices are quicker one by one


def outputs(lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> Outputs:
    return Outputs(empty((3, lattices, particles), dtype, device), empty((lattices, particles), torch.int32, device))


def simulate(rules: LaunchParameters, lattices: Lattices, ticks: torch.dtype, out: Outputs) -> None:
    """From empty."""
    (count, particles), arrays = out.species.shape, Outputs(*(tensor.numpy() for tensor in out))
    dtype, seconds = np.dtype(f"i{ticks.itemsize}"), _seconds(rules, particles)
    if _is_many(count) or rules.tables.thresholds.shape[1] > 1:
        run_in_chunks(
            lambda *span: simulate_across(rules, lattices, *span, dtype, arrays), count, seconds, LANES, particles
        )
    else:
        run_in_chunks(
            lambda *span: simulate_along(rules, lattices, *span, dtype, arrays), count, 4 * seconds, rows=particles
        )


def advance(rules: LaunchParameters, lattices: Lattices, leg: Leg, record: torch.Tensor | None = None) -> None:
    rows, arrays = (
        (leg.first, leg.first + leg.rows),
        [leg.state, leg.marks, leg.sums, leg.state[:0] if record is None else record],
    )
    kernel = advance_rings if leg.history.numel() else advance_lanes
    given = [
        tensor.numpy() for tensor in arrays + ([leg.history, leg.species, leg.trials] if leg.history.numel() else [])
    ]
    run_in_chunks(
        lambda *span: kernel(rules, lattices, *span, rows, *given),
        len(leg.state),
        _seconds(rules, leg.rows),
        LANES,
        leg.rows,
    )


def cells_in_flight(width: int, lattices: int) -> int:
    lanes = LANES if _is_many(lattices) else 1
    return (width + 2) * lanes * min(torch.get_num_threads(), -(-lattices // lanes))


def _is_many(lattices: int) -> bool:
    return lattices >= _FEWEST_LANES * torch.get_num_threads()


def _seconds(rules: LaunchParameters, rows: int) -> float:
    return rows * (rules.width + 10) * 2e-10
