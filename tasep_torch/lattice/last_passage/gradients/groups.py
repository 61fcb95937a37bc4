"""Find the gradients of a batch, in groups of members that ran for the same rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from ....core.devices import in_parts
from ....core.progress import Bar
from ...averages import Averages, Weights
from ...engine import Goal, Span, Spans
from ...estimates import Estimate
from ...models import Model, Ring
from ...stationary.quenched_disorder import Draws, QuenchedRing
from ..geometry import geometry_of
from ..stationary.ensemble import run_replicas
from ..stationary.groups import drawn_replicas, sets_at_once, start_replicas
from ..stationary.replicas import Group, Replicas
from ..stationary.ring import HomogeneousRingReplicas, RingReplicas
from .averages import gradient_of_run
from .recorded_run import sets_on_a_tape


class Differentiator:
    """For one model, and the seed that it was measured with."""

    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        if isinstance(model, Ring) and not model.has_site_rates:  # the walk back adds up its waits by site
            model = model.replace(site_rates=np.ones(model.longest_length))
        self._geometry = geometry_of(model)
        self._seed = seed
        self._device = device

    def gradients(
        self, members: np.ndarray, spans: Spans, weights: Weights, goal: Goal, bar: Bar
    ) -> Iterator[tuple[np.ndarray, Estimate]]:
        """As `Engine.gradients`."""
        for kind, group in self._geometry.groups(members):
            own_goal = goal
            if kind.is_homogeneous:
                # Its measurement began in the stationary state, whose own dependence on the rates is on no path.
                own_goal = replace(goal, burn_in=None)
            if self._geometry.has_quenched_disorder:
                yield from ((member, self._over_draws(member, weights, own_goal, bar)) for member in group[:, None])
            elif kind.is_homogeneous:
                yield from self._from_a_jam(group, spans.measured, weights, own_goal, bar)
            else:
                yield from self._along_same_rows(Group(kind, group), Spans(*(rows[group] for rows in spans)), weights)

    def _from_a_jam(
        self, members: np.ndarray, measured_rows: np.ndarray, weights: Weights, goal: Goal, bar: Bar
    ) -> Iterator[tuple[np.ndarray, Estimate]]:
        """For homogeneous rings. A short run finds their burn-in, and they then make as many hops as were measured."""
        lengths = self._geometry.model.flat("length", members)
        rows = measured_rows * HomogeneousRingReplicas.usual_count // RingReplicas.usual_count
        at_once = sets_at_once(self._geometry, RingReplicas, self._device)
        shortest_goal = replace(goal, precision=1, largest_errors={})
        for length in np.unique(lengths):
            for part in in_parts(members[lengths == length], at_once):
                group = Group(RingReplicas, part)
                shortest = run_replicas(self._start(group), shortest_goal, bar, wants_variance=False)
                in_whole_laps = np.maximum(rows[part] // length * length, shortest.rows)
                yield from self._along_same_rows(group, Spans(shortest.burn_in, in_whole_laps), weights)

    def _along_same_rows(self, group: Group, spans: Spans, weights: Weights) -> Iterator[tuple[np.ndarray, Estimate]]:
        """`spans` are those of the group."""
        for span, places in self._runs(group, spans, group.kind.usual_count):
            members = group.members[places]
            yield members, gradient_of_run(self._start(Group(group.kind, members)), span, _of(weights, members))

    def _over_draws(self, member: np.ndarray, weights: Weights, goal: Goal, bar: Bar) -> Estimate:
        """The gradient is averaged over the draws like any other quantity."""
        geometry = self._geometry

        def start(draws: Draws) -> Replicas:
            return drawn_replicas(geometry, Group(RingReplicas, member), draws, self._seed, self._device)

        def measure_blocks(draws: Draws, block_goal: Goal, _: bool) -> Averages:
            found = run_replicas(start(draws), block_goal, bar, wants_variance=False)
            blocks = Group(RingReplicas, member.repeat(len(draws.turns)))
            species, sites = found.estimates["species_density"].value.shape[1:]
            gradient = Estimate.zeros((len(draws.turns), species, 1 + sites))
            for span, places in self._runs(blocks, Spans(found.burn_in, found.rows), draws.weights.shape[1]):
                replicas = start(Draws(*(field[places] for field in draws)))
                gradient.put(places, gradient_of_run(replicas, span, _of(weights, blocks.members[places])))
            found.estimates["gradient"] = gradient
            return found

        ring = QuenchedRing(geometry.model, int(member[0]), self._seed, measure_blocks, takes_reciprocals=True)
        return ring.measure(goal, sets_at_once(geometry, RingReplicas, self._device)).estimates["gradient"]

    def _start(self, group: Group) -> Replicas:
        return start_replicas(self._geometry, group, group.kind.usual_count, self._seed, self._device)

    def _runs(self, group: Group, spans: Spans, replicas: int) -> Iterator[tuple[Span, np.ndarray]]:
        """The places in the group that can run side by side. They are so few that their tapes fit, if that can be."""
        widths = self._geometry.model.hops_in_a_row(group.members)
        most = sets_at_once(self._geometry, group.kind, self._device)
        distinct, kinds = np.unique(np.stack(spans, 1), axis=0, return_inverse=True)
        for kind, rows in enumerate(distinct.tolist()):
            places = np.flatnonzero(kinds.ravel() == kind)
            that_fit = sets_on_a_tape(sum(rows), replicas, int(widths[places].max()), self._device)
            for part in in_parts(places[widths[places].argsort(kind="stable")], min(that_fit, most)):
                yield Span(*rows), part


def _of(weights: Weights, members: np.ndarray) -> Weights:
    return {quantity: values[members] for quantity, values in weights.items()}
