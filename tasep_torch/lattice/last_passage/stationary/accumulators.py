"""The sums of what each replica has seen since burn-in, and the averages that follow from them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from ...averages import Estimates
from ...estimates import Estimate, mean, ratio, with_dimensions
from ...ordered_sums import ordered_mean, ordered_sum
from ...stationary.batch_means import BatchMeans
from ..records import Segment
from .collisions import Collisions
from .replicas import Replicas, Totals, sum_of_ticks
from .segments import segment_sizes


class RowFluctuations(NamedTuple):
    """What batch means say of the rows of some sets. Each is [sets, replicas]."""

    rates: torch.Tensor  # r, the rows in a tick
    relative_variances: torch.Tensor  # σ² r², where each row adds σ² to the variance of a long run's time


class _Epoch:
    """The replicas that run in one epoch, of which only some sets may be measured."""

    def __init__(self, replicas: Replicas, is_measured: np.ndarray) -> None:
        self.sets = replicas.on_device(replicas.sets)
        self._replicas = replicas
        self._measured = None if is_measured.all() else replicas.on_device(np.flatnonzero(is_measured))
        self._measured_sets = self.sets if self._measured is None else self.sets[self._measured]

    def add(self, sums: torch.Tensor, values: torch.Tensor | None) -> None:
        """Add the measured sets' values [lattices, ...], if there are any, to sums [the plan's sets, replicas, ...]."""
        if values is None:
            return
        by_set = self._replicas.by_set(values)
        if self._measured is not None:
            by_set = by_set.index_select(0, self._measured)
        if len(by_set) == len(sums):
            sums.add_(by_set)
        else:
            sums.index_add_(0, self._measured_sets, by_set.double())  # no set comes twice, so the order cannot matter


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
        self._collisions = Collisions(replicas)
        self._crossings = replicas.crossings()
        self._weights = replicas.on_device(replicas.weights)
        self._clock_sizes = replicas.on_device(replicas.clock_sizes()[:, None].astype(float))
        self._clock_sums = torch.zeros_like(self._weights)
        self._clock_origins = torch.zeros_like(self._weights)[..., None]  # all that has been taken off at restarts
        self._stays = self._weights.new_zeros(sets, replicas.count, plan.model.species_count, sites)
        self._blocked = self._weights.new_zeros(sets, replicas.count, sites)
        self._trials = torch.zeros_like(self._clock_origins)  # of all the particles of a homogeneous ring
        self._particles = replicas.on_device(replicas.species_counts.copy())

    def run_epoch(self, replicas: Replicas, rows: int, is_measured: np.ndarray) -> Iterator[None]:
        """Advance these replicas, and add up the sets where `is_measured` is true. It yields after each segment."""
        state = replicas.state
        epoch = _Epoch(replicas, is_measured)
        has_profile = not replicas.is_homogeneous
        self.batch_means.make_room(rows)
        for size in segment_sizes(state, rows, self.batch_means.interval):
            self._clock_origins.index_add_(0, epoch.sets, replicas.by_set(state.restart_clock()).double())
            if is_measured.any():
                before = replicas.clock_times()
                segment = state.advance(size.rows, size.checkpoints, profile=has_profile, total_trials=not has_profile)
                epoch.add(self._clock_sums, sum_of_ticks(replicas.clock_times() - before, 1))
                self._add_records(epoch, segment)
            else:
                segment = state.advance(size.rows, size.checkpoints)
            if segment.checkpoint_times is not None:
                origins = self._clock_origins.index_select(0, epoch.sets)
                self.batch_means.add(epoch.sets, origins + replicas.by_set(segment.checkpoint_times))
            yield
        self.rows[replicas.sets[is_measured]] += rows

    def _add_records(self, epoch: _Epoch, segment: Segment) -> None:
        epoch.add(self._stays, segment.stays)
        epoch.add(self._blocked, segment.blocked)
        epoch.add(self._trials, segment.total_trials)
        epoch.add(self._particles, segment.particle_counts)

    def _take(self, values: torch.Tensor, sets: np.ndarray) -> torch.Tensor:
        """The part for these sets, which are in order. It must not be changed, since it may be the whole."""
        return values if len(sets) == len(values) else values.index_select(0, self._all_replicas.on_device(sets))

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

    def fluctuations(self, sets: np.ndarray, correlation_rows: np.ndarray) -> RowFluctuations:
        durations = self._durations(sets)
        if not self._all_replicas.is_quenched:
            durations = ordered_mean(durations, 1)[:, None]
        rates = self._rows(sets) / durations
        return RowFluctuations(rates, self.batch_means.variances(sets, correlation_rows) * rates * rates)

    def noise_in_time(self, sets: np.ndarray, fluctuations: RowFluctuations) -> np.ndarray:
        """[sets], the part of the current's relative error that a longer run would shrink."""
        of_one_row = ordered_mean(fluctuations.relative_variances, 1).cpu().numpy().clip(0)
        return np.sqrt(of_one_row / (self.rows[sets] * self._all_replicas.count))

    def current_variance(self, sets: np.ndarray, fluctuations: RowFluctuations) -> Estimate:
        """If n rows take a time of mean n / r and variance n σ², the rows in a time t have the variance t σ² r³."""
        variance = mean(fluctuations.relative_variances * fluctuations.rates, self._take(self._weights, sets))
        return variance.scaled(self._crossings[sets] ** 2 * self._plan.ticks[sets])

    def _one_tick(self, sets: np.ndarray) -> np.ndarray:
        """[sets], as a share of all the replicas' time."""
        return 1 / ordered_sum(self._durations(sets), 1).cpu().numpy()

    def profiles(self, sets: np.ndarray) -> Estimates:
        """For lattices that are not homogeneous rings."""
        one_tick = self._one_tick(sets)
        times = _stacked(self._take(self._stays, sets), sum_of_ticks, self._take(self._blocked, sets))
        shares = self._per_tick(times, sets)
        densities = _allowing_for_a_failure(shares.take(np.s_[:, :-1]), one_tick)
        return {
            "density": densities.take(np.s_[:, -1]),
            "species_density": self._collisions.by_species(
                sets, densities.take(np.s_[:, : self._plan.model.species_count]), one_tick
            ),
            "blocked": self._collisions.on_sites(sets, shares.take(np.s_[:, -1]), one_tick),
        }

    def travel_times(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Estimates:
        """With what else needs no profile: `blocked` on homogeneous rings, and the currents of drawn species."""
        replicas = self._all_replicas
        particles = self._take(self._particles, sets) * self._take(self._weights, sets)[..., None]
        totals = Totals(self.rows[sets], self._durations(sets), self._take(self._stays, sets), particles)
        times, unseen = replicas.travel(sets, totals, correlation_rows)
        means = ratio(_stacked(times, ordered_sum), _stacked(particles, ordered_sum)).allowing_for(unseen[:, None])
        estimates: Estimates = {
            "travel_time": means.take(np.s_[:, -1]),
            "species_travel_time": means.take(np.s_[:, : self._plan.model.species_count]),
        }
        if replicas.is_homogeneous:
            estimates["blocked"] = self._blocked_around_ring(sets)
        if replicas.is_quenched:
            estimates["species_current"] = self._currents_of_drawn_species(sets)
        return estimates

    def _blocked_around_ring(self, sets: np.ndarray) -> Estimate:
        """A particle is blocked whenever it is not on trial. The difference is exact where the particles keep time."""
        particles = self._all_replicas.on_device(self._plan.tables.widths[:, None])
        whole_time = self._clock_sums * (particles / self._clock_sizes)
        blocked = self._take(whole_time[..., None] - self._trials, sets).clamp(min=0)
        return self._collisions.around_ring(sets, self._per_tick(blocked, sets), self._one_tick(sets), self.rows[sets])

    def _currents_of_drawn_species(self, sets: np.ndarray) -> Estimate:
        hops = self._take(self._particles, sets) * self._rows(sets)[..., None]
        return self._per_tick(hops, sets).scaled((self._plan.ticks / self._plan.lengths)[sets, None])


def _stacked(
    by_species: torch.Tensor, add_up: Callable[[torch.Tensor, int], torch.Tensor], *others: torch.Tensor
) -> torch.Tensor:
    """Sums [sets, replicas, species, ...], then their total, then others, so that one call can average them all.

    A single species is its own total.
    """
    total = [add_up(by_species, 2)] if by_species.shape[2] > 1 else []
    return torch.cat([by_species, *(part[:, :, None] for part in (*total, *others))], 2)


def _allowing_for_a_failure(share: Estimate, one_tick: np.ndarray) -> Estimate:
    """Where hops are nearly certain, a cell may have seen no failure. Then its error is that of missing one.

    `one_tick` is [sets], as a share of all the replicas' time.
    """
    widened = np.sqrt(share.error**2 + with_dimensions(one_tick, share.error.ndim) ** 2)
    return share._replace(error=np.where(share.error > 0, widened, 0))
