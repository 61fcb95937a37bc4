"""Measure a batch in groups of members that run side by side, each small enough to fit in memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from ....core.devices import in_parts, scaled_to
from ....core.progress import Bar
from ...averages import Averages, exact_profiles
from ...engine import Forgetting, Goal
from ...stationary.epochs import not_forgotten
from ...stationary.quenched_disorder import Draws, QuenchedRing
from ...stationary.strata import RINGS_IN_A_BLOCK
from ..state import LatticeState
from .ensemble import run_replicas
from .forgetting import forgetting_of
from .open import COUPLED_REPLICAS, OpenReplicas
from .replicas import Group, Replicas, numbered, plan_of

if TYPE_CHECKING:
    from ..geometry import Geometry

_NUMBERS_AT_ONCE = {"cpu": 2**23, "cuda": 2**28}  # a larger group shares the overhead of an epoch, and takes memory
_MEMBERS_APART = (
    0x9E3779B1  # in their drawn rings' numbers. It is 2³² over the golden ratio, which spreads them evenly.
)

# A rough count of what a replica holds at the peak of an epoch.
_BYTES_PER_NUMBER = 16  # in float64 or int64, and as much again for temporaries
_COPIES_OF_STAYS = 3
_EXTRA_COLUMNS = 2  # beside the sites: the entry, and the count of particles
_NUMBERS_FOR_CHECKPOINTS = 256


def measure(
    geometry: "Geometry", members: np.ndarray, goal: Goal, seed: int, device: torch.device, bar: Bar
) -> Iterator[tuple[np.ndarray, Averages]]:
    """Groups of these members, with their averages."""
    groups = [part for group in geometry.groups(members) for part in _split_to_fit(geometry, group, device)]
    for group in groups:  # a hopeless member is refused before any other has run
        group.kind.refuse_hopeless(geometry, group.members, goal.most_rows)

    for group in groups:
        if geometry.has_quenched_disorder:
            averages = _average_over_draws(geometry, group, goal, seed, device, bar)
        else:
            averages = run_replicas(start_replicas(geometry, group, group.kind.usual_count, seed, device), goal, bar)
        if group.kind.is_homogeneous:
            averages.estimates |= exact_profiles(geometry.model, group.members)
        if not geometry.has_quenched_disorder:  # then every particle crosses every bond, in its turn
            current = averages.estimates["current"].take((slice(None), None))
            shares = geometry.model.species_shares(group.members)
            averages.put_estimates(np.arange(len(shares)), {"species_current": current.scaled(shares)})
        yield group.members, averages


def forgetting(
    geometry: "Geometry", members: np.ndarray, goal: Goal, seed: int, device: torch.device, bar: Bar
) -> Forgetting:
    """Of open lattices."""
    at_once = sets_at_once(geometry, OpenReplicas, device) * OpenReplicas.usual_count // COUPLED_REPLICAS
    groups = [Group(OpenReplicas, part) for part in in_parts(members, at_once)]
    parts = []
    for group in groups:
        parts.append(
            forgetting_of(start_replicas(geometry, group, COUPLED_REPLICAS, seed, device), goal.most_rows, bar)
        )
        if np.isinf(parts[-1].rows).any():
            raise not_forgotten(goal.most_rows)
    return Forgetting(*map(np.concatenate, zip(*parts, strict=True)))


def start_replicas(geometry: "Geometry", group: Group, count: int, seed: int, device: torch.device) -> Replicas:
    kind, members = group
    lattices = numbered(members * kind.numbers_apart, count, device)
    state = LatticeState.start(plan_of(geometry, members, seed), lattices)
    return kind(state, weights=np.ones((len(members), count)))


def drawn_replicas(geometry: "Geometry", group: Group, draws: Draws, seed: int, device: torch.device) -> Replicas:
    """For a group of one member. Each block of rings is a set."""
    member = int(group.members[0])
    lattices = numbered(member * _MEMBERS_APART + draws.turns * RINGS_IN_A_BLOCK, RINGS_IN_A_BLOCK, device)
    plan = plan_of(geometry, np.full(len(draws.turns), member), seed)
    state = LatticeState.of_species(plan, lattices, np.concatenate(draws.species).astype(np.int32))
    return group.kind(state, draws.weights)


def _average_over_draws(
    geometry: "Geometry", group: Group, goal: Goal, seed: int, device: torch.device, bar: Bar
) -> Averages:
    member = int(group.members[0])

    def measure_blocks(draws: Draws, block_goal: Goal, wants_variance: bool) -> Averages:
        return run_replicas(drawn_replicas(geometry, group, draws, seed, device), block_goal, bar, wants_variance)

    ring = QuenchedRing(geometry.model, member, seed, measure_blocks, takes_reciprocals=True)
    return ring.measure(goal, sets_at_once(geometry, group.kind, device))


def _split_to_fit(geometry: "Geometry", group: Group, device: torch.device) -> list[Group]:
    """A member with quenched disorder runs alone, since it needs many sets of replicas."""
    kind, members = group
    size = 1 if geometry.has_quenched_disorder else sets_at_once(geometry, kind, device)
    return [Group(kind, part) for part in in_parts(members, size)]


def bytes_needed(geometry: "Geometry", device: torch.device) -> int:
    """The memory that the largest group of the model's batch could take."""
    members = np.arange(geometry.model.member_count)
    kind = max((group.kind for group in geometry.groups(members)), key=lambda kind: kind.usual_count)
    sets = sets_at_once(geometry, kind, device)
    if not geometry.has_quenched_disorder:
        sets = min(sets, len(members))
    return sets * _numbers_in_a_set(geometry, kind) * _BYTES_PER_NUMBER


def sets_at_once(geometry: "Geometry", kind: type[Replicas], device: torch.device) -> int:
    return max(scaled_to(device, _NUMBERS_AT_ONCE) // _numbers_in_a_set(geometry, kind), 1)


def _numbers_in_a_set(geometry: "Geometry", kind: type[Replicas]) -> int:
    """For all its replicas: copies of their times, of their sums for each species, and of their checkpoints."""
    model = geometry.model
    replicas = RINGS_IN_A_BLOCK if geometry.has_quenched_disorder else kind.usual_count
    in_a_column = _COPIES_OF_STAYS * model.species_count + kind.frontier_copies
    return replicas * ((model.longest_length + _EXTRA_COLUMNS) * in_a_column + _NUMBERS_FOR_CHECKPOINTS)
