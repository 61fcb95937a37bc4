"""Maximum likelihood, by EM from several starts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..checks import Data, as_tensor, number, probabilities, whole_number
from ..devices import Device, choose_device, kernels, require_memory, slices
from ..seeds import choose_seed
from .em_rules import FEWEST, Settings
from .family import MOST_SPECIES, log_binomial, position
from .histogram import Histogram, histogram_of
from .labelling import Labelling, in_order, labels_of, mean_probabilities

PLAIN_STEPS = 12  # distinct species converge in about as many, and momentum would only slow them
_HEAT = 30  # steps, after which starts are compared
_HOPELESS = 50  # nats


@dataclass(frozen=True, eq=False, repr=False)
class EMFit(Labelling):
    """A `Labelling` from the start that reached the highest likelihood.

    Attributes:
        log_likelihood: [...], binomial coefficients included.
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
    starts: int = 8,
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
        hops: How many of each particle's trials were hops: the lattice's length, or a number for each particle.
        species: How many species to fit.
        starts: How many random starts to try on each data set.
        iterations: The most steps from one start.
        tolerance: A start ends when a step gains no more log-likelihood than this.
        accelerate: Whether slow runs gain momentum. The likelihood never falls either way.
        initial_hop: [species] or [..., species]: one start, with equal shares, in place of the random ones.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
    """
    species, starts = whole_number("species", species, high=MOST_SPECIES), whole_number("starts", starts)
    iterations = whole_number("iterations", iterations, low=0, high=10**9)
    tolerance = number("tolerance", tolerance, 0, float("inf"))
    seed, device = choose_seed(seed), choose_device(device)
    data = histogram_of(trials, hops, device)
    settings = Settings(iterations, PLAIN_STEPS if accelerate else iterations, tolerance)
    odds = None if initial_hop is None else _given_start(data, species, initial_hop)
    best = maximise(data, species, settings, starts, seed, odds)
    hop = 1 / (1 + best.odds)
    order, by_bin = in_order(data, mean_probabilities(data, best.mix.log()[:, None], best.odds.log()[:, None]), hop)
    constant = (log_binomial(data.hops, data.failures) * data.counts).sum(1)
    return EMFit(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(hop.gather(1, order)),
        mix=data.unflatten(best.mix.gather(1, order)),
        log_likelihood=data.unflatten(best.score + constant),
        iterations=data.unflatten(best.steps.clamp(max=iterations)),
        converged=data.unflatten(best.steps <= iterations),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )


class Maximum(NamedTuple):
    mix: torch.Tensor  # [sets, species]
    odds: torch.Tensor
    score: torch.Tensor  # [sets], the log-likelihood less its binomials
    steps: torch.Tensor


def maximise(
    data: Histogram, species: int, settings: Settings, starts: int, seed: int, odds: torch.Tensor | None = None
) -> Maximum:
    """The best of the starts for each data set."""
    (sets, bins), device = data.counts.shape, data.counts.device
    require_memory(
        8 * sets * ((5 * species + 3) * starts + (3 * species + 8) * bins + data.particles),
        device,
        f"Fitting {sets:,} data sets from {starts:,} starts",
        "pass fewer data sets at once, or fewer starts",
    )
    odds = _spread_starts(data, species, starts, seed) if odds is None else odds
    size, hops = (
        total.sum(1)[:, None, None].expand_as(odds).double() / species
        for total in (data.counts, data.counts * data.hops)
    )
    state = torch.cat([size, hops + 0.5, (hops + 0.5) * odds], -1).clamp_(min=FEWEST)
    table = torch.stack([data.hops, data.failures, data.counts], -1).double()
    score, steps = _race(state, table, settings)
    score, winner = score.max(1, keepdim=True)
    size, hops, failures = state.take_along_dim(winner[..., None], 1)[:, 0].split(species, -1)
    return Maximum(size / size.sum(-1, keepdim=True), failures / hops, score[:, 0], steps.gather(1, winner)[:, 0])


def _race(state: torch.Tensor, table: torch.Tensor, settings: Settings) -> tuple[torch.Tensor, torch.Tensor]:
    """Climb, in place. After a heat, a start that trails far behind copies the leader, so as to hold up no other."""
    climb, heat = kernels(f"{__package__}.em", state.device).climb, min(settings.iterations, _HEAT)
    score, steps = climb(state, table, settings._replace(iterations=heat))
    if heat < settings.iterations and (steps > heat).any():
        top, leader = score.max(1, keepdim=True)
        source = torch.where(score < top - _HOPELESS, leader, torch.arange(state.shape[1], device=state.device))
        taken = steps.gather(1, source)
        (slow,) = (taken > heat).any(1).nonzero(as_tuple=True)
        again = state.take_along_dim(source[..., None], 1)[slow]
        rest = settings._replace(iterations=settings.iterations - heat, plain_steps=settings.plain_steps - heat)
        score[slow], more = climb(again, table[slow], rest)
        state[slow], steps[slow] = again, more + taken[slow].clamp(max=heat)
    return score, steps


def _spread_starts(data: Histogram, species: int, starts: int, seed: int) -> torch.Tensor:
    """Odds, [sets, starts, species], at particles picked as in k-means++: the further apart, the likelier.

    Every data set uses the same random numbers, so that its fit does not depend on the rest of the batch.
    """
    sets, bins = data.counts.shape
    draws = torch.from_numpy(1 - np.random.default_rng(seed).random((starts, species))).to(data.counts.device)
    # Half a failure keeps a start away from hop = 1, which EM could never leave.
    odds = (data.failures.double() + 0.5) / data.hops.clamp(min=1)
    picks = torch.empty(sets, starts, species, dtype=torch.int64, device=odds.device)
    for part in slices(sets, starts * bins, odds.device):
        places, counts = position(odds[part, None]), (data.counts[part] * (data.hops[part].double() + 0.01))[:, None]
        weights = counts.expand(-1, starts, -1)
        for k in range(species):
            running = weights.cumsum(-1)
            pick = torch.searchsorted(running, draws[:, k, None] * running[..., -1:])
            picks[part, :, k : k + 1] = pick
            if k + 1 < species:
                distant = (places - places.expand_as(weights).gather(-1, pick)).square_().mul_(counts)
                weights = torch.minimum(weights, distant) if k else distant
    return odds.gather(1, picks.flatten(1)).view_as(picks)


def _given_start(data: Histogram, species: int, initial_hop: Data) -> torch.Tensor:
    hop = as_tensor("initial_hop", initial_hop)
    if hop.shape not in ((species,), (*data.batch, species)):
        raise ValueError(f"initial_hop has shape {list(hop.shape)}; pass {[*data.batch, species]} or [{species}].")
    probabilities("initial_hop", torch.stack(hop.aminmax()))
    hop = hop.to(data.counts.device, torch.float64).reshape(-1, 1, species).expand(len(data.counts), -1, -1)
    return ((1 - hop) / hop).clamp(max=1e30)
