"""The four moves of the reversible-jump chain, in Numba.

Two are Metropolis-Hastings random walks, and each is its own reverse: one shifts a species' log-odds, and one trades
share between two species. The other two change the number of species, and each is the other's reverse: a split and a
merge, after Richardson and Green (1997).

A split keeps the total share and the mean odds, so the likelihood changes only at second order, and the proposal can be
scaled to that. It draws the *log-ratio* of the two new shares and the *gap* between the two new log-odds. Each is drawn
at one of two scales, which covers both near twins and a few stray particles.

Every chance and proposal sd is stated once, and both a move and its acceptance ratio read it there. So they may be
tuned freely: they change how fast the chain mixes, and not what it samples.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...kernels.cpu.jit import inline
from .posterior import set_species

_SHIFT_CHANCE = 0.2
_TRADE_CHANCE = 0.1
_SPLIT_CHANCE = 0.3
_MERGE_CHANCE = 1 - _SHIFT_CHANCE - _TRADE_CHANCE - _SPLIT_CHANCE

# A random walk's proposal sd is uniform from 0 to so many posterior sds. Longer steps go further, and fail more often.
_LONGEST_SHIFT = 4.5
_LONGEST_TRADE = 4

_WIDE_CHANCE = 0.3  # that a split draws its log-ratio, or its gap, at the wider of the two scales
_USUAL_LOG_RATIO_SD = 1.7  # makes the first species' part of the share nearly uniform
_WIDE_LOG_RATIO_SD = 2  # at the least
_WIDE_LOG_RATIO_GROWTH = 0.6  # with ln(particles), so that one particle can be split from any number
_WIDE_GAP = 3  # times the usual proposal sd

# The sds below are estimates for large samples. These bound them where a species is nearly empty, or never fails.
_HIGHEST_LOG_RATIO_SD = 1.5
_HIGHEST_GAP_SD = 2.5
_HIGHEST_PARTICLE_SD = 100
_EXTRA_HOPS = 0.1

# The random numbers of one step.
DRAW = np.dtype(
    [
        ("move", np.float64),  # the first four are uniform, and each makes the choice that it names
        ("species", np.float64),
        ("partner", np.float64),
        ("scale", np.float64),
        ("normal", np.float64),
        ("second_normal", np.float64),
        ("log_uniform", np.float64),  # for the Metropolis test
    ]
)
Draw: TypeAlias = Any  # one record of that dtype


class Context(NamedTuple):
    """What the moves need to know of the model and of one data set."""

    continuous: bool
    most_species: int
    particles: float
    mean_hops: float


class Proposal(NamedTuple):
    species_count: int
    log_hastings: float  # ln q(back) − ln q(there); −inf for a move that cannot be made


@inline
def propose(mixture: np.ndarray, count: int, draw: Draw, context: Context) -> Proposal:
    """Make one move on the first `count` species of the mixture, in place."""
    chosen = int(draw.species * count)
    partner = (chosen + 1 + int(draw.partner * (count - 1))) % count  # any of the others
    if draw.move < _SHIFT_CHANCE:
        return Proposal(count, _shift(mixture, chosen, draw, context))
    if draw.move < _SHIFT_CHANCE + _TRADE_CHANCE:
        if count > 1:
            return Proposal(count, _trade(mixture, chosen, partner, draw, context))
    elif draw.move < _SHIFT_CHANCE + _TRADE_CHANCE + _SPLIT_CHANCE:
        if count < context.most_species:
            return Proposal(count + 1, _split(mixture, chosen, count, draw, context))
    elif count > 1:
        return Proposal(count - 1, _merge(mixture, chosen, partner, count - 1, context))
    return Proposal(count, -np.inf)


@inline
def _shift(mixture: np.ndarray, chosen: int, draw: Draw, context: Context) -> float:
    """A random walk of one species' log-odds."""
    share = mixture[chosen].share
    log_odds = mixture[chosen].log_odds
    sd_before = _log_odds_sd(share, log_odds, context)
    log_odds += _LONGEST_SHIFT * draw.scale * draw.normal * sd_before
    set_species(mixture, chosen, share, log_odds, context.continuous)
    return _log_hastings_of_walk(draw.normal, sd_before, _log_odds_sd(share, log_odds, context))


@inline
def _trade(mixture: np.ndarray, chosen: int, partner: int, draw: Draw, context: Context) -> float:
    """A random walk of the log-ratio of two species' shares, which keeps their sum."""
    share = mixture[chosen].share + mixture[partner].share
    log_ratio = mixture[chosen].log_share - mixture[partner].log_share
    sd_before = _log_ratio_sd(share, log_ratio, context)
    log_ratio += _LONGEST_TRADE * draw.scale * draw.normal * sd_before
    set_species(mixture, chosen, share / (1 + math.exp(-log_ratio)), mixture[chosen].log_odds, context.continuous)
    set_species(mixture, partner, share / (1 + math.exp(log_ratio)), mixture[partner].log_odds, context.continuous)
    return _log_hastings_of_walk(draw.normal, sd_before, _log_ratio_sd(share, log_ratio, context))


@inline
def _log_hastings_of_walk(normal: float, sd_before: float, sd_after: float) -> float:
    """For a step of `normal` proposal sds. The step back has another sd, since that depends on where a step starts."""
    ratio = sd_before / sd_after
    return math.log(ratio) + normal**2 / 2 * (1 - ratio**2)


@inline
def _split(mixture: np.ndarray, chosen: int, spare: int, draw: Draw, context: Context) -> float:
    """One species becomes two, of which the second takes the `spare` place at the end."""
    share = mixture[chosen].share
    log_odds = mixture[chosen].log_odds
    # A split has no partner to choose, so that uniform number is free to choose a scale.
    log_ratio = _sample(_log_ratio_proposal(share, context), draw.partner, draw.normal)
    gap = _sample(_gap_proposal(share, log_odds, log_ratio, context), draw.scale, draw.second_normal)
    first_part = 1 / (1 + math.exp(-log_ratio))
    second_part = 1 / (1 + math.exp(log_ratio))
    first_log_odds = log_odds - math.log(first_part + second_part * math.exp(gap))
    set_species(mixture, chosen, share * first_part, first_log_odds, context.continuous)
    set_species(mixture, spare, share * second_part, first_log_odds + gap, context.continuous)
    return _log_hastings_of_split(share, log_odds, log_ratio, gap, context)


@inline
def _merge(mixture: np.ndarray, chosen: int, partner: int, last: int, context: Context) -> float:
    """Two species become one, and the `last` species fills the place that is left. This undoes `_split`."""
    first = mixture[chosen]
    second = mixture[partner]
    log_ratio = first.log_share - second.log_share
    gap = second.log_odds - first.log_odds
    share = first.share + second.share
    log_odds = first.log_odds + math.log((first.share + second.share * math.exp(gap)) / share)
    set_species(mixture, chosen, share, log_odds, context.continuous)
    mixture[partner] = mixture[last]
    return -_log_hastings_of_split(share, log_odds, log_ratio, gap, context)


@inline
def _log_hastings_of_split(share: float, log_odds: float, log_ratio: float, gap: float, context: Context) -> float:
    """The chances of choosing the species do not appear: they cancel against the orders in which species can lie."""
    log_ratio_density = _density(_log_ratio_proposal(share, context), log_ratio)
    gap_density = _density(_gap_proposal(share, log_odds, log_ratio, context), gap)
    return -math.log(log_ratio_density * gap_density * _SPLIT_CHANCE / _MERGE_CHANCE)


class _ScaleMixture(NamedTuple):
    """A normal distribution about 0 whose sd is `wide` units with `_WIDE_CHANCE`, and otherwise `usual` units."""

    unit: float
    usual: float
    wide: float


@inline
def _sample(proposal: _ScaleMixture, uniform: float, normal: float) -> float:
    units = proposal.wide if uniform < _WIDE_CHANCE else proposal.usual
    return normal * proposal.unit * units


@inline
def _density(proposal: _ScaleMixture, value: float) -> float:
    usual_sd = proposal.usual * proposal.unit
    wide_sd = proposal.wide * proposal.unit
    usual = (1 - _WIDE_CHANCE) * math.exp(-((value / usual_sd) ** 2) / 2) / usual_sd
    wide = _WIDE_CHANCE * math.exp(-((value / wide_sd) ** 2) / 2) / wide_sd
    return (usual + wide) / math.sqrt(2 * math.pi)


@inline
def _log_ratio_proposal(share: float, context: Context) -> _ScaleMixture:
    wide_sd = _WIDE_LOG_RATIO_SD + _WIDE_LOG_RATIO_GROWTH * math.log1p(share * context.particles)
    return _ScaleMixture(unit=1.0, usual=float(_USUAL_LOG_RATIO_SD), wide=wide_sd)


@inline
def _gap_proposal(share: float, log_odds: float, log_ratio: float, context: Context) -> _ScaleMixture:
    """Among n particles, the data hide a gap that adds about 1 / √n to a particle's variance."""
    members = 1 + share * context.particles
    sd = 2 * math.cosh(log_ratio / 2) * _particle_sd(log_odds, context) / math.sqrt(math.sqrt(members))
    return _ScaleMixture(unit=min(sd, _HIGHEST_GAP_SD), usual=1.0, wide=float(_WIDE_GAP))


@inline
def _log_odds_sd(share: float, log_odds: float, context: Context) -> float:
    """The posterior sd of a species' log-odds."""
    members = 1 + share * context.particles
    return _particle_sd(log_odds, context) / math.sqrt(members)


@inline
def _log_ratio_sd(share: float, log_ratio: float, context: Context) -> float:
    """The posterior sd of the log-ratio of two shares that add up to `share`."""
    members = 1 + share * context.particles
    return min(2 * math.cosh(log_ratio / 2) / math.sqrt(members), _HIGHEST_LOG_RATIO_SD)


@inline
def _particle_sd(log_odds: float, context: Context) -> float:
    """The sd of the log-odds as estimated from one particle."""
    variance_of_a_hop = 1.0 if context.continuous else 1 + math.exp(-log_odds)
    return min(math.sqrt(variance_of_a_hop / (context.mean_hops + _EXTRA_HOPS)), _HIGHEST_PARTICLE_SD)
