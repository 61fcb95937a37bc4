"""Run chains until they agree.

The chains form superchains, each of which starts from one point. Nested R-hat (Margossian and others, 2024) sets the
variance of the superchains' means against the variance within them. It falls as the chains forget their start and
as draws pile up, however short each chain is. With 32 superchains, 1.01 is a Monte Carlo error of 0.025 sd.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch

from ..core.random import Random
from .base import Chains, Latent, Target

SUPERCHAINS = 32
HIGHEST_R_HAT = 1.01

_SNAPSHOTS = 1024


class Move(Protocol):
    def step(self, chains: Chains, random: Random) -> Chains:
        """A transition that is reversible under the target's `evaluate`."""

    def adapt(self, points: torch.Tensor, random: Random) -> None:
        """Learn from points of the run so far."""


@dataclass(frozen=True)
class Draws:
    values: torch.Tensor  # [recorded, chains, draws]
    r_hat: torch.Tensor  # [recorded]
    snapshots: Chains  # whole states from across the run, with the latent state among their extras

    @property
    def converged(self) -> bool:
        return bool((self.r_hat < HIGHEST_R_HAT).all())


def nested_r_hat(values: torch.Tensor) -> torch.Tensor:
    """For [..., chains, draws]: the higher of the values' and of their distances from the mean."""
    groups = values.reshape(*values.shape[:-2], SUPERCHAINS, -1)
    spread, mean = torch.std_mean(groups, (-2, -1), keepdim=True)
    # Without the clamp, one far draw could hide any disagreement in the variance that it adds.
    scores = ((groups - mean) / spread).clamp_(-4, 4)
    ratios = []
    for statistic in (scores, scores.abs()):
        within, means = torch.var_mean(statistic, -1)
        ratios.append(means.var(-1) / within.mean(-1))
    return (1 + torch.maximum(*ratios)).sqrt().nan_to_num(math.inf, math.inf)


def restart_strays(chains: Chains, random: Random) -> Chains:
    """In warm-up, move chains whose energy is far above the rest onto others."""
    stray = ~(chains.energy < chains.energy.median() + 3 * math.sqrt(len(chains.points)) + 8)
    return chains.where(stray, chains.take(random.choice((~stray).double(), len(stray)).clamp(max=len(stray) - 1)))


def run(
    target: Target, move: Move, starts: Chains, chains: int, random: Random, *, draws: int, thin: int, burn_in: int
) -> Iterator[Draws]:
    """Ever longer runs, from the first of `starts`. The caller stops when one is good enough."""
    state = starts.take(torch.arange(chains, device=random.device) // (chains // SUPERCHAINS))
    latent: Latent = ()
    recorded: list[torch.Tensor] = []
    snapshots: dict[int, Chains] = {}
    end = burn_in + draws
    while True:
        gap = max((end - burn_in) * chains // _SNAPSHOTS, 1)
        while len(recorded) < end:
            moved = state
            for _ in range(thin):
                moved = move.step(moved, random)
            state, latent = target.correct(state, moved, latent, random)
            recorded.append(target.record(state.points))
            if (end - len(recorded)) % gap == 0:
                snapshots[len(recorded)] = state._replace(extras=state.extras + latent)
        snapshots = {draw: snapshot for draw, snapshot in snapshots.items() if draw > burn_in}
        values = torch.stack(recorded[burn_in:], -1)
        together = join(list(snapshots.values()))
        yield Draws(values, nested_r_hat(values), together)
        move.adapt(together.points, random)
        end = math.ceil(1.35 * end)
        burn_in = max(burn_in, end // 3)


def join(parts: list[Chains]) -> Chains:
    fields = zip(*((*part[:2], *part.extras) for part in parts), strict=True)
    points, energy, *extras = (torch.cat(field, -1) for field in fields)
    return Chains(points, energy, tuple(extras))
