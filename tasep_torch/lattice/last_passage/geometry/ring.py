"""The ring, in which row n is hop n of every particle, from the leader backward.

The leader is behind the last particle, by all the holes. So its hop n waits for the last particle's hop n − holes, and
a ring's state keeps a *history* of so many of that particle's times.
"""

import numpy as np
import torch
from torch.nn.functional import pad

from ...engine import Trajectories
from ...models import Ring
from ..back_ends import Kernels
from ..cpu.ring import draw_species
from ..plan import Plan, Shifts
from ..records import Lattices, Outputs, RingState, Segment
from ..state import LatticeState
from ..stationary.replicas import Group
from ..stationary.ring import HomogeneousRingReplicas, RingReplicas
from .base import Geometry, from_a_jam

_COPIES_OF_A_STATE = 6  # in the dtype of a run's times: int64 before and after, and the kernel's own
_NO_PARTICLE = -1  # the species past the end of a smaller ring


class RingGeometry(Geometry):
    model: Ring

    def __init__(self, model: Ring) -> None:
        super().__init__(model)
        self.has_quenched_disorder = model.species is None and model.species_count > 1

    def holes(self, members: np.ndarray) -> np.ndarray:
        return self.model.holes(members)

    def shifts(self, plan: Plan) -> Shifts:
        none = np.zeros_like(plan.sizes)
        if not self.model.has_site_rates:  # so no kernel needs to know where a particle is
            return Shifts(gaps=none, site_offsets=none, ring_lengths=none)
        return Shifts(gaps=none, site_offsets=plan.sizes, ring_lengths=plan.lengths)

    def links_added_by_a_row(self, plan: Plan) -> float:
        # A path can cross all the particles again, once in as many rows as there are holes.
        return 1 + float((plan.tables.widths / plan.tables.holes).max())

    def starting_species(self, plan: Plan, lattices: Lattices) -> np.ndarray:
        species = np.zeros((len(lattices.sets), plan.width), np.int32)
        on_host = lattices.for_numba()
        if self.model.species is not None:
            species[:] = self.model.flat("species", plan.members)[on_host.sets, : plan.width]
        elif self.has_quenched_disorder:
            # Any launch will do, since the draw reads only the seed and the tables.
            draw_species(plan.launches(lattices.sets)[0].parameters, on_host, species)
        return species

    def next_segment(self, state: LatticeState, rows: int, dtype: torch.dtype) -> Segment:
        numbers = state.next_rows(rows)
        state.widen_history(numbers.stop)
        ring = RingState(history=state.history.to(dtype), species=state.species)
        return Segment(numbers, state.last_row.to(dtype), ring)

    def with_profile_records(self, plan: Plan, segment: Segment) -> Segment:
        lattices = len(segment.last_row)
        sites = int(plan.lengths.max())
        return segment._replace(
            stays=segment.last_row.new_zeros(lattices, self.model.species_count, sites),
            blocked=segment.last_row.new_zeros(lattices, sites),
        )

    def times_in_flight(self, plan: Plan, rows: int, lattices: int, kernels: Kernels) -> int:
        history = min(int(plan.tables.holes.max()), rows)
        return lattices * _COPIES_OF_A_STATE * (plan.width + history)

    def simulate(
        self, plan: Plan, lattices: Lattices, rows: int, tick_dtype: torch.dtype, kernels: Kernels, out: Outputs
    ) -> None:
        state = LatticeState.start(plan, lattices)
        trial_ticks = state.advance(rows, trials=True).trials
        assert trial_ticks is not None
        exists = state.in_row()
        unit = state.for_each_lattice(plan.tables.units).to(out.times.dtype)
        # The fullest of these rings may have fewer particles than the fullest of the run.
        trials, _, exit_times = out.times.zero_()
        trials[:, : plan.width] = trial_ticks * unit
        exit_times[:, : plan.width] = state.last_row * exists * unit
        out.species.fill_(_NO_PARTICLE)
        out.species[:, : plan.width] = torch.where(exists, state.species, _NO_PARTICLE)

    def trajectories(self, plan: Plan, times: torch.Tensor) -> Trajectories:
        from_time_0 = pad(times.T, (1, 0))
        found = from_a_jam(from_time_0, int(plan.sizes[0]))
        return found._replace(cells=found.cells % int(plan.lengths[0]))

    def groups(self, members: np.ndarray) -> list[Group]:
        is_homogeneous = self._is_homogeneous(members)
        groups = [Group(HomogeneousRingReplicas, members[is_homogeneous])] if is_homogeneous.any() else []
        # The others are averaged over whole laps, so those of a group need the same length.
        others = members[~is_homogeneous]
        lengths = self.model.flat("length", others)
        return groups + [Group(RingReplicas, others[lengths == length]) for length in np.unique(lengths)]

    def _is_homogeneous(self, members: np.ndarray) -> np.ndarray:
        """[members], whether all the sites have the same rate."""
        if not self.model.has_site_rates:
            return np.ones(len(members), bool)
        rates = self.model.hop_rates(members)
        is_like_first = (rates == rates[..., :1]).all(1)
        return is_like_first.all(1, where=self.model.has_site(members))
