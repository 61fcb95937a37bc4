"""The search for the likelihood's maxima, which every fit starts with. It works on `binned` data, in their unit."""

from typing import NamedTuple

import numpy as np
import torch

from ...core.devices import kernels, require_memory
from ..histogram import Histogram
from .starts import has_stray_particles, moved_starts, spread_starts
from .step import FEWEST, Settings

STARTS = 8
PLAIN_STEPS = 12  # distinct species converge in about as many, and momentum would only slow them

_PILOT_STEPS = 30  # after which starts are compared
_HOPELESS = 50  # nats
_ANOTHER_MAXIMUM = 0.1  # nats; less is gained by climbing the same one a little further


class Maxima(NamedTuple):
    """Where EM ended. The leading dimensions are [sets, starts], or [sets] for one start of each."""

    mix: torch.Tensor  # [..., species], as are the odds
    odds: torch.Tensor
    score: torch.Tensor  # the log-likelihood less the law's constant
    steps: torch.Tensor

    def pick(self, starts: torch.Tensor) -> "Maxima":
        """The starts that an index [sets, any number] names."""
        for_each_species = starts[..., None].expand(-1, -1, self.mix.shape[-1])
        return Maxima(
            mix=self.mix.gather(1, for_each_species),
            odds=self.odds.gather(1, for_each_species),
            score=self.score.gather(1, starts),
            steps=self.steps.gather(1, starts),
        )

    def best(self) -> "Maxima":
        return Maxima(*(values[:, 0] for values in self.pick(self.score.argmax(1, keepdim=True))))

    def take(self, sets: torch.Tensor | slice) -> "Maxima":
        return Maxima(*(values[sets] for values in self))


def maximise(data: Histogram, species: int, settings: Settings, seed: int, starts: int = STARTS) -> Maxima:
    """Where each start leads.

    EM cannot move a species across empty ground, so its usual poor maximum has two species on one cluster and none on
    another. Where the best leaves particles far from every species, the search starts again with a spare species moved
    to them, for as long as that gains. This is split-and-merge EM, after Ueda, Nakano, Ghahramani and Hinton (2000).
    """
    sets, bins = data.counts.shape
    require_memory(
        8 * sets * ((7 * species + 3) * starts + (3 * species + 8) * bins + data.particles),
        data.counts.device,
        f"Fitting {sets:,} data sets from {starts:,} starts",
        "pass fewer data sets at once, or fewer starts",
    )
    # Every data set uses the same random numbers, so that its fit does not depend on the rest of the batch.
    random = np.random.default_rng(seed)
    maxima = climb_from(spread_starts(data, species, starts, random), data, settings)
    if species <= 2 or starts == 1:
        return maxima
    active = torch.arange(sets, device=data.counts.device)
    for _ in range(species):
        best = maxima.take(active).best()
        suspect = has_stray_particles(data.take(active), best.odds)
        if not suspect.any():
            break
        active = active[suspect]
        best = best.take(suspect)
        some = data.take(active)
        moved = moved_starts(some, best.mix, best.odds, starts, random)
        # A move that helps does so at once, and one that does not would crawl back to where it came from.
        trial = climb_from(moved, some, settings._replace(iterations=min(settings.iterations, PLAIN_STEPS)))
        gains = trial.score.amax(1) > best.score + _ANOTHER_MAXIMUM
        if not gains.any():
            break
        active = active[gains]
        for field, better in zip(maxima, climb_from(moved[gains], some.take(gains), settings), strict=True):
            field[active] = better
    return maxima


def add_species_by_bic(data: Histogram, counts: range, settings: Settings, seed: int) -> Maxima:
    """For each data set, the maxima at the last of these counts up to which every added species paid its price in BIC.

    The species past that count have no share.
    """
    price = data.counts.sum(1).double().log()  # of two parameters
    mix = price.new_zeros(len(price), STARTS, counts[-1])
    score = price.new_full((len(price), STARTS), -torch.inf)
    chosen = Maxima(mix, torch.ones_like(mix), score, torch.zeros_like(score, dtype=torch.int64))
    active = torch.arange(len(price), device=price.device)
    for species in counts:
        found = maximise(data.take(active), species, settings, seed)
        pays = found.score.amax(1) > (chosen.score.amax(1) + price)[active]
        active = active[pays]
        if not len(active):
            break
        chosen.mix[active, :, :species] = found.mix[pays]
        chosen.odds[active, :, :species] = found.odds[pays]
        chosen.score[active] = found.score[pays]
        chosen.steps[active] = found.steps[pays]
    return chosen


def climb_from(odds: torch.Tensor, data: Histogram, settings: Settings) -> Maxima:
    """EM from these odds, [sets, starts, species], with equal shares."""
    species = odds.shape[-1]
    sizes = data.counts.sum(1)[:, None, None].expand_as(odds).double() / species
    hops = (data.counts * data.hops).sum(1)[:, None, None].expand_as(odds).double() / species + 0.5
    state = torch.cat([sizes, hops, hops * odds], -1).clamp_(min=FEWEST)
    table = torch.stack([data.hops, data.failures, data.counts], -1).double()
    score, steps = _climb_and_prune(state, table, settings._replace(continuous=data.law.continuous))
    sizes, hops, failures = state.split(species, -1)
    return Maxima(sizes / sizes.sum(-1, keepdim=True), failures / hops, score, steps)


def _climb_and_prune(state: torch.Tensor, table: torch.Tensor, settings: Settings) -> tuple[torch.Tensor, torch.Tensor]:
    """In place. After the pilot steps, a start that trails far behind copies the leader, so as to hold up no other."""
    climb = kernels(__package__ + ".{}", state.device).climb
    pilot = min(settings.iterations, _PILOT_STEPS)
    score, steps = climb(state, table, settings._replace(iterations=pilot))
    if pilot < settings.iterations and (steps > pilot).any():
        top, leader = score.max(1, keepdim=True)
        source = torch.where(score < top - _HOPELESS, leader, torch.arange(state.shape[1], device=state.device))
        taken = steps.gather(1, source)
        (slow,) = (taken > pilot).any(1).nonzero(as_tuple=True)
        again = state.take_along_dim(source[..., None], 1)[slow]
        rest = settings._replace(iterations=settings.iterations - pilot, plain_steps=settings.plain_steps - pilot)
        score[slow], more = climb(again, table[slow], rest)
        state[slow] = again
        steps[slow] = more + taken[slow].clamp(max=pilot)
    return score, steps
