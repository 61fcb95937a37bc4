"""Bayes, by collapsed Gibbs sampling of the labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import pad

from .. import diagnostics
from ..checks import Data, number, whole_number
from ..devices import Device, choose_device, empty, kernels, require_memory, slices
from ..progress import progress
from ..seeds import Random, choose_seed
from .family import MOST_SPECIES, log_weights
from .gibbs_rules import PRIOR_RANGE, Settings
from .histogram import Histogram, histogram_of
from .labelling import UNDETERMINED, Labelling, in_order, labels_of, mean_probabilities
from .relabel import align

_UPDATES_IN_A_CALL = 2**20  # of one chain, between reports of progress
_HIGHEST_R_HAT = 1.1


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

    def _draws(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.hop_draws.flatten(-3, -2), self.mix_draws.flatten(-3, -2)

    def __repr__(self) -> str:
        unsettled = self.r_hat.max() > _HIGHEST_R_HAT if self.hop.shape[:-1].numel() == 1 else False
        return super().__repr__() + ("\nThe chains disagree: raise sweeps, or call identify." if unsettled else "")

    def _columns(self) -> dict[str, torch.Tensor]:
        low, high = self.hop_interval().unbind(-1)
        return {"hop 5%": low, "hop 95%": high, "R-hat": self.r_hat, "ESS": self.ess}


def fit_gibbs(
    trials: Data,
    hops: Data,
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
        trials: [..., particles]. Leading dimensions are separate data sets, as is a list of unequal rows.
        hops: How many of each particle's trials were hops: the lattice's length, or a number for each particle.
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
    settings = Settings(*priors, np.uint64(seed))
    sets, bins = data.counts.shape
    # One data set's draws are worked on at once, at some 200 bytes for each species in each sweep.
    require_memory(
        chains * sweeps * species * (57 * sets + 200)
        + sets * ((17 * chains + 48) * data.particles + 24 * species * bins),
        device,
        f"{chains:,} chains of {sweeps:,} sweeps on each of {sets:,} data sets",
        "pass fewer data sets at once, or fewer chains or sweeps",
    )

    last, totals = _run_chains(data, (sets, chains, sweeps, species), burn_in // 2, settings)
    random = Random(seed, device)
    parts = [
        _summarise(data.take(part), totals[part, :, burn_in:], settings, random)
        for part in slices(sets, chains * (sweeps - burn_in) * species * 4, device)
    ]
    hop, mix, hop_draws, mix_draws, last_order, probabilities = (torch.cat(field) for field in zip(*parts, strict=True))
    order, by_bin = in_order(data, probabilities, hop)

    def renumber(values: torch.Tensor) -> torch.Tensor:
        return values.gather(-1, order.view(sets, *[1] * (values.ndim - 2), species).expand_as(values))

    numbers = pad(renumber(last_order).argsort(), (0, 1), value=UNDETERMINED)
    return GibbsFit(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(renumber(hop)),
        mix=data.unflatten(renumber(mix)),
        last_labels=data.unflatten(numbers.gather(-1, last.long() % (species + 1))),
        occupied=data.unflatten(totals[..., :species].count_nonzero(-1)),
        hop_draws=data.unflatten(renumber(hop_draws)),
        mix_draws=data.unflatten(renumber(mix_draws)),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
    )


def _run_chains(
    data: Histogram, shape: tuple[int, ...], review: int, settings: Settings
) -> tuple[torch.Tensor, torch.Tensor]:
    """The last labels, and each species' particles, hops and failures after each sweep.

    One label at a time, a chain can never part two species that it has merged. So after `review` sweeps, in burn-in, a
    chain that fits far worse than the best of its data set takes that one's labels.
    """
    (sets, chains, sweeps, species), device = shape, data.counts.device
    kernel = kernels(f"{__package__}.gibbs", device)
    counts = torch.stack([values.gather(1, data.bin_of).T for values in (data.hops, data.failures)], 1)
    labels = torch.full((data.particles, sets, chains), -1, dtype=torch.int8, device=device)
    totals = empty((sets, chains, sweeps, 3 * species), torch.int64, device)

    def sample(first: int, end: int) -> None:
        for start in range(first, end, step := max(_UPDATES_IN_A_CALL // data.particles, 4)):
            kernel.sample(counts, labels, totals, range(start, min(start + step, end)), settings)
            bar.update(min(step, end - start))

    with progress("Gibbs", sweeps) as bar:
        sample(0, review)
        for part in slices(sets if review and chains > 1 else 0, chains * species * data.counts.shape[1], device):
            size, hopped, failed = totals[part, :, review - 1].double().split(species, -1)
            log_odds = ((failed + settings.eta_hop) / (hopped + settings.eta_hop)).log()
            weights = log_weights(data.hops[part, None], data.failures[part, None], size.log(), log_odds)
            score = (weights.logsumexp(2) * data.counts[part, None]).sum(-1)
            top, best = score.max(1, keepdim=True)
            # A chain that mixes stays within about one nat of the best for each species.
            source = torch.where(score < top - 20 - 2 * species, best, torch.arange(chains, device=device))
            labels[:, part] = labels[:, part].gather(2, source.expand(data.particles, -1, -1))
        sample(review, sweeps)
    return labels.permute(1, 2, 0), totals


def _summarise(data: Histogram, totals: torch.Tensor, settings: Settings, random: Random) -> tuple[torch.Tensor, ...]:
    """Means, draws, the last sweep's order of species, and each bin's probabilities."""
    shape = (*totals.shape[:3], -1)
    sizes, hopped, failed = totals.flatten(1, 2).double().chunk(3, -1)
    typical_hops = hopped[:, :1].sum(-1, keepdim=True) / sizes[:, :1].sum(-1, keepdim=True)
    hopped, failed = hopped + settings.eta_hop, failed + settings.eta_hop
    order = align(sizes, failed / hopped, typical_hops)
    # Given the labels, the shares are Dirichlet(members) and the hop probabilities Beta(hopped, failed).
    members, hopped, failed = (values.gather(-1, order) for values in (sizes + settings.eta_mix, hopped, failed))
    hop, mix = (hopped / (hopped + failed)).mean(1), torch.nn.functional.normalize(members.mean(1), 1, -1)
    log_mix, log_odds = random.log_gamma(members).log_softmax(-1), random.log_gamma(failed) - random.log_gamma(hopped)
    # Averaging each draw's probabilities is more precise than counting labels, and needs only the histogram.
    probabilities = mean_probabilities(data, log_mix, log_odds)
    hop_draws, mix_draws = (-log_odds).sigmoid().view(shape), log_mix.exp().view(shape)
    return hop, mix, hop_draws, mix_draws, order.view(shape)[:, :, -1].clone(), probabilities
