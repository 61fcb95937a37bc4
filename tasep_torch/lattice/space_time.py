"""Draw the space-time diagram of one lattice of a run, from a replay of its hops."""

from dataclasses import dataclass

import numpy as np
import torch

from ..core.devices import CPU, require_memory
from .engine import Trajectories, engine_for
from .models import Model

_BYTES_PER_HOP = 40  # about five numbers of eight bytes: its time, its cell, its step in the diagram, and temporaries
_EXTRA_TIMES_IN_A_ROW = 2  # beside its hops: when the particle comes, and when it has gone


@dataclass(frozen=True)
class LatticeOfRun:
    """All that is needed to run one lattice again."""

    model: Model
    seed: int
    rows: int
    number: int  # in the whole run
    member: int  # of the model's batch


def draw_diagram(
    lattice: LatticeOfRun, exit_times: torch.Tensor, labels: torch.Tensor, interval: float
) -> torch.Tensor:
    """[steps, cells], on the device of the lattice's `exit_times`. Particle n shows as labels[n] + 1."""
    model = lattice.model
    member = np.array([lattice.member])
    length = int(model.flat("length", member)[0])
    particle_size = int(model.flat("particle_size", member)[0])
    cells = model.diagram_cells(length, particle_size, lattice.rows)
    steps = model.diagram_steps(float(exit_times[0]) / interval, float(exit_times[-1]) / interval)
    dtype = torch.int8 if labels.max() < torch.iinfo(torch.int8).max else torch.int32

    times_in_a_row = int(model.hops_in_a_row(member)[0]) + _EXTRA_TIMES_IN_A_ROW
    needed = (steps + 1) * cells * dtype.itemsize + _BYTES_PER_HOP * lattice.rows * times_in_a_row
    what = f"A diagram of {steps:,} by {cells:,}"
    for device in {CPU, exit_times.device}:
        require_memory(needed, device, what, "pass a longer interval, or make a shorter run")

    trajectories = engine_for(model, lattice.seed, CPU).replay(lattice.number, lattice.member, lattice.rows)
    symbols = (labels + 1).to(dtype)
    return _sample(trajectories, symbols, steps, cells, interval).to(exit_times.device)


def _sample(trajectories: Trajectories, symbols: torch.Tensor, steps: int, cells: int, interval: float) -> torch.Tensor:
    """Add a particle's symbol where each stay begins, subtract it where the stay ends, and sum over time."""
    first_step_after = (trajectories.times / interval).ceil().clamp(max=steps).long()
    begins = first_step_after[:, :-1]
    ends = first_step_after[:, 1:]
    symbols = symbols[: len(begins), None]  # a smaller ring of a batch has fewer particles than the run's tensors
    changes = torch.zeros(steps + 1, cells, dtype=symbols.dtype, device=CPU)
    changes.index_put_((begins, trajectories.cells), symbols, accumulate=True)
    changes.index_put_((ends, trajectories.cells), -symbols, accumulate=True)
    return changes.cumsum_(0)[:steps]
