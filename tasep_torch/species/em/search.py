"""The search for the likelihood's maxima, with which every fit of species begins.

EM runs from several starts at once. After some pilot iterations, the starts that trail far behind are pruned. Where the
best maximum looks poor, split-and-merge moves look for a better one.

Everything here takes a histogram that is `binned`, and gives odds in that histogram's unit of time.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch

from ...core.devices import require_memory
from ..histogram import Histogram
from .back_ends import Arrays, Settings, kernels_for
from .starts import has_stray_particles, split_and_merge_starts, spread_starts
from .totals import SMALLEST_TOTAL, split_totals

STARTS = 8  # they fill one SIMD vector on a CPU, so fewer would take as long
PLAIN_ITERATIONS = 12  # before momentum; distinct species converge in about as many, and it would only slow them

# Pruning sooner, or at a smaller gap, would save time and risk a start that was going to win.
_PILOT_ITERATIONS = 30
_PRUNING_GAP = 50  # nats behind the leading start
_GAIN_OF_ANOTHER_MAXIMUM = 0.1  # nats; less than this is gained by coming a little nearer to the same one

_SPARE_HOPS = 0.5  # in each species of a start, whose odds would otherwise be 0 / 0 if no particle hopped

# What a fit adds to memory at its peak, in numbers of eight bytes for each data set.
_PER_START_AND_SPECIES = 7  # the start's odds, its three totals, and a copy of those
_PER_START = 10  # its score and iterations, before and after the pilot, and the temporaries of pruning
_PER_BIN_AND_SPECIES = 3  # the log-weights, the probabilities, and those in their final order
_PER_BIN = 8  # the kernel's copy of the histogram, and the temporaries of the starts and of the law's constant
_PER_PARTICLE = 1  # its label


class Maxima(NamedTuple):
    """Where EM ended. The leading dimensions are [sets, starts], or [sets] after `best`.

    Attributes:
        mix: [..., species]
        odds: [..., species], the mean failures for each hop.
        score: [...], the log-likelihood less the law's constant.
        iterations: [...], how many were made. One more than the limit where EM had not converged.
    """

    mix: torch.Tensor
    odds: torch.Tensor
    score: torch.Tensor
    iterations: torch.Tensor

    def pick(self, starts: torch.Tensor) -> "Maxima":
        """The starts that an index [sets, any number] names."""
        for_each_species = starts[..., None].expand(-1, -1, self.mix.shape[-1])
        return Maxima(
            mix=self.mix.gather(1, for_each_species),
            odds=self.odds.gather(1, for_each_species),
            score=self.score.gather(1, starts),
            iterations=self.iterations.gather(1, starts),
        )

    def best(self) -> "Maxima":
        """Each data set's start with the highest score."""
        leaders = self.pick(self.score.argmax(1, keepdim=True))
        return Maxima._make(field[:, 0] for field in leaders)

    def take(self, sets: torch.Tensor | slice) -> "Maxima":
        """Those of some data sets."""
        return Maxima._make(field[sets] for field in self)

    def put(self, sets: torch.Tensor, better: "Maxima") -> None:
        """Overwrite those of some data sets. If `better` has fewer species, the others stay as they are."""
        species = better.mix.shape[-1]
        self.mix[sets, :, :species] = better.mix
        self.odds[sets, :, :species] = better.odds
        self.score[sets] = better.score
        self.iterations[sets] = better.iterations


def maximise(data: Histogram, species: int, settings: Settings, seed: int, starts: int = STARTS) -> Maxima:
    """The maxima that EM reaches from random starts, [sets, starts]."""
    _require_room(data, species, starts)
    # Every data set uses the same random numbers, so that its fit does not depend on the rest of the batch.
    random = np.random.default_rng(seed)
    maxima = iterate_from(spread_starts(data, species, starts, random), data, settings)
    if species > 2 and starts > 1:
        _split_and_merge(maxima, data, settings, random)
    return maxima


def add_species_by_bic(data: Histogram, counts: range, settings: Settings, seed: int) -> Maxima:
    """Add species one at a time, for as long as each lowers the Bayesian information criterion (BIC).

    Args:
        data: The data sets, each of which stops at a number of its own.
        counts: The numbers of species to try, in turn.
        settings: Of EM.
        seed: Of the starts.

    Returns:
        The maxima at each data set's number, with room for the last of `counts`. The species past it have no share.
    """
    # BIC charges half of ln(particles) for each parameter, and a species has two.
    penalty = data.counts.sum(1).double().log()
    sets = len(penalty)
    chosen = Maxima(
        mix=penalty.new_zeros(sets, STARTS, counts[-1]),
        odds=penalty.new_ones(sets, STARTS, counts[-1]),
        score=penalty.new_full((sets, STARTS), -torch.inf),
        iterations=penalty.new_zeros(sets, STARTS, dtype=torch.int64),
    )
    growing = torch.arange(sets, device=penalty.device)
    for species in counts:
        larger = maximise(data.take(growing), species, settings, seed)
        score_to_beat = chosen.score.amax(1) + penalty
        is_better = larger.score.amax(1) > score_to_beat[growing]
        growing = growing[is_better]
        if not len(growing):
            break
        chosen.put(growing, larger.take(is_better))
    return chosen


def iterate_from(odds: torch.Tensor, data: Histogram, settings: Settings) -> Maxima:
    """Run EM from these odds, [sets, starts, species], with equal shares."""
    bins = torch.stack([data.hops, data.failures, data.counts], out=odds.new_empty(3, *data.counts.shape))
    ended = _iterate_with_pruning(_equal_shares(odds, data), bins, settings, data.law.continuous)
    totals = split_totals(ended.totals.permute(1, 2, 0))
    # One species after another, since the rounding of `Tensor.sum` would depend on a data set's place in its batch.
    all_particles = reduce(torch.add, totals.particles.split(1, -1))
    return Maxima(
        mix=totals.particles / all_particles,
        odds=totals.failures / totals.hops,
        score=ended.score,
        iterations=ended.iterations,
    )


def _require_room(data: Histogram, species: int, starts: int) -> None:
    sets, bins = data.counts.shape
    particles = data.particles
    if data.law.continuous:
        # The search pools times into few bins, but the result has a bin for each particle.
        particles = int(data.counts.sum(1).max())
        bins = particles
    for_starts = starts * (_PER_START_AND_SPECIES * species + _PER_START)
    for_bins = bins * (_PER_BIN_AND_SPECIES * species + _PER_BIN)
    for_particles = particles * _PER_PARTICLE
    require_memory(
        sets * (for_starts + for_bins + for_particles) * torch.float64.itemsize,
        data.counts.device,
        f"Fitting {sets:,} data sets from {starts:,} starts",
        "pass fewer data sets at once, or fewer starts",
    )


def _split_and_merge(maxima: Maxima, data: Histogram, settings: Settings, random: np.random.Generator) -> None:
    """Improve poor maxima in place, by split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton, 2000).

    EM cannot move a species across a gap in the data, so its usual poor maximum has two species on one cluster and none
    on another. Where the best maximum leaves particles far from every species, EM starts again with a spare species
    moved to them, for as long as that gains.
    """
    sets, starts, species = maxima.odds.shape
    # A move that helps does so at once, and one that does not would creep back to where it came from.
    briefly = settings._replace(iterations=min(settings.iterations, PLAIN_ITERATIONS))
    searching = torch.arange(sets, device=data.counts.device)
    for _ in range(species):
        best = maxima.take(searching).best()
        looks_poor = has_stray_particles(data.take(searching), best.odds)
        if not looks_poor.any():
            return
        searching = searching[looks_poor]
        best = best.take(looks_poor)
        searched = data.take(searching)

        moved = split_and_merge_starts(searched, best.mix, best.odds, starts, random)
        tried = iterate_from(moved, searched, briefly)
        gains = tried.score.amax(1) > best.score + _GAIN_OF_ANOTHER_MAXIMUM
        if not gains.any():
            return
        searching = searching[gains]
        maxima.put(searching, iterate_from(moved[gains], searched.take(gains), settings))


def _equal_shares(odds: torch.Tensor, data: Histogram) -> torch.Tensor:
    """[3 × species, sets, starts], the totals of species that have these odds and share the particles equally."""
    sets, starts, species = odds.shape
    all_particles = data.counts.sum(1).view(sets, 1, 1)
    all_hops = (data.counts * data.hops).sum(1).view(sets, 1, 1)
    stored = odds.new_empty(3 * species, sets, starts)
    totals = split_totals(stored.permute(1, 2, 0))
    totals.particles.copy_(all_particles.double() / species)
    totals.hops.copy_(all_hops.double() / species + _SPARE_HOPS)
    torch.mul(totals.hops, odds, out=totals.failures)
    return stored.clamp_(min=SMALLEST_TOTAL)


def _iterate_with_pruning(totals: torch.Tensor, bins: torch.Tensor, settings: Settings, continuous: bool) -> Arrays:
    """Run the pilot iterations, prune the starts that trail, and run the rest to convergence.

    The starts of a data set run in step, so a slow and hopeless one would hold up the others. A pruned start therefore
    becomes a copy of the leading one.
    """
    pilot = min(settings.iterations, _PILOT_ITERATIONS)
    result = _iterate(totals, bins, settings._replace(iterations=pilot), continuous)
    if pilot == settings.iterations or int(result.iterations.max()) <= pilot:
        return result

    survivors = _prune(result.score)
    iterations = result.iterations.gather(1, survivors)
    (unfinished,) = (iterations > pilot).any(1).nonzero(as_tuple=True)
    remaining = settings._replace(
        iterations=settings.iterations - pilot, plain_iterations=settings.plain_iterations - pilot
    )
    surviving_totals = result.totals[:, unfinished[:, None], survivors[unfinished]]
    continued = _iterate(surviving_totals, bins[:, unfinished], remaining, continuous)

    result.totals[:, unfinished] = continued.totals
    result.score[unfinished] = continued.score
    result.iterations[unfinished] = iterations[unfinished].clamp(max=pilot) + continued.iterations
    return result


def _prune(score: torch.Tensor) -> torch.Tensor:
    """[sets, starts], the start from which each goes on: itself, or the leader if it trails far behind."""
    highest, leader = score.max(1, keepdim=True)
    itself = torch.arange(score.shape[1], device=score.device)
    return torch.where(score < highest - _PRUNING_GAP, leader, itself)


def _iterate(totals: torch.Tensor, bins: torch.Tensor, settings: Settings, continuous: bool) -> Arrays:
    """One call of the device's kernel, which may change `totals` in place."""
    _, sets, starts = totals.shape
    arrays = Arrays(
        totals=totals.contiguous(),
        bins=bins.contiguous(),
        score=totals.new_empty(sets, starts),
        iterations=totals.new_empty(sets, starts, dtype=torch.int64),
    )
    kernels_for(totals.device).iterate(arrays, settings, continuous)
    return arrays
