"""Statistical tests whose scores are exactly normal, however few the counts, since ties are broken at random."""

import numpy as np
from scipy import special, stats

_POOLED_BELOW = 5  # expected counts, since many cells that are nearly empty would only add noise
_ROUNDING = 1e-12  # in a probability from the master equation


def score_of_count(random, law, count):
    """`law` is a frozen discrete distribution of SciPy's."""
    share = random.random(np.shape(count))
    exactly = law.pmf(count)
    below = law.cdf(count - 1) + share * exactly
    above = law.sf(count) + (1 - share) * exactly
    return np.where(below < above, special.ndtri(below), -special.ndtri(above))


def score_of_distribution(random, counts, probabilities):
    """A chi-square test, whose terms are each count's score given those before it. A high score is a bad fit."""
    total = counts.sum()
    is_rare = probabilities * total < _POOLED_BELOW
    counts = np.append(counts[is_rare].sum(), counts[~is_rare])
    probabilities = np.append(probabilities[is_rare].sum(), probabilities[~is_rare])
    if probabilities[0] < _ROUNDING:
        if counts[0]:
            return np.inf
        counts = counts[1:]
        probabilities = probabilities[1:]
    if len(counts) == 1:
        return np.nan
    law = stats.binom(_from_each_on(counts)[:-1], (probabilities / _from_each_on(probabilities))[:-1])
    terms = score_of_count(random, law, counts[:-1])
    return stats.norm.isf(stats.chi2.sf(terms @ terms, len(terms)))


def _from_each_on(values):
    return np.cumsum(values[::-1])[::-1]


def score_of_association(random, first, second):
    """Fisher's test of whether two rows of truth values are independent. NaN where either is constant."""
    if np.ptp(first.astype(int)) == 0 or np.ptp(second.astype(int)) == 0:
        return np.nan
    law = stats.hypergeom(len(first), first.sum(), second.sum())
    return float(score_of_count(random, law, (first & second).sum()))


def upper_half(values):
    """Whether each is above the threshold that parts them most evenly."""
    levels, counts = np.unique(values, return_counts=True)
    return values > levels[abs(counts.cumsum() - len(values) / 2).argmin()]


def score_of_two_samples(random, ours, theirs):
    """Whether the high values are more often ours."""
    is_ours = np.arange(len(ours) + len(theirs)) < len(ours)
    return score_of_association(random, is_ours, upper_half(np.append(ours, theirs)))
