"""Run replicas in epochs, until each set of parameters has the precision that was asked for."""

from collections.abc import Callable

import numpy as np
import torch

from ...core.progress import Bar
from ..averages import Averages, Estimates
from ..engine import Goal
from .ensemble import CORRELATION_TIMES_IN_A_BURN_IN, Ensemble, scale_of

# A rougher variance would have too rough an error, and could come out negative.
VARIANCE_PRECISION = 0.3
# A run stops when its scatter looks small, which costs about as much as halving its degrees of freedom.
_STOPPING_FACTOR = 1.02
# As a share of the burn-in, so that the measured rows outlast the correlations.
_SHORTEST_MEASUREMENT = 0.5
# An error falls as the square root of the rows, and on a ring at first as their power 2/3. Until the rows that this
# foretells, the current is not worked out again.
_SOONEST_POWER = 1.5
_FURTHEST_SIGHT = 8  # times the rows so far


@torch.inference_mode()  # which saves a tenth of the time of a small job
def run_to_goal(ensemble: Ensemble, averages: Averages, goal: Goal, bar: Bar, wants_variance: bool) -> None:
    """Fill in the averages of all its sets. The variance is that of batch means.

    Under quenched disorder, the goal's precision is that of the noise in time alone, and not of the scatter of rings.
    """
    run = _Run(ensemble, averages, goal, bar, wants_variance)
    while not run.is_finished:
        run.advance_one_epoch()
        run.retire_finished()


def not_forgotten(most_rows: int) -> RuntimeError:
    return RuntimeError(
        f"After {most_rows:,} rows a lattice had not forgotten its start; raise most_rows, or give a burn_in."
    )


class _Run:
    """The progress of an ensemble towards its goal."""

    def __init__(self, ensemble: Ensemble, averages: Averages, goal: Goal, bar: Bar, wants_variance: bool) -> None:
        self.is_finished = False
        self._ensemble = ensemble
        self._averages = averages
        self._goal = goal
        self._bar = bar
        self._wants_variance = wants_variance
        self._rows_in_epochs = 0
        self._scales = np.zeros(len(averages.rows))
        self._foretold_rows = np.zeros(len(averages.rows))

    def advance_one_epoch(self) -> None:
        ensemble = self._ensemble
        if ensemble.rows_done >= self._goal.most_rows:
            raise self._why_unfinished()
        rows = ensemble.pace.next_epoch(self._rows_in_epochs)
        self._rows_in_epochs += rows
        stage = "burning in" if self._is_burning_in() else "measuring"
        for _ in ensemble.run_epoch(rows, ensemble.pace.next_epoch(self._rows_in_epochs)):
            self._bar.say(f"{stage}, {ensemble.rows_done:,} rows")

    def retire_finished(self) -> None:
        """Record the averages of the sets that pass each test in turn, and run no more those that pass all."""
        running = self._ensemble.sets
        sets = running
        for passes in self._tests():
            sets = sets[passes(sets)]
            if not len(sets):
                return
        self.is_finished = len(sets) == len(running)
        if not self.is_finished:
            self._ensemble.keep(~np.isin(running, sets))

    def _tests(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        """In an order that brings most sets to a costly test only once."""
        ensemble = self._ensemble
        if ensemble.is_quenched:
            of_current = [self._record_fluctuations, self._record_current]
        elif ensemble.has_few_replicas or self._wants_variance:
            of_current = [self._record_current, self._record_fluctuations]
        else:
            of_current = [self._record_current]
        return [self._may_be_precise, self._can_judge, *of_current, ensemble.is_settled, self._record_profiles]

    def _correlation_rows(self, sets: np.ndarray) -> np.ndarray:
        """The rows that correlations last, judged by how long the start took to forget."""
        return self._ensemble.burn_in_rows[sets] / CORRELATION_TIMES_IN_A_BURN_IN

    def _may_be_precise(self, sets: np.ndarray) -> np.ndarray:
        return self._ensemble.measured_rows[sets] >= self._foretold_rows[sets]

    def _can_judge(self, sets: np.ndarray) -> np.ndarray:
        """Whether their errors can be believed."""
        ensemble = self._ensemble
        needed = np.maximum(ensemble.fewest_rows[sets], _SHORTEST_MEASUREMENT * ensemble.burn_in_rows[sets])
        has_rows = ensemble.measured_rows[sets] >= needed.clip(min=1)
        return has_rows & ensemble.batch_means.has_enough_batches(self._correlation_rows(sets))

    def _record_current(self, sets: np.ndarray) -> np.ndarray:
        """With the error that the replicas' scatter shows. Tells which sets are precise enough by that."""
        ensemble = self._ensemble
        currents = ensemble.currents(sets)
        if not (ensemble.has_few_replicas or ensemble.is_quenched):
            currents["current"] = currents["current"]._replace(error=currents["current"].error * _STOPPING_FACTOR)
        self._averages.put_estimates(sets, currents)
        self._scales[sets] = scale_of(currents)
        if ensemble.is_quenched:
            return np.ones(len(sets), bool)
        excess = _error_over_goal(currents, self._goal.precision)
        if not ensemble.has_few_replicas:
            self._foretold_rows[sets] = ensemble.measured_rows[sets] * np.minimum(
                excess**_SOONEST_POWER, _FURTHEST_SIGHT
            )
        return excess <= 1

    def _record_fluctuations(self, sets: np.ndarray) -> np.ndarray:
        """What batch means say of the current's error and variance. Tells which sets are precise enough."""
        ensemble = self._ensemble
        fluctuations = ensemble.fluctuations(sets, self._correlation_rows(sets))
        is_precise = np.ones(len(sets), bool)
        if ensemble.is_quenched or ensemble.has_few_replicas:
            is_precise = fluctuations.noise_in_time <= self._goal.precision
        if ensemble.has_few_replicas and not ensemble.is_quenched:
            # The larger of two errors makes up for stopping when the scatter looks small.
            errors = self._averages.estimates["current"].error
            errors[sets] = np.maximum(errors[sets], fluctuations.noise_in_time * self._scales[sets])
        if is_precise.any() and self._wants_variance:
            variance = fluctuations.current_variance()
            self._averages.put_estimates(sets, {"current_variance": variance})
            is_precise &= variance.is_within(VARIANCE_PRECISION)
        return is_precise

    def _record_profiles(self, sets: np.ndarray) -> np.ndarray:
        """With the other averages and the rows. Tells which sets are precise enough."""
        ensemble = self._ensemble
        estimates = ensemble.profiles(sets, self._correlation_rows(sets))
        self._averages.put(sets, Averages(estimates, ensemble.burn_in_rows[sets], ensemble.measured_rows[sets]))
        is_precise = np.ones(len(sets), bool)
        for quantity, largest in self._goal.largest_errors.items():
            errors = self._averages.estimates[quantity].error[sets]
            is_precise &= ~(errors > largest).reshape(len(sets), -1).any(1)
        return is_precise

    def _is_burning_in(self) -> bool:
        ensemble = self._ensemble
        return bool((ensemble.burn_in_rows[ensemble.sets] > ensemble.rows_done).any())

    def _why_unfinished(self) -> RuntimeError:
        rows = self._goal.most_rows
        if self._is_burning_in():
            return not_forgotten(rows)
        if not self._can_judge(self._ensemble.sets).all():
            return RuntimeError(f"{rows:,} rows were too few to judge the errors after the burn-in; raise most_rows.")
        return RuntimeError(
            f"{rows:,} rows did not reach the precision that was asked for; loosen it, or raise most_rows."
        )


def _error_over_goal(currents: Estimates, precision: float) -> np.ndarray:
    """[sets], for the least precise of the currents."""
    scale = scale_of(currents).clip(min=np.finfo(np.float32).tiny)
    relative_error = currents["current"].error / scale
    if "species_current" in currents:
        by_species = currents["species_current"]
        of_species = by_species.error.max(1) / np.maximum(scale, np.abs(by_species.value).sum(1))
        relative_error = np.maximum(relative_error, of_species)
    return relative_error / precision
