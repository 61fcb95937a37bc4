"""Whether fitted species are only tiles of one continuous spread of hop probabilities or rates."""

import math

import torch

from ...core.devices import like, slices
from ..em.search import Maxima
from ..histogram import Histogram

STRONG = 4.5  # nats by which a verdict against the species must win on BIC

_NODES = 96, 2048  # the fewest and the most in the quadrature over a spread
_REACH = 4.5  # sds of a bell-shaped spread that the nodes cover
_OVERLAP = 1.9  # sds of a particle. Two species so near make one hump.
_ROW = 4  # species that overlap one after another
_NEAR_THE_END = 1e-12  # of the range of `hop`, where the log-odds are still finite
_LOG_ODDS_RANGE = -30, 100  # a species that never fails, or never hops, has them infinite
_NODES_IN_A_BLUR = 25
_GAIN_FROM_NOISE = 2  # nats that a tile gains, at most, by sitting on a chance cluster


def is_continuum(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether one spread does about as well as the species, for `binned` data and one maximum of each."""
    species = fit.mix.shape[1]
    if species == 1:
        return torch.zeros_like(fit.score, dtype=torch.bool)
    places = data.law.position(fit.odds).sort().values
    particles = data.counts.sum(1).double()
    mean_hops = (data.counts * data.hops).sum(1) / particles
    gaps = places.diff() * 2 * mean_hops.sqrt()[:, None]  # in sds of a particle

    # With nodes further apart than a particle's sd, a spread would itself be a row of species.
    nodes = int((2 * gaps.sum(1).max()).clamp(*_NODES))
    parts = slices(len(particles), nodes * data.counts.shape[1], particles.device)
    score = torch.cat([_best_spread(data.take(part), fit.take(part), nodes) for part in parts])
    extra_parameters = 2 * species - 3
    wins = fit.score - score < extra_parameters / 2 * particles.log() - STRONG
    if species < _ROW:
        return wins
    # A continuum of any other shape is fitted by a row of species that overlap.
    wins |= (gaps < _OVERLAP).unfold(1, _ROW - 1, 1).all(-1).any(-1)
    return wins | _survives_blurring(data, fit) if species > _ROW else wins


def _survives_blurring(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether the species fit as well when each is spread evenly, half way to its nearest neighbour.

    Tiles of a continuum do, whatever its shape, and species with empty ground between them do not.
    """
    places, order = data.law.position(fit.odds).sort()
    gaps = torch.nn.functional.pad(places.diff(), (1, 1), value=torch.inf)
    nearest = torch.minimum(gaps[:, :-1], gaps[:, 1:])
    offsets = (torch.arange(_NODES_IN_A_BLUR, **like(places)) + 0.5) / _NODES_IN_A_BLUR - 0.5
    log_odds = data.law.odds_at(places[..., None] + nearest[..., None] * offsets).log().flatten(1)
    log_mix = (fit.mix.gather(1, order) / _NODES_IN_A_BLUR).log().repeat_interleave(_NODES_IN_A_BLUR, 1)
    return _score(data, log_mix, log_odds) > fit.score - _GAIN_FROM_NOISE * places.shape[1]


def _best_spread(data: Histogram, fit: Maxima, nodes: int) -> torch.Tensor:
    """The score of the best of four spreads with the species' mean and variance.

    They are uniform, normal, beta or gamma, and normal in the log-odds.
    """
    law = data.law

    def moments(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mean = (fit.mix * values).sum(1, keepdim=True)
        variance = (fit.mix * (values - mean).square()).sum(1, keepdim=True)
        return mean, torch.maximum(variance.sqrt(), _NEAR_THE_END * mean.abs())

    mean, sd = moments(law.hop(fit.odds))
    centre, width = moments(fit.odds.log().clamp(*_LOG_ODDS_RANGE))

    def possible(hop: torch.Tensor) -> torch.Tensor:
        return hop.maximum(_NEAR_THE_END * mean).clamp(max=law.highest_hop - _NEAR_THE_END)

    share = (torch.arange(nodes, **like(mean)) + 0.5) / nodes
    even = 2 * share - 1
    bell = -(_REACH * even).square() / 2
    inside = torch.lerp(possible(mean - 5 * sd), possible(mean + 5 * sd), share)
    spreads = [
        (law.log_odds(possible(mean + math.sqrt(3) * sd * even)), torch.zeros_like(even)),
        (law.log_odds(possible(mean + _REACH * sd * even)), bell),
        (law.log_odds(inside), law.log_conjugate_density(inside, mean, sd)),
        (centre + _REACH * width * even, bell),
    ]
    scores = [_score(data, heights.log_softmax(-1).expand_as(log_odds), log_odds) for log_odds, heights in spreads]
    return torch.stack(scores).amax(0)


def _score(data: Histogram, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
    """As `Histogram.score`, for more species than fit in memory at once."""
    parts = slices(log_mix.shape[1], data.counts.numel(), log_mix.device, fewest=8)
    total = torch.full_like(data.counts, -torch.inf, dtype=torch.float64)
    for part in parts:
        total = total.logaddexp(data.log_weights(log_mix[:, part], log_odds[:, part]).logsumexp(1))
    return (total * data.counts).sum(1)
