"""The warm-up of t-preconditioned Crank-Nicolson, in rounds that each tune the step size and refit the map.

Chains go only where their map suits the target, and the map is learnt from where they have been. So that this does not
close them in, they start hot, the fit favours the tails, and the early rounds change coordinates in turn. Once they
have stopped spreading they are cooled, and the map is matched to the target's energies, if that makes it better.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

import torch

from ..core.random import Random
from .base import Target
from .chains import Chains, take, without_strays
from .energy_matching import matched
from .pcn import LEAST_JUMP_SHARE, MOST_CURVED_AXES, PCN, favouring_tails
from .pcn_second_map import reach_tails
from .straightening import Straightening
from .transport_map import TriangularMap
from .watch import Watch

_STEPS_PER_ROUND = 20
_STEPS_PER_TUNING = 5  # the step size is tuned, and the points are kept for the map, this often
_TARGET_ACCEPTANCE = 0.3
_LARGEST_STEP_SIZE = 0.6  # where longer ones would be accepted, jumps are too, and the tails need short ones
_RETUNE_ROUNDS = (1, 5, 9)  # the target follows the chains in these, and once more after they have cooled
_FORGETTING_DIVISOR = 5  # each round drops the oldest fifth of the history, as the chains are still spreading

# Chains creep outward along a ridge far more slowly than they fall back, so they start too wide, by being hot.
_HOT_TEMPERATURE = 1.6
_AFFINE_ROUNDS = 2  # until then the points are too few to show a curve
_RESTART_ROUNDS = 6  # strays are moved in these, and once more after the chains have cooled
_ALTERNATING_ROUNDS = 10  # after these, one straightening is chosen, and kept
_POINTS_TO_CHOOSE_BY = 4096
# In nats for each point. Logarithms can fit the points that were seen, and yet hide a long, bent tail towards zero.
_LOGARITHMS_HANDICAP = 1.0
# The chains stay hot while some sd grows by this factor over so many rounds. Chance alone seldom gives as much.
_SPREADING = 1.15
_ROUNDS_TO_SPREAD = 3
_FEWEST_SPREADING_ROUNDS = 5  # unless a matched map will carry the chains further
_MOST_SPREADING_ROUNDS = 20

_COLD_ROUNDS = 8  # by then the history has forgotten the heat
_COOLING_ROUNDS = 5  # without the jumps of a matched map

# In fewer dimensions the points alone fix the map, and in more it has too many coefficients for a batch of energies.
_DIMENSIONS_TO_MATCH = range(20, 100)
_STEPS_PER_SHORT_ROUND = 10  # a map that will be matched needs fewer points
# In nats for each point.
_FLATTERY = 0.3  # of a map that was fitted to where the same chains were a few steps ago
_GAIN_TO_MATCH_AGAIN = 0.25

# The share of steps that are jumps is their acceptance, up to a limit.
_MOST_JUMP_SHARE = 0.5
_PROPOSALS_PER_JUMP = 4  # they are evaluated as one batch
_MOST_ADDED_COMPONENTS = 8

SomeTarget = TypeVar("SomeTarget", bound=Target)


class WarmedUp(NamedTuple, Generic[SomeTarget]):
    kernel: PCN
    target: SomeTarget
    points: torch.Tensor  # [dimensions, chains], to start from. Many are in the tails, to show if a chain sticks there.


def warm_up(
    kernel: PCN,
    target: SomeTarget,
    points: torch.Tensor,
    random: Random,
    watch: Watch,
    retune: Callable[[SomeTarget, torch.Tensor], SomeTarget] | None = None,
) -> WarmedUp[SomeTarget]:
    """Spread the chains over the target from these points.

    A target that is only accurate near the points it was made for can follow the chains: in a few rounds, it is
    replaced by `retune(target, points)`.
    """
    chains = watch.over(target).evaluate(points)
    rounds = _Rounds(kernel, target, chains, random, watch, retune, may_be_matched=len(points) in _DIMENSIONS_TO_MATCH)
    rounds.spread()
    rounds.cool()
    kernel, chains = reach_tails(rounds.with_jumps_tuned(), watch.over(rounds.target), rounds.chains, random, watch)
    starts = chains.points[:, random.choice(favouring_tails(chains.points), points.shape[1])]
    return WarmedUp(kernel, rounds.target, starts)


@dataclass
class _Rounds(Generic[SomeTarget]):
    """What the rounds hand on to each other."""

    kernel: PCN
    target: SomeTarget
    chains: Chains
    random: Random
    watch: Watch
    retune: Callable[[SomeTarget, torch.Tensor], SomeTarget] | None
    may_be_matched: bool
    sds: list[torch.Tensor] = field(default_factory=list)  # [dimensions], of each round's points

    def spread(self) -> None:
        """Logarithms let the chains reach large values, and straightened coordinates let them reach zero."""
        self.kernel = replace(self.kernel, temperature=_HOT_TEMPERATURE)
        for round_ in range(_ALTERNATING_ROUNDS):
            visited = self._walk(moves_strays=round_ < _RESTART_ROUNDS, retunes=round_ in _RETUNE_ROUNDS)
            logarithmic, straightest = self._transport.straightening.extremes(visited.std(1))
            curved_axes = 0 if round_ < _AFFINE_ROUNDS else MOST_CURVED_AXES
            self.kernel = self.kernel.refitted(visited, logarithmic if round_ % 2 else straightest, curved_axes)

        visited = self._walk()
        straightening = self._best_straightening(visited)
        # The ends of a thin ridge are far from normal under any map, and only a fit that favours them keeps them.
        self.may_be_matched &= not straightening.follows_ridge
        fewest_rounds = _ROUNDS_TO_SPREAD if self.may_be_matched else _FEWEST_SPREADING_ROUNDS
        for round_ in range(_MOST_SPREADING_ROUNDS):
            self.kernel = self.kernel.refitted(visited, straightening, MOST_CURVED_AXES)
            if round_ >= fewest_rounds and (self.sds[-1] < _SPREADING * self.sds[-1 - _ROUNDS_TO_SPREAD]).all():
                break
            visited = self._walk()

    def cool(self) -> None:
        self.kernel = replace(self.kernel, temperature=1.0)
        visited = self._walk()
        if self.may_be_matched:
            self._match(visited)
            self.may_be_matched = self._transport.is_matched
        if self._transport.is_matched:
            self._settle_by_matching(visited)
        else:
            self._settle_by_refitting(visited)

    def _settle_by_matching(self, visited: torch.Tensor) -> None:
        for round_ in range(1, _COLD_ROUNDS):
            self.kernel = self.kernel.remembering(visited)
            has_just_cooled = round_ == 1
            visited = self._walk(moves_strays=has_just_cooled, retunes=has_just_cooled)
            if not self._match(visited) > _GAIN_TO_MATCH_AGAIN:
                break
        self.kernel = self.kernel.adapt(visited, self.random)

    def _settle_by_refitting(self, visited: torch.Tensor) -> None:
        for round_ in range(1, _COLD_ROUNDS):
            self.kernel = self.kernel.adapt(visited, self.random)
            has_just_cooled = round_ == _COOLING_ROUNDS
            visited = self._walk(moves_strays=has_just_cooled, retunes=has_just_cooled)
        self.kernel = self.kernel.adapt(visited, self.random)

    def with_jumps_tuned(self) -> PCN:
        """With their proposal fitted to the whole history, and as many of them as its acceptance deserves."""
        history = self.kernel.history
        weights = favouring_tails(history)
        proposal = self.kernel.proposal
        added = min(proposal.room_for_components(len(weights)), _MOST_ADDED_COMPONENTS)
        if added > 0:
            proposal = proposal.with_components_at(history[:, self.random.choice(weights, added)])
        kernel = replace(self.kernel, proposal=proposal.with_mixture_fitted(history, weights).with_best_tails(history))
        _, info = kernel.jump_step(self._watched, kernel.state_at(self.chains), self.random)
        acceptance = float(info.accepted.double().mean())
        if acceptance < LEAST_JUMP_SHARE:
            return replace(kernel, jump_share=LEAST_JUMP_SHARE, proposals_per_jump=1)
        return replace(kernel, jump_share=min(acceptance, _MOST_JUMP_SHARE), proposals_per_jump=_PROPOSALS_PER_JUMP)

    @property
    def _transport(self) -> TriangularMap:
        return self.kernel.proposal.transport

    @property
    def _watched(self) -> Target:
        return self.watch.over(self.target)

    def _walk(self, moves_strays: bool = False, retunes: bool = False) -> torch.Tensor:
        """One round. It gives points that the chains visited, [dimensions, points], and makes room for them."""
        visited = self._tune_step_size()
        self.sds.append(visited.std(1))
        self.watch.note(f"warm-up round {len(self.sds)}", self.chains.points)
        if moves_strays:
            self.chains = take(self.chains, without_strays(self.chains, self.random))
        if self.retune and retunes:
            self.target = self.retune(self.target, self.chains.points)
            self.chains = self._watched.evaluate(self.chains.points)
        forgotten = self.kernel.history.shape[1] // _FORGETTING_DIVISOR
        self.kernel = replace(self.kernel, history=self.kernel.history[:, forgotten:])
        return visited

    def _tune_step_size(self) -> torch.Tensor:
        """Jumps say nothing about the step size, so their acceptance is passed over."""
        kernel = self.kernel
        state = kernel.state_at(self.chains)
        acceptance = self.chains.energy.new_tensor(_TARGET_ACCEPTANCE)
        steps = _STEPS_PER_SHORT_ROUND if self.may_be_matched else _STEPS_PER_ROUND
        visited = []
        for step in range(1, steps + 1):
            if kernel.jumps_next(self.random):
                state, _ = kernel.jump_step(self._watched, state, self.random)
            else:
                state, info = kernel.crank_nicolson_step(self._watched, state, self.random)
                acceptance = info.accepted.double().mean()
            if step % _STEPS_PER_TUNING == 0:
                step_size = kernel.step_size * (1 - _TARGET_ACCEPTANCE + float(acceptance))
                kernel = replace(kernel, step_size=min(step_size, _LARGEST_STEP_SIZE))
                visited.append(state.chains.points)
        self.kernel = kernel
        self.chains = state.chains
        return torch.cat(visited, 1)

    def _best_straightening(self, visited: torch.Tensor) -> Straightening:
        straightening = self._transport.straightening
        points = torch.cat([self.kernel.history, visited], 1)[:, -_POINTS_TO_CHOOSE_BY:]
        weights = favouring_tails(points)

        def misfit(option: Straightening) -> float:
            handicap = 0 if option.steps else _LOGARITHMS_HANDICAP
            transport = TriangularMap.fit(points, weights, option, MOST_CURVED_AXES)
            return transport.misfit(points, weights) + handicap - option.head_start

        logarithmic, straightest = straightening.extremes(visited.std(1))
        options = [straightest, logarithmic, *straightening.options_for_rates(visited.std(1))]
        return min([*options, *straightening.options_along_ridges(points)], key=misfit)

    def _match(self, visited: torch.Tensor) -> float:
        """Take a matched map unless it fits these points worse, which neither map has seen. It gives the gain."""
        history = self.kernel.history
        refined = matched(self._transport, self._watched, history, favouring_tails(history), self.random)
        weights = favouring_tails(visited)
        gain = self._transport.misfit(visited, weights) - refined.misfit(visited, weights)
        if gain > -_FLATTERY:
            proposal = self.kernel.proposal.with_map(refined)
            self.kernel = replace(
                self.kernel, proposal=proposal, jump_share=_MOST_JUMP_SHARE, proposals_per_jump=_PROPOSALS_PER_JUMP
            )
        return gain
