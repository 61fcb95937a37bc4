"""The sums of what each replica has seen since burn-in, and the averages that follow from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...averages import Estimates
from ...estimates import Estimate, mean, ratio, with_dimensions
from ..records import Segment
from .batch_means import BatchMeans
from .replicas import Replicas, Totals
from .segments import segment_sizes


class Fluctuations(NamedTuple):
    """What batch means say of the current. Each is [sets]."""

    noise_in_time: np.ndarray  # the part of its relative error that a longer run would shrink
    variance: Estimate  # of the particles that cross a bond in a long time, over that time


class Accumulators:
    """Sums for all the sets of a plan, [sets, replicas, ...]. Times are in ticks. See `Totals`.

    Attributes:
        rows: [sets], the rows that have been measured.
        batch_means: Each replica's clock since the start, burn-in included.
    """

    def __init__(self, replicas: Replicas) -> None:
        plan = replicas.plan
        sets = len(plan.members)
        sites = 0 if replicas.is_homogeneous else int(plan.lengths.max())
        self.rows = np.zeros(sets)
        self.batch_means = BatchMeans(sets, replicas.count, replicas.rows_in_a_period(), own_means=replicas.is_quenched)
        self._all_replicas = replicas
        self._plan = plan
        self._crossings = replicas.crossings()
        self._clock_sizes = replicas.clock_sizes()
        self._clock_sums = np.zeros((sets, replicas.count))
        self._clock_origins = np.zeros((sets, replicas.count, 1))  # all that has been taken off at restarts
        self._stays = np.zeros((sets, replicas.count, plan.model.species_count, sites))
        self._particles = replicas.species_counts()

    def run_epoch(self, replicas: Replicas, rows: int, is_measured: np.ndarray) -> Iterator[None]:
        """Advance these replicas, and add up the sets where `is_measured` is true. It yields after each segment."""
        state = replicas.state
        sets = replicas.sets
        self.batch_means.make_room(rows)
        for size in segment_sizes(state, rows, self.batch_means.interval):
            self._clock_origins[sets] += replicas.by_set(state.restart_clock())
            if is_measured.any():
                before = replicas.clock_times()
                segment = state.advance(size.rows, size.checkpoints, profile=not replicas.is_homogeneous)
                elapsed = (replicas.clock_times() - before).double().sum(1)
                self._clock_sums[sets[is_measured]] += replicas.by_set(elapsed)[is_measured]
                self._add_profile(replicas, segment, is_measured)
            else:
                segment = state.advance(size.rows, size.checkpoints)
            if segment.checkpoint_times is not None:
                self.batch_means.add(sets, self._clock_origins[sets] + replicas.by_set(segment.checkpoint_times))
            yield
        self.rows[sets[is_measured]] += rows

    def _add_profile(self, replicas: Replicas, segment: Segment, is_measured: np.ndarray) -> None:
        sets = replicas.sets[is_measured]
        if segment.stays is not None:
            self._stays[sets] += replicas.by_set(segment.stays)[is_measured]
        if segment.column_sums is not None:
            # A particle stays on a site from the time in one column to the time in the next.
            stays = np.diff(replicas.by_set(segment.column_sums)[is_measured])
            is_site = np.arange(stays.shape[-1]) < self._plan.lengths[sets, None, None, None]
            self._stays[sets] += np.where(is_site, stays, 0)
        if segment.particle_counts is not None:
            self._particles[sets] += replicas.by_set(segment.particle_counts)[is_measured]

    def _durations(self, sets: np.ndarray) -> np.ndarray:
        """[sets, replicas], the ticks that the measured rows took."""
        return self._clock_sums[sets] / self._clock_sizes[sets, None]

    def _per_tick(self, amounts: np.ndarray, sets: np.ndarray) -> Estimate:
        """For amounts [sets, replicas, ...]. Under quenched disorder, each replica has a rate of its own."""
        durations = with_dimensions(self._durations(sets), amounts.ndim)
        if self._all_replicas.is_quenched:
            return mean(amounts / durations, self._all_replicas.weights[sets])
        return ratio(amounts, durations)

    def current(self, sets: np.ndarray) -> Estimate:
        rows = np.broadcast_to(self.rows[sets, None], (len(sets), self._all_replicas.count))
        return self._per_tick(rows, sets).scaled(self._crossings[sets] * self._plan.ticks[sets])

    def fluctuations(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Fluctuations:
        """If n rows take a time of mean n / r and variance n σ², the rows in a time t have the variance t σ² r³."""
        replicas = self._all_replicas
        rows = self.rows[sets, None]
        durations = self._durations(sets)
        if not replicas.is_quenched:
            durations = durations.mean(1, keepdims=True)
        rates = rows / durations
        row_variances = self.batch_means.variances(sets, correlation_rows)
        relative_variance = (row_variances * rates**2 / rows).mean(1).clip(0)  # of one replica's current
        variance = mean(row_variances * rates**3, replicas.weights[sets])
        return Fluctuations(
            noise_in_time=np.sqrt(relative_variance / replicas.count),
            variance=variance.scaled(self._crossings[sets] ** 2 * self._plan.ticks[sets]),
        )

    def profiles(self, sets: np.ndarray) -> Estimates:
        stays = self._stays[sets]
        return {"density": self._share_of_time(stays.sum(2), sets), "species_density": self._share_of_time(stays, sets)}

    def _share_of_time(self, stays: np.ndarray, sets: np.ndarray) -> Estimate:
        share = self._per_tick(stays, sets)
        # Where hops are nearly certain, a cell may have seen no failure. Then its error is that of missing one.
        one_tick = with_dimensions(1 / self._durations(sets).sum(1), share.error.ndim)
        return share._replace(error=np.where(share.error > 0, np.hypot(share.error, one_tick), 0))

    def travel_times(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Estimates:
        particles = self._particles[sets] * self._all_replicas.weights[sets, :, None]
        totals = Totals(self.rows[sets], self._durations(sets), stays=self._stays[sets], particles=particles)
        times, unseen = self._all_replicas.travel(sets, totals, correlation_rows)
        return {
            "travel_time": ratio(times.sum(-1), particles.sum(-1)).allowing_for(unseen),
            "species_travel_time": ratio(times, particles).allowing_for(unseen[:, None]),
        }
