"""The questions that the engine asks of a geometry."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch.nn.functional import pad

from ...engine import Trajectories
from ...models import Model
from ..back_ends import Kernels
from ..plan import Plan, Shifts
from ..records import Lattices, Outputs, Segment
from ..state import LatticeState
from ..stationary.replicas import Group


class Geometry(ABC):
    """The edges of one model's recursion. The answers given here hold where a row is one particle's hops.

    Attributes:
        has_entry: Whether a row begins with a wait to enter, at the model's `alpha`.
        has_exit: Whether a row's last wait is at the model's `beta` or `species_beta`.
        exit_delay: The steps from a particle's last hop until it is gone.
        mix_step: The time for which each row of a changing mix holds. Any other mix has one row.
        has_quenched_disorder: Whether each lattice draws its species once, and keeps them for ever.
    """

    has_entry = False
    has_exit = False
    exit_delay = 0
    mix_step = 1.0
    has_quenched_disorder = False

    def __init__(self, model: Model) -> None:
        self.model = model

    # For a plan

    def holes(self, members: np.ndarray) -> np.ndarray:
        """[members], how many rows back the start of a row looks. 0 if it needs no history."""
        return np.zeros_like(members)

    @abstractmethod
    def shifts(self, plan: Plan) -> Shifts:
        """How each row is placed against the row before."""

    @abstractmethod
    def links_added_by_a_row(self, plan: Plan) -> float:
        """The most waits by which one more row lengthens the longest path, in any set."""

    # For a state

    def starting_species(self, plan: Plan, lattices: Lattices) -> np.ndarray:
        """[lattices, particles] in int32, of the particles that stay for the whole run."""
        return np.zeros((len(lattices.sets), 0), np.int32)

    def next_segment(self, state: LatticeState, rows: int, dtype: torch.dtype) -> Segment:
        """The rows that come next, with times in this dtype and no records."""
        return Segment(state.next_rows(rows), state.last_row.to(dtype), ring=None)

    def with_profile_records(self, plan: Plan, segment: Segment) -> Segment:
        """The same segment, recording what the profiles need."""
        lattices = len(segment.last_row)
        species = self.model.species_count
        return segment._replace(
            particle_counts=segment.last_row.new_zeros(lattices, species),
            stays=segment.last_row.new_zeros(lattices, species, plan.width),
            blocked=segment.last_row.new_zeros(lattices, plan.width),
        )

    # For `simulate`

    def times_in_flight(self, plan: Plan, rows: int, lattices: int, kernels: Kernels) -> int:
        """How many times `simulate` holds in memory at once, beside its results."""
        return kernels.cells_in_flight(plan.width, lattices)

    def simulate(
        self, plan: Plan, lattices: Lattices, rows: int, tick_dtype: torch.dtype, kernels: Kernels, out: Outputs
    ) -> None:
        """Run the lattices from their start, and fill `out`."""
        for parameters, group in plan.launches(lattices.sets):
            if group is None:
                kernels.simulate(parameters, lattices, tick_dtype, out)
                continue
            part = kernels.outputs(len(group), rows, out.times.dtype, out.times.device)
            kernels.simulate(parameters, lattices.take(group), tick_dtype, part)
            out.times[:, group] = part.times
            out.species[group] = part.species

    # For a diagram

    @abstractmethod
    def trajectories(self, plan: Plan, times: torch.Tensor) -> Trajectories:
        """From all the rows of one lattice, [rows, columns], in the user's units. The plan has its set alone."""

    # For `measure`

    def groups(self, members: np.ndarray) -> list[Group]:
        """Divide the members into those whose replicas can run side by side."""
        raise NotImplementedError("This geometry has no stationary state.")


def from_a_jam(times: torch.Tensor, particle_size: int) -> Trajectories:
    """Of particles that start nose to tail, with the leader in cell 0, and stay where their last hop takes them.

    `times` is [particles, hops + 1], and begins with the start. Cells behind the leader's are negative.
    """
    particles, stays = times.shape
    starts = -particle_size * torch.arange(particles, device=times.device)
    cells = starts[:, None] + torch.arange(stays, device=times.device)
    return Trajectories(cells=cells, times=pad(times, (0, 1), value=torch.inf))
