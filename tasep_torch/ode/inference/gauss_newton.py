"""The Gauss-Newton expansion of a posterior's energy, for Levenberg-Marquardt and for the Laplace approximation.

The Hessian is Jᵀ W J plus the prior's curvature, where J is the residuals' Jacobian and W holds the energy's second
derivative by each residual, with more terms for the nuisance parameters.
"""

import math
from typing import NamedTuple

import torch

from ...core.devices import like
from ...mcmc.levenberg_marquardt import Quadratic
from ..likelihoods import Likelihood
from .jacobian import Nudges, with_gradient
from .posterior import Posterior

_NUISANCE_NUDGE = 1e-6  # in standard coordinates, for differences of a gradient that is exact
_LEAST_CURVATURE = 0.1  # beside the prior's, which is about 1
_ROUNDING = 1e-13  # of the largest curvature. A smaller one is lost beside it.


class DataTerms(NamedTuple):
    """The data's energy as a function of the residuals and the nuisance parameters, to second order."""

    energy: torch.Tensor  # [starts]
    by_residual: torch.Tensor  # [times, columns, series, starts]
    weights: torch.Tensor  # likewise: the second derivatives
    by_nuisance: torch.Tensor  # [starts, nuisance]
    nuisance_hessian: torch.Tensor  # [starts, nuisance, nuisance]
    coupling: torch.Tensor  # [times, columns, series, nuisance, starts]


class GaussNewton:
    """Expands a posterior's energy about starts [starts, coordinates]."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._moving = slice(0, posterior.layout.noise.stop)  # the coordinates that move the residuals
        self._nudges = Nudges(posterior, self._moving.stop, central=True)

    def __call__(self, starts: torch.Tensor) -> Quadratic:
        return Quadratic.concatenate([self._expand(some.T) for some in starts.split(self._nudges.starts_per_batch)])

    def _expand(self, points: torch.Tensor) -> Quadratic:
        posterior = self._posterior
        layout = posterior.layout
        linear = self._nudges.linearise(posterior, points)
        data = differentiate(posterior.likelihood, linear.residuals, points[layout.nuisance])

        prior_energy, gradient = with_gradient(posterior.prior.energy, points)
        gradient[:, self._moving] += self._nudges.pull_back(linear, data.by_residual[..., None, :])[..., 0]
        gradient[:, layout.nuisance] += data.by_nuisance
        hessian = posterior.prior.curvature.repeat(len(gradient), 1, 1)
        hessian[:, self._moving, self._moving] += self._nudges.gram(linear, data.weights)

        # As in Fisher scoring, the noise is taken to be uncoupled. The floor keeps its step under one unit.
        noise_size = posterior.likelihood.noise.size
        curvatures = torch.maximum(data.nuisance_hessian.diagonal(dim1=1, dim2=2).abs(), data.by_nuisance.abs())
        hessian[:, layout.noise, layout.noise] += curvatures[:, :noise_size].diag_embed()

        other = layout.other_nuisance
        if other.start == other.stop:
            return sound_quadratic(data.energy + prior_energy, gradient, hessian)
        coupling = self._nudges.pull_back(linear, data.coupling[..., noise_size:, :])
        hessian[:, self._moving, other] += coupling
        hessian[:, other, self._moving] += coupling.mT
        hessian[:, other, other] += data.nuisance_hessian[:, noise_size:, noise_size:]
        local = sound_quadratic(data.energy + prior_energy, gradient, hessian)
        # These last terms are not of Gauss-Newton's form, and may curve the wrong way.
        return local._replace(shared=made_positive(local.shared))


def differentiate(likelihood: Likelihood, residuals: torch.Tensor, nuisance: torch.Tensor) -> DataTerms:
    """Second derivatives are differences of gradients, which one pass of autograd gives for copies of each start.

    The first copy stays, the second moves all its residuals, and each of the rest moves one nuisance parameter.
    """
    size, starts = nuisance.shape
    copies = 2 + size
    shift = 1 + residuals.abs()  # any will do on a parabola, if rounding does not swallow it
    moved_residuals = torch.stack([residuals, residuals + shift, *[residuals] * size], -2)
    moved_nuisance = nuisance[:, None] + _NUISANCE_NUDGE * torch.eye(copies, **like(nuisance))[2:, :, None]
    with torch.enable_grad():
        inputs = (moved_residuals.requires_grad_(), moved_nuisance.requires_grad_())
        energy = likelihood.energy(moved_residuals.flatten(-2), moved_nuisance.flatten(1))
        by_residual, by_nuisance = torch.autograd.grad(energy.sum(), inputs, materialize_grads=True)
    return DataTerms(
        energy=energy.detach()[:starts],
        by_residual=by_residual[..., 0, :],
        weights=(by_residual[..., 1, :] - by_residual[..., 0, :]) / shift,
        by_nuisance=by_nuisance[:, 0].T,
        nuisance_hessian=(by_nuisance[:, 2:] - by_nuisance[:, :1]).permute(2, 0, 1) / _NUISANCE_NUDGE,
        coupling=(by_residual[..., 2:, :] - by_residual[..., :1, :]) / _NUISANCE_NUDGE,
    )


def sound_quadratic(energy: torch.Tensor, gradient: torch.Tensor, hessian: torch.Tensor) -> Quadratic:
    """A start where anything is not finite gets an infinite energy, and terms that linear algebra can take."""
    is_sound = (energy + gradient.sum(1) + hessian.sum((1, 2))).isfinite()
    return Quadratic.dense(
        energy=torch.where(is_sound, energy, math.inf),
        gradient=torch.where(is_sound[:, None], gradient, 0),
        hessian=torch.where(is_sound[:, None, None], hessian, torch.eye(gradient.shape[1], **like(hessian))),
    )


def made_positive(hessians: torch.Tensor) -> torch.Tensor:
    """Each with a Cholesky factor. One that is not finite, or whose square is not, becomes the identity."""
    is_sound = hessians.square().sum((1, 2), keepdim=True).isfinite()
    identity = torch.eye(hessians.shape[1], **like(hessians))
    curvatures, axes = torch.linalg.eigh(torch.where(is_sound, hessians, identity))
    sizes = curvatures.abs()
    least = (_ROUNDING * sizes.amax(1, keepdim=True)).clamp(min=_LEAST_CURVATURE)
    return (axes * sizes.maximum(least)[:, None]) @ axes.mT
