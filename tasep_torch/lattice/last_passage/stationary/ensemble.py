"""Last-passage replicas behind the interface of `lattice.stationary.ensemble`."""

from collections.abc import Iterator

import numpy as np

from ....core.progress import Bar
from ...averages import Averages, Estimates
from ...engine import Goal
from ...stationary.ensemble import Fluctuations
from ...stationary.epochs import VARIANCE_PRECISION, run_to_goal
from . import martingale
from .accumulators import Accumulators
from .burn_in import BurnIn
from .replicas import REPLICAS, Replicas
from .segments import run_on


def run_replicas(replicas: Replicas, goal: Goal, bar: Bar, wants_variance: bool = True) -> Averages:
    """The averages of all the sets of their plan. Those of homogeneous rings have no densities."""
    plan = replicas.plan
    averages = Averages.zeros(len(plan.members), plan.model.species_count, int(plan.lengths.max()))
    ensemble = PassageEnsemble(replicas, goal)
    for _ in run_on(replicas.state, goal.burn_in or 0):
        bar.say(f"burning in, {ensemble.rows_done:,} rows")
    run_to_goal(ensemble, averages, goal, bar, wants_variance and not replicas.is_homogeneous)

    if replicas.is_homogeneous and wants_variance:
        bar.say("the variance")
        some = replicas if replicas.is_quenched else replicas.first(REPLICAS)
        variance = martingale.current_variance(some, VARIANCE_PRECISION, goal.most_rows, bar.refresh_if_due)
        averages.put_estimates(replicas.sets, {"current_variance": variance})
    return averages


class PassageEnsemble:
    """An `Ensemble` of replicas that have not yet run."""

    def __init__(self, replicas: Replicas, goal: Goal) -> None:
        self.pace = replicas.pace()
        self.fewest_rows = replicas.fewest_rows(goal.most_rows)
        self.is_quenched = replicas.is_quenched
        self.has_few_replicas = replicas.count == REPLICAS
        replicas.plan.time_dtype(1)  # refuses waits so long that one row could overflow
        self._running = replicas
        self._accumulators = Accumulators(replicas)
        self._burn_in = BurnIn(replicas, goal.burn_in)
        self.burn_in_rows = self._burn_in.rows
        self.measured_rows = self._accumulators.rows
        self.batch_means = self._accumulators.batch_means

    @property
    def sets(self) -> np.ndarray:
        return self._running.sets

    @property
    def rows_done(self) -> int:
        return self._running.state.rows_done

    def run_epoch(self, rows: int, rows_of_next: int) -> Iterator[object]:
        replicas = self._running
        yield from self._accumulators.run_epoch(replicas, rows, is_measured=self._burn_in.is_over(replicas))
        yield from self._burn_in.advance_copies(rows)
        self._burn_in.end_where_coalesced(replicas, rows_of_next)

    def keep(self, is_kept: np.ndarray) -> None:
        self._running = self._running.only(is_kept)

    def currents(self, sets: np.ndarray) -> Estimates:
        return {"current": self._accumulators.current(sets)}

    def fluctuations(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Fluctuations:
        accumulators = self._accumulators
        of_rows = accumulators.fluctuations(sets, correlation_rows)
        return Fluctuations(
            accumulators.noise_in_time(sets, of_rows), lambda: accumulators.current_variance(sets, of_rows)
        )

    def is_settled(self, sets: np.ndarray) -> np.ndarray:
        # The coupling has ruled out a drift, and the rare events' frequencies are known beforehand.
        return np.ones(len(sets), bool)

    def profiles(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Estimates:
        estimates = self._accumulators.travel_times(sets, correlation_rows)
        if not self._running.is_homogeneous:
            estimates |= self._accumulators.profiles(sets)
        return estimates
