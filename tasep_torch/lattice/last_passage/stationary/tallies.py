"""What each replica has seen since burn-in, and the averages that follow."""

from collections.abc import Iterator

import numpy as np
import torch

from ...models import TASEP
from ..records import Segment
from .batch_means import Checkpoints
from .estimates import Estimate, mean, ratio
from .replicas import Replicas, stretches
from .sightings import unseen_delay


class Tallies:
    """Sums in ticks, [the plan's sets, replicas, ...].

    Attributes:
        lap: The rows that the sums must cover whole. On a ring with site rates, a row's time depends on its place in
            the lap.
        time: Summed over the times that make a replica's clock.
        stays: [..., species, sites], the time for which each site was held. Even rings need none.
        particles: [..., species], those that passed through a lane, or that are on a ring.
    """

    def __init__(self, replicas: Replicas) -> None:
        plan = replicas.plan
        sets, species = plan.tables.hop_scales.shape
        length = int(plan.lengths.max())
        self.lap = length if replicas.is_ring and not replicas.even else 1
        self.rows = np.zeros(sets)
        self.time = np.zeros((sets, replicas.count))
        self.stays = np.zeros((sets, replicas.count, species, 0 if replicas.even else length))
        self.particles = replicas.species_counts()
        self.checkpoints = Checkpoints(sets, replicas.count, self.lap, own_means=replicas.drawn)
        self._plan = plan
        self._drawn = replicas.drawn
        self._weights = replicas.weights
        self._crossings = replicas.crossings()
        self._clock_size = _clock_sizes(replicas)
        self._origin = np.zeros((sets, replicas.count, 1))

    def run_epoch(self, replicas: Replicas, rows: int, counts: np.ndarray) -> Iterator[None]:
        """Advance all the replicas, and add up the sets where `counts` is true. It yields after each segment."""
        state, sets = replicas.state, replicas.sets
        wants_profile = bool(counts.any()) and not replicas.even
        self.checkpoints.make_room(rows)
        for stretch in stretches(state, rows, self.checkpoints.interval):
            self._origin[sets] += replicas.by_set(state.restart_clock())
            before = _clock(replicas)
            segment = state.advance(stretch.rows, stretch.checkpoints, profile=wants_profile)
            if segment.checkpoint_times is not None:
                self.checkpoints.add(sets, self._origin[sets] + replicas.by_set(segment.checkpoint_times))
            if counts.any():
                elapsed = (_clock(replicas) - before).double().sum(1)
                self.time[sets[counts]] += replicas.by_set(elapsed)[counts]
            self._add_profile(replicas, segment, counts)
            yield
        self.rows[sets[counts]] += rows

    def _add_profile(self, replicas: Replicas, segment: Segment, counts: np.ndarray) -> None:
        sets = replicas.sets[counts]
        if segment.stays is not None:
            self.stays[sets] += replicas.by_set(segment.stays)[counts]
        if segment.column_sums is not None:
            inside = np.arange(self.stays.shape[-1]) < replicas.plan.lengths[sets, None, None, None]
            self.stays[sets] += np.diff(replicas.by_set(segment.column_sums)[counts]) * inside
        if segment.particle_counts is not None:
            self.particles[sets] += replicas.by_set(segment.particle_counts)[counts]

    def _durations(self, sets: np.ndarray) -> np.ndarray:
        """[sets, replicas], the ticks that the measured rows took."""
        return self.time[sets] / self._clock_size[sets, None]

    def _per_tick(self, amounts: np.ndarray, sets: np.ndarray) -> Estimate:
        """For amounts [sets, replicas, ...]. Rings that draw their species each have a rate of their own."""
        durations = np.expand_dims(self._durations(sets), tuple(range(2, amounts.ndim)))
        return mean(amounts / durations, self._weights[sets]) if self._drawn else ratio(amounts, durations)

    def current(self, sets: np.ndarray) -> Estimate:
        rows = np.broadcast_to(self.rows[sets, None], self.time[sets].shape)
        return self._per_tick(rows, sets).scaled(self._crossings[sets] * self._plan.ticks[sets])

    def fluctuations(self, sets: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, Estimate]:
        """From batches of rows: the current's relative error that a longer run would shrink, and its variance."""
        rows = self.rows[sets, None]
        durations = self._durations(sets)
        rates = rows / (durations if self._drawn else durations.mean(1, keepdims=True))
        row_variances = self.checkpoints.variances(sets, memory)
        noise_in_time = np.sqrt((row_variances * rates**2 / rows).mean(1).clip(0) / durations.shape[1])
        variance = mean(row_variances * rates**3, self._weights[sets])
        return noise_in_time, variance.scaled(self._crossings[sets] ** 2 * self._plan.ticks[sets])

    def profiles(self, sets: np.ndarray) -> dict[str, Estimate]:
        def share_of_time(stays: np.ndarray) -> Estimate:
            found = self._per_tick(stays, sets)
            # Where hops are nearly certain, a cell may have seen no failure. Then its error is that of missing one.
            one_tick = np.expand_dims(1 / self._durations(sets).sum(1), tuple(range(1, found.error.ndim)))
            return found._replace(error=np.where(found.error > 0, np.hypot(found.error, one_tick), 0))

        return {"density": share_of_time(self.stays[sets].sum(2)), "species_density": share_of_time(self.stays[sets])}

    def travel_times(self, sets: np.ndarray, memory: np.ndarray) -> dict[str, Estimate]:
        plan = self._plan
        particles = self.particles[sets] * self._weights[sets, :, None]
        if isinstance(plan.model, TASEP):
            in_last_cell = 0 if plan.model.continuous else 1
            spent = self.stays[sets].sum(-1) / plan.ticks[sets, None, None] + in_last_cell * particles
            unseen = unseen_delay(plan.model, plan.members[sets], particles.sum((1, 2)), memory) / plan.ticks[sets]
        else:
            laps = self.rows[sets] / plan.lengths[sets]
            spent = (self._durations(sets) / (laps * plan.ticks[sets])[:, None])[..., None] * particles
            unseen = np.zeros(len(sets))
        return {
            "travel_time": ratio(spent.sum(-1), particles.sum(-1)).missing(unseen),
            "species_travel_time": ratio(spent, particles).missing(unseen[:, None]),
        }


def _goes_by_holes(replicas: Replicas) -> np.ndarray:
    """[the plan's sets]. Where particles outnumber holes, it is the holes that move freely and keep the best time."""
    tables = replicas.plan.tables
    return (tables.widths > tables.holes) & replicas.even


def _clock_sizes(replicas: Replicas) -> np.ndarray:
    tables = replicas.plan.tables
    if not replicas.is_ring:
        return np.ones_like(tables.widths)
    return np.where(_goes_by_holes(replicas), tables.holes, tables.widths)


def _clock(replicas: Replicas) -> torch.Tensor:
    """[lattices, ...], zeros and the times whose mean is the clock: a lane's exit, a ring's particles or holes."""
    state, tables = replicas.state, replicas.plan.tables

    def by_lattice(values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values[state.lattices.sets, None]).to(state.last_row.device)

    if not replicas.is_ring:
        return state.last_row.gather(1, by_lattice(tables.widths).long() - 1)
    is_particle, is_hole = state.used()
    if not replicas.even:
        return state.last_row * is_particle
    by_holes = by_lattice(_goes_by_holes(replicas))
    return torch.cat([state.last_row * (is_particle & ~by_holes), state.history * (is_hole & by_holes)], 1)
