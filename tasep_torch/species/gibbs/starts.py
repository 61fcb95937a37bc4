"""Where the chains of the Gibbs sampler start: at labels that are drawn under a maximum of the likelihood.

A chain moves one label at a time, and takes thousands of sweeps to part two species that it has merged. So it must
start with them apart, and EM finds them quickly.
"""

from dataclasses import replace

import torch

from ...core.devices import slices
from ...core.random import Random
from ..em.back_ends import Settings as EMSettings
from ..em.search import PLAIN_ITERATIONS, Maxima, add_species_by_bic, maximise
from ..histogram import Histogram
from ..short_rows import ascending_order
from .chains import Chains

# A start need only be as near a maximum as the posterior's draws are, which is about a nat.
_ROUGH_EM = EMSettings(iterations=200, plain_iterations=PLAIN_ITERATIONS, tolerance=0.02)

_RIVAL_GAP = 3  # nats behind the best maximum, within which another could hold a twentieth of the posterior

# Below this eta_mix the posterior empties needless species, and above it they copy others
# (Rousseau and Mengersen, 2011). The chains start likewise.
_EMPTYING_ETA_MIX = 0.5


def start_from_em(chains: Chains, data: Histogram, random: Random) -> Chains:
    """The same chains, each with its labels drawn under one of the best maxima."""
    species = chains.species
    if species == 1:
        return chains
    seed = int(chains.settings.seed)
    if chains.settings.eta_mix < _EMPTYING_ETA_MIX:
        maxima = add_species_by_bic(data.binned(), range(1, species + 1), _ROUGH_EM, seed)
    else:
        maxima = maximise(data.binned(), species, _ROUGH_EM, seed)
    starts = _best_and_rivals(maxima, chains=chains.labels.shape[2])
    return replace(chains, labels=_draw_labels(data, starts, random))


def _best_and_rivals(maxima: Maxima, chains: int) -> Maxima:
    """A maximum for each chain, evenly from the best down to its last rival, so that R-hat sees a second mode."""
    ranking = ascending_order(-maxima.score)
    scores = maxima.score.gather(1, ranking)
    rivals = (scores[:, 1:] > scores[:, :1] - _RIVAL_GAP).sum(1, keepdim=True)
    ranks = torch.arange(chains, device=scores.device) * rivals // max(chains - 1, 1)
    return maxima.pick(ranking.gather(1, ranks))


def _draw_labels(data: Histogram, starts: Maxima, random: Random) -> torch.Tensor:
    """[particles, sets, chains], drawn by each particle's probabilities under the mixtures [sets, chains]."""
    sets, chains, species = starts.odds.shape
    device = starts.odds.device
    # In order of speed, so that it does not matter which of the starts that reached one maximum was picked.
    order = ascending_order(starts.odds)
    odds = starts.odds.gather(-1, order)
    log_mix = starts.mix.gather(-1, order).log()
    log_odds = (odds * data.unit[..., None]).log()
    # Torch's generators differ between devices, and the chains should not. One set of numbers serves every data set.
    uniforms = torch.from_numpy(1 - random.host.random((chains, data.particles))).to(device)

    labels = torch.zeros(data.particles, sets, chains, dtype=torch.int8, device=device)
    for some_sets in slices(sets, chains * species * data.particles, device):
        bin_of = data.bin_of[some_sets, None]
        for some_chains in slices(chains, species * bin_of.numel(), device):
            part = some_sets, some_chains
            probabilities = data.take(some_sets).probabilities(log_mix[part], log_odds[part])
            cumulative = probabilities.cumsum(2)  # [sets, chains, species, bins]
            bins = bin_of.expand(-1, cumulative.shape[1], -1)
            # A label is the number of species whose cumulative probability is below the particle's uniform number.
            drawn = labels.permute(1, 2, 0)[part]
            for k in range(species - 1):
                drawn += cumulative[:, :, k].gather(2, bins) < uniforms[some_chains]
    return labels
