"""Independent copies of each set of parameters, and how their runs are cut into segments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from ...models import Model, Ring
from ..plan import Plan
from ..records import Lattices
from ..state import LatticeState

REPLICAS = 32
# These cost no burn-in, and have no batches to give a second error. With fewer, that error is now and then far too low.
REPLICAS_OF_AN_EVEN_RING = 64

# Rounding to ticks this fine moves a mean wait by 4e-8 of itself, and leaves room for rates that are far apart.
_FINEST_WAIT = 2**10
_HOPS_IN_A_SEGMENT = 2**25  # of one lattice, which keeps progress and Ctrl-C prompt on a GPU too

# What a generator on the host is for. Each is part of its seed.
START, FUTURES, WAITS, SPECIES = range(4)


def plan_of(model: Model, members: np.ndarray, seed: int) -> Plan:
    return Plan(model, members, seed, _FINEST_WAIT)


@dataclass(frozen=True)
class Replicas:
    """Lattices in the order [sets, replicas].

    Attributes:
        weights: [sets, replicas]. They differ only among rings whose species are drawn.
        even: Whether these are rings whose sites are all alike.
        drawn: Whether these are rings that differ in their species, and so in their currents.
    """

    state: LatticeState
    weights: np.ndarray
    even: bool
    drawn: bool

    @property
    def plan(self) -> Plan:
        return self.state.plan

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    @property
    def sets(self) -> np.ndarray:
        """Their rows in the plan."""
        return self.state.lattices.sets[:: self.count]

    @property
    def is_ring(self) -> bool:
        return isinstance(self.plan.model, Ring)

    def only(self, kept: np.ndarray) -> "Replicas":
        """The sets where `kept` is true."""
        state = self.state.take(np.flatnonzero(kept.repeat(self.count)))
        return replace(self, state=state, weights=self.weights[kept])

    def first(self, count: int) -> "Replicas":
        """So many of each set."""
        state = self.state.take(np.flatnonzero(np.arange(self.weights.size) % self.count < count))
        return replace(self, state=state, weights=self.weights[:, :count])

    def by_set(self, values: torch.Tensor) -> np.ndarray:
        """[lattices, ...] as [sets, replicas, ...]. Averages are taken on the CPU, so that every device agrees."""
        return values.cpu().numpy().reshape(*self.weights.shape, *values.shape[1:])

    def species_counts(self) -> np.ndarray:
        """[sets, replicas, species], the particles of each ring. Zeros for a lane."""
        particles = self.plan.tables.widths[self.sets, None]
        return count_species(self.by_set(self.state.species), particles, self.plan.model.hop.shape[-1])

    def crossings(self) -> np.ndarray:
        """[sets], how many particles pass a site in each row."""
        return (self.plan.tables.widths / self.plan.lengths)[self.sets]


def count_species(species: np.ndarray, particles: np.ndarray, kinds: int) -> np.ndarray:
    """[..., kinds], among each ring's first `particles` [...] of species [..., the most particles]."""
    exists = np.arange(species.shape[-1]) < particles[..., None]
    return np.stack([((species == k) & exists).sum(-1) for k in range(kinds)], -1).astype(float)


def numbered(first: np.ndarray, replicas: int) -> Lattices:
    """The replicas of each set of a plan, with consecutive numbers from its `first`, which key their random streams."""
    numbers = (first[:, None] + np.arange(replicas)).ravel() % 2**32
    return Lattices(numbers, np.arange(len(first)).repeat(replicas))


class Stretch(NamedTuple):
    rows: int
    checkpoints: int  # the times to record, at even intervals up to its end


def stretches(state: LatticeState, rows: int, interval: int) -> Iterator[Stretch]:
    """Cut rows into segments that are short and cannot overflow, with a checkpoint after each `interval` of them."""
    plan = state.plan
    done = 0
    while done < rows:
        longest = min(max(_HOPS_IN_A_SEGMENT // int(plan.tables.widths.max()), 1), plan.most_rows(state.latest_time()))
        to_next_checkpoint = interval - done % interval
        if longest < to_next_checkpoint:
            stretch = Stretch(longest, checkpoints=0)
        elif to_next_checkpoint < interval:
            stretch = Stretch(to_next_checkpoint, checkpoints=1)
        else:
            checkpoints = min(longest, rows - done) // interval
            stretch = Stretch(checkpoints * interval, checkpoints)
        yield stretch
        done += stretch.rows


def run_on(state: LatticeState, rows: int) -> Iterator[torch.Tensor]:
    """Advance without recording. Before each segment the clock restarts, and this yields by how much, [lattices, 1]."""
    for stretch in stretches(state, rows, rows):
        yield state.restart_clock()
        state.advance(stretch.rows)
