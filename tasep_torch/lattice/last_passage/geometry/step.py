"""The step initial condition, in which row n is the hops of particle n, counted from where it starts."""

import numpy as np
import torch

from ...engine import Trajectories
from ..plan import Plan, Shifts
from .base import Geometry, from_a_jam


class StepGeometry(Geometry):
    def shifts(self, plan: Plan) -> Shifts:
        # Each particle starts right behind the one ahead, so its hop j waits for that one's hop j.
        none = np.zeros_like(plan.sizes)
        return Shifts(gaps=none, site_offsets=plan.sizes, ring_lengths=none)

    def links_added_by_a_row(self, plan: Plan) -> float:
        return 1.0

    def trajectories(self, plan: Plan, times: torch.Tensor) -> Trajectories:
        found = from_a_jam(times, int(plan.sizes[0]))
        last_particles_start = found.cells[-1, 0]
        return found._replace(cells=found.cells - last_particles_start)
