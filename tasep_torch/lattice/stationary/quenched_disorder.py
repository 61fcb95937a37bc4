"""The average over rings that draw their species once and keep them, which is quenched disorder.

Rings are measured in blocks, each of which is one set of replicas from one of the `strata`. Rounds of blocks are added,
where they help most, until the average over the strata has the precision that was asked for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...core.random import SPECIES_STREAMS
from ..averages import Averages, Estimates, Quantity
from ..engine import Goal
from ..estimates import Estimate, pooled
from ..models import Model
from .ensemble import scale_of
from .strata import RINGS_IN_A_BLOCK, Stratum, draw_rings, strata_of

_MOST_RINGS = 2**26  # a request that needs more is refused at once, and does not run for days
_SPARE = 1.2  # a scatter is uncertain, and one more round costs more than a few more blocks
# A ring's current may be a reciprocal of its time, which the time's relative variance biases by as much. These two keep
# that near a tenth of the error, whether it is the time or the draws that set the error.
_MOST_BIAS = 5e-5
_MOST_BIAS_IN_PRECISIONS = 0.1


class Draws(NamedTuple):
    """Some blocks of rings."""

    turns: np.ndarray  # [blocks], a number that no other block of the member has
    species: np.ndarray  # [blocks, rings, particles]
    weights: np.ndarray  # [blocks, rings]


@dataclass
class _Sample:
    """The blocks of one stratum that have been measured, pooled."""

    stratum: Stratum
    blocks: int = 0
    estimates: Estimates = field(default_factory=dict)
    most_burn_in: int = 0
    most_rows: int = 0

    def add(self, by_block: Averages) -> None:
        for quantity, estimate in by_block.estimates.items():
            earlier = [self.estimates[quantity]] if self.blocks else []
            self.estimates[quantity] = pooled(estimate, *earlier)
        self.blocks += len(by_block.rows)
        self.most_burn_in = max(self.most_burn_in, int(by_block.burn_in.max()))
        self.most_rows = max(self.most_rows, int(by_block.rows.max()))

    def weighted(self, quantity: Quantity) -> Estimate:
        """With the stratum's weight in the whole average. A species' travel time is a mean over its particles."""
        estimate = self.estimates[quantity]
        weight = self.stratum.species_shares if quantity == "species_travel_time" else self.stratum.probability
        return estimate._replace(weight=np.broadcast_to(weight, estimate.value.shape))


@dataclass(frozen=True)
class QuenchedRing:
    """One member of a batch of rings that draw their species.

    Attributes:
        measure_blocks: An engine's averages for each block, given a goal and whether the variance is wanted.
        takes_reciprocals: Whether the engine times a ring's hops, and does not count them.
    """

    model: Model
    member: int
    seed: int
    measure_blocks: Callable[[Draws, Goal, bool], Averages]
    takes_reciprocals: bool

    def measure(self, goal: Goal, blocks_at_once: int) -> Averages:
        """The averages over its draws, as one set."""
        rates = self.model.hop_rates(np.array([self.member]))[0, :, : self._parameter("length")]
        strata = strata_of(rates, self._parameter("mix"), int(self._parameter("particles")))
        samples = [_Sample(stratum) for stratum in strata]
        wanted = [1] * len(samples)
        while any(sample.blocks < blocks for sample, blocks in zip(samples, wanted, strict=True)):
            for sample, blocks in zip(samples, wanted, strict=True):
                self._extend(sample, blocks, goal, blocks_at_once)
            wanted = _blocks_needed(samples, goal)
        return Averages(
            estimates={quantity: _over_strata(samples, quantity) for quantity in samples[0].estimates},
            burn_in=np.array([max(sample.most_burn_in for sample in samples)]),
            rows=np.array([max(sample.most_rows for sample in samples)]),
        )

    def _extend(self, sample: _Sample, wanted: int, goal: Goal, blocks_at_once: int) -> None:
        """Measure more blocks, until the sample has so many."""
        precision = _precision_in_time(goal.precision, wanted, self.takes_reciprocals)
        block_goal = replace(goal, precision=precision, largest_errors={})
        while sample.blocks < wanted:
            blocks = np.arange(sample.blocks, min(sample.blocks + blocks_at_once, wanted))
            # The first block gives the variance. More would narrow its error, but not its bias.
            wants_variance = sample.blocks == 0
            sample.add(self.measure_blocks(self._draw(sample.stratum, blocks), block_goal, wants_variance))

    def _draw(self, stratum: Stratum, blocks: np.ndarray) -> Draws:
        particles = int(self._parameter("particles"))
        turns = blocks * self.model.species_count + stratum.slowest
        generators = [np.random.default_rng([self.seed, SPECIES_STREAMS, self.member, turn]) for turn in turns]
        drawn = [draw_rings(random, stratum, particles) for random in generators]
        return Draws(turns, np.stack([block.species for block in drawn]), np.stack([block.weights for block in drawn]))

    def _parameter(self, name: str) -> np.ndarray:
        return self.model.flat(name, np.array([self.member]))[0]


def _precision_in_time(precision: float, blocks: int, takes_reciprocals: bool) -> float:
    """For each block, such that time makes at most half of the variance of them all, and hardly any bias."""
    for_error = blocks * RINGS_IN_A_BLOCK * precision**2 / 2
    for_bias = min(_MOST_BIAS, _MOST_BIAS_IN_PRECISIONS * precision) if takes_reciprocals else math.inf
    relative_variance_of_a_ring = min(for_error, for_bias)
    return math.sqrt(relative_variance_of_a_ring / RINGS_IN_A_BLOCK)


def _over_strata(samples: list[_Sample], quantity: Quantity) -> Estimate:
    return pooled(*[sample.weighted(quantity) for sample in samples])


def _blocks_needed(samples: list[_Sample], goal: Goal) -> list[int]:
    """For each stratum, in all."""
    currents: Estimates = {
        name: _over_strata(samples, name) for name in ("current", "traffic") if name in samples[0].estimates
    }
    needed = _neyman_allocation(samples, "current", goal.precision * scale_of(currents)[0])
    for quantity, largest in goal.largest_errors.items():
        needed = np.maximum(needed, _neyman_allocation(samples, quantity, largest))
    rings = needed.sum() * RINGS_IN_A_BLOCK
    if rings > _MOST_RINGS:
        raise RuntimeError(
            f"Rings with drawn species differ so much that this precision needs {rings:.2g} "
            f"of them, and the most is {_MOST_RINGS:,}; loosen it, or give species."
        )
    return needed.astype(int).tolist()


def _neyman_allocation(samples: list[_Sample], quantity: Quantity, target: float) -> np.ndarray:
    """The blocks that bring the quantity's error to the target, in proportion to the error that each one adds."""
    done = np.array([sample.blocks for sample in samples])
    # A homogeneous ring's density is not measured, so its error is NaN, and is never too large.
    is_too_large = _over_strata(samples, quantity).error.max() > target
    if not is_too_large:
        return done
    probabilities = np.array([sample.stratum.probability for sample in samples])
    errors = np.array([sample.estimates[quantity].error.max() for sample in samples])
    errors_of_a_block = probabilities * np.sqrt(done) * errors
    return np.maximum(done, np.ceil(_SPARE * errors_of_a_block * errors_of_a_block.sum() / target**2))
