"""Whether a mixture of a few species describes the data at all."""

import math

import numpy as np
import torch
from numpy.polynomial import Legendre
from scipy import special

from ..devices import like, slices
from .em import Maximum
from .family import log_weights, position
from .histogram import Histogram

_MOMENTS = 6
_CRITICAL = 22.5  # χ² with 6 degrees of freedom, at 0.001; fitted parameters make it far rarer than that
_STRONG = 4.5  # nats by which a continuum must win on BIC
_NODES = 96


def has_wrong_shape(data: Histogram, fit: Maximum) -> torch.Tensor:
    """Neyman's smooth test, of whether each particle's place in its fitted distribution is uniform.

    A particle that was cut short did not stop at a hop, so only those with the most hops are used.
    """
    most = data.hops.amax(1, keepdim=True)
    counts = (data.counts * (data.hops == most)).cpu().numpy()
    hops, failures, hop = (
        most[..., None].cpu().numpy(),
        data.failures[:, None].cpu().numpy(),
        (1 / (1 + fit.odds))[..., None].cpu().numpy(),
    )
    ends = [
        np.where(last < 0, 0, special.betainc(hops, np.maximum(last, 0) + 1, hop)) for last in (failures - 1, failures)
    ]
    low, high = (2 * (fit.mix[..., None].cpu().numpy() * end).sum(1) - 1 for end in ends)
    statistic = np.zeros(len(counts))
    for degree in range(1, _MOMENTS + 1):
        polynomial = Legendre.basis(degree) * math.sqrt(2 * degree + 1)
        # A whole number of trials stands for an interval of places, so take the polynomial's mean over it.
        area = polynomial.integ()
        mean = np.where(high - low > 1e-6, (area(high) - area(low)) / np.maximum(high - low, 1e-6), polynomial(low))
        statistic += (counts * mean).sum(1) ** 2 / np.maximum(counts.sum(1), 1)
    # Pearson's test sees the rough departures that a smooth one cannot.
    expected = counts.sum(1, keepdims=True) * (high - low) / 2
    full = (expected > 5) & (counts > 0)
    pearson = (np.where(full, counts - expected, 0) ** 2 / np.maximum(expected, 1)).sum(1)
    rough = pearson > special.chdtri(full.sum(1) + 1, 1e-5)
    return torch.from_numpy((statistic > _CRITICAL) | rough).to(fit.mix.device)


def is_continuum(data: Histogram, fit: Maximum) -> torch.Tensor:
    """Whether one spread of hop probabilities does about as well as the species, which would then only tile it."""
    species, particles = fit.mix.shape[1], data.counts.sum(1)
    if species == 1:
        return particles < 0
    score = torch.cat(
        [
            _best_continuum(data.take(part), fit.mix[part], fit.odds[part])
            for part in slices(len(particles), _NODES * data.counts.shape[1], particles.device)
        ]
    )
    wins = fit.score - score < (2 * species - 3) / 2 * particles.double().log() - _STRONG
    # A continuum of any other shape is fitted by a row of species that overlap.
    gaps = position(fit.odds).sort().values.diff() * 2 * ((data.counts * data.hops).sum(1) / particles).sqrt()[:, None]
    return wins | (gaps < 1.9).unfold(1, 3, 1).all(-1).any(-1) if species > 3 else wins


def _best_continuum(data: Histogram, mix: torch.Tensor, odds: torch.Tensor) -> torch.Tensor:
    """The score of a uniform, beta, normal or logit-normal spread with the species' mean and variance."""

    def moments(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mean = (mix * values).sum(1, keepdim=True)
        return mean, (mix * (values - mean).square()).sum(1, keepdim=True).sqrt().clamp(min=1e-12)

    (mean, sd), (centre, width) = moments(1 / (1 + odds)), moments(odds.log().clamp(-30, 30))
    even = (torch.arange(_NODES, **like(mix)) + 0.5) / _NODES * 2 - 1
    bell, size = -(4.5 * even).square() / 2, (mean * (1 - mean) / sd**2 - 1).clamp(min=1e-3)
    low, high = (mean - 5 * sd).clamp(min=0), (mean + 5 * sd).clamp(max=1)
    inside = (low + (high - low) * (even + 1) / 2).clamp(1e-12, 1 - 1e-12)
    spreads = [
        (-(mean + math.sqrt(3) * sd * even).logit(1e-12), even * 0),
        (-inside.logit(), (mean * size - 1) * inside.log() + ((1 - mean) * size - 1) * (-inside).log1p()),
        (-(mean + 4.5 * sd * even).logit(1e-12), bell),
        (centre + 4.5 * width * even, bell),
    ]
    scores = [
        (log_weights(data.hops, data.failures, heights.log_softmax(-1), log_odds).logsumexp(1) * data.counts).sum(1)
        for log_odds, heights in spreads
    ]
    return torch.stack(scores).amax(0)
