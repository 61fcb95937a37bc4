"""Run replicas until each set has the precision that was asked for.

Epochs grow with the run and are the same for every set, so a set's result does not depend on the rest of its batch.
"""

from dataclasses import dataclass

import numpy as np

from ....core.progress import Bar
from ...models import TASEP
from . import even_rings
from .coupling import Twins
from .estimates import Averages
from .replicas import REPLICAS, Replicas, run_on
from .sightings import fewest_lane_rows, ring_failures, rows_to_see
from .tallies import Tallies

_FEWEST_ROWS_IN_AN_EPOCH = 64
# A rougher variance would have too rough an error, and could come out negative.
_VARIANCE_PRECISION = 0.3
# The slowest twin meets, and one more epoch passes, after several times as long as correlations last.
_MEMORIES_IN_A_BURN_IN = 4
# A run stops when its scatter looks small, which costs about as much as halving its degrees of freedom.
_STOPPING_FACTOR = 1.02


@dataclass(frozen=True)
class Goal:
    """As the arguments of `measure`. For rings that draw their species, `precision` is of the noise in time alone."""

    precision: float
    density_precision: float | None
    burn_in: int | None
    most_rows: int
    wants_variance: bool = True


def run_replicas(replicas: Replicas, goal: Goal, bar: Bar) -> Averages:
    """The averages of all the sets of their plan. Those of even rings have no densities."""
    run = _Run(replicas, goal, bar)
    while len(run.replicas.sets):
        run.advance_one_epoch()
        run.report_finished()
    if replicas.even and goal.wants_variance:
        bar.say("the variance")
        some = replicas if replicas.drawn else replicas.first(REPLICAS)
        variance = even_rings.current_variance(some, _VARIANCE_PRECISION, goal.most_rows, bar.refresh_if_due)
        run.found.put_estimates(replicas.sets, {"current_variance": variance})
    return run.found


class _Run:
    """`replicas` holds the unfinished sets. Arrays are [the plan's sets]."""

    def __init__(self, replicas: Replicas, goal: Goal, bar: Bar) -> None:
        plan = replicas.plan
        self.replicas = replicas
        self.goal = goal
        self.bar = bar
        self.fewest_rows = _fewest_rows(replicas, goal.most_rows)
        self.found = Averages.blank(len(plan.members), plan.model.hop.shape[-1], int(plan.lengths.max()))
        self.tallies = Tallies(replicas)
        self.twins = None if replicas.even or goal.burn_in is not None else Twins(replicas)
        self.burn_in = np.full(len(plan.members), np.inf if self.twins else goal.burn_in or 0)
        self.laps = 0
        if replicas.even:
            even_rings.start_stationary(replicas)
        for _ in run_on(replicas.state, goal.burn_in or 0):
            self._show()

    def advance_one_epoch(self) -> None:
        state = self.replicas.state
        if state.rows_done >= self.goal.most_rows:
            raise RuntimeError(self._why_unfinished())
        rows = self._next_epoch()
        self.laps += rows // self.tallies.lap
        is_burnt_in = self.burn_in[self.replicas.sets] <= state.rows_done
        for _ in self.tallies.run_epoch(self.replicas, rows, counts=is_burnt_in):
            self._show()
        if self.twins and len(self.twins.sets):
            for _ in run_on(self.twins.state, rows):
                self._show()
            # One more epoch serves the replicas that have no twin, and unties the burn-in from what is measured.
            self.burn_in[self.twins.drop_met(self.replicas)] = state.rows_done + self._next_epoch()

    def _next_epoch(self) -> int:
        """Its rows: a power of two of laps, and a third to a half of those so far."""
        fewest_laps = 1 << ((_FEWEST_ROWS_IN_AN_EPOCH - 1) // self.tallies.lap).bit_length()
        return max((1 << self.laps.bit_length()) // 4, fewest_laps) * self.tallies.lap

    def report_finished(self) -> None:
        sets = self.replicas.sets
        sets = sets[self._is_long_enough(sets)]
        if len(sets):
            sets = sets[self._report_current(sets)]
        if len(sets):
            sets = sets[self._report_profiles(sets)]
            self.replicas = self.replicas.only(~np.isin(self.replicas.sets, sets))

    def _is_long_enough(self, sets: np.ndarray) -> np.ndarray:
        """Whether their errors can be believed."""
        needed = np.maximum(self.fewest_rows[sets], self.burn_in[sets] / 2).clip(min=1)
        return (self.tallies.rows[sets] >= needed) & self.tallies.checkpoints.outlast(self._memory(sets))

    def _memory(self, sets: np.ndarray) -> np.ndarray:
        """The rows that correlations last."""
        return self.burn_in[sets] / _MEMORIES_IN_A_BURN_IN

    def _report_current(self, sets: np.ndarray) -> np.ndarray:
        """With its variance, where batches give that. Tells which sets are precise enough."""
        replicas, tallies = self.replicas, self.tallies
        current = tallies.current(sets)
        if replicas.even and not replicas.drawn:
            current = current._replace(error=current.error * _STOPPING_FACTOR)
            self.found.put_estimates(sets, {"current": current})
            return current.is_within(self.goal.precision)

        noise_in_time, variance = tallies.fluctuations(sets, self._memory(sets))
        if replicas.drawn:
            precise = noise_in_time <= self.goal.precision
        else:
            # The batches give a second error, and the larger makes up for stopping when the scatter looks small.
            current = current._replace(error=np.maximum(current.error, noise_in_time * current.value))
            precise = current.is_within(self.goal.precision)
        self.found.put_estimates(sets, {"current": current})
        if self.goal.wants_variance and not replicas.even:
            self.found.put_estimates(sets, {"current_variance": variance})
            precise &= variance.is_within(_VARIANCE_PRECISION)
        return precise

    def _report_profiles(self, sets: np.ndarray) -> np.ndarray:
        """With the travel times and the rows. Tells which sets are precise enough."""
        estimates = self.tallies.travel_times(sets, self._memory(sets))
        if not self.replicas.even:
            estimates |= self.tallies.profiles(sets)
        self.found.put(sets, Averages(estimates, self.burn_in[sets], self.tallies.rows[sets]))
        return self.found.estimates["density"].error[sets].max(1) <= (self.goal.density_precision or np.inf)

    def _is_burning_in(self) -> bool:
        return bool((self.burn_in[self.replicas.sets] > self.replicas.state.rows_done).any())

    def _show(self) -> None:
        self.bar.say(
            f"{'burning in' if self._is_burning_in() else 'measuring'}, {self.replicas.state.rows_done:,} rows"
        )

    def _why_unfinished(self) -> str:
        rows = self.goal.most_rows
        if self._is_burning_in():
            return f"After {rows:,} rows a lattice had not forgotten its start; raise most_rows, or give a burn_in."
        if not self._is_long_enough(self.replicas.sets).all():
            return f"{rows:,} rows were too few to judge the errors after the burn-in; raise most_rows."
        return f"{rows:,} rows did not reach the precision that was asked for; loosen it, or raise most_rows."


def _fewest_rows(replicas: Replicas, most_rows: int) -> np.ndarray:
    plan = replicas.plan
    if isinstance(plan.model, TASEP):
        return fewest_lane_rows(plan.model, plan.members, most_rows)
    rows = rows_to_see(ring_failures(replicas), replicas.count, most_rows)
    # Each site's density needs as many passing particles as a lane's shortest run has.
    return rows if replicas.even else np.maximum(rows, _FEWEST_ROWS_IN_AN_EPOCH / replicas.crossings())
