"""The open lattice, in which row n is the entry and the hops of particle n."""

import numpy as np
import torch

from ...engine import Trajectories
from ...models import TASEP
from ..plan import Plan, Shifts
from ..stationary.open import OpenReplicas
from ..stationary.replicas import Group
from .base import Geometry


class OpenGeometry(Geometry):
    has_entry = True

    def __init__(self, model: TASEP) -> None:
        super().__init__(model)
        self.has_exit = model.beta is not None or model.species_beta is not None
        if not model.continuous:
            self.exit_delay = 1  # the step in the extra last cell
        if model.mix_step is not None:
            self.mix_step = model.mix_step

    def shifts(self, plan: Plan) -> Shifts:
        # A particle that is longer than the lattice makes room by leaving it.
        gaps = np.minimum(plan.sizes, plan.lengths)
        none = np.zeros_like(gaps)
        return Shifts(gaps=gaps, site_offsets=none, ring_lengths=none)

    def links_added_by_a_row(self, plan: Plan) -> float:
        # A path that steps to the next particle goes back by the particles' size, and can then make those hops again.
        return float(1 + plan.sizes.max())

    def trajectories(self, plan: Plan, times: torch.Tensor) -> Trajectories:
        if self.exit_delay:
            times = torch.cat([times, times[:, -1:] + self.exit_delay], 1)
        cells = torch.arange(times.shape[1] - 1, device=times.device)
        return Trajectories(cells=cells.expand(len(times), -1), times=times)

    def groups(self, members: np.ndarray) -> list[Group]:
        return [Group(OpenReplicas, members)] if len(members) else []
