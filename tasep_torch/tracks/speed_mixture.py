"""Species from free speeds that may be censored: a normal mixture of log speeds, each species with its own spread.

A vehicle shows the less of its own speed and the one that traffic allows. With φ the density of a species and S its
survival function, the likelihood of a shown speed is φ + doubt × S. One more component, which is flat, stands for any
species too rare to have been seen.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, softmax

MOST_SPECIES_TO_FIND = 6

_SPEED_BIN = 0.004  # in log speed. Vehicles in one bin are fitted together, so a large file takes no longer.
_DOUBT_BIN = 0.5  # in its logarithm
_MOST_EVIDENCE = 2000  # vehicles. No real species is so exactly normal that more could be taken at their word.

_USUAL_SPREAD = 0.06
_PRIOR_VEHICLES = 1.5  # that have this spread
_LEAST_SPREAD = 0.015
_UNSEEN_MARGIN = 0.7  # in log speed, by which the flat component reaches past the data

_STARTS = 8
_RESAMPLES = 16
_MOST_ITERATIONS = 300
_SMALL_GAIN = 2e-3

_PENALTY = 1.2  # for a species. BIC's is 1.5, but species must also stand apart, which guards against invented ones.
_LEAST_SEPARATION = 2.5  # of two species, in their root mean square spread
_FEWEST_MEMBERS = 1.5  # one vehicle alone may be a fault of the tracker
_LEAST_GAP = 0.1  # in log speed


class SpeedMixture(NamedTuple):
    speed: np.ndarray  # [species], from the fastest
    spread: np.ndarray  # [species], the sd of the log speed
    mix: np.ndarray  # [species]
    probabilities: np.ndarray  # [vehicles, species]. What they lack of 1 is the chance of a species that was not found.


class _Bins(NamedTuple):
    log_speeds: np.ndarray  # the distinct ones
    speed_of: np.ndarray  # [bins], an index into those
    doubt: np.ndarray  # [bins]
    unseen: np.ndarray  # [bins], the likelihood under the flat component, times its weight
    least_spread: float


class _Fits(NamedTuple):
    """Several mixtures of one size. Each is [fits, species]."""

    mix: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def take(self, index: np.ndarray) -> "_Fits":
        return _Fits(self.mix[index], self.mean[index], self.spread[index])


class _Candidate(NamedTuple):
    fit: _Fits  # one, from the fastest species
    vehicles: float
    score: float  # its log posterior, less a penalty for each species

    @property
    def is_distinct(self) -> bool:
        """Whether its species stand apart, and do not merely share out one crowd that is not quite normal."""
        gaps = -np.diff(self.fit.mean[0])
        variances = self.fit.spread[0] ** 2
        least = np.maximum(_LEAST_SEPARATION * np.sqrt((variances[1:] + variances[:-1]) / 2), _LEAST_GAP)
        has_members = len(gaps) == 0 or (self.fit.mix * self.vehicles > _FEWEST_MEMBERS).all()
        return bool((gaps > least).all() and has_members)


def fit_speeds(log_speed: np.ndarray, doubt: np.ndarray, species: int | None, noise: float, seed: int) -> SpeedMixture:
    """The mixture of so many species, or else the best of those whose species stand apart.

    The probabilities allow for the uncertainty of the mixture, and of the number of species. No species is narrower
    than the `noise` of a log speed.
    """
    random = np.random.default_rng(seed)
    bins, bin_of = _binned(log_speed, doubt, max(noise, _LEAST_SPREAD))
    counts = np.bincount(bin_of) * min(_MOST_EVIDENCE / len(bin_of), 1)
    candidates = [_best_fit(bins, counts, species or 1, random)]
    while species is None and _may_gain(candidates):
        candidates.append(_best_fit(bins, counts, len(candidates) + 1, random))
    chosen = max((each for each in candidates if species or each.is_distinct), key=lambda each: each.score)

    # A better score of species that overlap may be due to a skewed crowd, so it counts for no more than the chosen.
    weights = softmax([min(each.score, chosen.score) for each in candidates])
    probabilities = sum(
        weight
        * (_resampled(bins, counts, each.fit, random) if each is chosen else _matched(bins, each.fit, chosen.fit))
        for weight, each in zip(weights, candidates, strict=True)
    )
    mix, mean, spread = (values[0] for values in chosen.fit)
    return SpeedMixture(np.exp(mean), spread, mix, np.transpose(probabilities)[bin_of])


def _may_gain(candidates: list[_Candidate]) -> bool:
    """Until two more species in turn have failed to."""
    best = int(np.argmax([each.score for each in candidates]))
    return len(candidates) < min(best + 3, MOST_SPECIES_TO_FIND)


def _binned(log_speed: np.ndarray, doubt: np.ndarray, least_spread: float) -> tuple[_Bins, np.ndarray]:
    """And each vehicle's bin."""
    centre = np.median(log_speed)  # so that the bins do not depend on the units
    keys = ((log_speed - centre) / _SPEED_BIN).round() + 1j * (np.log(doubt) / _DOUBT_BIN).round()
    distinct, bin_of = np.unique(keys, return_inverse=True)
    log_speeds, speed_of = np.unique(centre + distinct.real * _SPEED_BIN, return_inverse=True)
    doubts = np.exp(distinct.imag * _DOUBT_BIN)

    highest = log_speeds[-1] + _UNSEEN_MARGIN
    flat = (1 + doubts * (highest - log_speeds[speed_of])) / (highest - log_speeds[0] + _UNSEEN_MARGIN)
    seen_freely = min(np.sum(1 / (1 + doubt)), _MOST_EVIDENCE)
    return _Bins(log_speeds, speed_of, doubts, flat / (seen_freely + 1), least_spread), bin_of


def _best_fit(bins: _Bins, counts: np.ndarray, species: int, random: np.random.Generator) -> _Candidate:
    fits, log_posteriors = _maximise(bins, counts, _starts(bins, counts, species, random))
    best = fits.take(np.array([log_posteriors.argmax()]))
    order = (-best.mean[0]).argsort()
    penalty = _PENALTY * species * math.log(counts.sum() + 1)
    return _Candidate(_Fits._make(values[:, order] for values in best), counts.sum(), log_posteriors.max() - penalty)


def _starts(bins: _Bins, counts: np.ndarray, species: int, random: np.random.Generator) -> _Fits:
    """Each mean is the speed of a vehicle, most likely one that drove freely and is far from the means so far."""
    speeds = bins.log_speeds[bins.speed_of]
    starts = _STARTS if species > 1 else 1
    distances = np.ones((starts, len(speeds)))
    means = np.empty((starts, species))
    for k in range(species):
        chances = counts / (1 + bins.doubt) * (distances**2 + _SPEED_BIN**2)
        means[:, k] = speeds[(np.log(chances) + random.gumbel(size=chances.shape)).argmax(1)]
        distances = np.abs(speeds[:, None] - means[:, None, : k + 1]).min(2)
    return _Fits(np.full_like(means, 1 / species), means, np.full_like(means, 2 * _USUAL_SPREAD))


class _Expectation(NamedTuple):
    """Each is [fits, species, bins]."""

    exact: np.ndarray  # the probability of the species, and that the vehicle showed its own speed
    censored: np.ndarray
    score: np.ndarray  # the shown speed, in the species' sds
    excess: np.ndarray  # the mean score of a faster member
    likelihood: np.ndarray  # [fits, bins]


def _expect(bins: _Bins, fits: _Fits) -> _Expectation:
    mix, mean, spread = (values[..., None] for values in fits)
    score = (bins.log_speeds - mean) / spread
    log_density = -(score**2) / 2 - math.log(2 * math.pi) / 2
    log_survival = log_ndtr(-score)
    exact = (mix / spread * np.exp(log_density))[..., bins.speed_of]
    censored = (mix * np.exp(log_survival))[..., bins.speed_of] * bins.doubt
    likelihood = (exact + censored).sum(1, keepdims=True) + bins.unseen
    excess = np.exp(log_density - log_survival)[..., bins.speed_of]
    return _Expectation(exact / likelihood, censored / likelihood, score[..., bins.speed_of], excess, likelihood[:, 0])


def _maximise(bins: _Bins, counts: np.ndarray, fits: _Fits) -> tuple[_Fits, np.ndarray]:
    """By EM, with their log posteriors. `counts` is [bins], or [fits, bins]."""
    log_posteriors = np.full(len(fits.mix), -np.inf)
    weights = counts[..., None, :]
    for _ in range(_MOST_ITERATIONS):
        exact, censored, score, excess, likelihood = _expect(bins, fits)
        log_prior = -_PRIOR_VEHICLES * (
            np.log(fits.spread / _USUAL_SPREAD) + ((_USUAL_SPREAD / fits.spread) ** 2 - 1) / 2
        )
        earlier, log_posteriors = log_posteriors, (counts * np.log(likelihood)).sum(1) + log_prior.sum(1)
        if (log_posteriors - earlier).max() < _SMALL_GAIN:
            break
        members = (weights * (exact + censored)).sum(2) + np.finfo(float).eps
        shift = (weights * (exact * score + censored * excess)).sum(2) / members
        squares = (weights * (exact * score**2 + censored * (1 + score * excess))).sum(2) - members * shift**2
        variance = (fits.spread**2 * squares + _PRIOR_VEHICLES * _USUAL_SPREAD**2) / (members + _PRIOR_VEHICLES)
        fits = _Fits(
            mix=members / members.sum(1, keepdims=True),
            mean=fits.mean + fits.spread * shift,
            spread=np.sqrt(np.maximum(variance, bins.least_spread**2)),
        )
    return fits, log_posteriors


def _memberships(bins: _Bins, fits: _Fits) -> np.ndarray:
    """[species, bins], on average over the fits."""
    expectation = _expect(bins, fits)
    return (expectation.exact + expectation.censored).mean(0)


def _resampled(bins: _Bins, counts: np.ndarray, fit: _Fits, random: np.random.Generator) -> np.ndarray:
    """The memberships under a Bayesian bootstrap."""
    weights = random.gamma(counts, size=(_RESAMPLES, len(counts)))
    return _memberships(bins, _maximise(bins, weights, fit.take(np.zeros(_RESAMPLES, int)))[0])


def _matched(bins: _Bins, other: _Fits, chosen: _Fits) -> np.ndarray:
    """The memberships under another mixture, in which each chosen species is the one that shares the most with it."""
    shared = np.minimum(other.mix.T, chosen.mix) * np.exp(
        -((other.mean.T - chosen.mean) ** 2) / 2 / (other.spread.T**2 + chosen.spread**2)
    )
    counterparts = shared.argmax(0)
    claims = np.bincount(counterparts, chosen.mix[0])[counterparts]
    return _memberships(bins, other)[counterparts] * (chosen.mix[0] / claims)[:, None]
