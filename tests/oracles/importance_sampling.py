"""The maximum and the moments of a density that has one mode, by Newton's method and adaptive importance sampling.

A log density takes points [coordinates, points], and may be NaN where the density is zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

BATCH = 256  # points at a time, whose work stays in the cache

FIRST_SCALE = 1e-4  # narrower than any posterior of ours
MOST_GROWTH = 10  # of a scale in one Newton step, since a slight curvature is lost in rounding
DIFFERENCE = 0.03  # the step of the finite differences, in sds
MOST_NEWTON_STEPS = 40
SETTLED = 0.02  # the length of a last Newton step, in sds

FEWEST_DEGREES_OF_FREEDOM = 4  # of the Student proposal, which gains one for each two coordinates
DRAWS_PER_COORDINATE = 30  # effective ones, from which a covariance is worth as much as the one before
MOST_DRAWS_PER_EFFECTIVE = 8
SLIGHT_WEIGHT = 1e-9  # of one draw: all such draws together cannot move a moment


class Ellipsoid(NamedTuple):
    centre: np.ndarray
    axes: np.ndarray  # as columns: a root of the covariance

    def points_at(self, offsets):
        return self.centre[:, None] + self.axes @ offsets


class Sample(NamedTuple):
    points: np.ndarray  # [coordinates, points]
    log_weights: np.ndarray

    @property
    def weights(self):
        return special.softmax(self.log_weights)

    @property
    def ess(self):
        return 1 / (self.weights**2).sum()

    def mean_and_sd(self, values):
        """Far out in the tails, where the weight is slight, the values may have overflowed."""
        matters = self.weights > SLIGHT_WEIGHT
        weights = self.weights[matters]
        mean = weights @ values[matters]
        return mean, np.sqrt(weights @ (values[matters] - mean) ** 2)


def laplace(log_density, start):
    """The maximum that Newton's method reaches from `start`, with the inverse of the curvature there."""
    fit = Ellipsoid(start, FIRST_SCALE * np.eye(len(start)))
    for _ in range(MOST_NEWTON_STEPS):
        gradient, hessian = _differences(log_density, fit)
        curvatures, directions = np.linalg.eigh(-hessian)
        rescaling = directions / np.sqrt(np.maximum(abs(curvatures), MOST_GROWTH**-2))
        step = rescaling.T @ gradient
        axes = fit.axes @ rescaling
        trials = Ellipsoid(fit.centre, axes).points_at(np.outer(step, 0.5 ** np.arange(12)))
        fit = Ellipsoid(trials[:, _evaluate(log_density, trials).argmax()], axes)
        if np.linalg.norm(step) < SETTLED and np.allclose(curvatures, 1, atol=0.5):
            break
    return fit


def importance_sample(log_density, proposal, ess):
    """At least so many effective draws, unless the proposal is poor. A first round serves only to improve it."""
    size = len(proposal.centre)
    sobol = stats.qmc.Sobol(size + 1, seed=0)
    round_size = 2 ** int(np.log2(ess))
    pilot = _draw(log_density, proposal, sobol.random(round_size))
    proposal = _refitted(proposal, pilot)

    sample = _draw(log_density, proposal, sobol.random(round_size))
    while sample.ess < ess and len(sample.log_weights) < MOST_DRAWS_PER_EFFECTIVE * ess:
        more = _draw(log_density, proposal, sobol.random(round_size))
        sample = Sample(np.hstack([sample.points, more.points]), np.append(sample.log_weights, more.log_weights))
    return sample


def _evaluate(log_density, points):
    with np.errstate(all="ignore"):
        batches = [log_density(points[:, first : first + BATCH]) for first in range(0, points.shape[1], BATCH)]
    values = np.concatenate(batches)
    return np.where(np.isfinite(values), values, -np.inf)


def _differences(log_density, fit):
    """The gradient and the Hessian along the axes."""
    size = len(fit.centre)
    steps = DIFFERENCE * np.eye(size)
    first, second = np.triu_indices(size, 1)
    offsets = np.hstack([np.zeros((size, 1)), steps, -steps, steps[:, first] + steps[:, second]])
    values = _evaluate(log_density, fit.points_at(offsets))
    ahead, behind, diagonally = np.split(values[1:] - values[0], [size, 2 * size])
    hessian = np.diag(ahead + behind)
    hessian[first, second] = hessian[second, first] = diagonally - ahead[first] - ahead[second]
    return (ahead - behind) / (2 * DIFFERENCE), hessian / DIFFERENCE**2


def _draw(log_density, proposal, uniforms):
    size = len(proposal.centre)
    freedom = FEWEST_DEGREES_OF_FREEDOM + size / 2
    offsets = special.ndtri(uniforms[:, 1:].T) * np.sqrt(freedom / stats.chi2.ppf(uniforms[:, 0], freedom))
    log_proposal = -(freedom + size) / 2 * np.log1p((offsets**2).sum(0) / freedom)
    points = proposal.points_at(offsets)
    return Sample(points, _evaluate(log_density, points) - log_proposal)


def _refitted(proposal, sample):
    """Moved towards the sample's mean and covariance, as far as the sample can be trusted."""
    size = len(proposal.centre)
    offsets = np.linalg.solve(proposal.axes, sample.points - proposal.centre[:, None])
    trust = sample.ess / (sample.ess + DRAWS_PER_COORDINATE * size)
    covariance = trust * np.cov(offsets, aweights=sample.weights, ddof=0) + (1 - trust) * np.eye(size)
    centre = proposal.centre + proposal.axes @ offsets @ sample.weights
    return Ellipsoid(centre, proposal.axes @ np.linalg.cholesky(covariance))
