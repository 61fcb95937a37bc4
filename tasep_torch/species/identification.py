"""How many species there are, and which each particle is."""

from dataclasses import dataclass

import torch

from ..checks import Data, number, whole_number
from ..devices import Device, choose_device
from ..seeds import choose_seed
from ..tables import format_table
from .adequacy import has_wrong_shape, is_continuum
from .em import PLAIN_STEPS, maximise
from .em_rules import Settings
from .histogram import Histogram, histogram_of
from .jumps import count_probabilities
from .labelling import Labelling, in_order, labels_of, mean_probabilities

_ROUGH, _FINE = Settings(1000, PLAIN_STEPS, 1e-3), Settings(10_000, PLAIN_STEPS, 1e-8)
_STARTS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Identification(Labelling):
    """A `Labelling` by maximum likelihood, at the most probable number of species.

    Past that number `mix` is 0 and `hop` is NaN. Where no mixture fits, `species_count` is 0 and the labels are −1.

    Attributes:
        species_count: [...], the most probable number.
        count_probabilities: [..., most_species], of 1, 2, and so on, supposing that some such mixture is right.
        continuum: [...], whether one spread of hop probabilities does as well as the species.
        wrong_shape: [...], whether the trials depart from the best mixture, as when hops are not independent.
    """

    species_count: torch.Tensor
    count_probabilities: torch.Tensor
    continuum: torch.Tensor
    wrong_shape: torch.Tensor

    @property
    def fits(self) -> torch.Tensor:
        return self.species_count > 0

    def __repr__(self) -> str:
        if self.species_count.numel() > 1:
            counts = self.species_count.flatten().bincount().tolist()
            found = ", ".join(f"{k or 'no fit'} in {sets:,}" for k, sets in enumerate(counts) if sets)
            return f"Identification of {list(self.species_count.shape)} data sets. Species: {found}"
        if self.continuum:
            return "No mixture of a few species fits: a continuum of hop probabilities does as well."
        if self.wrong_shape:
            return "No mixture of a few species fits: the hops may not be independent, or most_species is too low."
        count = int(self.species_count)
        chances = ", ".join(
            f"{k}: {chance:.2f}" for k, chance in enumerate(self.count_probabilities.flatten().tolist(), 1)
        )
        table = {
            "species": range(count),
            "hop": self.hop.flatten()[:count].tolist(),
            "mix": self.mix.flatten()[:count].tolist(),
        }
        return f"{count} species (probabilities {chances})\n{format_table(table)}"


def identify(
    trials: Data,
    hops: Data,
    *,
    most_species: int = 6,
    eta_mix: float = 3.0,
    eta_hop: float = 0.05,
    steps: int | None = None,
    seed: int | None = None,
    device: Device = None,
) -> Identification:
    """The posterior of the number of species, under a uniform prior on it and the priors of `fit_gibbs`.

    Args:
        trials: [..., particles]. Leading dimensions are separate data sets, as is a list of unequal rows.
        hops: How many of each particle's trials were hops: the lattice's length, or a number for each particle.
        most_species: The most that there can be.
        eta_mix: The shares have a Dirichlet(eta_mix) prior.
        eta_hop: Each hop probability has a Beta(eta_hop, eta_hop) prior. At 1 it hardly charges for a species'
            near twin, and three species among 150 particles mostly look like more.
        steps: Of the chain over the number. If left out, 300,000 for one data set, down to 5,000 for a large batch.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one, though the chain itself runs on the CPU.
    """
    most = whole_number("most_species", most_species, high=16)
    priors = number("eta_mix", eta_mix, 0.05, 100), number("eta_hop", eta_hop, 0.02, 100)
    seed, data = choose_seed(seed), histogram_of(trials, hops, choose_device(device))
    sets, bins = data.counts.shape
    steps = (
        max(300_000 // sets // (bins // 200 + 1), 5000) if steps is None else whole_number("steps", steps, 100, 10**7)
    )
    chances = count_probabilities(data, *_best_by_bic(data, most, seed), priors, steps, seed)

    count = chances.argmax(1) + 1
    mix, odds = torch.zeros_like(chances), torch.ones_like(chances)
    continuum, wrong_shape = count < 0, count < 0
    for species in count.unique().tolist():
        (chosen,) = (count == species).nonzero(as_tuple=True)
        some = data.take(chosen)
        fit = maximise(some, species, _FINE, _STARTS, seed)
        mix[chosen, :species], odds[chosen, :species] = fit.mix, fit.odds
        continuum[chosen], wrong_shape[chosen] = is_continuum(some, fit), has_wrong_shape(some, fit)
    fits = ~(continuum | wrong_shape)
    hop = torch.where(mix > 0, 1 / (1 + odds), -1)
    order, by_bin = in_order(data, mean_probabilities(data, mix.log()[:, None], odds.log()[:, None]), hop)
    mix, by_bin = mix.gather(1, order) * fits[:, None], torch.where(fits[:, None, None], by_bin, torch.nan)
    return Identification(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(torch.where(mix > 0, hop.gather(1, order), torch.nan)),
        mix=data.unflatten(mix),
        species_count=data.unflatten(count * fits),
        count_probabilities=data.unflatten(chances),
        continuum=data.unflatten(continuum),
        wrong_shape=data.unflatten(wrong_shape),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )


def _best_by_bic(data: Histogram, most: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Shares and log-odds from which to start the chain: species are added while each pays its way."""
    mix = torch.zeros(len(data.counts), most, dtype=torch.float64, device=data.counts.device)
    log_odds, score, price = torch.zeros_like(mix), mix[:, 0] - torch.inf, data.counts.sum(1).double().log()
    active = torch.arange(len(mix), device=mix.device)
    for species in range(1, most + 1):
        fit = maximise(data.take(active), species, _ROUGH, _STARTS, seed)
        pays = fit.score > score[active] + price[active]
        active = active[pays]
        mix[active, :species], log_odds[active, :species], score[active] = (
            fit.mix[pays],
            fit.odds[pays].log(),
            fit.score[pays],
        )
        if not len(active):
            break
    # A species that never fails has its maximum at infinity, and its posterior near one failure in all.
    return mix, log_odds.maximum(-((data.counts * data.hops).sum(1, keepdim=True) * mix + 1).log()).clamp(max=50)
