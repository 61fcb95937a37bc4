"""Sampling without gradients: the quick sampler where it can be trusted, and the sturdy one where it cannot."""

from collections.abc import Iterator

import torch

from ..core.random import Random
from .base import Target
from .independence import Independent, Pilot
from .pcn import STEPS_PER_DRAW, BentWalk
from .run import SUPERCHAINS, Draws, run


def quick_runs(target: Target, pilot: Pilot, chains: int, draws: int, batch: int, random: Random) -> Iterator[Draws]:
    move = Independent(target, pilot.proposal, batch)
    burn_in = max(round(6 / pilot.acceptance / target.thin), 6)
    starts = target.evaluate(pilot.points[:, :SUPERCHAINS])
    return run(target, move, starts, chains, random, draws=max(draws // chains, 16), thin=target.thin, burn_in=burn_in)


def sturdy_runs(target: Target, pilot: Pilot, chains: int, random: Random) -> Iterator[Draws]:
    move = BentWalk(target, pilot.points, pilot.proposal)
    starts = target.evaluate(pilot.points[:, torch.arange(chains, device=random.device) % pilot.points.shape[1]])
    return run(target, move, move.warm_up(starts, random), chains, random, draws=32, thin=STEPS_PER_DRAW, burn_in=8)
