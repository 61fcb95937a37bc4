"""The posterior mode of `constant_growth` with no noise, under normal priors, by Newton's method on the counts."""

from typing import NamedTuple

import numpy as np
from scipy import special

MOST_STEPS = 200


class Mode(NamedTuple):
    """The unknowns are the rates, and then each series' initial states."""

    values: np.ndarray
    sds: np.ndarray  # by Laplace's approximation


def growth_mode(times, series, counts, prior_means, prior_sds, start):
    """The energy is convex, so the start matters only to the number of steps."""
    rows, components = counts.shape
    rates = times[:, None, None] * np.eye(components)[:, 1:]
    intercepts = np.eye((series.max() + 1) * components).reshape(-1, components, len(start) - components + 1)[series]
    design = np.concatenate([rates, intercepts], 2)  # [rows, components, unknowns]

    def energy(values):
        return (((values - prior_means) / prior_sds) ** 2).sum() / 2 - (
            counts * special.log_softmax(design @ values, 1)
        ).sum()

    values = start
    for _ in range(MOST_STEPS):
        shares = special.softmax(design @ values, 1)
        centred = (design - shares[:, None] @ design).reshape(rows * components, -1)
        gradient = (values - prior_means) / prior_sds**2 - counts.ravel() @ centred
        expected = counts.sum(1, keepdims=True) * shares
        hessian = centred.T * expected.ravel() @ centred + np.diag(prior_sds**-2.0)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-7:
            return Mode(values, np.sqrt(np.linalg.inv(hessian).diagonal()))
        while energy(values - step) > energy(values):
            step /= 2
        values = values - step
    raise AssertionError("Newton's method did not converge.")
