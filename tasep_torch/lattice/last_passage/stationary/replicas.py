"""Independent copies of each set of parameters, and what a measurement asks of their geometry."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import torch

from ....core.devices import from_host
from ...models.ring import count_species
from ...ordered_sums import ordered_sum
from ...stationary.ensemble import Pace
from ..plan import Plan
from ..records import Lattices
from ..state import LatticeState

if TYPE_CHECKING:
    from ..geometry import Geometry

REPLICAS = 32  # more would give a steadier error, but each has a burn-in to pay for
SHORTEST_EPOCH = 64  # in rows; a shorter one could stop sooner, but each has a fixed cost

# Rounding to ticks this fine moves a mean wait by 4e-8 of itself, and leaves room for rates that are far apart.
_FINEST_WAIT = 2**10
_LATTICE_NUMBERS = 2**32  # a lattice's number is one word of a random counter
_EXACT_IN_FLOAT64 = 2.0**53


class Purpose(IntEnum):
    """What a random generator on the host is for. It is part of that generator's seed."""

    START = 0
    FUTURES = 1
    WAITS = 2


class Totals(NamedTuple):
    """What the replicas of some sets have seen since burn-in. Times are in ticks."""

    rows: np.ndarray  # [sets]
    durations: torch.Tensor  # [sets, replicas], the time that those rows took
    stays: torch.Tensor  # [sets, replicas, species, sites], the time for which each site was held
    particles: torch.Tensor  # [sets, replicas, species], those that passed through or are on a ring, weighted


class Travel(NamedTuple):
    """The numerators of the travel times, in the user's units."""

    times: torch.Tensor  # [sets, replicas, species], summed over `Totals.particles`
    unseen: np.ndarray  # [sets], by how much their sum may be off for lack of a rare event


@dataclass(frozen=True)
class Replicas(ABC):
    """Lattices in the order [sets, replicas]. There is a subclass for each geometry that has a stationary state.

    Attributes:
        weights: [sets, replicas]. They differ only under quenched disorder.
        usual_count: The replicas of each member, unless it has quenched disorder.
        numbers_apart: How far apart the lattice numbers of neighbouring members are.
        frontier_copies: How many copies of a replica's times a run may hold at once.
        is_homogeneous: Whether these are homogeneous rings, whose stationary state and profile are known exactly.
    """

    state: LatticeState
    weights: np.ndarray

    usual_count: ClassVar[int] = REPLICAS
    numbers_apart: ClassVar[int]
    frontier_copies: ClassVar[int]
    is_homogeneous: ClassVar[bool] = False

    @property
    def plan(self) -> Plan:
        return self.state.plan

    @property
    def count(self) -> int:
        """The replicas of each set."""
        return self.weights.shape[1]

    @cached_property
    def sets(self) -> np.ndarray:
        """Their indices in the plan."""
        return self.state.lattices.sets[:: self.count].cpu().numpy()

    @property
    def is_quenched(self) -> bool:
        """Whether the replicas of a set differ in their species, and so in their currents."""
        return self.plan.geometry.has_quenched_disorder

    def only(self, is_kept: np.ndarray) -> Self:
        """A copy of the sets where `is_kept` is true."""
        lattices = self._places(np.flatnonzero(is_kept), self.count)
        return replace(self, state=self.state.take(lattices), weights=self.weights[is_kept])

    def first(self, count: int) -> Self:
        """A copy of so many replicas of each set."""
        lattices = self._places(np.arange(len(self.weights)), count)
        return replace(self, state=self.state.take(lattices), weights=self.weights[:, :count])

    def originals_of(self, copies: Self) -> LatticeState:
        """A copy of the replicas that these copies were made from, as they are now."""
        return self.state.take(self._places(np.searchsorted(self.sets, copies.sets), copies.count))

    def _places(self, sets: np.ndarray, count: int) -> torch.Tensor:
        """The indices in the state of the first `count` replicas of some sets, which count among those held here."""
        return self.on_device((sets[:, None] * self.count + np.arange(count)).ravel())

    def by_set(self, values: torch.Tensor) -> torch.Tensor:
        """[lattices, ...] as [sets, replicas, ...]."""
        return values.view(*self.weights.shape, *values.shape[1:])

    def by_set_on_host(self, values: torch.Tensor) -> np.ndarray:
        return self.by_set(values).cpu().numpy()

    def on_device(self, values: np.ndarray) -> torch.Tensor:
        return from_host(values, self.state.device)

    @cached_property
    def species_counts(self) -> np.ndarray:
        """[sets, replicas, species], the particles of each ring. Zeros for an open lattice."""
        particles = self.plan.tables.widths[self.sets, None]
        return count_species(self.by_set_on_host(self.state.species), particles, self.plan.model.species_count)

    def crossings(self) -> np.ndarray:
        """[sets], how many particles pass a site in each row."""
        return (self.plan.tables.widths / self.plan.lengths)[self.sets]

    def rows_in_a_period(self) -> int:
        """The rows after which the same hops come again. Sums must cover whole periods."""
        return 1

    def pace(self) -> Pace:
        """Each epoch is a third to a half of the rows so far."""
        return Pace(self.rows_in_a_period(), SHORTEST_EPOCH, epochs_to_double=2)

    @staticmethod
    @abstractmethod
    def refuse_hopeless(geometry: "Geometry", members: np.ndarray, most_rows: int) -> None:
        """Raise the error of `fewest_rows`, as far as it can be foreseen without starting any replica."""

    @abstractmethod
    def fewest_rows(self, most_rows: int) -> np.ndarray:
        """[sets], the rows that it takes to see the rare events. Refuses more than `most_rows`."""

    @abstractmethod
    def has_species(self) -> np.ndarray:
        """[sets, species], whether any replica ever holds one of each."""

    @abstractmethod
    def held_back_copies(self) -> Self:
        """Copies of the first replicas of each set, which start elsewhere. See `coupling`."""

    @abstractmethod
    def clock_times(self) -> torch.Tensor:
        """[lattices, ...], zeros and the times whose mean is each replica's clock."""

    @abstractmethod
    def clock_shares(self) -> torch.Tensor:
        """float64, [lattices, width], the share of each time of the last row in a clock that needs no other."""

    @abstractmethod
    def clock_sizes(self) -> np.ndarray:
        """[the plan's sets], how many times make that mean."""

    @abstractmethod
    def travel(self, sets: np.ndarray, totals: Totals, correlation_rows: np.ndarray) -> Travel:
        """For these of the plan's sets."""


class Group(NamedTuple):
    """Members whose replicas can run side by side."""

    kind: type[Replicas]
    members: np.ndarray


def sum_of_ticks(ticks: torch.Tensor, dimension: int) -> torch.Tensor:
    """The `ordered_sum` of whole numbers from 0 up, in float64. While they are exact, any order gives it sooner."""
    total = ticks.sum(dimension, dtype=torch.float64)
    return total if total.max() < _EXACT_IN_FLOAT64 else ordered_sum(ticks.double(), dimension)


def plan_of(geometry: "Geometry", members: np.ndarray, seed: int) -> Plan:
    return Plan(geometry, members, seed, _FINEST_WAIT)


def numbered(first: np.ndarray, replicas: int, device: torch.device) -> Lattices:
    """The replicas of each set of a plan, with consecutive numbers from its `first`, which key their random streams."""
    numbers = from_host(first, device)[:, None] + torch.arange(replicas, device=device)
    sets = torch.arange(len(first), device=device).repeat_interleave(replicas)
    return Lattices(numbers.flatten() % _LATTICE_NUMBERS, sets)
