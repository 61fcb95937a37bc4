"""Last-passage percolation behind the interface of `lattice.engine`."""

from collections.abc import Iterator

import numpy as np
import torch

from ...core.devices import CPU
from ...core.progress import Bar
from ..averages import Averages, Weights
from ..engine import Forgetting, Goal, Particles, Spans, Trajectories
from ..estimates import Estimate
from ..models import Model
from .back_ends import kernels_for
from .cpu.launch import record_rows
from .geometry import Geometry, geometry_of
from .gradients.groups import Differentiator
from .plan import Plan
from .records import Lattices
from .state import LatticeState
from .stationary import groups


class LastPassage:
    """An `Engine` for any model in which particles only hop forward, and keep their order."""

    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        self._geometry = geometry_of(model)
        self._seed = seed
        self._device = device

    def runner(self, rows: int) -> "_Runner":
        return _Runner(self._geometry, rows, self._seed, self._device)

    def replay(self, number: int, member: int, rows: int) -> Trajectories:
        plan = Plan(self._geometry, np.array([member]), self._seed)
        lattices = Lattices(numbers=torch.tensor([number], device=CPU), sets=torch.tensor([0], device=CPU))
        state = LatticeState.start(plan, lattices)
        (launch,) = plan.launches(lattices.sets)
        segment = self._geometry.next_segment(state, rows, torch.int64)
        ticks = record_rows(launch.parameters, lattices, segment)
        return self._geometry.trajectories(plan, ticks.double() / plan.ticks[0])

    def bytes_to_measure(self) -> int:
        return groups.bytes_needed(self._geometry, self._device)

    def measure(self, members: np.ndarray, goal: Goal, bar: Bar) -> Iterator[tuple[np.ndarray, Averages]]:
        return groups.measure(self._geometry, members, goal, self._seed, self._device, bar)

    def forgetting(self, members: np.ndarray, goal: Goal, bar: Bar) -> Forgetting:
        return groups.forgetting(self._geometry, members, goal, self._seed, self._device, bar)

    def gradients(
        self, members: np.ndarray, spans: Spans, weights: Weights, goal: Goal, bar: Bar
    ) -> Iterator[tuple[np.ndarray, Estimate]]:
        differentiator = Differentiator(self._geometry.model, self._seed, self._device)
        return differentiator.gradients(members, spans, weights, goal, bar)


class _Runner:
    """The whole batch is planned once, since all its members decide the dtype of times."""

    def __init__(self, geometry: Geometry, rows: int, seed: int, device: torch.device) -> None:
        model = geometry.model
        self._geometry = geometry
        self._rows = rows
        self._seed = seed
        self._device = device
        self._kernels = kernels_for(device)
        self._particles = model.particles_in_a_run(rows)
        self._whole_plan = Plan(geometry, np.arange(model.member_count), seed)
        self._tick_dtype = self._whole_plan.time_dtype(rows)
        self.time_dtype = torch.float64 if model.continuous else self._tick_dtype

    def working_bytes(self, lattices: int) -> int:
        times = self._geometry.times_in_flight(self._whole_plan, self._rows, lattices, self._kernels)
        return times * self.time_dtype.itemsize

    def run(self, numbers: torch.Tensor, members: torch.Tensor) -> Particles:
        out = self._kernels.outputs(len(numbers), self._particles, self.time_dtype, self._device)
        if len(numbers):
            plan, sets = self._plan_for(members)
            self._geometry.simulate(plan, Lattices(numbers, sets), self._rows, self._tick_dtype, self._kernels, out)
        return Particles(times=out.times, species=out.species)

    def _plan_for(self, members: torch.Tensor) -> tuple[Plan, torch.Tensor]:
        """A plan with no more sets than there are lattices, and each lattice's set in it."""
        if len(members) >= len(self._whole_plan.members):
            return self._whole_plan, members
        distinct, sets = torch.unique(members, return_inverse=True)
        return Plan(self._geometry, distinct.cpu().numpy(), self._seed), sets
