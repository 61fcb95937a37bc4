"""The replicas of open lattices."""

from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from . import rare_events
from .coupling import hold_back_at_exit
from .replicas import REPLICAS, Replicas, Totals, Travel, sum_of_ticks

if TYPE_CHECKING:
    from ..geometry import Geometry

COUPLED_REPLICAS = 8  # more would speak better for the replicas that have no copy, and cost more


class OpenReplicas(Replicas):
    """A replica's clock is the time of its latest exit."""

    numbers_apart = REPLICAS
    frontier_copies = 4

    @staticmethod
    def refuse_hopeless(geometry: "Geometry", members: np.ndarray, most_rows: int) -> None:
        rare_events.fewest_open_rows(geometry, members, most_rows)

    def fewest_rows(self, most_rows: int) -> np.ndarray:
        return rare_events.fewest_open_rows(self.plan.geometry, self.plan.members[self.sets], most_rows)

    def has_species(self) -> np.ndarray:
        return self.plan.model.flat("mix", self.plan.members[self.sets]) > 0

    def held_back_copies(self) -> Self:
        copies = self.first(COUPLED_REPLICAS)
        hold_back_at_exit(copies)
        return copies

    def clock_times(self) -> torch.Tensor:
        return self.state.last_row.gather(1, self.state.widths - 1)

    def clock_shares(self) -> torch.Tensor:
        return torch.zeros_like(self.state.last_row, dtype=torch.float64).scatter_(1, self.state.widths - 1, 1)

    def clock_sizes(self) -> np.ndarray:
        return np.ones_like(self.plan.tables.widths)

    def travel(self, sets: np.ndarray, totals: Totals, correlation_rows: np.ndarray) -> Travel:
        plan = self.plan
        ticks = plan.ticks[sets]
        on_sites = sum_of_ticks(totals.stays, -1) / self.on_device(ticks)[:, None, None]
        in_last_cell = plan.geometry.exit_delay * totals.particles
        particles = totals.particles.sum((1, 2)).cpu().numpy()  # whole numbers, so exact in any order
        unseen = rare_events.unseen_delay(plan.geometry, plan.members[sets], particles, correlation_rows)
        return Travel(times=on_sites + in_last_cell, unseen=unseen / ticks)
