"""Space-time diagrams, replayed from the seed."""

import math

import numpy as np
import torch
from torch.nn.functional import pad

from ...core.devices import CPU, require_memory
from ..models import TASEP, Ring
from .cpu.launch import record_rows
from .plan import Plan
from .records import Lattices
from .state import LatticeState


def paint(
    plan: Plan, lattice: int, rows: int, exits: torch.Tensor, species: torch.Tensor, interval: float
) -> torch.Tensor:
    """[steps, cells] for one lattice under the plan's one set of parameters, on the device of its exit times."""
    model, length, size, width = plan.model, int(plan.lengths[0]), int(plan.sizes[0]), int(plan.tables.widths[0])
    if isinstance(model, TASEP):
        cells, steps = length + (not model.continuous), math.ceil(float(exits[-1]) / interval) + 1
    else:
        cells = length if isinstance(model, Ring) else length + 1 + size * (rows - 1)
        steps = math.floor(float(exits[0]) / interval) + 1
    dtype = torch.int8 if species.max() < 127 else torch.int32
    for device in {CPU, exits.device}:
        needed, what = (
            (steps + 1) * cells * dtype.itemsize + 40 * rows * (width + 2),
            f"A diagram of {steps:,} by {cells:,}",
        )
        require_memory(needed, device, what, "pass a longer interval, or make a shorter run")

    # Each particle's time of reaching each of its places, and at last that of leaving: [particles, places + 1].
    times = _replay(plan, lattice, rows).double() / plan.ticks[0]
    times = pad(times.T, (1, 0)) if isinstance(model, Ring) else times
    places = torch.arange(cells if isinstance(model, TASEP) else times.shape[1], device=CPU).expand(len(times), -1)
    if isinstance(model, TASEP):
        times = times if model.continuous else torch.cat([times, times[:, -1:] + 1], 1)
    else:
        times, places = (
            pad(times, (0, 1), value=math.inf),
            places - size * torch.arange(len(times), device=CPU)[:, None],
        )
        places = places % cells if isinstance(model, Ring) else places - places.min()

    shown_from, marks = (times / interval).ceil().clamp(max=steps).long(), (species[: len(times), None] + 1).to(dtype)
    changes = torch.zeros(steps + 1, cells, dtype=dtype, device=CPU)
    changes.index_put_((shown_from[:, :-1], places), marks, accumulate=True)
    changes.index_put_((shown_from[:, 1:], places), -marks, accumulate=True)
    return changes.cumsum_(0)[:steps].to(exits.device)


def _replay(plan: Plan, lattice: int, rows: int) -> torch.Tensor:
    state = LatticeState.start(plan, Lattices(np.array([lattice]), np.array([0])), CPU)
    parameters, _ = next(plan.launches(state.lattices.sets))
    return record_rows(parameters, state.lattices, state.next_segment(rows, torch.int64))
