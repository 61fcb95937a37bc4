"""Species from cruising speeds, by a gamma mixture whose components share one shape.

A vehicle's *pace* is 1 / speed. Within a species the paces are taken to be gamma distributed. All species have the same
*spread*, the sd as a share of the mean, which is 1 / √shape. The number of species is chosen by BIC.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from ..species.em.fit import fit_em
from ..species.laws import law_of

MOST_SPECIES_TO_FIND = 6

_SPREADS = np.geomspace(0.025, 0.4, 16)  # those that are tried, each a fifth wider than the last
_LEAST_GAP = 3  # spreads, nearer than which two species are one crowd; twice that for a species of few members
_FEWEST_MEMBERS = 3  # of a species that is not taken for a few
_EXTRA_PENALTY = 2  # nats for each species beyond BIC's, which trades a missed species against an invented one
_MOST_TO_FIT = 1000  # vehicles; the rest are only classified, so that a large file takes no longer to fit
_FAILURES = 10**7  # at the median pace: so many that rounding to whole ones loses nothing


class SpeedMixture(NamedTuple):
    speed: np.ndarray  # [species]
    mix: np.ndarray  # [species]
    spread: float
    log_likelihood: float  # of the vehicles that were fitted, up to a constant
    fitted: int  # how many those were
    probabilities: Callable[[], np.ndarray]  # [vehicles, species]; a call, since only the chosen mixture's are needed


def fit_speeds(
    speeds: np.ndarray, species: int | None, least_spread: float, seed: int, device: torch.device
) -> SpeedMixture:
    """The mixture of so many species, or else the best by BIC of those whose species are well apart."""
    best = _fit_gamma_mixture(speeds, species or 1, seed, device)
    if species:
        return best
    most = min(MOST_SPECIES_TO_FIND, best.fitted // (2 * _FEWEST_MEMBERS))
    for count in range(2, most + 1):
        mixture = _fit_gamma_mixture(speeds, count, seed, device)
        if _penalised_likelihood(mixture) > _penalised_likelihood(best) and _are_apart(mixture, least_spread):
            best = mixture
    return best


def _penalised_likelihood(mixture: SpeedMixture) -> float:
    return mixture.log_likelihood - len(mixture.mix) * (math.log(mixture.fitted) + _EXTRA_PENALTY)


def _are_apart(mixture: SpeedMixture, least_spread: float) -> bool:
    gaps = -np.diff(np.log(mixture.speed)) / max(mixture.spread, least_spread)
    has_few = mixture.mix * mixture.fitted < _FEWEST_MEMBERS - 0.5
    least_gaps = np.where(has_few[1:] | has_few[:-1], 2 * _LEAST_GAP, _LEAST_GAP)
    return bool((gaps > least_gaps).all())


def _fit_gamma_mixture(speeds: np.ndarray, species: int, seed: int, device: torch.device) -> SpeedMixture:
    """Maximum likelihood for a gamma mixture of the paces, over the shapes of `_SPREADS`, by the lattice's own EM.

    Where failures are many, the negative binomial law of h hops is the gamma law of shape h. So a pace is passed as a
    large number of failures, and each shape as the hops of one data set in a batch. A species' mean failures, h times
    its odds, are then its mean pace.
    """
    shapes = np.round(_SPREADS**-2)[:, None]
    scale = _FAILURES * np.median(speeds)
    failures = np.round(scale / speeds)
    sample = failures[:: len(failures) // _MOST_TO_FIT + 1]
    fit = fit_em(sample + shapes, shapes, species, starts=8, iterations=100, tolerance=1e-3, seed=seed, device=device)

    best = int(fit.log_likelihood.argmax())
    shape = shapes[best]
    hop = fit.hop[best].cpu().numpy()
    mix = fit.mix[best].cpu().numpy()
    species_speed = scale * hop / (1 - hop) / shape

    def probabilities() -> np.ndarray:
        log_weights = law_of("parallel").log_weights(
            hops=torch.from_numpy(shape),
            failures=torch.from_numpy(failures),
            log_mix=torch.from_numpy(np.log(mix)),
            log_odds=torch.from_numpy(np.log(scale / species_speed / shape)),
        )
        return log_weights.softmax(0).T.numpy()

    return SpeedMixture(
        speed=species_speed,
        mix=mix,
        spread=float(_SPREADS[best]),
        log_likelihood=float(fit.log_likelihood[best]),
        fitted=len(sample),
        probabilities=probabilities,
    )
