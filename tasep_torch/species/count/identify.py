"""How many species there are, and which each particle is."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from ...core.checks import Data, number, whole_number
from ...core.devices import Device, choose_device
from ...core.random import choose_seed
from ...core.tables import format_table
from ..em.search import PLAIN_STEPS, Maxima, add_species_by_bic, climb_from, maximise
from ..em.step import Settings
from ..histogram import Histogram
from ..labelling import Labelling, in_order, labels_of, mean_probabilities, name_data_sets
from ..laws import Update
from ..packing import joined
from ..reading import read_groups, require_several_particles
from .continuum import STRONG, is_continuum
from .goodness_of_fit import has_noisy_hops, has_wrong_shape
from .reversible_jump import count_probabilities

MOST_TO_COUNT = 16

_ROUGH = Settings(iterations=1000, plain_steps=PLAIN_STEPS, tolerance=1e-3)
_FINE = Settings(iterations=10_000, plain_steps=PLAIN_STEPS, tolerance=1e-8)
_BEYOND = Settings(iterations=200, plain_steps=PLAIN_STEPS, tolerance=0.02)  # enough to weigh a species against BIC
_MOST_TO_TRY = 32  # species, in the search beyond `most_species`
_LEAST_GAIN = 2  # nats, which is the price of a species' two parameters in AIC

_STEPS_IN_ALL = 300_000  # of the chain, shared among the data sets
_FEWEST_STEPS = 5000
_BINS_IN_A_STEP = 200  # a step on a wider histogram counts as several
_HIGHEST_LOG_ODDS = 50  # of the chain's start


@dataclass(frozen=True, eq=False, repr=False)
class Identification(Labelling):
    """A `Labelling` by maximum likelihood, at the most probable number of species.

    Past that number `mix` is 0 and `hop` is NaN. Where no mixture fits, `species_count` is 0 and the labels are −1.

    Attributes:
        species_count: [...], the most probable number, less any species that gains under 2 nats of likelihood.
        count_probabilities: [..., most_species], of 1, 2, and so on, supposing that some such mixture is right.
        continuum: [...], whether one spread of hop probabilities does as well as the species.
        wrong_shape: [...], whether the trials depart from the best mixture, as when hops are not independent.
        more_species: [...], whether the trials are a mixture of distinct species, but of more than `most_species`.
    """

    species_count: torch.Tensor
    count_probabilities: torch.Tensor
    continuum: torch.Tensor
    wrong_shape: torch.Tensor
    more_species: torch.Tensor = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.more_species is None:  # version 0.1.0 did not look for more, and its files lack the field
            object.__setattr__(self, "more_species", torch.zeros_like(self.continuum))

    @property
    def fits(self) -> torch.Tensor:
        return self.species_count > 0

    def __repr__(self) -> str:
        if self.species_count.numel() > 1:
            return self._describe_batch()
        if self.more_species:
            return f"There are {self._more_than_allowed()}."
        if self.continuum:
            return f"No mixture of a few species fits: a continuum of {self._histogram.law.hop_name} does as well."
        if self.wrong_shape:
            return "No mixture of a few species fits: the hops may not be independent."
        count = int(self.species_count)
        chances = ", ".join(
            f"{k}: {chance:.2f}" for k, chance in enumerate(self.count_probabilities.flatten().tolist(), 1)
        )
        table = {
            "species": range(count),
            "hop": self.hop.flatten()[:count].tolist(),
            "mix": self.mix.flatten()[:count].tolist(),
        }
        in_time = " in continuous time" if self._histogram.law.continuous else ""
        text = f"{count} species{in_time} (probabilities {chances})\n{format_table(table)}"
        if self.count_probabilities.argmax() + 1 > count:
            text += "\nThe priors favour more species, but those would be twins of these and fit no better."
        return text

    def _describe_batch(self) -> str:
        counts = self.species_count.flatten().bincount().tolist()
        found = ", ".join(f"{k or 'no fit'} in {sets:,}" for k, sets in enumerate(counts) if sets)
        text = f"Identification of {list(self.species_count.shape)} data sets. Species: {found}"
        if self.more_species.any():
            text += f"\n{name_data_sets(self.more_species)} hold {self._more_than_allowed()}."
        return text

    def _more_than_allowed(self) -> str:
        most = self.count_probabilities.shape[-1]
        remedy = "raise most_species" if most < MOST_TO_COUNT else "pass their number to fit_em"
        return f"more species than most_species={most}: {remedy}"


def identify(
    trials: Data,
    hops: Data,
    *,
    update: Update = "parallel",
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
        hops: How many hops each particle made in its trials: the lattice's length, or a number for each particle.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
        most_species: The most that there can be.
        eta_mix: The shares have a Dirichlet(eta_mix) prior.
        eta_hop: Each hop probability has a Beta(eta_hop, eta_hop) prior, and a rate has a gamma prior of this shape.
            At 1 it hardly charges for a species' near twin, and three species among 150 particles look like more.
        steps: Of the chain over the number. If left out, 300,000 for one data set, down to 5,000 for a large batch.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one, though the chain itself runs on the CPU.
    """
    most = whole_number("most_species", most_species, high=MOST_TO_COUNT)
    priors = number("eta_mix", eta_mix, 0.05, 100), number("eta_hop", eta_hop, 0.02, 100)
    steps = None if steps is None else whole_number("steps", steps, 100, 10**7)
    seed = choose_seed(seed)
    groups = read_groups(trials, hops, update, choose_device(device))
    require_several_particles(groups, most)
    return joined(groups, [_identify(group.data, most, priors, steps, seed) for group in groups])


class _Verdict(NamedTuple):
    """Why no mixture fits, each [sets]."""

    continuum: torch.Tensor
    wrong_shape: torch.Tensor
    more_species: torch.Tensor

    def fits(self) -> torch.Tensor:
        return ~(self.continuum | self.wrong_shape | self.more_species)


def _identify(data: Histogram, most: int, priors: tuple[float, float], steps: int | None, seed: int) -> Identification:
    # Bins of this width hide a variance that is a seventieth of its standard error, √(2 / particles).
    coarse = data.binned(width=0.5 * data.counts.sum(1, keepdim=True).double() ** -0.25)
    sets, bins = coarse.counts.shape
    if steps is None:
        steps = max(_STEPS_IN_ALL // sets // (bins // _BINS_IN_A_STEP + 1), _FEWEST_STEPS)
    by_bic = add_species_by_bic(coarse, range(1, most + 1), _ROUGH, seed).best()
    chances = count_probabilities(coarse, by_bic.mix, _start_log_odds(coarse, by_bic), priors, steps, seed)
    count = _without_twins(coarse, chances.argmax(1) + 1, by_bic.mix.count_nonzero(1), seed)

    fine = data.binned()
    verdict = _Verdict(*(torch.zeros_like(count, dtype=torch.bool) for _ in _Verdict._fields))
    (at_the_limit,) = ((count == most) | (by_bic.mix[:, -1] > 0)).nonzero(as_tuple=True)
    if len(at_the_limit):
        for field, found in zip(verdict, _look_beyond(fine.take(at_the_limit), most, seed), strict=True):
            field[at_the_limit] = found

    open_to_a_fit = verdict.fits()
    mix = torch.zeros_like(chances)
    odds = torch.ones_like(chances)
    for species in count[open_to_a_fit].unique().tolist():
        (chosen,) = (open_to_a_fit & (count == species)).nonzero(as_tuple=True)
        some = fine.take(chosen)
        fit = maximise(some, species, _FINE, seed).best()
        mix[chosen, :species] = fit.mix
        odds[chosen, :species] = fit.odds
        noisy = has_noisy_hops(some, fit)
        verdict.continuum[chosen] = is_continuum(some, fit) & ~noisy
        verdict.wrong_shape[chosen] = has_wrong_shape(some, fit) | noisy
    return _report(data, count, mix, odds * data.unit, chances, verdict, seed)


def _without_twins(data: Histogram, count: torch.Tensor, by_bic: torch.Tensor, seed: int) -> torch.Tensor:
    """The counts, less the species that hardly raise the likelihood.

    The priors alone can make a species' twin probable: beside rare species, since they favour even shares, and beside
    one that never fails. No trials could tell the twins apart.
    """
    count = count.clone()
    for species in range(int(count.max()), 1, -1):
        (doubtful,) = ((count == species) & (by_bic < species)).nonzero(as_tuple=True)
        if len(doubtful):
            some = data.take(doubtful)
            more, fewer = (maximise(some, k, _ROUGH, seed).score.amax(1) for k in (species, species - 1))
            count[doubtful[more - fewer < _LEAST_GAIN]] -= 1
    return count


def _start_log_odds(data: Histogram, fit: Maxima) -> torch.Tensor:
    log_odds = fit.odds.log()
    if data.law.continuous:
        return log_odds
    # A species that never fails has its maximum at infinity, and its posterior near one failure in all.
    hops = (data.counts * data.hops).sum(1, keepdim=True) * fit.mix
    return log_odds.maximum(-hops.log1p()).clamp(max=_HIGHEST_LOG_ODDS)


def _look_beyond(data: Histogram, most: int, seed: int) -> _Verdict:
    """Judge the data sets that clearly call for more than `most` species, with as many as they call for.

    Too few species fit any data badly, so only the larger mixture can tell distinct species from a continuum.
    """
    rough = data.rough()
    allowed = maximise(rough, most, _ROUGH, seed).best()
    larger = add_species_by_bic(rough, range(most, _MOST_TO_TRY + 1), _BEYOND, seed).best()
    count = larger.mix.count_nonzero(1)
    price = (count - most) * data.counts.sum(1).double().log()
    called_for = (count > most) & (larger.score - allowed.score > price + STRONG)

    continuum = torch.zeros_like(called_for)
    wrong_shape = torch.zeros_like(called_for)
    for species in count[called_for].unique().tolist():
        chosen = called_for & (count == species)
        some = rough.take(chosen)
        fit = climb_from(larger.odds[chosen, None, :species], some, _ROUGH).best()
        continuum[chosen] = is_continuum(some, fit)
        # If the search ended with species still to find, a poor fit says nothing about their shape.
        chosen &= ~continuum
        if chosen.any() and species < _MOST_TO_TRY:
            some = data.take(chosen)
            fit = climb_from(larger.odds[chosen, None, :species], some, _ROUGH).best()
            wrong_shape[chosen] = has_wrong_shape(some, fit) | has_noisy_hops(some, fit)
    return _Verdict(continuum, wrong_shape, more_species=called_for & ~continuum & ~wrong_shape)


def _report(
    data: Histogram,
    count: torch.Tensor,
    mix: torch.Tensor,
    odds: torch.Tensor,
    chances: torch.Tensor,
    verdict: _Verdict,
    seed: int,
) -> Identification:
    fits = verdict.fits()
    hop = torch.where(mix > 0, data.law.hop(odds), -1)
    order, by_bin = in_order(data, mean_probabilities(data, mix.log()[:, None], odds.log()[:, None]), hop)
    mix = torch.where(fits[:, None], mix.gather(1, order), 0)
    by_bin = torch.where(fits[:, None, None], by_bin, torch.nan)
    return Identification(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(torch.where(mix > 0, hop.gather(1, order), torch.nan)),
        mix=data.unflatten(mix),
        species_count=data.unflatten(torch.where(fits, count, 0)),
        count_probabilities=data.unflatten(chances),
        continuum=data.unflatten(verdict.continuum),
        wrong_shape=data.unflatten(verdict.wrong_shape),
        more_species=data.unflatten(verdict.more_species),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )
