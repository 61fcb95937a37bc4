"""The sums of what each replica has seen since burn-in, and the averages that follow from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ...averages import Estimates
from ...estimates import Estimate, mean, ratio, with_dimensions
from ...ordered_sums import ordered_mean, ordered_sum
from ..records import Segment
from .batch_means import BatchMeans
from .replicas import Replicas, Totals
from .segments import segment_sizes


class Fluctuations(NamedTuple):
    """What batch means say of the rows of some sets. Each is [sets, replicas]."""

    rates: torch.Tensor  # r, the rows in a tick
    relative_variances: torch.Tensor  # σ² r², where each row adds σ² to the variance of a long run's time


class _Epoch:
    """The replicas that run in one epoch, of which only some sets may be measured."""

    def __init__(self, replicas: Replicas, is_measured: np.ndarray) -> None:
        self.sets = replicas.on_device(replicas.sets)
        self._replicas = replicas
        self._is_measured = None if is_measured.all() else replicas.on_device(is_measured)

    def add(self, sums: torch.Tensor, values: torch.Tensor) -> None:
        """Add the measured sets' values [lattices, ...] to sums [the plan's sets, replicas, ...]."""
        by_set = self._replicas.by_set(values)
        if self._is_measured is not None:
            by_set = by_set * with_dimensions(self._is_measured, by_set.ndim)
        sums.index_add_(0, self.sets, by_set.double())  # no set comes twice, so the order cannot matter


class Accumulators:
    """Sums for all the sets of a plan, [sets, replicas, ...]. Times are in ticks. See `Totals`.

    They stay on the replicas' device, and keep to the rules of `ordered_sums`, so that every device agrees.

    Attributes:
        rows: [sets], the rows that have been measured.
        batch_means: Each replica's clock since the start, burn-in included.
    """

    def __init__(self, replicas: Replicas) -> None:
        plan = replicas.plan
        sets = len(plan.members)
        sites = 0 if replicas.is_homogeneous else int(plan.lengths.max())
        period = replicas.rows_in_a_period()
        self.rows = np.zeros(sets)
        self.batch_means = BatchMeans(sets, replicas.count, period, replicas.is_quenched, replicas.state.device)
        self._all_replicas = replicas
        self._plan = plan
        self._crossings = replicas.crossings()
        self._weights = replicas.on_device(replicas.weights)
        self._is_site = replicas.on_device(np.arange(sites) < plan.lengths[:, None, None, None])
        self._clock_sizes = replicas.on_device(replicas.clock_sizes()[:, None].astype(float))
        self._clock_sums = torch.zeros_like(self._weights)
        self._clock_origins = torch.zeros_like(self._weights)[..., None]  # all that has been taken off at restarts
        self._stays = self._weights.new_zeros(sets, replicas.count, plan.model.species_count, sites)
        self._particles = replicas.on_device(replicas.species_counts())

    def run_epoch(self, replicas: Replicas, rows: int, is_measured: np.ndarray) -> Iterator[None]:
        """Advance these replicas, and add up the sets where `is_measured` is true. It yields after each segment."""
        state = replicas.state
        epoch = _Epoch(replicas, is_measured)
        self.batch_means.make_room(rows)
        for size in segment_sizes(state, rows, self.batch_means.interval):
            self._clock_origins.index_add_(0, epoch.sets, replicas.by_set(state.restart_clock()).double())
            if is_measured.any():
                before = replicas.clock_times()
                segment = state.advance(size.rows, size.checkpoints, profile=not replicas.is_homogeneous)
                epoch.add(self._clock_sums, ordered_sum((replicas.clock_times() - before).double(), 1))
                self._add_profile(epoch, segment)
            else:
                segment = state.advance(size.rows, size.checkpoints)
            if segment.checkpoint_times is not None:
                origins = self._clock_origins.index_select(0, epoch.sets)
                self.batch_means.add(epoch.sets, origins + replicas.by_set(segment.checkpoint_times))
            yield
        self.rows[replicas.sets[is_measured]] += rows

    def _add_profile(self, epoch: _Epoch, segment: Segment) -> None:
        if segment.stays is not None:
            epoch.add(self._stays, segment.stays)
        if segment.column_sums is not None:
            # A particle stays on a site from the time in one column to the time in the next.
            epoch.add(self._stays, segment.column_sums.diff())
        if segment.particle_counts is not None:
            epoch.add(self._particles, segment.particle_counts)

    def _take(self, values: torch.Tensor, sets: np.ndarray) -> torch.Tensor:
        """A copy of the part for these sets."""
        return values.index_select(0, self._all_replicas.on_device(sets))

    def _durations(self, sets: np.ndarray) -> torch.Tensor:
        """[sets, replicas], the ticks that the measured rows took."""
        return self._take(self._clock_sums / self._clock_sizes, sets)

    def _rows(self, sets: np.ndarray) -> torch.Tensor:
        """[sets, replicas], the measured rows."""
        return self._all_replicas.on_device(self.rows[sets, None]).expand(-1, self._all_replicas.count)

    def _per_tick(self, amounts: torch.Tensor, sets: np.ndarray) -> Estimate:
        """For amounts [sets, replicas, ...]. Under quenched disorder, each replica has a rate of its own."""
        durations = with_dimensions(self._durations(sets), amounts.ndim)
        if self._all_replicas.is_quenched:
            return mean(amounts / durations, self._take(self._weights, sets))
        return ratio(amounts, durations)

    def current(self, sets: np.ndarray) -> Estimate:
        return self._per_tick(self._rows(sets), sets).scaled(self._crossings[sets] * self._plan.ticks[sets])

    def fluctuations(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Fluctuations:
        durations = self._durations(sets)
        if not self._all_replicas.is_quenched:
            durations = ordered_mean(durations, 1)[:, None]
        rates = self._rows(sets) / durations
        return Fluctuations(rates, self.batch_means.variances(sets, correlation_rows) * rates * rates)

    def noise_in_time(self, sets: np.ndarray, fluctuations: Fluctuations) -> np.ndarray:
        """[sets], the part of the current's relative error that a longer run would shrink."""
        of_one_row = ordered_mean(fluctuations.relative_variances, 1).cpu().numpy().clip(0)
        return np.sqrt(of_one_row / (self.rows[sets] * self._all_replicas.count))

    def current_variance(self, sets: np.ndarray, fluctuations: Fluctuations) -> Estimate:
        """If n rows take a time of mean n / r and variance n σ², the rows in a time t have the variance t σ² r³."""
        variance = mean(fluctuations.relative_variances * fluctuations.rates, self._take(self._weights, sets))
        return variance.scaled(self._crossings[sets] ** 2 * self._plan.ticks[sets])

    def _stays_on_sites(self, sets: np.ndarray) -> torch.Tensor:
        """With zeros past the end of a shorter lattice."""
        return self._take(self._stays, sets).mul_(self._take(self._is_site, sets))

    def profiles(self, sets: np.ndarray) -> Estimates:
        stays = self._stays_on_sites(sets)
        one_tick = 1 / ordered_sum(self._durations(sets), 1).cpu().numpy()
        return {
            "density": _allowing_for_a_failure(self._per_tick(ordered_sum(stays, 2), sets), one_tick),
            "species_density": _allowing_for_a_failure(self._per_tick(stays, sets), one_tick),
        }

    def travel_times(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Estimates:
        particles = self._take(self._particles, sets) * self._take(self._weights, sets)[..., None]
        totals = Totals(self.rows[sets], self._durations(sets), stays=self._stays_on_sites(sets), particles=particles)
        times, unseen = self._all_replicas.travel(sets, totals, correlation_rows)
        return {
            "travel_time": ratio(ordered_sum(times, -1), ordered_sum(particles, -1)).allowing_for(unseen),
            "species_travel_time": ratio(times, particles).allowing_for(unseen[:, None]),
        }


def _allowing_for_a_failure(share: Estimate, one_tick: np.ndarray) -> Estimate:
    """Where hops are nearly certain, a cell may have seen no failure. Then its error is that of missing one.

    `one_tick` is [sets], as a share of all the replicas' time.
    """
    widened = np.sqrt(share.error**2 + with_dimensions(one_tick, share.error.ndim) ** 2)
    return share._replace(error=np.where(share.error > 0, widened, 0))
