"""The average over rings that draw their species (quenched disorder), by stratified importance sampling.

A ring moves at about the pace of its slowest particle. So rings are stratified by their slowest species, whose
probabilities are exact, and neither a rare slow species nor its rare absence can be missed. Within a stratum, rare
species are drawn more often than their shares say, and each ring has a weight that undoes this.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from ....core.progress import Bar
from ...models import Ring
from ..state import LatticeState
from .epochs import Goal, run_replicas
from .estimates import Averages, Estimate, pooled
from .replicas import SPECIES, Replicas, numbered, plan_of

RINGS_IN_A_BLOCK = 128  # the draws are skewed, so their scatter needs more of them than a set has replicas

_NEGLIGIBLE = 1e-9  # of the current, or of a species' particles: far below any error that can be asked for
_MOST_RINGS = 2**26
_MEMBERS_APART = 0x9E3779B1  # in their lattices' numbers. It is 2³² over the golden ratio, which spreads them evenly.
_SPARE = 1.2  # a scatter is uncertain, and one more round costs more than a few more blocks
# Each ring's current is a reciprocal of its time, which the time's relative variance biases by as much. This keeps that
# near a tenth of the error, whether it is the time or the draws that set the error.
_MOST_BIAS, _BIAS_IN_PRECISION = 5e-5, 0.1


class Stratum(NamedTuple):
    """The rings whose slowest species is `slowest`."""

    slowest: int
    probability: float
    mix: np.ndarray  # the shares among the species that are no slower
    species_shares: np.ndarray  # of each species' particles, those that are on such rings


def strata_of(hop: np.ndarray, mix: np.ndarray, particles: int) -> list[Stratum]:
    mix = mix / mix.sum()
    fastest_first = [k for k in np.argsort(-hop, kind="stable") if mix[k] > 0]
    strata = []
    for place, slowest in enumerate(fastest_first):
        allowed = np.isin(np.arange(len(mix)), fastest_first[: place + 1])
        probability = _slowest_among(particles, mix, allowed, slowest)
        # Given one particle's species, the others decide.
        species_shares = allowed * _slowest_among(particles - 1, mix, allowed, slowest)
        species_shares[slowest] = mix[allowed].sum() ** (particles - 1)
        if max(probability * hop[slowest] / hop[fastest_first[-1]], species_shares.max()) > _NEGLIGIBLE:
            strata.append(Stratum(slowest, probability, allowed * mix / mix[allowed].sum(), species_shares))
    return strata


def _slowest_among(particles: int, mix: np.ndarray, allowed: np.ndarray, slowest: int) -> float:
    """The probability that all are of allowed species, and that one at least is of the slowest of those."""
    share = mix[allowed].sum()
    if mix[slowest] >= share:
        return share**particles if particles else 0.0
    return share**particles * -math.expm1(particles * math.log1p(-mix[slowest] / share))


def draw_rings(random: np.random.Generator, stratum: Stratum, particles: int) -> tuple[np.ndarray, np.ndarray]:
    """A block's species, [rings, particles], and its weights."""
    present = stratum.mix > 0
    # At most half a particle is added to a ring, which keeps the weights below √e.
    boosted = np.where(present, np.maximum(stratum.mix, 0.5 / (particles * present.sum())), 0)
    boosted /= boosted.sum()
    shape = RINGS_IN_A_BLOCK, particles
    species = random.choice(len(boosted), shape, p=boosted)
    if present.sum() > 1:
        # Given that there is one, the first of the slowest species is at a truncated geometric place.
        faster = np.where(np.arange(len(boosted)) == stratum.slowest, 0, boosted)
        chances = faster.sum() ** np.arange(particles)
        first = random.choice(particles, (RINGS_IN_A_BLOCK, 1), p=chances / chances.sum())
        species = np.where(
            np.arange(particles) < first, random.choice(len(faster), shape, p=faster / faster.sum()), species
        )
        np.put_along_axis(species, first, stratum.slowest, 1)
    return species, (stratum.mix[species] / boosted[species]).prod(1)


@dataclass(frozen=True)
class DrawnRing:
    """One member of a batch."""

    model: Ring
    member: int
    even: bool
    seed: int
    device: torch.device

    def measure(self, goal: Goal, blocks_at_once: int, bar: Bar) -> Averages:
        hop, mix, particles = (
            self.model.flat(name, np.array([self.member]))[0] for name in ("hop", "mix", "particles")
        )
        strata = strata_of(hop, mix, int(particles))
        by_stratum: list[dict[str, Estimate]] = [{} for _ in strata]
        burn_in, rows = np.zeros((2, 1), np.int64)
        done = np.zeros(len(strata), int)
        wanted = done + 1
        while (wanted > done).any():
            # The first blocks give the variance. More would narrow its error, but not its bias.
            block_goal = replace(goal, density_precision=None, wants_variance=not done.any())
            for index in np.flatnonzero(wanted > done):
                block_goal = replace(block_goal, precision=_precision_in_time(goal.precision, wanted[index]))
                for first in range(done[index], wanted[index], blocks_at_once):
                    blocks = np.arange(first, min(first + blocks_at_once, wanted[index]))
                    found = run_replicas(self._replicas(strata[index], blocks, int(particles)), block_goal, bar)
                    by_stratum[index] = _pool_blocks(by_stratum[index], found.estimates)
                    burn_in, rows = np.maximum(burn_in, found.burn_in.max()), np.maximum(rows, found.rows.max())
            done = wanted
            wanted = _blocks_needed(strata, by_stratum, done, goal)
        return Averages(_over_strata(strata, by_stratum), burn_in, rows)

    def _replicas(self, stratum: Stratum, blocks: np.ndarray, particles: int) -> Replicas:
        plan = plan_of(self.model, np.full(len(blocks), self.member), self.seed)
        first = self.member * _MEMBERS_APART + (blocks * self.model.hop.shape[-1] + stratum.slowest) * RINGS_IN_A_BLOCK
        drawn = [draw_rings(np.random.default_rng([self.seed, SPECIES, key]), stratum, particles) for key in first]
        species = np.concatenate([species for species, _ in drawn]).astype(np.int32)
        state = LatticeState.of_species(plan, numbered(first, RINGS_IN_A_BLOCK), species, self.device)
        return Replicas(state, np.stack([weights for _, weights in drawn]), self.even, drawn=True)


def _precision_in_time(precision: float, blocks: int) -> float:
    """For each block, such that time makes at most half of the variance of them all, and hardly any bias."""
    relative_variance = min(blocks * RINGS_IN_A_BLOCK * precision**2 / 2, _MOST_BIAS, _BIAS_IN_PRECISION * precision)
    return math.sqrt(relative_variance / RINGS_IN_A_BLOCK)


def _pool_blocks(so_far: dict[str, Estimate], blocks: dict[str, Estimate]) -> dict[str, Estimate]:
    return {name: pooled(more, so_far[name]) if so_far else pooled(more) for name, more in blocks.items()}


def _over_strata(strata: list[Stratum], by_stratum: list[dict[str, Estimate]]) -> dict[str, Estimate]:
    def weighted(name: str, stratum: Stratum, found: Estimate) -> Estimate:
        weight = stratum.species_shares if name == "species_travel_time" else stratum.probability
        return found._replace(weight=np.broadcast_to(weight, found.value.shape))

    return {
        name: pooled(*(weighted(name, stratum, found[name]) for stratum, found in zip(strata, by_stratum, strict=True)))
        for name in by_stratum[0]
    }


def _blocks_needed(
    strata: list[Stratum], by_stratum: list[dict[str, Estimate]], done: np.ndarray, goal: Goal
) -> np.ndarray:
    """For each stratum, by Neyman's allocation: in proportion to the error that one of its blocks adds."""
    whole = _over_strata(strata, by_stratum)
    probabilities = np.array([stratum.probability for stratum in strata])
    targets = {"current": goal.precision * whole["current"].value[0], "density": goal.density_precision}
    needed = done
    for name, target in targets.items():
        if target is not None and whole[name].error.max() > target:
            errors = probabilities * np.sqrt(done) * [found[name].error.max() for found in by_stratum]
            needed = np.maximum(needed, np.ceil(_SPARE * errors * errors.sum() / target**2))
    if needed.sum() * RINGS_IN_A_BLOCK > _MOST_RINGS:
        raise RuntimeError(
            f"Rings with drawn species differ so much that this precision needs {needed.sum() * RINGS_IN_A_BLOCK:.2g} "
            f"of them, and the most is {_MOST_RINGS:,}; loosen it, or give species."
        )
    return needed.astype(int)
