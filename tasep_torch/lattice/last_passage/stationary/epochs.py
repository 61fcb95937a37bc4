"""Run replicas in epochs, until each set of parameters has the precision that was asked for.

Epochs grow with the run and are the same for every set, so a set's result does not depend on the rest of its batch.
"""

from collections.abc import Callable

import numpy as np
import torch

from ....core.progress import Bar
from ...averages import Averages
from ...engine import Goal
from . import martingale
from .accumulators import Accumulators
from .burn_in import BurnIn
from .replicas import REPLICAS, SHORTEST_EPOCH, Replicas
from .segments import run_on

# A rougher variance would have too rough an error, and could come out negative.
_VARIANCE_PRECISION = 0.3
# A run stops when its scatter looks small, which costs about as much as halving its degrees of freedom.
_STOPPING_FACTOR = 1.02
# As a share of the burn-in, so that the measured rows outlast the correlations.
_SHORTEST_MEASUREMENT = 0.5


@torch.inference_mode()  # which saves a tenth of the time of a small job
def run_replicas(replicas: Replicas, goal: Goal, bar: Bar, wants_variance: bool = True) -> Averages:
    """The averages of all the sets of their plan. Those of homogeneous rings have no profiles.

    Under quenched disorder, the goal's precision is that of the noise in time alone, and not of the scatter of rings.
    """
    run = _Run(replicas, goal, bar, wants_variance)
    while len(run.unfinished.sets):
        run.advance_one_epoch()
        run.retire_finished()

    if replicas.is_homogeneous and wants_variance:
        bar.say("the variance")
        some = replicas if replicas.is_quenched else replicas.first(REPLICAS)
        variance = martingale.current_variance(some, _VARIANCE_PRECISION, goal.most_rows, bar.refresh_if_due)
        run.averages.put_estimates(replicas.sets, {"current_variance": variance})
    return run.averages


class _Run:
    """The progress of some replicas towards their goal. Arrays and averages are [the plan's sets]."""

    def __init__(self, replicas: Replicas, goal: Goal, bar: Bar, wants_variance: bool) -> None:
        plan = replicas.plan
        self.unfinished = replicas
        self.averages = Averages.zeros(len(plan.members), plan.model.species_count, int(plan.lengths.max()))
        self._goal = goal
        self._bar = bar
        self._wants_variance = wants_variance
        self._fewest_rows = replicas.fewest_rows(goal.most_rows)
        plan.time_dtype(1)  # refuses waits so long that one row could overflow
        self._period = replicas.rows_in_a_period()
        self._periods_done = 0
        self._accumulators = Accumulators(replicas)
        self._burn_in = BurnIn(replicas, goal.burn_in)
        for _ in run_on(replicas.state, goal.burn_in or 0):
            self._show_progress()

    def advance_one_epoch(self) -> None:
        replicas = self.unfinished
        if replicas.state.rows_done >= self._goal.most_rows:
            raise RuntimeError(self._why_unfinished())
        rows = self._rows_of_next_epoch()
        self._periods_done += rows // self._period
        for _ in self._accumulators.run_epoch(replicas, rows, is_measured=self._burn_in.is_over(replicas)):
            self._show_progress()
        for _ in self._burn_in.advance_copies(rows):
            self._show_progress()
        self._burn_in.end_where_coalesced(replicas, self._rows_of_next_epoch())

    def _rows_of_next_epoch(self) -> int:
        """A power of two of periods: a third to a half of those so far, but no fewer rows than `SHORTEST_EPOCH`."""
        fewest_periods = _power_of_two_above((SHORTEST_EPOCH - 1) // self._period)
        periods = max(_power_of_two_above(self._periods_done) // 4, fewest_periods)
        return periods * self._period

    def retire_finished(self) -> None:
        """Record the averages of the sets that pass each test in turn, and run no more those that pass all."""
        sets = self.unfinished.sets
        for passes in self._tests():
            sets = sets[passes(sets)]
            if not len(sets):
                return
        self.unfinished = self.unfinished.only(~np.isin(self.unfinished.sets, sets))

    def _tests(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        """In an order that brings most sets to a costly test only once."""
        if self.unfinished.is_quenched:
            of_current = [self._record_fluctuations, self._record_current]
        elif self.unfinished.is_homogeneous:
            of_current = [self._record_current]
        else:
            of_current = [self._record_current, self._record_fluctuations]
        return [self._is_long_enough, *of_current, self._record_profiles]

    def _is_long_enough(self, sets: np.ndarray) -> np.ndarray:
        """Whether their errors can be believed."""
        needed = np.maximum(self._fewest_rows[sets], _SHORTEST_MEASUREMENT * self._burn_in.rows[sets]).clip(min=1)
        has_rows = self._accumulators.rows[sets] >= needed
        return has_rows & self._accumulators.batch_means.has_enough_batches(self._burn_in.correlation_rows(sets))

    def _record_current(self, sets: np.ndarray) -> np.ndarray:
        """With the error that the replicas' scatter shows. Tells which sets are precise enough by that."""
        replicas = self.unfinished
        current = self._accumulators.current(sets)
        if replicas.is_homogeneous and not replicas.is_quenched:
            current = current._replace(error=current.error * _STOPPING_FACTOR)
        self.averages.put_estimates(sets, {"current": current})
        return current.is_within(self._goal.precision) | replicas.is_quenched

    def _record_fluctuations(self, sets: np.ndarray) -> np.ndarray:
        """What batch means say of the current's error and variance. Tells which sets are precise enough."""
        replicas = self.unfinished
        precision = self._goal.precision
        fluctuations = self._accumulators.fluctuations(sets, self._burn_in.correlation_rows(sets))
        noise_in_time = self._accumulators.noise_in_time(sets, fluctuations)
        if replicas.is_quenched:
            is_precise = noise_in_time <= precision
        else:
            # The batches give a second error, and the larger makes up for stopping when the scatter looks small.
            current = self.averages.estimates["current"].take(sets)
            current = current._replace(error=np.maximum(current.error, noise_in_time * current.value))
            self.averages.put_estimates(sets, {"current": current})
            is_precise = current.is_within(precision)
        if is_precise.any() and self._wants_variance and not replicas.is_homogeneous:
            variance = self._accumulators.current_variance(sets, fluctuations)
            self.averages.put_estimates(sets, {"current_variance": variance})
            is_precise &= variance.is_within(_VARIANCE_PRECISION)
        return is_precise

    def _record_profiles(self, sets: np.ndarray) -> np.ndarray:
        """With the travel times and the rows. Tells which sets are precise enough."""
        estimates = self._accumulators.travel_times(sets, self._burn_in.correlation_rows(sets))
        if not self.unfinished.is_homogeneous:
            estimates |= self._accumulators.profiles(sets)
        self.averages.put(sets, Averages(estimates, self._burn_in.rows[sets], self._accumulators.rows[sets]))
        largest_errors = self.averages.estimates["density"].error[sets].max(1)
        return largest_errors <= (self._goal.density_precision or np.inf)

    def _is_burning_in(self) -> bool:
        return not self._burn_in.is_over(self.unfinished).all()

    def _show_progress(self) -> None:
        stage = "burning in" if self._is_burning_in() else "measuring"
        self._bar.say(f"{stage}, {self.unfinished.state.rows_done:,} rows")

    def _why_unfinished(self) -> str:
        rows = self._goal.most_rows
        if self._is_burning_in():
            return f"After {rows:,} rows a lattice had not forgotten its start; raise most_rows, or give a burn_in."
        if not self._is_long_enough(self.unfinished.sets).all():
            return f"{rows:,} rows were too few to judge the errors after the burn-in; raise most_rows."
        return f"{rows:,} rows did not reach the precision that was asked for; loosen it, or raise most_rows."


def _power_of_two_above(number: int) -> int:
    return 1 << number.bit_length()
