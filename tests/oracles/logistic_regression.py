"""Multinomial logistic regression on time, which is `constant_growth` under a softmax with no noise."""

from typing import NamedTuple

import numpy as np
from scipy import special

NEWTON_STEPS = 50


class GrowthRates(NamedTuple):
    """Of each later component against the first."""

    rates: np.ndarray
    standard_errors: np.ndarray


def logistic_regression(times, counts):
    """By maximum likelihood, with free intercepts, for counts [rows, components]."""
    times = np.asarray(times, float)
    counts = np.asarray(counts, float)
    totals = counts.sum(1)
    design = np.stack([np.ones_like(times), times - np.average(times, weights=totals)], 1)
    later_count = counts.shape[1] - 1
    coefficients = np.zeros((2, later_count))
    for _ in range(NEWTON_STEPS):
        log_odds = np.pad(design @ coefficients, [(0, 0), (1, 0)])
        shares = special.softmax(log_odds, 1)[:, 1:]
        score = design.T @ (counts[:, 1:] - totals[:, None] * shares)
        covariance = shares[:, :, None] * (np.eye(later_count) - shares[:, None])
        information = np.einsum("r,ra,rb,rjk->ajbk", totals, design, design, covariance).reshape(score.size, -1)
        coefficients += np.linalg.solve(information, score.ravel()).reshape(score.shape)
    assert abs(score).max() < 1e-6
    variances = np.linalg.inv(information).diagonal()
    return GrowthRates(coefficients[1], np.sqrt(variances[later_count:]))
