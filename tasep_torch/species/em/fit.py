"""Maximum likelihood, by EM from several starts."""

from dataclasses import dataclass

import torch

from ...core.checks import Data, as_tensor, number, whole_number
from ...core.devices import Device, choose_device
from ...core.random import choose_seed
from ..histogram import Histogram
from ..labelling import Labelling, in_order, labels_of, mean_probabilities
from ..laws import Update
from ..negative_binomial import MOST_SPECIES
from ..packing import joined
from ..reading import Group, batch_of, read_groups, require_several_particles
from .search import PLAIN_STEPS, STARTS, Maxima, climb_from, maximise
from .step import Settings

_HIGHEST_ODDS = 1e250  # of a given start, whose expected failures must stay finite


@dataclass(frozen=True, eq=False, repr=False)
class EMFit(Labelling):
    """A `Labelling` from the start that reached the highest likelihood.

    Attributes:
        log_likelihood: [...], of the negative binomial or gamma mixture, with every constant included.
        iterations: [...], the steps that it took.
        converged: [...], False where it was stopped by the limit on `iterations`.
    """

    log_likelihood: torch.Tensor
    iterations: torch.Tensor
    converged: torch.Tensor

    def __repr__(self) -> str:
        unfinished = int((~self.converged).sum())
        return super().__repr__() + (f"\nNot converged in {unfinished}: raise iterations." if unfinished else "")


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
    initial_hop: Data = None,
    seed: int | None = None,
    device: Device = None,
) -> EMFit:
    """Find the mixture of species under which the trials are most likely.

    Args:
        trials: [..., particles]. Leading dimensions are separate data sets, as is a list of unequal rows.
        hops: How many hops each particle made in its trials: the lattice's length, or a number for each particle.
        species: How many species to fit.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
        starts: How many random starts to try on each data set.
        iterations: The most steps from one start.
        tolerance: A start ends when a step gains no more log-likelihood than this.
        accelerate: Whether slow runs gain momentum. The likelihood never falls either way.
        initial_hop: [species] or [..., species]: one start, with equal shares, in place of the random ones.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
    """
    species = whole_number("species", species, high=MOST_SPECIES)
    starts = whole_number("starts", starts)
    iterations = whole_number("iterations", iterations, low=0, high=10**9)
    tolerance = number("tolerance", tolerance, 0, float("inf"))
    settings = Settings(iterations, PLAIN_STEPS if accelerate else iterations, tolerance)
    seed = choose_seed(seed)
    groups = read_groups(trials, hops, update, choose_device(device))
    require_several_particles(groups, species)

    fits = []
    for group in groups:
        binned = group.data.binned()
        if initial_hop is None:
            maxima = maximise(binned, species, settings, seed, starts)
        else:
            maxima = climb_from(_given_start(groups, group, species, initial_hop), binned, settings)
        fits.append(_report(group.data, maxima.best(), iterations, seed))
    return joined(groups, fits)


def _report(data: Histogram, best: Maxima, iterations: int, seed: int) -> EMFit:
    odds = best.odds * data.unit
    log_mix = best.mix.log()
    log_odds = odds.log()
    hop = data.law.hop(odds)
    order, by_bin = in_order(data, mean_probabilities(data, log_mix[:, None], log_odds[:, None]), hop)
    # In continuous time the search scored bins, and in a unit of its own.
    score = data.score(log_mix, log_odds) if data.law.continuous else best.score
    constant = (data.law.log_constant(data.hops, data.failures) * data.counts).sum(1)
    return EMFit(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(hop.gather(1, order)),
        mix=data.unflatten(best.mix.gather(1, order)),
        log_likelihood=data.unflatten(score + constant),
        iterations=data.unflatten(best.steps.clamp(max=iterations)),
        converged=data.unflatten(best.steps <= iterations),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )


def _given_start(groups: list[Group], group: Group, species: int, initial_hop: Data) -> torch.Tensor:
    """Odds for one of the groups, [sets, 1, species], in its unit."""
    data = group.data
    batch = batch_of(groups)
    hop = as_tensor("initial_hop", initial_hop)
    if hop.shape not in ((species,), (*batch, species)):
        raise ValueError(f"initial_hop has shape {list(hop.shape)}; pass {[*batch, species]} or [{species}].")
    data.law.check_hop("initial_hop", torch.stack(hop.aminmax()))
    hop = hop.to(data.counts.device, torch.float64).expand(*batch, species).reshape(-1, species)
    if group.rows is not None:
        hop = hop[group.rows]
    odds = data.law.log_odds(hop).exp() / data.unit
    return odds.clamp(max=_HIGHEST_ODDS)[:, None]
