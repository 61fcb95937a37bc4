"""Draw the species of rings by stratified importance sampling.

A ring moves at about the pace of its slowest particle. So rings are stratified by their slowest species, whose
probabilities are exact, and neither a rare slow species nor its rare absence can be missed. Within a stratum, rare
species are drawn more often than their shares say, and each ring has a weight that undoes this.

Where rates differ by site, the slowest species is the one that takes longest for a lap alone. Any other order would
give the same averages, with more noise.
"""

import math
from typing import NamedTuple

import numpy as np

RINGS_IN_A_BLOCK = 128  # the draws are skewed, so their scatter needs more of them than a set usually has replicas

_NEGLIGIBLE = 1e-9  # of the current, or of a species' particles: far below any error that can be asked for
_MOST_ADDED_PARTICLES = 0.5  # of rare species, in the mean ring. It keeps the weights below √e.


class Stratum(NamedTuple):
    """The rings whose slowest species is `slowest`."""

    slowest: int
    probability: float
    mix: np.ndarray  # the shares among the species that are no slower
    species_shares: np.ndarray  # of each species' particles, those that are on such rings


class Block(NamedTuple):
    """Rings that were drawn from one stratum."""

    species: np.ndarray  # [rings, particles]
    weights: np.ndarray  # [rings]


def strata_of(rates: np.ndarray, mix: np.ndarray, particles: int) -> list[Stratum]:
    """Those that matter, to the current or to some species' travel time. `rates` is [species, sites]."""
    pace = 1 / (1 / rates).mean(1)
    mix = mix / mix.sum()
    fastest_first = [k for k in np.argsort(-pace, kind="stable") if mix[k] > 0]
    lowest_pace = pace[fastest_first[-1]]
    strata = []
    for place, slowest in enumerate(fastest_first):
        is_allowed = np.isin(np.arange(len(mix)), fastest_first[: place + 1])
        stratum = _stratum(mix, particles, is_allowed, slowest)
        most_share_of_current = stratum.probability * pace[slowest] / lowest_pace
        if max(most_share_of_current, stratum.species_shares.max()) > _NEGLIGIBLE:
            strata.append(stratum)
    return strata


def _stratum(mix: np.ndarray, particles: int, is_allowed: np.ndarray, slowest: int) -> Stratum:
    allowed_share = mix[is_allowed].sum()
    # Given one particle's species, the others decide.
    species_shares = np.where(is_allowed, _chance_of_slowest(particles - 1, allowed_share, mix[slowest]), 0.0)
    species_shares[slowest] = allowed_share ** (particles - 1)
    return Stratum(
        slowest=slowest,
        probability=_chance_of_slowest(particles, allowed_share, mix[slowest]),
        mix=np.where(is_allowed, mix, 0) / allowed_share,
        species_shares=species_shares,
    )


def _chance_of_slowest(particles: int, allowed_share: float, slowest_share: float) -> float:
    """The probability that all are of allowed species, and that one at least is of the slowest of those."""
    if particles == 0:
        return 0.0
    all_allowed = allowed_share**particles
    if slowest_share >= allowed_share:
        return all_allowed
    some_slowest = -math.expm1(particles * math.log1p(-slowest_share / allowed_share))
    return all_allowed * some_slowest


def draw_rings(random: np.random.Generator, stratum: Stratum, particles: int) -> Block:
    is_present = stratum.mix > 0
    lowest_share = _MOST_ADDED_PARTICLES / (particles * is_present.sum())
    boosted = np.where(is_present, np.maximum(stratum.mix, lowest_share), 0)
    boosted /= boosted.sum()
    species = random.choice(len(boosted), (RINGS_IN_A_BLOCK, particles), p=boosted)
    if is_present.sum() > 1:
        species = _given_one_slowest(random, species, boosted, stratum.slowest)
    return Block(species, weights=(stratum.mix[species] / boosted[species]).prod(1))


def _given_one_slowest(random: np.random.Generator, species: np.ndarray, mix: np.ndarray, slowest: int) -> np.ndarray:
    """Condition the draws on having the slowest species. Its first particle is then at a truncated geometric place."""
    rings, particles = species.shape
    places = np.arange(particles)
    faster_mix = np.where(np.arange(len(mix)) == slowest, 0, mix)
    chances = faster_mix.sum() ** places
    first_slowest = random.choice(particles, (rings, 1), p=chances / chances.sum())
    faster_species = random.choice(len(mix), species.shape, p=faster_mix / faster_mix.sum())
    species = np.where(places < first_slowest, faster_species, species)
    np.put_along_axis(species, first_slowest, slowest, axis=1)
    return species
