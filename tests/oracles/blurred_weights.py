"""The logarithms of the mean of softmax(scores + σ ε), for scores [components], by three slow quadratures."""

import itertools

import numpy as np
from scipy import linalg, special


def by_gauss_hermite(scores, sigma, nodes):
    """Straight from the definition, on a grid over the differences between the components' noises."""
    roots, weights = special.roots_hermitenorm(nodes)
    grid = np.array(list(itertools.product(range(nodes), repeat=len(scores) - 1)))
    noise = roots[grid] @ linalg.helmert(len(scores))
    log_chances = np.log(weights / weights.sum())[grid].sum(1, keepdims=True)
    return special.logsumexp(special.log_softmax(scores + sigma * noise, 1) + log_chances, 0)


def by_laplace_transform(scores, sigma):
    """By 1 / sum = ∫ exp(−t × sum) dt, with an even grid in each noise and in log t. For σ up to about 5."""
    noise = np.arange(-8 - sigma, 8 + sigma, 0.4 / max(sigma, 0.6))
    log_chances = special.log_softmax(-(noise**2) / 2)
    log_times = np.arange(-22 - 6 * sigma, 5 + 7 * sigma + sigma**2, 0.3 * max(1, sigma / 2))
    log_rates = (scores - scores.max())[:, None, None] + log_times[:, None] + sigma * noise
    log_survivors = log_chances - np.exp(log_rates)
    return _chances_of_winning(special.logsumexp(log_survivors + log_rates, 2), special.logsumexp(log_survivors, 2))


def by_largest_utility(scores, sigma):
    """As the chance that score + σ ε + Gumbel is the largest, with an even grid in Gumbel. For σ from about 2."""
    scores = scores - scores.max()
    gap = -scores.min()
    gumbel = np.arange(-4, 40 + gap, 0.5)
    log_chances = special.log_softmax(-gumbel - np.exp(-gumbel))
    utilities = np.arange(-min(gap / 2, sigma**2) - 7 * sigma, 7 * sigma + 20, sigma / 5)
    sds = (utilities[:, None] - scores[:, None, None] - gumbel) / sigma
    log_density = special.logsumexp(log_chances - sds**2 / 2, 2)
    return _chances_of_winning(log_density, special.logsumexp(log_chances + special.log_ndtr(sds), 2))


def _chances_of_winning(log_density, log_chance_behind):
    """From two tables, [components, even grid]."""
    others_behind = [np.delete(log_chance_behind, k, 0).sum(0) for k in range(len(log_density))]
    return special.log_softmax(special.logsumexp(log_density + others_behind, 1))
