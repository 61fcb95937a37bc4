"""The averages that follow from the tallies of some sets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ....core.devices import from_host
from ...averages import Estimates
from ...estimates import Estimate, mean, ratio, with_dimensions
from ...models import Model
from ...ordered_sums import ordered_sum
from ..rates import is_ring, reaches
from .controls import controlled_ratio
from .meters import Flow, Meter, residence_of
from .starts import is_homogeneous, keeps_its_particles

_MISSED_LOOKS = 3  # with so many expected, one run in twenty sees none


@dataclass
class Tallies:
    """What some sets have seen since burn-in.

    A replica is one lattice, or several whose tallies have been added up.

    Attributes:
        sets: Among the meter's.
        rows: [sets], that the lattices of one replica have measured together.
        stays: int64, [sets, replicas, species + 1, sites], as in `Records`.
        moves: int64, [sets, replicas, kinds].
        flows: int64, [sets, replicas, sites], or None.
        weights: [sets, replicas], of rings that drew their species, and else None.
    """

    model: Model
    meter: Meter
    sets: np.ndarray
    rows: np.ndarray
    stays: torch.Tensor
    moves: torch.Tensor
    flows: torch.Tensor | None
    weights: torch.Tensor | None

    @cached_property
    def members(self) -> np.ndarray:
        return self.meter.stepper.members[self.sets]

    @cached_property
    def flow(self) -> Flow:
        return self.meter.flow(self.sets, self.moves, self.stays, self.rows)

    @cached_property
    def _durations(self) -> torch.Tensor:
        """[sets, replicas]"""
        return self._on_device(self.rows * self.meter.time_in_a_row[self.sets])[:, None].expand(self.moves.shape[:2])

    def _on_device(self, values: np.ndarray) -> torch.Tensor:
        return from_host(values, self.moves.device)

    def _per_time(self, amounts: torch.Tensor) -> Estimate:
        """For amounts [sets, replicas, ...]."""
        if self.weights is not None:
            return mean(amounts / with_dimensions(self._durations, amounts.ndim), self.weights)
        return controlled_ratio(amounts, self._durations, self.flow.excesses)

    def currents(self) -> Estimates:
        rates = self._per_time(torch.cat([_with_total(self.flow.by_species), self.flow.traffic[..., None]], 2))
        return {
            "species_current": rates.take(np.s_[:, :-2]),
            "current": rates.take(np.s_[:, -2]),
            "traffic": rates.take(np.s_[:, -1]),
        }

    def profiles(self) -> Estimates:
        """With the travel times."""
        species = self.model.species_count
        _, replicas, _, sites = self.stays.shape
        looks = self.rows * self.meter.looks_in_a_row[self.sets]
        total = [self.stays[:, :, :species].sum(2, keepdim=True)] if species > 1 else []
        stays = torch.cat([self.stays[:, :, :species], *total, self.stays[:, :, species:]], 2)
        weights = torch.ones_like(self._durations) if self.weights is None else self.weights
        shares = mean(self._over_sites(stays), weights).scaled(1 / looks[:, None, None])
        missed = _MISSED_LOOKS / (looks * replicas)[:, None, None] * self._can_vary(stays.shape[2], sites)
        shares = shares._replace(error=np.hypot(shares.error, missed))

        found = self._travel_times()
        found["species_density"] = self._allowing_for_long_stays(shares.take(np.s_[:, :species]))
        found["density"] = shares.take(np.s_[:, -2])
        found["blocked"] = shares.take(np.s_[:, -1])
        if self.flows is not None:
            flows = self._per_time(self._over_sites(self.flows))
            found["current_profile"] = flows.allowing_for(np.ones(1))
        return found

    def _allowing_for_long_stays(self, by_species: Estimate) -> Estimate:
        """A rare species may owe much of its density to the rarer times that it queues behind a slow particle."""
        model, members = self.model, self.members
        if model.species_count == 1:
            return by_species
        moves = model.move_rates(members)
        hops = np.minimum(model.hop_rates(members).min(2), model.last_hop_rates(members))
        slowest = (hops + moves.detach).min(1, where=model.species_shares(members) > 0, initial=np.inf)
        whole_time = self.rows * self.meter.time_in_a_row[self.sets] * self.stays.shape[1]
        can_queue = ~(is_homogeneous(model, members) & keeps_its_particles(model, members))
        one_stay = can_queue / (slowest * whole_time)
        return by_species._replace(error=np.hypot(by_species.error, one_stay[:, None, None]))

    def _over_sites(self, counts: torch.Tensor) -> torch.Tensor:
        """In float64, and on homogeneous rings the mean of all the sites."""
        values = counts.double()
        is_alike = is_homogeneous(self.model, self.members)
        if is_alike.any():
            chosen = self._on_device(is_alike)
            values[chosen] = counts[chosen].sum(-1, keepdim=True).double() * (1 / counts.shape[-1])
        return values

    def _can_vary(self, rows: int, sites: int) -> np.ndarray:
        """[sets, rows, sites], false where a density or `blocked`, which is the last row, is known exactly."""
        model, members = self.model, self.members
        can_vary = np.ones((len(members), rows, sites), bool)
        can_vary[:, :-1] = ~(is_homogeneous(model, members) & keeps_its_particles(model, members))[:, None, None]
        if not is_ring(model):
            can_vary[:, -1] = np.arange(sites) < sites - reaches(model, members)[:, None]
        return can_vary

    def _travel_times(self) -> Estimates:
        """By Little's law: the time that particles spent on the lattices, over how many came or made a lap."""
        passages = _with_total(self.flow.by_species if is_ring(self.model) else self.flow.arrivals)
        with np.errstate(divide="ignore", invalid="ignore"):  # a species may never come, or never get round
            times = ratio(_with_total(residence_of(self.meter, self.sets, self.stays)), passages)
        times = _of_a_lap(times) if is_ring(self.model) else times._replace(value=times.value + self.meter.exit_delay)
        return {"travel_time": times.take(np.s_[:, -1]), "species_travel_time": times.take(np.s_[:, :-1])}


def lap_times(model: Model, members: np.ndarray, currents: Estimates) -> Estimates:
    """For rings that draw their species: the length over the mean speed.

    Each ring's own lap time has no mean, since some draws of particles that can go back make no headway.
    """

    def over(particles: np.ndarray, current: Estimate) -> Estimate:
        with np.errstate(divide="ignore", invalid="ignore"):
            time = particles / current.value
            return _of_a_lap(Estimate(time, time * current.error / current.value, current.weight))

    particles = model.flat("particles", members)
    return {
        "travel_time": over(particles, currents["current"]),
        "species_travel_time": over(particles[:, None] * model.species_shares(members), currents["species_current"]),
    }


def _of_a_lap(time: Estimate) -> Estimate:
    """Widen its error, so that two errors reach the time at a speed that is two errors lower. That may be for ever."""
    with np.errstate(divide="ignore", invalid="ignore"):
        share_of_speed_left = 1 - 2 * np.abs(time.error / time.value)
        error = np.abs(time.error) / share_of_speed_left.clip(min=0)
    return time._replace(error=np.where(np.isinf(time.value), np.inf, error))


def _with_total(by_species: torch.Tensor) -> torch.Tensor:
    """[sets, replicas, species + 1]"""
    return torch.cat([by_species, ordered_sum(by_species, 2)[..., None]], 2)
