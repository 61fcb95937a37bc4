"""Goodness of fit: whether the trials have the shape of their fitted mixture.

A particle that a window cut short is *censored*: it did not stop at a hop, so given its hops its trials do not follow
the law. Nothing says which particles those are. So each test here either holds with or without censoring, or first
makes sure that the hops show no sign of it.
"""

import math

import numpy as np
import torch

from ...core.devices import like, slices
from ..em.search import Maxima
from ..histogram import Histogram
from .uniformity import FALSE_ALARM_RATE, fitted_intervals, is_not_uniform, mean_legendre

_SCORE_LIMIT = 5  # standard errors, since there are three scores for each species
_PRIOR_SHIFT = 0.5  # nats by which a particle's past may have shifted the prior log-odds of its species
_LONGEST_PERIOD = 64  # failures; each period tried costs one pass over the histogram
_SIGN_OF_CENSORING = 4  # standard errors, of the trend of the particles' pace with their hops
_CENSORING_SLACK = 2  # a window that tilts the pace by one standard error tilts the spread by less than this many


def has_wrong_shape(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether any test rejects the fit, for `binned` data and one maximum of each."""
    sets, bins = data.counts.shape
    species = fit.mix.shape[1]
    parts = slices(sets, bins * species, data.counts.device)
    return torch.cat([_fails_any_test(data.take(part), fit.take(part)) for part in parts])


def _fails_any_test(data: Histogram, fit: Maxima) -> torch.Tensor:
    commonest_hops = _commonest_hops(data)
    unequal_hops = _has_other_hops(data, commonest_hops)
    fails = is_not_uniform(data, fit, commonest_hops) | _fails_score_tests(data, fit, unequal_hops)
    if unequal_hops.any() and not data.law.continuous:  # with equal hops, Pearson's test sees a period
        fails[unequal_hops] |= _is_periodic(data.take(unequal_hops))
    return fails


def _commonest_hops(data: Histogram) -> torch.Tensor:
    """[sets, 1]. Only hops that most particles share can matter, and then they are the median."""
    ascending, order = data.hops.sort()
    running_count = data.counts.gather(1, order).cumsum(1)
    half = (running_count[:, -1:] + 1) // 2
    return ascending.gather(1, torch.searchsorted(running_count, half))


def _has_other_hops(data: Histogram, hops: torch.Tensor) -> torch.Tensor:
    return ((data.hops != hops) & (data.counts > 0)).any(1)


def _fails_score_tests(data: Histogram, fit: Maxima, unequal_hops: torch.Tensor) -> torch.Tensor:
    """Whether some species has the wrong variance, skew or kurtosis, by every particle whatever its hops.

    The likelihood's derivatives in a species' `hop`, over the mixture's likelihood, are martingales. So their means are
    0 under any rule of stopping: these are Bartlett's identities. In a window that opens in mid-traffic, though, the
    room ahead of a particle already hints at its species, so particles whose species is in doubt get some slack.
    """

    def log_derivative(order: int) -> torch.Tensor:
        return data.law.log_derivative(order, data.hops[:, None], data.failures[:, None], fit.odds[..., None])

    first = log_derivative(1)
    second = log_derivative(2)
    third = log_derivative(3)
    fourth = log_derivative(4)
    # The likelihood's derivatives of each order, over the likelihood, by Faà di Bruno's formula.
    scores = {
        2: first**2 + second,
        3: first**3 + 3 * first * second + third,
        4: first**4 + 6 * first**2 * second + 4 * first * third + 3 * second**2 + fourth,
    }

    counts = data.counts[:, None]
    responsibility = data.log_weights(fit.mix.log(), fit.odds.log()).softmax(1)  # [sets, species, bins]
    weights = counts * responsibility.square()
    doubt = torch.where(unequal_hops[:, None, None], _PRIOR_SHIFT * counts * responsibility * (1 - responsibility), 0)
    fails = torch.zeros_like(fit.score, dtype=torch.bool)
    for order, score in scores.items():
        # The scores are skewed. The variance seen guards against their long tail, and the normal one against its lack.
        variance_seen = (weights * score.square()).sum(-1)
        variance_if_normal = (weights * (-second) ** order).sum(-1) * math.factorial(order)
        # A species that never failed shows no variance at all, though one failure would move its score by about 1.
        standard_error = torch.maximum(variance_seen, variance_if_normal).sqrt().clamp(min=1)
        total = (counts * responsibility * score).sum(-1)
        slack = (doubt * score.abs()).sum(-1)
        fails |= (total.abs() - slack > _SCORE_LIMIT * standard_error).any(1)
    return fails


def _is_periodic(data: Histogram) -> torch.Tensor:
    """Whether the failures favour multiples of some number, as when they come in stalls, which moments hardly see.

    The test is of the empirical characteristic function. Independent trials damp it at the frequency ω by
    exp(−variance × (1 − cos ω)). The variance is least, the binomial one, if the trials were fixed beforehand. Half of
    that is allowed for.
    """
    failures = data.failures.double()
    variance = data.hops * failures / (data.hops + failures).clamp(min=1)
    counts = data.counts.double()
    periods = torch.arange(2, _LONGEST_PERIOD + 1, **like(counts))
    limit = (2 * counts.sum(1) * math.log(len(periods) / FALSE_ALARM_RATE)).sqrt()  # by Hoeffding's inequality
    periodic = torch.zeros_like(limit, dtype=torch.bool)
    for some in slices(len(periods), counts.numel(), counts.device):
        frequency = 2 * math.pi / periods[some, None, None]
        allowed = (variance * (frequency.cos() - 1) / 2).exp()
        excess = (failures * frequency).cos() - allowed
        periodic |= ((excess * counts).sum(-1) > limit).any(0)
    return periodic


def has_noisy_hops(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether the spread that the species stand for is noise in each hop, such as stalls.

    Such noise averages out over many hops, and a difference between particles does not. So the fit is then too narrow
    for particles of few hops, and too wide for those of many. Censoring does the same, but it also leaves slow
    particles with fewer hops, so the test yields to that trend.
    """
    noisy = torch.zeros_like(fit.score, dtype=torch.bool)
    (unequal,) = _has_other_hops(data, _commonest_hops(data)).nonzero(as_tuple=True)
    for part in slices(len(unequal), data.counts.shape[1] * fit.mix.shape[1], noisy.device):
        sets = unequal[part]
        found = _narrows_with_hops(data.take(sets), fit.take(sets))
        noisy[sets] = torch.from_numpy(found).to(noisy.device)
    return noisy


def _narrows_with_hops(data: Histogram, fit: Maxima) -> np.ndarray:
    """From two trends with ln(hops), in standard errors: that of the pace, and that of the spread about the fit."""
    hops = data.hops.clamp(min=1).cpu().numpy()
    counts = data.counts.masked_fill(data.hops == 0, 0).cpu().numpy()
    log_hops = _centred(np.log(hops), counts)
    pace = _centred(data.failures.cpu().numpy() / hops, counts)
    spread = mean_legendre(2, fitted_intervals(data, fit, data.hops))  # above 0 in the tails of the fit
    with np.errstate(invalid="ignore"):  # NaN where only particles with no hops differ, which is no alarm
        pace_variance = (counts * (log_hops * pace) ** 2).sum(1)
        censoring = np.abs((counts * log_hops * pace).sum(1)) / np.sqrt(pace_variance)
        spread_variance = (counts * log_hops**2 * np.maximum(spread**2, 1)).sum(1)
        narrowing = -(counts * log_hops * spread).sum(1) / np.sqrt(spread_variance)
    return (censoring < _SIGN_OF_CENSORING) & (narrowing > _SCORE_LIMIT + _CENSORING_SLACK * censoring)


def _centred(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return values - (counts * values).sum(1, keepdims=True) / counts.sum(1, keepdims=True)
