"""When burn-in ends. There are four cases, and in none does it end because time has run out.

- The user gave `burn_in`. It ends after so many rows, which are taken on trust.
- A homogeneous ring. There is none, because each replica starts from an exact draw of the stationary state.
- An open lattice. Some replicas have a copy that starts jammed, and draws the same waits. Once every copy has
  coalesced with its replica, no start matters any more: a monotone coupling proves it. One more epoch follows.
- A ring whose sites differ. Every replica has a copy in which another particle or hole starts held back. Burn-in ends
  as for an open lattice, though here the coupling is a test and not a proof.

Each set of parameters has a burn-in of its own. If one is not over after `most_rows`, `measure` raises an error. A
lattice in which nothing can move never comes here: `measure` knows its averages, and reports a burn-in of 0.
"""

from collections.abc import Iterator

import numpy as np

from .coupling import have_coalesced
from .frontiers import start_stationary
from .replicas import Replicas
from .segments import run_on


class BurnIn:
    """The burn-in of replicas that have not yet run. Making it puts homogeneous rings in their stationary state.

    Attributes:
        rows: [the plan's sets], the rows to leave out. Infinite until a set's copies have coalesced.
    """

    def __init__(self, replicas: Replicas, given_rows: int | None) -> None:
        self.rows = np.empty(len(replicas.sets))
        self._copies: Replicas | None = None
        if replicas.is_homogeneous:
            start_stationary(replicas)

        if given_rows is not None:
            self.rows[:] = given_rows
        elif replicas.is_homogeneous:
            self.rows[:] = 0
        else:
            self.rows[:] = np.inf
            self._copies = replicas.held_back_copies()

    def is_over(self, replicas: Replicas) -> np.ndarray:
        """For each of their sets."""
        return self.rows[replicas.sets] <= replicas.state.rows_done

    def advance_copies(self, rows: int) -> Iterator[object]:
        """Keep the copies level with their replicas. It yields at each segment."""
        if self._copies is not None:
            yield from run_on(self._copies.state, rows)

    def end_where_coalesced(self, replicas: Replicas, next_epoch: int) -> None:
        """Settle the burn-in of the sets whose copies have all coalesced, and drop those copies."""
        if self._copies is None:
            return
        coalesced = have_coalesced(self._copies, replicas)
        # One more epoch serves the replicas that have no copy. It also keeps the random numbers that decided when the
        # copies met from biasing the first rows that are measured.
        self.rows[self._copies.sets[coalesced]] = replicas.state.rows_done + next_epoch
        if coalesced.all():
            self._copies = None
        elif coalesced.any():
            self._copies = self._copies.only(~coalesced)
