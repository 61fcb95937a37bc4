"""Run replicas until each set has the precision that was asked for.

Epochs grow with the run and are the same for every set, so a set's result does not depend on the rest of its batch.
"""

from dataclasses import dataclass

import numpy as np

from ...progress import Bar
from ..models import TASEP
from . import even_rings
from .coupling import Twins
from .estimates import Averages, Estimate, mean
from .replicas import Replicas, run_on
from .sightings import fewest_lane_rows, ring_failures, rows_to_see
from .tallies import Tallies

_FEWEST_ROWS_IN_AN_EPOCH = 64
# A rougher variance would have too rough an error, and could come out negative.
_VARIANCE_PRECISION = 0.3
# The slowest twin meets, and one more epoch passes, after several times as long as correlations last.
_MEMORIES_IN_A_BURN_IN = 4
# A run stops when its scatter looks small, which costs about as much as halving its degrees of freedom.
_STOPPING_FACTOR = 1.04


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
        variance = even_rings.current_variance(replicas, _VARIANCE_PRECISION, goal.most_rows, bar.refresh_if_due)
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
        for _ in run_on(replicas.traffic, goal.burn_in or 0):
            self._show()

    def advance_one_epoch(self) -> None:
        traffic = self.replicas.traffic
        if traffic.rows >= self.goal.most_rows:
            raise RuntimeError(self._why_unfinished())
        rows = self._next_epoch()
        self.laps += rows // self.tallies.lap
        for _ in self.tallies.run_epoch(self.replicas, rows, counts=self.burn_in[self.replicas.sets] <= traffic.rows):
            self._show()
        if self.twins and len(self.twins.sets):
            for _ in run_on(self.twins.traffic, rows):
                self._show()
            # One more epoch serves the replicas that have no twin, and unties the burn-in from what is measured.
            self.burn_in[self.twins.drop_met(self.replicas)] = traffic.rows + self._next_epoch()

    def _next_epoch(self) -> int:
        """Its rows: a power of two of laps, and a third to a half of those so far."""
        fewest_laps = 1 << ((_FEWEST_ROWS_IN_AN_EPOCH - 1) // self.tallies.lap).bit_length()
        return max((1 << self.laps.bit_length()) // 4, fewest_laps) * self.tallies.lap

    def report_finished(self) -> None:
        finished = self._is_long_enough()
        if not finished.any():
            return
        estimates, precise = self._current_and_variance(finished)
        finished[finished] = precise
        estimates = {name: Estimate(*(field[precise] for field in found)) for name, found in estimates.items()}
        if not finished.any():
            return
        replicas, sets = self.replicas, self.replicas.sets[finished]
        estimates |= self.tallies.travel_times(replicas, finished)
        if not replicas.even:
            estimates |= self.tallies.profiles(replicas, finished)
        self.found.put(sets, Averages(estimates, self.burn_in[sets], self.tallies.rows[sets]))
        if self.goal.density_precision and not replicas.even:
            finished[finished] = estimates["density"].error.max(1) <= self.goal.density_precision
        self.replicas = replicas.only(~finished)

    def _is_long_enough(self) -> np.ndarray:
        """[unfinished sets], whether its errors can be believed."""
        sets = self.replicas.sets
        enough = self.tallies.rows[sets] >= np.maximum(self.fewest_rows[sets], self.burn_in[sets] / 2)
        enough &= self.tallies.rows[sets] > 0
        enough[enough] = self.tallies.checkpoints.outlast(self._memory(sets[enough]))
        return enough

    def _memory(self, sets: np.ndarray) -> np.ndarray:
        return self.burn_in[sets] / _MEMORIES_IN_A_BURN_IN

    def _current_and_variance(self, chosen: np.ndarray) -> tuple[dict[str, Estimate], np.ndarray]:
        """For some of the unfinished sets, and whether each is precise enough."""
        replicas, tallies = self.replicas, self.tallies
        sets, weights = replicas.sets[chosen], replicas.weights[chosen]
        crossings, ticks = replicas.crossings()[chosen], replicas.plan.ticks[sets]
        rate = tallies.row_rate(sets, weights, replicas.drawn)
        if replicas.even and not replicas.drawn:
            rate = rate._replace(error=rate.error * _STOPPING_FACTOR)
            return {"current": rate.scaled(crossings * ticks)}, rate.is_within(self.goal.precision)

        rows = tallies.rows[sets, None]
        rates = rows / tallies.durations(sets) if replicas.drawn else rate.value[:, None]
        row_variances = tallies.checkpoints.variances(sets, self._memory(sets))
        noise_in_time = np.sqrt((row_variances * rates**2 / rows).mean(1).clip(0) / replicas.count)
        if replicas.drawn:
            precise = noise_in_time <= self.goal.precision
        else:
            # The batches give a second error, and the larger makes up for stopping when the scatter looks small.
            rate = rate._replace(error=np.maximum(rate.error, noise_in_time * rate.value))
            precise = rate.is_within(self.goal.precision)
        estimates = {"current": rate.scaled(crossings * ticks)}
        if self.goal.wants_variance and not replicas.even:
            variance = mean(row_variances * rates**3, weights).scaled(crossings**2 * ticks)
            estimates["current_variance"] = variance
            precise &= variance.is_within(_VARIANCE_PRECISION)
        return estimates, precise

    def _is_burning_in(self) -> bool:
        return bool((self.burn_in[self.replicas.sets] > self.replicas.traffic.rows).any())

    def _show(self) -> None:
        self.bar.say(f"{'burning in' if self._is_burning_in() else 'measuring'}, {self.replicas.traffic.rows:,} rows")

    def _why_unfinished(self) -> str:
        rows = self.goal.most_rows
        if self._is_burning_in():
            return f"After {rows:,} rows a lattice had not forgotten its start; raise most_rows, or give a burn_in."
        if not self._is_long_enough().all():
            return f"{rows:,} rows were too few to judge the errors after the burn-in; raise most_rows."
        return f"{rows:,} rows did not reach the precision that was asked for; loosen it, or raise most_rows."


def _fewest_rows(replicas: Replicas, most_rows: int) -> np.ndarray:
    plan = replicas.plan
    if isinstance(plan.model, TASEP):
        return fewest_lane_rows(plan.model, plan.members, most_rows)
    rows = rows_to_see(ring_failures(replicas), replicas.count, most_rows)
    # Each site's density needs as many passing particles as a lane's shortest run has.
    return rows if replicas.even else np.maximum(rows, _FEWEST_ROWS_IN_AN_EPOCH / replicas.crossings())
