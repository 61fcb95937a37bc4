"""Goodness of fit: whether the trials have the shape of their fitted mixture.

A particle that a window cut short did not stop at a hop, so given its hops its trials do not follow the law. Nothing
says which particles those are. So each test here either holds whether a particle was stopped at a hop or by the clock,
or first makes sure that the hops show no sign of a clock.
"""

import math

import numpy as np
import torch
from numpy.polynomial import Legendre
from scipy import special

from ...core.devices import like, slices
from ..em.search import Maxima
from ..histogram import Histogram

_MOMENTS = 6
_SMOOTH_LIMIT = 22.5  # χ² with 6 degrees of freedom, at 0.001; fitted parameters make it far rarer than that
_RARE = 1e-5  # the level of the tests for rough departures
_FEWEST_EXPECTED = 5  # particles in a bin of Pearson's test
_SCORE_LIMIT = 5  # standard errors, since there are three scores for each species
_HINT = 0.5  # nats by which a particle's past may have shifted the prior log-odds of its species
_LONGEST_PERIOD = 64  # failures
_SIGN_OF_A_CLOCK = 4  # standard errors, of the trend of the particles' pace with their hops
_CLOCK_SLACK = 2  # a window that tilts the pace by one standard error tilts the spread by less than this many


def has_wrong_shape(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], for `binned` data and one maximum of each."""
    verdicts = []
    for part in slices(len(data.counts), data.counts.shape[1] * fit.mix.shape[1], data.counts.device):
        some = data.take(part)
        unequal_hops = _has_unequal_hops(some)
        wrong = _fails_in_distribution(some, fit.take(part)) | _fails_score_tests(some, fit.take(part), unequal_hops)
        if unequal_hops.any() and not data.law.continuous:  # with equal hops, Pearson's test sees a period
            wrong[unequal_hops] |= _is_periodic(some.take(unequal_hops))
        verdicts.append(wrong)
    return torch.cat(verdicts)


def _fails_in_distribution(data: Histogram, fit: Maxima) -> torch.Tensor:
    """Neyman's smooth test and Pearson's, of whether each particle's place in its fitted distribution is uniform.

    Had every particle been followed for the commonest number of hops, their trials would follow the law. The others'
    are unknown, so each gets the benefit of the doubt, and these tests have power only while the others are few.
    """
    usual_hops = _commonest_hops(data)
    counts = (data.counts * (data.hops == usual_hops)).cpu().numpy()
    particles = data.counts.sum(1, keepdim=True).cpu().numpy()
    unknown = particles - counts.sum(1, keepdims=True)
    low, high = _places(data, fit, usual_hops)

    smooth = np.zeros((len(counts), 1))
    for degree in range(1, _MOMENTS + 1):
        highest = math.sqrt(2 * degree + 1)
        departure = np.abs((counts * _legendre(degree, low, high)).sum(1, keepdims=True)) - unknown * highest
        smooth += departure.clip(min=0) ** 2 / particles

    # Pearson's test sees the rough departures that a smooth one cannot. A time has no probability, so it takes none.
    expected = particles * (high - low) / 2
    full = (expected > _FEWEST_EXPECTED) & (counts > 0)
    departure = np.where(full, np.abs(counts - expected) - unknown, 0).clip(min=0)
    pearson = (departure**2 / np.maximum(expected, 1)).sum(1)
    rough = pearson > special.chdtri(full.sum(1) + 1, _RARE)
    return torch.from_numpy((smooth[:, 0] > _SMOOTH_LIMIT) | rough).to(fit.mix.device)


def _places(data: Histogram, fit: Maxima, hops: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """[sets, bins], the ends of each bin's interval in the fitted distribution for these hops, scaled to [−1, 1]."""
    given = hops[:, None].clamp(min=1), data.failures[:, None], fit.odds[..., None]
    ends = data.law.distribution(*(values.cpu().numpy() for values in given))
    low, high = (2 * (fit.mix[..., None].cpu().numpy() * end).sum(1) - 1 for end in ends)
    return low, high


def _legendre(degree: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The orthonormal polynomial's mean over each interval, since a whole number of trials stands for one."""
    polynomial = Legendre.basis(degree) * math.sqrt(2 * degree + 1)
    area = polynomial.integ()
    return np.where(high - low > 1e-6, (area(high) - area(low)) / np.maximum(high - low, 1e-6), polynomial(low))


def has_noisy_hops(data: Histogram, fit: Maxima) -> torch.Tensor:
    """[sets], whether the spread that the species stand for is noise in each hop, such as stalls.

    Such noise averages out over many hops, and a difference between particles does not. So the fit is then too narrow
    for particles of few hops, and too wide for those of many. A window does the same, but it also leaves slow particles
    with fewer hops, so the test yields to that trend.
    """
    noisy = torch.zeros_like(fit.score, dtype=torch.bool)
    (unequal,) = _has_unequal_hops(data).nonzero(as_tuple=True)
    for part in slices(len(unequal), data.counts.shape[1] * fit.mix.shape[1], noisy.device):
        some = data.take(unequal[part])
        hops = some.hops.clamp(min=1).cpu().numpy()
        counts = (some.counts * (some.hops > 0)).cpu().numpy()
        size = _centred(np.log(hops), counts)
        pace = _centred(some.failures.cpu().numpy() / hops, counts)
        spread = _legendre(2, *_places(some, fit.take(unequal[part]), some.hops))
        with np.errstate(invalid="ignore"):  # NaN where only particles with no hops differ, which is no alarm
            clock = np.abs((counts * size * pace).sum(1)) / np.sqrt((counts * (size * pace) ** 2).sum(1))
            variance = (counts * size**2 * np.maximum(spread**2, 1)).sum(1)
            narrowing = -(counts * size * spread).sum(1) / np.sqrt(variance)
        found = (clock < _SIGN_OF_A_CLOCK) & (narrowing > _SCORE_LIMIT + _CLOCK_SLACK * clock)
        noisy[unequal[part]] = torch.from_numpy(found).to(noisy.device)
    return noisy


def _centred(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return values - (counts * values).sum(1, keepdims=True) / counts.sum(1, keepdims=True)


def _has_unequal_hops(data: Histogram) -> torch.Tensor:
    return ((data.hops != _commonest_hops(data)) & (data.counts > 0)).any(1)


def _commonest_hops(data: Histogram) -> torch.Tensor:
    """[sets, 1]. Only hops that most particles share can matter, and then they are the median."""
    ascending, order = data.hops.sort()
    running = data.counts.gather(1, order).cumsum(1)
    return ascending.gather(1, torch.searchsorted(running, (running[:, -1:] + 1) // 2))


def _fails_score_tests(data: Histogram, fit: Maxima, unequal_hops: torch.Tensor) -> torch.Tensor:
    """Whether some species has the wrong variance, skew or kurtosis, by every particle whatever its hops.

    The likelihood's derivatives in a species' `hop`, over the mixture's likelihood, are martingales. So their means are
    0 under any rule of stopping: these are Bartlett's identities. In a window that opens in mid-traffic, though, the
    room ahead of a particle already hints at its species, so particles whose species is in doubt get some slack.
    """
    responsibility = data.log_weights(fit.mix.log(), fit.odds.log()).softmax(1)
    counts = data.counts[:, None]
    first, second, third, fourth = (
        data.law.log_derivative(order, data.hops[:, None], data.failures[:, None], fit.odds[..., None])
        for order in range(1, 5)
    )
    scores = {
        2: first**2 + second,
        3: first**3 + 3 * first * second + third,
        4: first**4 + 6 * first**2 * second + 4 * first * third + 3 * second**2 + fourth,
    }
    fails = torch.zeros_like(fit.score, dtype=torch.bool)
    weights = counts * responsibility.square()
    doubt = torch.where(unequal_hops[:, None, None], _HINT * counts * responsibility * (1 - responsibility), 0)
    for order, score in scores.items():
        # The scores are skewed. The variance seen guards against their long tail, and the normal one against its lack.
        seen = (weights * score.square()).sum(-1)
        normal = (weights * (-second) ** order).sum(-1) * math.factorial(order)
        # A species that never failed shows no variance at all, though one failure would move its score by about 1.
        error = torch.maximum(seen, normal).sqrt().clamp(min=1)
        departure = (counts * responsibility * score).sum(-1).abs() - (doubt * score.abs()).sum(-1)
        fails |= (departure > _SCORE_LIMIT * error).any(1)
    return fails


def _is_periodic(data: Histogram) -> torch.Tensor:
    """Whether the failures favour multiples of some number, as when they come in stalls, which moments hardly see.

    Independent trials smooth out a wave of frequency ω by exp(−variance × (1 − cos ω)). The variance is least, the
    binomial one, if the trials were fixed beforehand. Half of that is allowed for.
    """
    failures = data.failures.double()
    variance = data.hops * failures / (data.hops + failures).clamp(min=1)
    counts = data.counts.double()
    periods = torch.arange(2, _LONGEST_PERIOD + 1, **like(counts))
    limit = (2 * counts.sum(1) * math.log(len(periods) / _RARE)).sqrt()  # by Hoeffding's inequality
    periodic = torch.zeros_like(limit, dtype=torch.bool)
    for some in slices(len(periods), counts.numel(), counts.device):
        frequency = 2 * math.pi / periods[some, None, None]
        wave = (failures * frequency).cos() - (variance * (frequency.cos() - 1) / 2).exp()
        periodic |= ((wave * counts).sum(-1) > limit).any(0)
    return periodic
