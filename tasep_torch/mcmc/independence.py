"""The quick sampler: Metropolis-Hastings with proposals that do not depend on the chain.

So they can be evaluated ahead, in large batches and without gradients. It needs a proposal that is close to the
target, which rounds of importance sampling find if the target is not too curved.
"""

import math
from collections import deque
from typing import NamedTuple

import torch

from ..core.devices import like
from ..core.random import Random
from .base import Chains, Target
from .student_mixture import Students, tempered

_ROUNDS = 10
_DEFENCE = 0.02  # the share of proposals from a wide distribution, which may find what the rest miss


class Pilot(NamedTuple):
    proposal: Students
    points: torch.Tensor  # resampled to follow the target, as well as the weights allow
    acceptance: float
    tail: float

    @property
    def trusted(self) -> bool:
        return self.acceptance > 0.2 and self.tail < 0.7


def learn_proposal(target: Target, proposal: Students, wide: Students, batch: int, random: Random) -> Pilot:
    count, best = max(batch, 256 * proposal.means.shape[1]), 0.0
    recent: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=3)
    for round_ in range(1, _ROUNDS + 1):
        defended = proposal.plus(wide, _DEFENCE)
        drawn = target.evaluate(defended.draw(count, random))
        log_weights = -drawn.energy - defended.log_density(drawn.points)
        # The share of proposals that a chain would accept. Unlike Kish's measure, no single weight upsets it.
        ascending = log_weights.softmax(0).sort().values
        acceptance = float(ascending @ torch.arange(2 * count - 1, 0, -2, **like(ascending))) / count
        # Hill's estimate of the weights' Pareto shape. From 0.7, part of the target is barely being reached.
        largest = log_weights.topk(3 * math.isqrt(count)).values
        tail = float((largest - largest[-1]).mean())
        weights = tempered(log_weights, 0.1)
        pilot = Pilot(defended, drawn.points[:, random.choice(weights, count)], acceptance, tail)
        settled = (tail < 0.25 and acceptance > 0.5) or (round_ > 5 and acceptance < 1.03 * best)
        if (pilot.trusted and settled) or (round_ > 2 and max(best, acceptance) < 0.03 * round_):
            break
        best = max(best, acceptance)
        recent.append((drawn.points, weights / weights.square().sum()))
        points, weights = (torch.cat(parts, -1) for parts in zip(*recent, strict=True))
        proposal = proposal.refitted(points, weights / weights.sum(), random)
    return pilot


class Independent:
    def __init__(self, target: Target, proposal: Students, batch: int) -> None:
        self.target, self.proposal, self.batch = target, proposal, batch
        self._ready: deque[tuple[Chains, torch.Tensor]] = deque()
        self._last: tuple[Chains, torch.Tensor] | None = None

    def step(self, chains: Chains, random: Random) -> Chains:
        count = len(chains.energy)
        if not self._ready:
            drawn = self.target.evaluate(self.proposal.draw(max(self.batch // count, 1) * count, random))
            excess = self._excess(drawn)
            parts = (slice(first, first + count) for first in range(0, len(excess), count))
            self._ready.extend((drawn.take(part), excess[part]) for part in parts)
        proposed, new = self._ready.popleft()
        old = self._last[1] if self._last and self._last[0] is chains else self._excess(chains)
        accepted = random.accepts(old - new)
        self._last = chains.where(accepted, proposed), torch.where(accepted, new, old)
        return self._last[0]

    def _excess(self, chains: Chains) -> torch.Tensor:
        return chains.energy + self.proposal.log_density(chains.points)

    def adapt(self, points: torch.Tensor, random: Random) -> None:
        """The proposal stays as the pilot left it."""
