"""`fit_em`: the maximum-likelihood mixture of species, by expectation-maximisation (EM) from several starts."""

import math

import torch

from ...core.checks import Data, Update, as_tensor, number, whole_number
from ...core.devices import Device, choose_device
from ...core.random import choose_seed
from ..histogram import Histogram
from ..labelling import labels_of, number_species
from ..packing import joined
from ..reading import Group, batch_of, read_groups, require_several_particles
from .back_ends import MOST_SPECIES_TO_FIT, Settings
from .result import EMFit
from .search import PLAIN_ITERATIONS, STARTS, Maxima, iterate_from, maximise

_MOST_ITERATIONS = 10**9  # the GPU counts them in 32 bits
_HIGHEST_ODDS = 1e250  # of a given start, whose expected failures must stay finite


def fit_em(
    trials: Data,
    hops: Data,
    species: int,
    *,
    update: Update = "parallel",
    starts: int = STARTS,
    iterations: int = 10_000,
    tolerance: float = 1e-8,
    accelerate: bool = True,
    initial_hop: Data | None = None,
    seed: int | None = None,
    device: Device = None,
) -> EMFit:
    """Find the mixture of species under which the trials are most likely.

    The method is expectation-maximisation (EM) for a mixture of negative binomial laws, or of gamma laws in continuous
    time. It runs from several starts, which are spread over the data as in k-means++, and escapes poor maxima by
    split-and-merge moves. A data set's fit does not depend on the rest of its batch.

    Args:
        trials: [..., particles], the steps at which the way ahead of each particle was free, or the time for which it
            was. Leading dimensions are separate data sets, as is a list of unequal rows.
        hops: How many hops each particle made in its trials: one number, such as the lattice's length, or
            [..., particles].
        species: How many species to fit, up to 64.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
        starts: How many random starts to try on each data set.
        iterations: The most iterations from one start.
        tolerance: A start has converged when an iteration gains no more log-likelihood than this.
        accelerate: Whether a start that converges slowly gains Nesterov momentum. The likelihood never falls either
            way.
        initial_hop: [species] or [..., species], the hop probabilities or rates of one start with equal shares, in
            place of the random starts.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        The labels [..., particles], and the `hop` and `mix` [..., species] of the best maximum.

    Raises:
        ValueError: If the trials cannot have come from the hops, or an option is out of its range.
        MemoryError: If the batch, with all its starts, would not fit on the device.

    Example:
        >>> fit = tt.fit_em([21, 22, 20, 38, 35, 36], hops=20, species=2, seed=0)
        >>> fit.labels.tolist()
        [0, 0, 0, 1, 1, 1]
    """
    species = whole_number("species", species, high=MOST_SPECIES_TO_FIT)
    starts = whole_number("starts", starts)
    iterations = whole_number("iterations", iterations, low=0, high=_MOST_ITERATIONS)
    settings = Settings(
        iterations=iterations,
        plain_iterations=PLAIN_ITERATIONS if accelerate else iterations,
        tolerance=number("tolerance", tolerance, 0, math.inf),
    )
    seed = choose_seed(seed)
    groups = read_groups(trials, hops, update, choose_device(device))
    require_several_particles(groups, species)

    fits = []
    for group in groups:
        binned = group.data.binned()
        if initial_hop is None:
            maxima = maximise(binned, species, settings, seed, starts)
        else:
            odds = _given_start(initial_hop, batch_of(groups), species, group)
            maxima = iterate_from(odds, binned, settings)
        fits.append(_report(group.data, maxima.best(), settings, seed))
    return joined(groups, fits)


def _given_start(initial_hop: Data, batch: tuple[int, ...], species: int, group: Group) -> torch.Tensor:
    """[sets, 1, species], the odds at which the user starts one group's data sets, in their unit of time."""
    data = group.data
    hop = as_tensor("initial_hop", initial_hop)
    if hop.shape not in ((species,), (*batch, species)):
        raise ValueError(f"initial_hop has shape {list(hop.shape)}; pass {[*batch, species]} or [{species}].")
    extremes = torch.stack(hop.aminmax())
    data.law.check_hop("initial_hop", extremes)

    hop = hop.to(data.counts.device, torch.float64)
    hop = hop.expand(*batch, species).reshape(-1, species)
    if group.rows is not None:
        hop = hop[group.rows]
    odds = data.law.log_odds(hop).exp() / data.unit
    return odds.clamp(max=_HIGHEST_ODDS)[:, None]


def _report(data: Histogram, best: Maxima, settings: Settings, seed: int) -> EMFit:
    """Label the particles under each data set's best maximum, and number the species."""
    odds = best.odds * data.unit
    hop = data.law.hop(odds)
    log_mix = best.mix.log()
    log_odds = odds.log()
    probabilities = data.probabilities(log_mix, log_odds)
    order, probabilities = number_species(data, probabilities, hop)

    # In continuous time the search scored binned times, and in a unit of its own.
    score = data.score(log_mix, log_odds) if data.law.continuous else best.score
    constant = (data.law.log_constant(data.compact_hops, data.failures) * data.counts).sum(1)
    return EMFit(
        labels=labels_of(data, probabilities),
        hop=data.unflatten(hop.gather(1, order)),
        mix=data.unflatten(best.mix.gather(1, order)),
        log_likelihood=data.unflatten(score + constant),
        iterations=data.unflatten(best.iterations.clamp(max=settings.iterations)),
        converged=data.unflatten(best.iterations <= settings.iterations),
        seed=seed,
        _histogram=data,
        _bin_probabilities=probabilities,
    )
