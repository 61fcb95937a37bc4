"""The replicas of rings."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from . import rare_events
from .coupling import hold_back_around_ring
from .replicas import SHORTEST_EPOCH, Replicas, Totals, Travel

if TYPE_CHECKING:
    from ..geometry import Geometry

# These cost no burn-in, and have no batches to give a second error. With fewer, that error is now and then far too low.
_HOMOGENEOUS_REPLICAS = 64


class RingReplicas(Replicas):
    """Rings whose sites differ. A replica's clock is the mean of its particles' latest times."""

    numbers_apart = _HOMOGENEOUS_REPLICAS  # the larger count, since one batch may hold both kinds of ring
    frontier_copies = 16

    def rows_in_a_period(self) -> int:
        # A row's time depends on where its particles are, and they come back after a lap.
        return int(self.plan.lengths.max())

    @staticmethod
    def refuse_hopeless(geometry: "Geometry", members: np.ndarray, most_rows: int) -> None:
        """Nothing is known until the rings have their species."""

    def fewest_rows(self, most_rows: int) -> np.ndarray:
        # Each site's density needs as many passing particles as the shortest run of an open lattice has.
        for_profile = SHORTEST_EPOCH / self.crossings()
        return np.maximum(rare_events.fewest_ring_rows(self, most_rows), for_profile)

    def has_species(self) -> np.ndarray:
        return self.species_counts.max(1) > 0

    def held_back_copies(self) -> Self:
        copies = self.first(self.count)
        hold_back_around_ring(copies)
        return copies

    def clock_times(self) -> torch.Tensor:
        return self.state.last_row * self.state.in_row()

    def clock_shares(self) -> torch.Tensor:
        return self.state.in_row().double() / self.state.widths

    def clock_sizes(self) -> np.ndarray:
        return self.plan.tables.widths

    def travel(self, sets: np.ndarray, totals: Totals, correlation_rows: np.ndarray) -> Travel:
        laps = totals.rows / self.plan.lengths[sets]
        lap_times = totals.durations / self.on_device(laps * self.plan.ticks[sets])[:, None]
        return Travel(times=lap_times[..., None] * totals.particles, unseen=np.zeros(len(sets)))


class HomogeneousRingReplicas(RingReplicas):
    """Rings whose sites are all alike.

    Where particles outnumber holes, it is the holes that move freely and keep the best time. Then the clock is the mean
    of the history.
    """

    usual_count = _HOMOGENEOUS_REPLICAS
    is_homogeneous = True

    def rows_in_a_period(self) -> int:
        return 1

    def fewest_rows(self, most_rows: int) -> np.ndarray:
        return rare_events.fewest_ring_rows(self, most_rows)

    def clock_times(self) -> torch.Tensor:
        # Sparse rings leave out the history, which is most of their frontier.
        times = self.state.frontier() if self._is_timed_by_holes().any() else self.state.last_row
        return times * self._is_in_clock[:, : times.shape[1]]

    @cached_property
    def _is_in_clock(self) -> torch.Tensor:
        """For each element of the frontier. Its width is settled, since a stationary start fills the whole history."""
        state = self.state
        by_holes = state.for_each_lattice(self._is_timed_by_holes())
        return torch.cat([state.in_row() & ~by_holes, state.in_history() & by_holes], 1)

    def clock_sizes(self) -> np.ndarray:
        tables = self.plan.tables
        return np.where(self._is_timed_by_holes(), tables.holes, tables.widths)

    def _is_timed_by_holes(self) -> np.ndarray:
        """[the plan's sets]"""
        return self.plan.tables.widths > self.plan.tables.holes
