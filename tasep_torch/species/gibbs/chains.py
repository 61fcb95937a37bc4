"""The chains of the collapsed Gibbs sampler: where they start, and how they run and are extended."""

from dataclasses import dataclass, replace

import torch

from ...core.devices import empty, kernels, slices
from ...core.progress import progress
from ...core.random import Random
from ..em import step as em_rules
from ..em.search import PLAIN_STEPS, Maxima, add_species_by_bic, maximise
from ..histogram import Histogram
from .weights import Settings

_UPDATES_IN_A_CALL = 2**20  # of one chain, between reports of progress
_UNDEALT = -1  # a label that the kernel draws at random

# A start need only be as near a maximum as the posterior's draws are, which is about a nat.
_SEARCH = em_rules.Settings(iterations=200, plain_steps=PLAIN_STEPS, tolerance=0.02)
_RIVAL = 3  # nats behind the best maximum, within which another could hold a twentieth of the posterior
# Below this eta_mix the posterior empties needless species, and above it they copy others
# (Rousseau and Mengersen, 2011). The chains start likewise.
_EMPTYING_PRIOR = 0.5

# The kernels count time in whole ticks, so that a species' total stays exact as particles come and go.
_TICKS_IN_A_UNIT = 2.0**24  # at which a count of ticks is gamma to the precision of float32
_MOST_TICKS = 2.0**62  # in a data set
_FEWEST_TICKS_IN_A_UNIT = 100  # at which the fastest particle's variance is 1% off


@dataclass(frozen=True)
class Chains:
    """Every chain of some data sets. Running them changes the tensors in place.

    Attributes:
        counts: [particles, (hops, failures), sets], with the failures in ticks.
        ticks: [sets], in the data's unit.
        labels: [particles, sets, chains]
        totals: [sets, chains, records, 3 species], each species' particles, hops and failures at evenly spaced sweeps.
    """

    counts: torch.Tensor
    ticks: torch.Tensor
    labels: torch.Tensor
    totals: torch.Tensor
    settings: Settings

    def run(self, first_sweep: int = 0) -> None:
        """On to the last record."""
        sample = kernels(__package__ + ".{}", self.totals.device).sample
        prior_failures = (self.settings.eta_hop * self.ticks).float()
        sweeps = range(first_sweep, self.totals.shape[2] * self.settings.thinning)
        step = max(_UPDATES_IN_A_CALL // len(self.labels), 4)
        with progress("Gibbs", len(sweeps)) as bar:
            for start in range(0, len(sweeps), step):
                some = sweeps[start : start + step]
                sample(self.counts, prior_failures, self.labels, self.totals, some, self.settings)
                bar.update(len(some))

    def take(self, sets: torch.Tensor | slice) -> "Chains":
        return Chains(self.counts[..., sets], self.ticks[sets], self.labels[:, sets], self.totals[sets], self.settings)

    def doubled(self, chosen: torch.Tensor) -> "Chains":
        """These data sets' chains, run on to twice their sweeps. Every second record is dropped to make room."""
        some = self.take(chosen)
        records = some.totals.shape[2]
        some.totals[:, :, : records // 2] = some.totals[:, :, 1::2].clone()
        longer = replace(
            some,
            counts=some.counts.contiguous(),
            labels=some.labels.contiguous(),
            settings=some.settings._replace(thinning=2 * some.settings.thinning),
        )
        longer.run(first_sweep=records * some.settings.thinning)
        return longer


def random_chains(data: Histogram, chains: int, sweeps: int, species: int, settings: Settings) -> Chains:
    """Chains that have not run, and whose labels will be dealt uniformly."""
    sets = len(data.counts)
    device = data.counts.device
    ticks = _ticks_in_a_unit(data)
    failures = (data.failures / data.unit * ticks[:, None]).round().long() if data.law.continuous else data.failures
    return Chains(
        counts=torch.stack([values.gather(1, data.bin_of).T for values in (data.hops, failures)], 1),
        ticks=ticks,
        labels=torch.full((data.particles, sets, chains), _UNDEALT, dtype=torch.int8, device=device),
        totals=empty((sets, chains, sweeps, 3 * species), torch.int64, device),
        settings=settings,
    )


def started_by_em(fresh: Chains, data: Histogram, random: Random) -> Chains:
    """With each chain's labels drawn under a maximum of the likelihood.

    One label at a time, a chain takes thousands of sweeps to part two species that it has merged, so it must start with
    them apart.
    """
    particles, sets, chains = fresh.labels.shape
    species = fresh.totals.shape[-1] // 3
    if species == 1:
        return fresh
    seed = int(fresh.settings.seed)
    if fresh.settings.eta_mix < _EMPTYING_PRIOR:
        maxima = add_species_by_bic(data.binned(), range(1, species + 1), _SEARCH, seed)
    else:
        maxima = maximise(data.binned(), species, _SEARCH, seed)
    starts = _rivals(maxima, chains)
    # In order of speed, so that it does not matter which of the starts that reached one maximum was picked.
    odds, order = starts.odds.sort(stable=True)
    log_mix = starts.mix.gather(-1, order).log()
    log_odds = (odds * data.unit[..., None]).log()

    labels = torch.zeros_like(fresh.labels)
    for part in slices(sets, chains * species * particles, labels.device):
        bin_of = data.bin_of[part, None]
        for some in slices(chains, species * bin_of.numel(), labels.device):
            below = data.take(part).log_weights(log_mix[part, some], log_odds[part, some]).softmax(2).cumsum(2)
            index = bin_of.expand(-1, below.shape[1], -1)
            marks = random.uniform(*index.shape)
            drawn = labels[:, part, some].permute(1, 2, 0)
            for k in range(species - 1):
                drawn += below[:, :, k].gather(2, index) < marks
    return replace(fresh, labels=labels)


def _rivals(maxima: Maxima, chains: int) -> Maxima:
    """A maximum for each chain, from the best down to its last rival, so that R-hat sees a second mode."""
    scores, ranking = maxima.score.sort(descending=True, stable=True)
    rivals = (scores[:, 1:] > scores[:, :1] - _RIVAL).sum(1, keepdim=True)
    ranks = torch.arange(chains, device=scores.device) * rivals // max(chains - 1, 1)
    return maxima.pick(ranking.gather(1, ranks))


def _ticks_in_a_unit(data: Histogram) -> torch.Tensor:
    if not data.law.continuous:
        return data.unit[:, 0]
    units = (data.failures / data.unit).sum(1)
    ticks = (_MOST_TICKS / units).clamp(max=_TICKS_IN_A_UNIT)
    if ticks.min() < _FEWEST_TICKS_IN_A_UNIT:
        raise ValueError(
            f"trials sum to {units.max():.3g} times the fastest particle's mean wait, which is too wide a range for "
            "fit_gibbs; leave out the extremes, or call fit_em or identify."
        )
    return ticks
