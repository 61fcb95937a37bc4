"""Burn-in by coupling: a twin starts elsewhere and meets the same waits, until both have forgotten their starts.

The recursion is linear in the max-plus algebra, so every start is a maximum of starts that each hold back one particle
or one hole for long. In an open lane the empty start and the one held at the exit enclose all others, and a twin that
has met its replica proves that replica stationary. No two starts enclose the others on a ring, so there each twin holds
back a different particle or hole, and together they test the whole circle.
"""

import numpy as np
import torch

from ..state import LatticeState
from .replicas import Replicas

_TWINS_OF_A_LANE = 8  # on a ring, every replica has one
_HOLD = 4  # longest waits for each site, which is time for all the other particles to pile up


class Twins:
    """For the sets of some replicas whose twins have not all met."""

    def __init__(self, replicas: Replicas) -> None:
        self.count = replicas.count if replicas.is_ring else _TWINS_OF_A_LANE
        self.state = self._originals(replicas, replicas.sets)
        if replicas.is_ring:
            _hold_around_ring(self.state, self.count)
        else:
            _hold_at_exit(self.state)

    @property
    def sets(self) -> np.ndarray:
        return self.state.lattices.sets[:: self.count]

    def drop_met(self, replicas: Replicas) -> np.ndarray:
        """Give the sets whose twins are all a constant time behind their replicas, and follow those no more."""
        twins, originals = self.state, self._originals(replicas, self.sets)
        originals.widen_history(twins.history.shape[1])
        lag = torch.cat([twins.last_row - originals.last_row, twins.history - originals.history], 1)
        agrees = (lag == lag[:, :1]) | ~torch.cat(twins.used(), 1)
        met = agrees.view(len(self.sets), -1).all(1).cpu().numpy()
        sets = self.sets[met]
        if met.any():
            self.state = twins.take(np.flatnonzero(~met.repeat(self.count)))
        return sets

    def _originals(self, replicas: Replicas, sets: np.ndarray) -> LatticeState:
        return replicas.first(self.count).only(np.isin(replicas.sets, sets)).state


def _hold_at_exit(twins: LatticeState) -> None:
    widths = twins.plan.tables.widths[twins.lattices.sets]
    _hold(twins, twins.last_row, np.arange(len(widths)), widths - 1)


def _hold_around_ring(twins: LatticeState, count: int) -> None:
    """Every other twin holds a particle, which tests a sparse ring. The rest hold a hole, for a dense one."""
    tables, sets = twins.plan.tables, twins.lattices.sets
    twins.widen_history(int(tables.holes.max()))
    lattices = np.arange(len(sets))
    way_round = (lattices % count + 0.5) / count
    for times, sizes, chosen in (
        (twins.last_row, tables.widths, lattices[::2]),
        (twins.history, tables.holes, lattices[1::2]),
    ):
        # The replicas' own start is the one that holds the first.
        places = np.ceil(way_round[chosen] * (sizes[sets[chosen]] - 1))
        _hold(twins, times, chosen, places)


def _hold(twins: LatticeState, times: torch.Tensor, lattices: np.ndarray, places: np.ndarray) -> None:
    plan = twins.plan
    delays = (_HOLD * plan.lengths * plan.longest_waits)[twins.lattices.sets[lattices]]
    plan.time_dtype(1, delays.max())
    rows, columns, delays = (
        torch.from_numpy(values.astype(np.int64)).to(times.device) for values in (lattices, places, delays)
    )
    times[rows, columns] = delays
