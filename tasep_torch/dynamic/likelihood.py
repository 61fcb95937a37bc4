"""The Laplace surrogate: a cheap stand-in for the likelihood of a path that is seen only through a mixture's items.

In each group the path gives scores x. The noisy scores are y = x + σ ε, and the items are drawn with the weights
softmax(y). With the items' log-likelihood expanded to second order (`laplace`), y is normal given x, and integrates
out. What is left is an ODE with normal pseudo-observations, which costs nothing for each item.

The surrogate finds the mode, makes proposals, and says where y is likely to be. The draws follow `exact`.

The expansion has a Hessian for each group, and the *axes* in this file are that matrix's principal axes.
"""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Self

import torch

from ..core.devices import slices
from ..core.diagnostics import robust_sd
from ..core.random import Random
from ..mcmc.base import infinite_unless_finite
from ..ode.inference.surrogate import Surrogate
from ..ode.priors import Prior
from . import laplace
from .exact import ExactDensity
from .links import as_log_weights, helmert_basis, scores_of
from .mixture import Mixture
from .noise_map import LARGE_SIGMA, NoiseMap, NoisyScores
from .pooling import Pooling

if TYPE_CHECKING:
    from ..ode.inference.posterior import Posterior

_DENSITIES_PER_SOLVE = 1500  # of a component at an item, which cost about as much as one solve of the ODE
_DENSITIES_PER_LONE_WEIGHT = 5  # for its interpolation and its softmax
# A correction costs a solve at least. More steps would spread its cost further, but one rejection undoes them all.
_FEWEST_STEPS_PER_CORRECTION = 2
_MOST_STEPS_PER_CORRECTION = 20

# The tails of the items' likelihood can be far heavier than a parabola's, and no sampler would show what it never
# proposes. So the items themselves refine the samplers' surrogate where its error has more than this sd, in nats.
_ERROR_TO_REFINE = 0.7
# Cheap items refine it sooner, and from the first if they say little.
_CHEAP_ITEMS = 10  # solves
_ERROR_TO_REFINE_CHEAPLY = 0.15
_LITTLE_INFORMATION = 100  # in a series, about the contrast that it knows least
_CHAINS_FOR_THE_ERROR = 64

# Under a large σ, two nodes would miss so much of each group's integral that the surrogate cut the posterior off.
_MOST_PAIRS_OF_NODES = 16
_FEWEST_PAIRS_OF_NODES = 3
_TELLING_CURVATURE = 2.0  # of an axis on which the items measure a large noise
_AXES_THAT_PIN_SIGMA = 50  # to a tenth of its size
_NUMBERS_IN_A_QUADRATURE = 2**14  # for each chain and sign

_FEWEST_CHAINS_PER_SLICE = 16
_PAIRS_TO_EXPAND_OVER = 4  # of opposite draws of y
_MOST_GROWTH = 7  # of a component's expected items in a group, beside one more item, when the centre is moved


@dataclass(frozen=True)
class MixtureModel:
    """How a path gives rise to the items."""

    mixture: Mixture  # whose items are in the true groups
    pooling: Pooling
    noise: Prior  # of σ
    logarithmic: bool  # whether the scores are the logarithms of the states

    @cached_property
    def pooled(self) -> Mixture:
        """With its items in the groups of the pooling's grid."""
        return self.mixture if self.pooling.windows is None else self.mixture.regrouped(self.pooling.grid.groups)

    def scores(self, path: torch.Tensor) -> torch.Tensor:
        return scores_of(path, self.logarithmic)


class LaplaceSurrogate(Surrogate):
    """Its residuals are the distances of x's contrasts from the centre of the expansion, along each group's axes.

    Its nuisance parameters are σ, and then the components' parameters. Its times are those of the pooling's grid.
    """

    def __init__(self, model: MixtureModel, noisy_scores: torch.Tensor, centre_point: torch.Tensor) -> None:
        """Expand over some draws of y, [draws, groups, components], and about a point of the components' parameters."""
        items = model.pooled.items
        grid = model.pooling.grid
        self.model = model
        self.centre_scores = noisy_scores.mean(0)
        self.centre_point = centre_point
        self.times = grid.times
        self.noise = model.noise
        self.prior = Prior([*model.noise.parts, *model.mixture.prior.parts], self.times.device)

        basis = helmert_basis(items.component_count, self.times.device)
        expansion = laplace.expand(model.pooled, noisy_scores @ basis.T, centre_point)
        self._onto_axes = expansion.axes.mT @ basis  # [groups, axes, components]
        self.noise_map = NoiseMap(expansion, self._onto_axes, self.centre_scores, model.pooling.shared_count)
        self._centre = self._onto_axes @ self.centre_scores[..., None]
        self._slope = expansion.slope[..., None]
        self._curvature = expansion.curvature[..., None]
        self._coupling = expansion.coupling
        self._parameter_slope = expansion.parameter_slope[:, None]
        self._parameter_curvature = expansion.parameter_curvature
        is_shared = torch.arange(items.groups.count, device=self.times.device) < model.pooling.shared_count
        self._is_shared = is_shared[:, None, None]

        self._has_cheap_items = items.density_count / _DENSITIES_PER_SOLVE < _CHEAP_ITEMS
        lone_weights = int(model.pooling.is_lone.sum()) * items.component_count
        self.cost_of_correction = (
            items.density_count + _DENSITIES_PER_LONE_WEIGHT * lone_weights
        ) / _DENSITIES_PER_SOLVE
        information = grid.by_time((expansion.axes * expansion.curvature[:, None]) @ expansion.axes.mT).sum(0)
        says_little = bool(torch.linalg.eigvalsh(information).min() < _LITTLE_INFORMATION)
        self.is_refined = self._has_cheap_items and says_little

    @property
    def steps_per_correction(self) -> int:
        extra_steps = 0 if self.is_refined else int(self.cost_of_correction)
        return min(_FEWEST_STEPS_PER_CORRECTION + extra_steps, _MOST_STEPS_PER_CORRECTION)

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        along_axes = torch.baddbmm(self._centre, self._onto_axes, self.scores(path, nuisance), beta=-1)
        return self.model.pooling.grid.by_time(along_axes).transpose(1, 2)

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """Along an axis with slope g and curvature c, the integral over y of variance v gives, for a residual r,

        ½ [log(1 + c v) + (c r² − 2 g r − g² v) / (1 + c v)].
        """
        residuals = residuals.transpose(1, 2).flatten(0, 1)
        shift = self._shift(nuisance)
        slope = self._slope - self._coupling @ shift if len(shift) else self._slope
        variance = self._is_shared * self.sigma(nuisance).square()  # at a node the noise is in the scores already
        widening = (self._curvature * variance).add_(1)
        parabola = torch.addcmul(-2 * slope, self._curvature, residuals) * residuals
        numerator = parabola.addcmul(slope.square(), variance, value=-1)
        twice_each = widening.log().addcdiv(numerator, widening)
        of_parameters = (shift * (self._parameter_slope - self._parameter_curvature @ shift / 2)).sum(0)
        return twice_each.flatten(0, 1).sum(0) / 2 - of_parameters

    def energy_of(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        if self.is_refined:
            return self.refined_energy(path, nuisance)
        return super().energy_of(path, theta, nuisance)

    def refined_energy(self, path: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """[chains]: by the pooled items themselves, with a quadrature over y. A large σ gets more nodes."""
        scores = self.scores(path, nuisance)
        energy = self._by_quadrature(scores, nuisance, self._corner)
        (is_large,) = (self.sigma(nuisance) > LARGE_SIGMA).nonzero(as_tuple=True)
        if len(is_large) and self._many_nodes is not None:
            energy[is_large] = self._by_quadrature(scores[..., is_large], nuisance[:, is_large], self._many_nodes)
        return energy

    def recentred(self, path: torch.Tensor, nuisance: torch.Tensor) -> Self:
        """It expands over y's spread, since many groups would add up the bias of an expansion at one point."""
        likeliest = self.add_noise(self.scores(path, nuisance), nuisance, z=0 * self._corner).scores
        centre = self._towards(likeliest.log_softmax(1).nanmean(2))
        shared = self.model.pooling.shared_count
        onto_axes = self.noise_map.onto_axes
        sigma = self.sigma(nuisance.mean(1, keepdim=True))
        sds = sigma.float() * self.noise_map.sds(sigma)
        # The same signs serve every expansion, so that the centre can come to rest.
        signs = _fixed_signs(centre.device, shared, centre.shape[1], _PAIRS_TO_EXPAND_OVER)
        offsets = centre.new_zeros(_PAIRS_TO_EXPAND_OVER, *centre.shape)
        offsets[:, :shared] = (onto_axes.mT @ (sds * (onto_axes @ signs))).permute(2, 0, 1)
        draws = centre + torch.cat([offsets, -offsets]) if shared else centre[None]
        recentred = type(self)(self.model, draws, self.component_points(nuisance).mean(1))
        if nuisance.shape[1] >= _CHAINS_FOR_THE_ERROR:
            some = slice(_CHAINS_FOR_THE_ERROR)
            recentred.is_refined |= self.is_refined or recentred._errs(path[..., some], nuisance[:, some])
        return recentred

    def correction(self, posterior: "Posterior") -> ExactDensity:
        """A refined surrogate is as dear as a renewal of z, which then comes at every step."""
        return ExactDensity(posterior, z_update_share=1) if self.is_refined else ExactDensity(posterior)

    def sigma(self, nuisance: torch.Tensor) -> torch.Tensor:
        """[chains]"""
        return self.noise.values(nuisance[: self.noise.size])[0]

    def component_points(self, nuisance: torch.Tensor) -> torch.Tensor:
        """The components' part of the nuisance parameters."""
        return nuisance[self.noise.size :]

    def scores(self, path: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """x, [groups, components, chains]."""
        return self.model.pooling.by_group(self.model.scores(path), self.sigma(nuisance))

    def add_noise(self, scores: torch.Tensor, nuisance: torch.Tensor, z: torch.Tensor) -> NoisyScores:
        """At the y that is z sds from its mean under the surrogate, as `NoiseMap` has it."""
        return self.noise_map(scores, self.sigma(nuisance), self._shift(nuisance), z)

    @cached_property
    def _corner(self) -> torch.Tensor:
        """A z of ±1, [shared groups, axes, 1]. With its opposite it is a rule of quadrature."""
        return _fixed_signs(self.times.device, *self.noise_map.shape, 1)

    @cached_property
    def _many_nodes(self) -> torch.Tensor | None:
        """Normal draws of z, [shared groups, axes, pairs]. None if the items are so many as to pin σ down."""
        numbers = self.centre_scores.numel() + self.model.pooled.items.density_count
        pairs = min(_NUMBERS_IN_A_QUADRATURE // numbers, _MOST_PAIRS_OF_NODES)
        shared = self.model.pooling.shared_count
        telling_axes = (self._curvature[:shared] > _TELLING_CURVATURE).sum()
        if pairs < _FEWEST_PAIRS_OF_NODES or not shared or telling_axes >= _AXES_THAT_PIN_SIGMA:
            return None
        z = Random(0, self.times.device).normal(*self.noise_map.shape, pairs)
        return (z / z.square().mean(2, keepdim=True).sqrt()).float()

    def _by_quadrature(self, scores: torch.Tensor, nuisance: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
        """The energy, by importance sampling at these z, [shared groups, axes, pairs], and their opposites."""
        nodes = torch.cat([nodes, -nodes], 2)
        chains = scores.shape[2]
        by_node = []
        for some in slices(nodes.shape[2], scores.numel(), scores.device):
            count = nodes[..., some].shape[2]
            z = nodes[..., some].repeat_interleave(chains, 2)
            copies = nuisance.repeat(1, count)
            noisy = self.add_noise(scores.repeat(1, 1, count), copies, z)
            parameters = self.model.pooled.parameters(self.component_points(copies))
            log_weights = self.model.pooled.items.log_likelihood(as_log_weights(noisy.scores), parameters).T
            log_weights[: len(z)] += z.square().sum(1) / 2 - noisy.energy
            by_node += log_weights.split(chains, 1)
        return (math.log(len(by_node)) - reduce(torch.logaddexp, by_node)).sum(0)

    def _errs(self, path: torch.Tensor, nuisance: torch.Tensor) -> bool:
        """Whether the parabolas are too far from the refined energy, over these chains."""
        no_theta = nuisance[:0]
        errors = self.refined_energy(path, nuisance) - self.energy(self.residuals(path, no_theta, nuisance), nuisance)
        allowed = _ERROR_TO_REFINE_CHEAPLY if self._has_cheap_items else _ERROR_TO_REFINE
        return bool(robust_sd(infinite_unless_finite(errors)) > allowed)

    def _shift(self, nuisance: torch.Tensor) -> torch.Tensor:
        return self.component_points(nuisance) - self.centre_point[:, None]

    def _towards(self, log_weights: torch.Tensor) -> torch.Tensor:
        """A centre on the way to these, [groups, components]. A parabola cannot see how steeply a rare share rises."""
        here = self.centre_scores.log_softmax(1)
        expected = self.model.pooled.items.group_sizes[:, None] * here.exp()
        allowed_rise = (_MOST_GROWTH + 1 / expected).log()
        step = (log_weights - here).nan_to_num(nan=0)
        return here + step / (step / allowed_rise).amax(1, keepdim=True).clamp(min=1)


def refined_energy(posterior: "Posterior[LaplaceSurrogate]", points: torch.Tensor) -> torch.Tensor:
    """[chains], with the prior's. It is near the exact energy, and has no latent variables."""
    of_data = [
        posterior.likelihood.refined_energy(posterior.path(points[:, some]), points[posterior.layout.nuisance, some])
        for some in slices(points.shape[1], posterior.numbers_per_path, points.device, _FEWEST_CHAINS_PER_SLICE)
    ]
    return torch.cat(of_data) + posterior.prior.energy(points)


def _fixed_signs(device: torch.device, *shape: int) -> torch.Tensor:
    return Random(0, device).normal(*shape).sign().float()
