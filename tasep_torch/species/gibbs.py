"""Bayes, by collapsed Gibbs sampling of the labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from .. import diagnostics
from ..checks import Data, number, whole_number
from ..devices import Device, choose_device, empty, kernels, require_memory, slices
from ..seeds import Random, choose_seed
from .family import MOST_SPECIES, log_weights
from .gibbs_rules import PRIOR_RANGE, Settings
from .histogram import Histogram, histogram_of
from .labelling import Labelling, label
from .relabel import align


@dataclass(frozen=True, eq=False, repr=False)
class GibbsFit(Labelling):
    """A `Labelling` by posterior means, over the sweeps after burn-in, with label switching undone.

    Attributes:
        last_labels: [..., chains, particles], the labels after the last sweep.
        occupied: [..., chains, sweeps], how many species had particles after each sweep, burn-in included.
        hop_draws: [..., chains, draws, species], a draw from the posterior for each sweep after burn-in.
        mix_draws: The same for the shares.
    """

    last_labels: torch.Tensor
    occupied: torch.Tensor
    hop_draws: torch.Tensor
    mix_draws: torch.Tensor

    def hop_interval(self, level: float = 0.9) -> torch.Tensor:
        """[..., species, 2], the central interval that holds `level` of the posterior."""
        return diagnostics.interval(self.hop_draws, level)

    def mix_interval(self, level: float = 0.9) -> torch.Tensor:
        """As `hop_interval`, for the shares."""
        return diagnostics.interval(self.mix_draws, level)

    @cached_property
    def r_hat(self) -> torch.Tensor:
        """[..., species], the higher of hop's and mix's rank-normalised split R-hat. Near 1 if chains agree."""
        return torch.maximum(diagnostics.r_hat(self.hop_draws), diagnostics.r_hat(self.mix_draws))

    @cached_property
    def ess(self) -> torch.Tensor:
        """[..., species], the lower of hop's and mix's bulk effective sample size."""
        return torch.minimum(diagnostics.ess(self.hop_draws), diagnostics.ess(self.mix_draws))

    def _columns(self) -> dict[str, torch.Tensor]:
        low, high = self.hop_interval().unbind(-1)
        return {"hop 5%": low, "hop 95%": high, "R-hat": self.r_hat, "ESS": self.ess}


def fit_gibbs(
    trials: Data,
    hops: int,
    species: int,
    *,
    eta_mix: float = 1.0,
    eta_hop: float = 1.0,
    chains: int = 4,
    sweeps: int = 400,
    burn_in: int | None = None,
    seed: int | None = None,
    device: Device = None,
) -> GibbsFit:
    """Sample the labels one at a time, from random ones, with the shares and hop probabilities integrated out.

    Args:
        trials: [..., particles]. Leading dimensions are separate data sets.
        hops: How many of each particle's trials were hops: the lattice's length.
        species: The most species that there can be.
        eta_mix: The shares have a Dirichlet(eta_mix) prior. Well below 1, it empties needless species.
        eta_hop: Each hop probability has a Beta(eta_hop, eta_hop) prior.
        chains: How many chains to run on each data set.
        sweeps: How many times each chain visits every particle.
        burn_in: How many of the first sweeps to leave out of the summaries. Half if left out.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
    """
    species = whole_number("species", species, high=MOST_SPECIES)
    chains, sweeps = whole_number("chains", chains), whole_number("sweeps", sweeps, high=10**9)
    burn_in = sweeps // 2 if burn_in is None else whole_number("burn_in", burn_in, 0, sweeps - 1)
    priors = number("eta_mix", eta_mix, *PRIOR_RANGE), number("eta_hop", eta_hop, *PRIOR_RANGE)
    seed, device = choose_seed(seed), choose_device(device)
    data = histogram_of(trials, hops, device)
    settings = Settings(data.hops, *priors, np.uint64(seed))
    sets, bins = data.counts.shape
    # One data set's draws are worked on at once, at some 200 bytes for each species in each sweep.
    require_memory(
        chains * sweeps * species * (45 * sets + 200)
        + sets * ((17 * chains + 24) * data.particles + 24 * species * bins),
        device,
        f"{chains:,} chains of {sweeps:,} sweeps on each of {sets:,} data sets",
        "pass fewer data sets at once, or fewer chains or sweeps",
    )

    last, sizes, sums = _run_chains(data, (sets, chains, sweeps, species), burn_in // 2, settings)
    random = Random(seed, device)
    parts = [
        _summarise(data, part, sizes[part, :, burn_in:], sums[part, :, burn_in:], settings, random)
        for part in slices(sets, chains * (sweeps - burn_in) * species * 4, device)
    ]
    hop, mix, hop_draws, mix_draws, last_order, probabilities = (torch.cat(field) for field in zip(*parts, strict=True))
    order, labels, by_bin = label(data, probabilities, hop)

    def renumber(values: torch.Tensor) -> torch.Tensor:
        return values.gather(-1, order.view(sets, *[1] * (values.ndim - 2), species).expand_as(values))

    return GibbsFit(
        labels=labels,
        hop=data.unflatten(renumber(hop)),
        mix=data.unflatten(renumber(mix)),
        last_labels=data.unflatten(renumber(last_order).argsort().gather(-1, last.long())),
        occupied=data.unflatten(sizes.count_nonzero(-1)),
        hop_draws=data.unflatten(renumber(hop_draws)),
        mix_draws=data.unflatten(renumber(mix_draws)),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )


def _run_chains(data: Histogram, shape: tuple[int, ...], review: int, settings: Settings) -> tuple[torch.Tensor, ...]:
    """The last labels, and each species' particles and failures after each sweep.

    One label at a time, a chain can never part two species that it has merged. So after `review` sweeps, in
    burn-in, a chain that fits far worse than the best of its data set takes that one's labels.
    """
    (sets, chains, sweeps, species), device = shape, data.counts.device
    sample = kernels(f"{__package__}.gibbs", device).sample
    failures = data.failures.gather(1, data.bin_of).T.contiguous()
    labels = torch.full((data.particles, sets, chains), -1, dtype=torch.int8, device=device)
    sizes, sums = empty(shape, torch.int32, device), empty(shape, torch.int64, device)
    if review:
        sample(failures, labels, sizes, sums, range(review), settings)
        for part in slices(sets, chains * species * data.counts.shape[1], device):
            size, failed = sizes[part, :, review - 1].double(), sums[part, :, review - 1].double()
            log_odds = ((failed + settings.eta_hop) / (size * data.hops + settings.eta_hop)).log()
            weights = log_weights(data.failures[part, None], data.hops, size.log(), log_odds)
            score = (weights.logsumexp(2) * data.counts[part, None]).sum(-1)
            top, best = score.max(1, keepdim=True)
            # A chain that mixes stays within about one nat of the best for each species.
            source = torch.where(score < top - 20 - 2 * species, best, torch.arange(chains, device=device))
            labels[:, part] = labels[:, part].gather(2, source.expand(data.particles, -1, -1))
    sample(failures, labels, sizes, sums, range(review, sweeps), settings)
    return labels.permute(1, 2, 0), sizes, sums


def _summarise(
    data: Histogram, part: slice, sizes: torch.Tensor, sums: torch.Tensor, settings: Settings, random: Random
) -> tuple[torch.Tensor, ...]:
    """Means, draws, the last sweep's order of species, and each bin's probabilities, for some data sets."""
    shape = sizes.shape
    sizes, failed = sizes.flatten(1, 2), sums.flatten(1, 2).double() + settings.eta_hop
    order = align(sizes, failed / (sizes.double() * data.hops + settings.eta_hop), data.hops)
    sizes, failed = sizes.gather(-1, order).double(), failed.gather(-1, order)
    # Given the labels, the shares are Dirichlet(members) and the hop probabilities Beta(hopped, failed).
    members, hopped = sizes + settings.eta_mix, sizes * data.hops + settings.eta_hop
    hop, mix = (hopped / (hopped + failed)).mean(1), torch.nn.functional.normalize(members.mean(1), 1, -1)
    log_mix = random.log_gamma(members).log_softmax(-1)
    log_odds = random.log_gamma(failed) - random.log_gamma(hopped)

    # Averaging each draw's probabilities is more precise than counting labels, and needs only the histogram.
    failures = data.failures[part, None]
    probabilities = hop.new_zeros(*hop.shape, failures.shape[-1])
    for draws in slices(sizes.shape[1], probabilities.numel(), hop.device):
        probabilities += log_weights(failures, data.hops, log_mix[:, draws], log_odds[:, draws]).softmax(2).sum(1)
    hop_draws, mix_draws = (-log_odds).sigmoid().view(shape), log_mix.exp().view(shape)
    return hop, mix, hop_draws, mix_draws, order.view(shape)[:, :, -1].clone(), probabilities / sizes.shape[1]
