"""Whether fitted species only approximate a continuum: one continuous spread of hop probabilities or rates.

A mixture of enough species fits any spread, as a row of bars fits any curve. There are three signs of that:

1. A spread of a usual shape, which has just two parameters, beats the species on BIC.
2. Several species lie in a row, each overlapping the next.
3. The species fit as well when each is blurred into its neighbour.
"""

import math
from typing import NamedTuple

import torch

from ...core.devices import like, slices
from ..em.search import Maxima
from ..histogram import Histogram
from ..laws import Law

STRONG_EVIDENCE = 4.5  # nats by which a verdict against the species must win on BIC

# The quadrature over a spread.
_FEWEST_NODES = 96
_MOST_NODES = 2048  # bounds the time where species are very far apart
_NORMAL_REACH = 4.5  # the sds that the nodes cover on each side
_CONJUGATE_REACH = 5  # the same for a beta or gamma spread, which may be skewed
_NEAR_THE_END = 1e-12  # of the range of `hop`, where the log-odds are still finite
_LOWEST_LOG_ODDS = -30  # stands for those of a species that never fails
_HIGHEST_LOG_ODDS = 100  # and of one that never hops
_FEWEST_NODES_AT_ONCE = 8  # trades memory against passes over the data

_OVERLAP = 1.9  # sds of a particle. Two species so near make one hump.
_ROW = 4  # species that overlap one after another
_NODES_IN_A_BLUR = 25
_GAIN_FROM_NOISE = 2  # nats that a species in a continuum gains, at most, by sitting on a chance cluster


class _Spread(NamedTuple):
    """A distribution of the log-odds, as the nodes of a quadrature."""

    log_odds: torch.Tensor  # [sets, nodes]
    log_weights: torch.Tensor  # [sets, nodes] or [nodes], up to a constant


def is_continuum(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether one spread does about as well as the species, for `binned` data and one maximum of each."""
    species = fit.mix.shape[1]
    if species == 1:
        return torch.zeros_like(fit.score, dtype=torch.bool)
    gaps = _gaps_in_sds(data, fit)
    found = _loses_to_a_spread(data, fit, gaps)
    if species >= _ROW:
        found |= _has_overlapping_row(gaps)
    if species > _ROW:
        found |= _survives_blurring(data, fit)
    return found


def _gaps_in_sds(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets, species − 1], from each species to the next, in sds of a particle."""
    positions = data.law.position(fit.odds).sort().values
    mean_hops = (data.counts * data.hops).sum(1) / data.counts.sum(1).double()
    return positions.diff() * 2 * mean_hops.sqrt()[:, None]


def _has_overlapping_row(gaps: torch.Tensor) -> torch.Tensor:
    overlaps_next = gaps < _OVERLAP
    rows = overlaps_next.unfold(dimension=1, size=_ROW - 1, step=1)
    return rows.all(-1).any(-1)


def _loses_to_a_spread(data: Histogram, fit: Maxima, gaps: torch.Tensor) -> torch.Tensor:
    sets, bins = data.counts.shape
    # With nodes further apart than a particle's sd, a spread would itself be a row of species.
    nodes = int((2 * gaps.sum(1).max()).clamp(_FEWEST_NODES, _MOST_NODES))
    parts = slices(sets, nodes * bins, gaps.device)
    spread_score = torch.cat([_best_spread_score(data.take(part), fit.take(part), nodes) for part in parts])
    extra_parameters = 2 * fit.mix.shape[1] - 3  # a mixture has 2 species − 1, and a spread has 2
    bic_penalty = extra_parameters / 2 * data.counts.sum(1).double().log()
    return fit.score - spread_score < bic_penalty - STRONG_EVIDENCE


def _best_spread_score(data: Histogram, fit: Maxima, nodes: int) -> torch.Tensor:
    scores = []
    for spread in _usual_spreads(data.law, fit, nodes):
        log_mix = spread.log_weights.log_softmax(-1).expand_as(spread.log_odds)
        scores.append(_score(data, log_mix, spread.log_odds))
    return torch.stack(scores).amax(0)


def _usual_spreads(law: Law, fit: Maxima, nodes: int) -> list[_Spread]:
    """Four shapes, each with the species' mean and variance."""
    mean, sd = _mean_and_sd(law.hop(fit.odds), fit.mix)
    mean_log_odds, sd_log_odds = _mean_and_sd(fit.odds.log().clamp(_LOWEST_LOG_ODDS, _HIGHEST_LOG_ODDS), fit.mix)

    def within_range(hop: torch.Tensor) -> torch.Tensor:
        return hop.maximum(_NEAR_THE_END * mean).clamp(max=law.highest_hop - _NEAR_THE_END)

    fractions = _midpoints(nodes, mean)
    offsets = 2 * fractions - 1
    bell = -(_NORMAL_REACH * offsets).square() / 2
    uniform = _Spread(law.log_odds(within_range(mean + math.sqrt(3) * sd * offsets)), torch.zeros_like(offsets))
    normal = _Spread(law.log_odds(within_range(mean + _NORMAL_REACH * sd * offsets)), bell)
    normal_in_log_odds = _Spread(mean_log_odds + _NORMAL_REACH * sd_log_odds * offsets, bell)

    lowest = within_range(mean - _CONJUGATE_REACH * sd)
    highest = within_range(mean + _CONJUGATE_REACH * sd)
    hop = torch.lerp(lowest, highest, fractions)
    beta_or_gamma = _Spread(law.log_odds(hop), law.log_conjugate_density(hop, mean, sd))
    return [uniform, normal, beta_or_gamma, normal_in_log_odds]


def _mean_and_sd(values: torch.Tensor, mix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Over the species, each [sets, 1]."""
    mean = (mix * values).sum(1, keepdim=True)
    variance = (mix * (values - mean).square()).sum(1, keepdim=True)
    return mean, torch.maximum(variance.sqrt(), _NEAR_THE_END * mean.abs())


def _midpoints(count: int, kind: torch.Tensor) -> torch.Tensor:
    """Of so many equal parts of [0, 1], with the dtype and device of `kind`."""
    return (torch.arange(count, **like(kind)) + 0.5) / count


def _survives_blurring(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether the species fit as well when each is spread evenly, half way to its nearest neighbour.

    Those of a continuum do, whatever its shape. Species with a range between them in which no particle lies do not.
    """
    positions, order = data.law.position(fit.odds).sort()
    gaps = torch.nn.functional.pad(positions.diff(), (1, 1), value=torch.inf)
    to_nearest = torch.minimum(gaps[:, :-1], gaps[:, 1:])
    offsets = _midpoints(_NODES_IN_A_BLUR, positions) - 0.5
    blurred = positions[..., None] + to_nearest[..., None] * offsets
    log_odds = data.law.odds_at(blurred).log().flatten(1)
    log_mix = (fit.mix.gather(1, order) / _NODES_IN_A_BLUR).log().repeat_interleave(_NODES_IN_A_BLUR, 1)
    species = positions.shape[1]
    return _score(data, log_mix, log_odds) > fit.score - _GAIN_FROM_NOISE * species


def _score(data: Histogram, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
    """As `Histogram.score`, for more nodes than fit in memory at once."""
    by_bin = torch.full_like(data.counts, -torch.inf, dtype=torch.float64)
    for part in slices(log_mix.shape[1], data.counts.numel(), log_mix.device, fewest=_FEWEST_NODES_AT_ONCE):
        by_bin = by_bin.logaddexp(data.log_weights(log_mix[:, part], log_odds[:, part]).logsumexp(1))
    return (by_bin * data.counts).sum(1)
