"""Maximum likelihood, by EM from several starts."""

from dataclasses import dataclass

import numpy as np
import torch

from ..checks import Data, as_tensor, number, probabilities, whole_number
from ..devices import Device, choose_device, kernels, require_memory, slices
from ..seeds import choose_seed
from .em_rules import FEWEST_FAILURES, Settings
from .family import MOST_SPECIES, log_binomial, log_weights, position
from .histogram import Histogram, histogram_of
from .labelling import Labelling, label

_PLAIN_STEPS = 12  # distinct species converge in about as many, and momentum would only slow them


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
    hops: int,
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
        trials: [..., particles]. Leading dimensions are separate data sets.
        hops: How many of each particle's trials were hops: the lattice's length.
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
    settings = Settings(data.hops, iterations, _PLAIN_STEPS if accelerate else iterations, tolerance)
    sets, bins = data.counts.shape
    require_memory(
        8 * sets * ((4 * species + 3) * starts + (3 * species + 8) * bins + data.particles),
        device,
        f"Fitting {sets:,} data sets from {starts:,} starts",
        "pass fewer data sets at once, or fewer starts",
    )

    odds = (
        _spread_starts(data, species, starts, seed) if initial_hop is None else _given_start(data, species, initial_hop)
    )
    state = torch.cat([torch.ones_like(odds), odds], -1) * (data.particles / species)
    state[..., species:].mul_(data.hops).clamp_(min=FEWEST_FAILURES)
    score, steps = kernels(f"{__package__}.em", device).climb(
        state, data.failures.double(), data.counts.double(), settings
    )

    score, winner = score.max(1, keepdim=True)
    steps = steps.gather(1, winner)[:, 0]
    size, failures = state.take_along_dim(winner[..., None], 1)[:, 0].split(species, -1)
    odds, mix = failures / (size * data.hops), size / size.sum(-1, keepdim=True)
    hop = 1 / (1 + odds)
    order, labels, by_bin = label(data, log_weights(data.failures, data.hops, mix.log(), odds.log()).softmax(1), hop)
    constant = (log_binomial(data.failures, data.hops) * data.counts).sum(1)
    return EMFit(
        labels=labels,
        hop=data.unflatten(hop.gather(1, order)),
        mix=data.unflatten(mix.gather(1, order)),
        log_likelihood=data.unflatten(score[:, 0] + constant),
        iterations=data.unflatten(steps.clamp(max=iterations)),
        converged=data.unflatten(steps <= iterations),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )


def _spread_starts(data: Histogram, species: int, starts: int, seed: int) -> torch.Tensor:
    """Odds, [sets, starts, species], at particles picked as in k-means++: the further apart, the likelier.

    Every data set uses the same random numbers, so that its fit does not depend on the rest of the batch.
    """
    sets, bins = data.counts.shape
    draws = torch.from_numpy(1 - np.random.default_rng(seed).random((starts, species))).to(data.counts.device)
    # Half a failure keeps a start away from hop = 1, which EM could never leave.
    odds = (data.failures.double() + 0.5) / data.hops
    picks = torch.empty(sets, starts, species, dtype=torch.int64, device=odds.device)
    for part in slices(sets, starts * bins, odds.device):
        places, counts = position(odds[part, None]), data.counts[part, None].double()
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
