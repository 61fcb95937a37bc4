"""A monotone coupling: a copy of a replica starts elsewhere and draws the same waits, until the two coalesce.

The recursion is linear in the max-plus algebra, so every start is a maximum of starts that each hold back one particle
or one hole for long. In an open lattice the empty start and the one held at the exit enclose all others, so a copy that
has coalesced proves its replica stationary. No two starts enclose the others on a ring. There each copy holds back a
different particle or hole, and together they test the whole circle.
"""

import numpy as np
import torch

from .replicas import Replicas

_LONGEST_WAITS_HELD = 4  # for each site, which is time for all the other particles to pile up


def hold_back_at_exit(copies: Replicas) -> None:
    """Delay the exit of the particle before the first, so that a jam fills each lattice."""
    last_columns = copies.plan.tables.widths[copies.sets].repeat(copies.count) - 1
    _hold_back(copies, copies.state.last_row, np.arange(len(last_columns)), last_columns)


def hold_back_around_ring(copies: Replicas) -> None:
    """Every other copy holds a particle, which tests a sparse ring. The rest hold a hole, for a dense one."""
    state = copies.state
    tables = copies.plan.tables
    state.widen_history(int(tables.holes.max()))
    lattices = np.arange(len(state.lattices.sets))
    share_of_circle = (lattices % copies.count + 0.5) / copies.count

    def hold_one_of(times: torch.Tensor, counts: np.ndarray, chosen: np.ndarray) -> None:
        # Rounding up avoids the first, which the replicas' own start holds.
        last_columns = counts[copies.sets[chosen // copies.count]] - 1
        _hold_back(copies, times, chosen, np.ceil(share_of_circle[chosen] * last_columns))

    hold_one_of(state.last_row, tables.widths, lattices[::2])
    hold_one_of(state.history, tables.holes, lattices[1::2])


def _hold_back(copies: Replicas, times: torch.Tensor, lattices: np.ndarray, columns: np.ndarray) -> None:
    """Make one of the `times` of each of these lattices very late."""
    plan = copies.plan
    delays = (_LONGEST_WAITS_HELD * plan.lengths * plan.longest_waits)[copies.sets[lattices // copies.count]]
    plan.time_dtype(1, start=delays.max())  # refuses a delay that int64 cannot hold

    def as_integers(values: np.ndarray) -> torch.Tensor:
        return copies.on_device(values.astype(np.int64))

    times[as_integers(lattices), as_integers(columns)] = as_integers(delays)


def have_coalesced(copies: Replicas, replicas: Replicas) -> np.ndarray:
    """[the copies' sets], whether each copy is a constant time behind its replica. It then stays so for ever."""
    originals = replicas.originals_of(copies)
    originals.widen_history(copies.state.history.shape[1])
    lags = copies.state.frontier() - originals.frontier()
    agrees = (lags == lags[:, :1]) | ~copies.state.in_frontier()
    return agrees.view(len(copies.sets), -1).all(1).cpu().numpy()
