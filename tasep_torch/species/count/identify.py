"""How many species there are, and which each particle is.

1. EM fits one species, then two, and so on while the Bayesian information criterion (BIC) improves.
2. From there, a reversible-jump chain samples the posterior of the number of species.
3. The most probable number is lowered by any species that hardly raises the likelihood.
4. Where it is as high as the user allows, a search beyond that limit asks whether there are more.
5. EM fits that number of species precisely, and the fit is tested against a continuum and for goodness of fit.
"""

from typing import NamedTuple

import torch

from ...core.checks import Data, Update, number, whole_number
from ...core.devices import Device, choose_device
from ...core.random import choose_seed
from ..em.back_ends import Settings
from ..em.search import PLAIN_ITERATIONS, Maxima, add_species_by_bic, iterate_from, maximise
from ..histogram import Histogram
from ..labelling import labels_of, number_species
from ..packing import joined
from ..reading import read_groups, require_several_particles
from .continuum import STRONG_EVIDENCE, is_continuum
from .goodness_of_fit import has_noisy_hops, has_wrong_shape
from .result import MOST_SPECIES_TO_COUNT, Identification
from .reversible_jump import Chain, count_probabilities

# EM is fine for the reported mixture, rough for comparing likelihoods, and quick to weigh a species against BIC.
_FINE_EM = Settings(iterations=10_000, plain_iterations=PLAIN_ITERATIONS, tolerance=1e-8)
_ROUGH_EM = Settings(iterations=1000, plain_iterations=PLAIN_ITERATIONS, tolerance=1e-3)
_QUICK_EM = Settings(iterations=200, plain_iterations=PLAIN_ITERATIONS, tolerance=0.02)
_MOST_TO_TRY = 32  # species, in the search beyond `most_species`; it bounds the time that a continuum takes
_LEAST_GAIN = 2  # nats, which is the price of a species' two parameters in AIC

# The chain's default length trades time against the Monte Carlo error of the probabilities.
_STEPS_IN_ALL = 300_000  # shared among the data sets
_FEWEST_STEPS = 5000
_BINS_IN_A_STEP = 200  # a step on a wider histogram counts as several
_HIGHEST_LOG_ODDS = 50  # of the chain's start, since those of a species that never hops are infinite


class _Options(NamedTuple):
    """The arguments of `identify`, checked."""

    most_species: int
    eta_mix: float
    eta_hop: float
    steps: int | None
    seed: int


class _Verdict(NamedTuple):
    """Why no mixture fits, each [sets]."""

    continuum: torch.Tensor
    wrong_shape: torch.Tensor
    more_species: torch.Tensor

    def fits(self) -> torch.Tensor:
        return ~(self.continuum | self.wrong_shape | self.more_species)


class _Mixture(NamedTuple):
    """Each [sets, most species]. Species that are not there have no share."""

    mix: torch.Tensor
    odds: torch.Tensor  # in the histogram's unit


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
    """Find how many species there are, and which each particle is.

    Reversible-jump Markov chain Monte Carlo gives the posterior of the number of species in a mixture of negative
    binomial laws, or of gamma laws in continuous time. The number has a uniform prior, and the other priors are those
    of `fit_gibbs`. The labels and parameters are those of maximum likelihood at the most probable number. Tests of
    goodness of fit then say whether any such mixture explains the trials.

    Args:
        trials: [..., particles], the steps at which the way ahead of each particle was free. Leading dimensions are
            separate data sets, as is a list of unequal rows.
        hops: How many hops each particle made in its trials: the lattice's length, or [..., particles].
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
        most_species: The most that there can be, up to 16.
        eta_mix: The shares have a Dirichlet(eta_mix) prior.
        eta_hop: Each hop probability has a Beta(eta_hop, eta_hop) prior, and a rate has a gamma prior of this shape.
            At 1 the prior is flat, and hardly penalises a second species that is nearly equal to the first. Three
            species among 150 particles then look like more.
        steps: The length of the chain. If left out, 300,000 for one data set, down to 5,000 for a large batch.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one, though the chain itself runs on the CPU.

    Returns:
        The number of species with its probabilities, their parameters, and the labels; or why no mixture fits.

    Raises:
        ValueError: If the trials are not whole numbers in parallel time, or are fewer than the hops, or if a data set
            is empty.

    Example:
        >>> trials = [20, 21, 22, 22, 23, 25] * 3 + [160, 180, 200, 200, 220, 250] * 3
        >>> found = tt.identify(trials, hops=20, steps=5000, seed=0)
        >>> int(found.species_count)
        2
        >>> found.count_probabilities.shape
        torch.Size([6])
    """
    options = _Options(
        most_species=whole_number("most_species", most_species, high=MOST_SPECIES_TO_COUNT),
        eta_mix=number("eta_mix", eta_mix, low=0.05, high=100),
        eta_hop=number("eta_hop", eta_hop, low=0.02, high=100),
        steps=None if steps is None else whole_number("steps", steps, low=100, high=10**7),
        seed=choose_seed(seed),
    )
    groups = read_groups(trials, hops, update, choose_device(device))
    require_several_particles(groups, options.most_species)
    return joined(groups, [_identify(group.data, options) for group in groups])


def _identify(data: Histogram, options: _Options) -> Identification:
    most = options.most_species
    seed = options.seed
    # Bins of this width hide a variance that is a seventieth of its standard error, √(2 / particles).
    coarse = data.binned(width=0.5 * data.counts.sum(1, keepdim=True).double() ** -0.25)
    by_bic = add_species_by_bic(coarse, range(1, most + 1), _ROUGH_EM, seed).best()
    count_by_bic = by_bic.mix.count_nonzero(1)

    chain = Chain(options.eta_mix, options.eta_hop, options.steps or _default_steps(coarse), seed)
    probabilities = count_probabilities(coarse, by_bic.mix, _start_log_odds(coarse, by_bic), chain)
    count = _without_twins(coarse, probabilities.argmax(1) + 1, count_by_bic, seed)

    fine = data.binned()
    verdict = _look_beyond(fine, (count == most) | (count_by_bic == most), most, seed)
    mixture = _fit_and_test(fine, count, verdict, most, seed)
    return _report(data, count, probabilities, mixture, verdict, seed)


def _default_steps(data: Histogram) -> int:
    sets, bins = data.counts.shape
    cost_of_a_step = bins // _BINS_IN_A_STEP + 1
    return max(_STEPS_IN_ALL // sets // cost_of_a_step, _FEWEST_STEPS)


def _start_log_odds(data: Histogram, fit: Maxima) -> torch.Tensor:
    log_odds = fit.odds.log()
    if data.law.continuous:
        return log_odds
    # A species that never fails has its maximum at infinity, and its posterior near one failure in all.
    hops = (data.counts * data.hops).sum(1, keepdim=True) * fit.mix
    return log_odds.maximum(-hops.log1p()).clamp(max=_HIGHEST_LOG_ODDS)


def _without_twins(data: Histogram, count: torch.Tensor, count_by_bic: torch.Tensor, seed: int) -> torch.Tensor:
    """The counts, less the species that hardly raise the likelihood.

    Such a species is another's *twin*, which no trials could tell from it. The priors alone can make a twin probable:
    beside rare species, since they favour even shares, and beside one that never fails.
    """
    count = count.clone()
    for species in range(int(count.max()), 1, -1):
        (doubtful,) = ((count == species) & (count_by_bic < species)).nonzero(as_tuple=True)
        if len(doubtful):
            some = data.take(doubtful)
            with_it = maximise(some, species, _ROUGH_EM, seed).score.amax(1)
            without_it = maximise(some, species - 1, _ROUGH_EM, seed).score.amax(1)
            count[doubtful[with_it - without_it < _LEAST_GAIN]] -= 1
    return count


def _look_beyond(data: Histogram, at_the_limit: torch.Tensor, most: int, seed: int) -> _Verdict:
    """Of the data sets at the limit, judge those that clearly call for more species, with as many as they call for.

    Too few species fit any data badly, so only the larger mixture can tell distinct species from a continuum.
    """
    continuum = torch.zeros_like(at_the_limit)
    wrong_shape = torch.zeros_like(at_the_limit)
    more_species = torch.zeros_like(at_the_limit)
    (sets,) = at_the_limit.nonzero(as_tuple=True)
    if not len(sets):
        return _Verdict(continuum, wrong_shape, more_species)

    rough = data.take(sets).rough()
    allowed = maximise(rough, most, _ROUGH_EM, seed).best()
    larger = add_species_by_bic(rough, range(most, _MOST_TO_TRY + 1), _QUICK_EM, seed).best()
    count = larger.mix.count_nonzero(1)
    bic_penalty = (count - most) * rough.counts.sum(1).double().log()
    called_for = (count > most) & (larger.score - allowed.score > bic_penalty + STRONG_EVIDENCE)

    for species in count[called_for].unique().tolist():
        chosen = called_for & (count == species)
        starts = larger.odds[:, None, :species]
        some = rough.take(chosen)
        continuum[sets[chosen]] = is_continuum(some, iterate_from(starts[chosen], some, _ROUGH_EM).best())
        distinct = chosen & ~continuum[sets]
        # If the search ended with species still to find, a poor fit says nothing about their shape.
        if distinct.any() and species < _MOST_TO_TRY:
            some = data.take(sets[distinct])
            fit = iterate_from(starts[distinct], some, _ROUGH_EM).best()
            wrong_shape[sets[distinct]] = has_wrong_shape(some, fit) | has_noisy_hops(some, fit)
    more_species[sets] = called_for & ~continuum[sets] & ~wrong_shape[sets]
    return _Verdict(continuum, wrong_shape, more_species)


def _fit_and_test(data: Histogram, count: torch.Tensor, verdict: _Verdict, most: int, seed: int) -> _Mixture:
    """Fit its count of species to each data set that has no verdict against it, and add to `verdict` how that fares."""
    undecided = verdict.fits()
    mix = count.new_zeros(len(count), most, dtype=torch.float64)
    odds = torch.ones_like(mix)
    for species in count[undecided].unique().tolist():
        (chosen,) = (undecided & (count == species)).nonzero(as_tuple=True)
        some = data.take(chosen)
        fit = maximise(some, species, _FINE_EM, seed).best()
        mix[chosen, :species] = fit.mix
        odds[chosen, :species] = fit.odds
        noisy = has_noisy_hops(some, fit)
        verdict.continuum[chosen] = is_continuum(some, fit) & ~noisy
        verdict.wrong_shape[chosen] = has_wrong_shape(some, fit) | noisy
    return _Mixture(mix, odds)


def _report(
    data: Histogram, count: torch.Tensor, probabilities: torch.Tensor, mixture: _Mixture, verdict: _Verdict, seed: int
) -> Identification:
    odds = mixture.odds * data.unit
    hop = torch.where(mixture.mix > 0, data.law.hop(odds), -1)  # so that species which are not there come last
    by_bin = data.probabilities(mixture.mix.log(), odds.log())
    order, by_bin = number_species(data, by_bin, hop)
    fits = verdict.fits()
    mix = torch.where(fits[:, None], mixture.mix.gather(1, order), 0)
    by_bin = torch.where(fits[:, None, None], by_bin, torch.nan)
    return Identification(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(torch.where(mix > 0, hop.gather(1, order), torch.nan)),
        mix=data.unflatten(mix),
        species_count=data.unflatten(torch.where(fits, count, 0)),
        count_probabilities=data.unflatten(probabilities),
        continuum=data.unflatten(verdict.continuum),
        wrong_shape=data.unflatten(verdict.wrong_shape),
        more_species=data.unflatten(verdict.more_species),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )
