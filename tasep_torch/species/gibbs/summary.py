"""From the records of the collapsed Gibbs sampler to draws and posterior means.

The chains hold only labels. Given those, the shares are Dirichlet and each species' `hop` is beta or gamma, so every
record yields one exact draw of them. The means are Rao-Blackwellised: they average each record's conditional mean.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import normalize

from ...core.devices import slices
from ...core.random import Random
from ..em.totals import Totals, split_totals
from ..histogram import Histogram
from ..labelling import mean_probabilities
from .chains import Chains
from .relabel import align


class Summary(NamedTuple):
    """Of each data set's chains. Label switching is undone, but the species do not yet have their final numbers.

    Attributes:
        hop: [sets, species], as is `mix`.
        hop_draws: [sets, chains, draws, species], as is `mix_draws`.
        probabilities: [sets, species, bins]
        last_labels: [sets, chains, particles], as the kernel left them.
        last_order: [sets, chains, species], which of those labels each species has.
        occupied: [sets, chains, records], how many species had particles.
        thinning: [sets], the sweeps for each record.
    """

    hop: torch.Tensor
    mix: torch.Tensor
    hop_draws: torch.Tensor
    mix_draws: torch.Tensor
    probabilities: torch.Tensor
    last_labels: torch.Tensor
    last_order: torch.Tensor
    occupied: torch.Tensor
    thinning: torch.Tensor

    def put(self, sets: torch.Tensor, newer: "Summary") -> None:
        """Overwrite the summary of some data sets."""
        for field, newer_field in zip(self, newer, strict=True):
            field[sets] = newer_field


def summarise(data: Histogram, chains: Chains, burn_in: int, random: Random) -> Summary:
    """Of the records from `burn_in` on. It takes a few data sets at a time, to keep its temporaries small."""
    sets = len(chains.totals)
    numbers_in_a_set = chains.totals[0, :, burn_in:].numel()
    parts = [
        _summarise_part(data.take(part), chains.take(part), burn_in, random)
        for part in slices(sets, numbers_in_a_set, random.device)
    ]
    if len(parts) == 1:
        return parts[0]
    return Summary._make(torch.cat(field_of_each_part) for field_of_each_part in zip(*parts, strict=True))


def _summarise_part(data: Histogram, chains: Chains, burn_in: int, random: Random) -> Summary:
    law = data.law
    sets, chain_count, records, _ = chains.totals.shape
    by_chain = (sets, chain_count, records - burn_in, chains.species)

    totals, order = _aligned_totals(data, chains, burn_in)
    concentration = totals.particles + chains.settings.eta_mix  # of the shares' Dirichlet distribution
    log_mix = random.log_gamma(concentration).log_softmax(-1)
    log_odds = law.draw_log_odds(totals.hops, totals.failures, random)
    return Summary(
        hop=_mean_where_occupied(law.hop(totals.failures / totals.hops), totals.particles),
        mix=normalize(concentration.mean(1), p=1, dim=-1),
        hop_draws=law.hop(log_odds.exp()).view(by_chain),
        mix_draws=log_mix.exp().view(by_chain),
        # Averaging each draw's probabilities is more precise than counting labels, and needs only the histogram.
        probabilities=mean_probabilities(data, log_mix, log_odds),
        last_labels=chains.labels.permute(1, 2, 0),
        last_order=order.view(by_chain)[:, :, -1].clone(),
        occupied=chains.totals[..., : chains.species].count_nonzero(-1),
        thinning=order.new_full((sets,), chains.settings.thinning),
    )


def _aligned_totals(data: Histogram, chains: Chains, burn_in: int) -> tuple[Totals[torch.Tensor], torch.Tensor]:
    """The totals after burn-in with label switching undone, and the order of the labels that undid it.

    All are [sets, chains × draws, species]. The hops and failures include the prior's, and are in the user's unit.
    """
    eta_hop = chains.settings.eta_hop
    kept = chains.totals[:, :, burn_in:].flatten(1, 2).double()
    recorded = split_totals(kept)
    hops = recorded.hops + eta_hop
    failures = (recorded.failures / chains.ticks_per_unit[:, None, None] + eta_hop) * data.unit[..., None]

    # Every record holds all the particles, so the first will do.
    mean_hops = recorded.hops[:, :1].sum(-1, keepdim=True) / recorded.particles[:, :1].sum(-1, keepdim=True)
    # A particle's position has the standard deviation 1 / (2 √hops).
    positions_in_sds = data.law.position(failures / hops) * 2 * mean_hops.sqrt()
    order = align(recorded.particles, positions_in_sds)
    aligned = Totals(
        particles=recorded.particles.gather(-1, order),
        hops=hops.gather(-1, order),
        failures=failures.gather(-1, order),
    )
    return aligned, order


def _mean_where_occupied(hop: torch.Tensor, particles: torch.Tensor) -> torch.Tensor:
    """[sets, species], the mean of [sets, draws, species] over the draws in which a species has particles, if any.

    An empty species has the prior's hop, which would swamp the mean of a slow one that is empty now and then.
    """
    always_empty = (particles == 0).all(1, keepdim=True)
    is_counted = (particles > 0) | always_empty
    return torch.where(is_counted, hop, torch.nan).nanmean(1)
