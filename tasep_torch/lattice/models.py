"""The models that can be simulated."""

import math
from dataclasses import dataclass

from ..checks import Data, probabilities, whole_number

_ROUNDING_IN_MIX = 1e-5


@dataclass(frozen=True, init=False)
class TASEP:
    """An open lane of `length + 1` cells, all updated at once, whose last cell empties at every step.

    Args:
        length: The number of hops that take a particle from the first cell to the last.
        alpha: The probability that a particle enters in a step that finds the first cell empty.
        hop: For each species, the probability of a hop in a step that finds the next cell empty.
        mix: Each species' share of the entering particles. Equal shares if left out.
    """

    length: int
    alpha: float
    hop: tuple[float, ...]
    mix: tuple[float, ...]

    def __init__(self, length: int, alpha: float, hop: Data, mix: Data = None) -> None:
        entry, *others = probabilities("alpha", alpha)
        if others:
            raise ValueError("alpha has several values; pass one, and give the species' shares as mix.")
        hops = probabilities("hop", hop)
        vars(self).update(length=whole_number("length", length), alpha=entry, hop=hops, mix=_shares(mix, len(hops)))


def _shares(mix: Data, species: int) -> tuple[float, ...]:
    if mix is None:
        return (1 / species,) * species
    shares = probabilities("mix", mix)
    if len(shares) != species:
        raise ValueError(f"hop has length {species} and mix {len(shares)}; give each one value per species.")
    total = math.fsum(shares)
    if abs(total - 1) > _ROUNDING_IN_MIX:
        raise ValueError(f"mix sums to {total:g}; divide it by its sum, so that the shares add up to 1.")
    return tuple(share / total for share in shares)
