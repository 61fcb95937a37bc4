"""The likelihood of an ODE's path when it is seen only through the items of a mixture, and how it is made exact.

In each group the path gives scores x. The noisy scores are y = x + σ ε, and the items are drawn with the weights
softmax(y). To meet every item for every proposal would be too dear, so there are two stages.

1. **The Laplace surrogate**, in this file. With the items' log-likelihood expanded to second order (`laplace`), y is
   normal given x, and integrates out. What is left is an ODE with normal pseudo-observations, which costs nothing for
   each item. The search and the MCMC proposals use this.
2. **Delayed acceptance**, in `correction`. Each chain also keeps a y. After some steps on the surrogate, a second
   Metropolis test meets the items themselves at that y. So the draws follow the exact posterior, and a poor expansion
   costs only time.

The expansion has a Hessian for each group, and the *axes* in this file are that matrix's principal axes.

The correction does not reach three things. Where items have times of their own, `groups` pools them into windows, and
the noise is averaged out of the weights by quadrature. Only the best `assignment` of components to states is sampled.
And the path has the solver's error.
"""

from typing import NamedTuple, Self

import torch

from ..ode.inference.surrogate import Surrogate
from ..ode.priors import Prior
from . import laplace
from .correction import ItemCorrection, sum_by_group
from .groups import Grid
from .items import Parameters
from .links import NoiseAveragedSoftmax, helmert_basis
from .mixture import Mixture

_DENSITIES_PER_SOLVE = 1500  # of a component at an item, which cost about as much as one solve of the ODE
_MOST_STEPS_PER_CORRECTION = 20  # more would spread its cost further, but one rejection undoes them all

# The surrogate is refined by the items themselves where they are this cheap, and say this little.
_CHEAP_ITEMS = 10  # solves
_LITTLE_INFORMATION = 100  # over all groups, about the contrast that is known least
_HALF_TRUSTED_CURVATURE = 2  # then a group with this curvature counts half in the expansion


class MixtureModel(NamedTuple):
    """How a path gives rise to the items."""

    mixture: Mixture
    grid: Grid
    noise: Prior  # of σ
    logarithmic: bool  # whether the scores are the logarithms of the states
    average: NoiseAveragedSoftmax | None  # where no two items share their noise, which then only blurs the weights


class _Pseudodata(NamedTuple):
    """The expansion at some chains' nuisance parameters."""

    slope: torch.Tensor  # [times, axes, series, chains], which moves with the components' parameters
    variance: torch.Tensor  # [chains], of y given x
    widening: torch.Tensor  # [times, axes, series, chains]: 1 + curvature × variance
    of_parameters: torch.Tensor  # [chains], the terms of the log-likelihood in the components' parameters alone


class LaplaceSurrogate(Surrogate):
    """Its residuals are the distances of x's contrasts from the centre of the expansion, along each group's axes.

    Its nuisance parameters are σ, and then the components' parameters.
    """

    def __init__(self, model: MixtureModel, centre_contrasts: torch.Tensor, centre_point: torch.Tensor) -> None:
        """Expand about contrasts [groups, contrasts], and a point of the components' parameters."""
        items = model.mixture.items
        self.model = model
        self.centre_point = centre_point
        self.times = model.grid.times
        self.noise = model.noise
        self.prior = Prior([*model.noise.parts, *model.mixture.prior.parts], self.times.device)

        expansion = laplace.expand(model.mixture, centre_contrasts, centre_point)
        cost_in_solves = items.density_count / _DENSITIES_PER_SOLVE
        self._is_refined = cost_in_solves < _CHEAP_ITEMS and _least_information(expansion) < _LITTLE_INFORMATION
        if self._is_refined:
            self.steps_per_correction = 1
            expansion = _flattened(expansion)
        else:
            self.steps_per_correction = min(int(cost_in_solves) + 1, _MOST_STEPS_PER_CORRECTION)

        self._basis = helmert_basis(items.component_count, self.times.device)
        # [times, series, axes, components]
        self._onto_axes = (expansion.axes.mT @ self._basis).unflatten(0, (len(self.times), -1))
        centre = (centre_contrasts[:, None] @ expansion.axes)[:, 0]
        self._centre = self._by_time(centre[..., None])
        self._slope = self._by_time(expansion.slope[..., None])
        self._curvature = self._by_time(expansion.curvature[..., None])
        self._coupling = self._by_time(expansion.coupling)
        self._parameter_slope = expansion.parameter_slope[:, None]
        self._parameter_curvature = expansion.parameter_curvature

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        scores = path.log() if self.model.logarithmic else path
        if self.model.average:
            scores = self.model.average(scores, self._sigma(nuisance)).log()
        along_axes = (self._onto_axes[: len(path)] @ scores.transpose(1, 2)).transpose(1, 2)
        return along_axes - self._centre[: len(path)]

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """Along an axis with slope g and curvature c, the integral over y of variance v gives, for a residual r,

        ½ [log(1 + c v) + (c r² − 2 g r − g² v) / (1 + c v)].
        """
        data = self._pseudodata(nuisance)
        parabola = torch.addcmul(-2 * data.slope, self._curvature, residuals) * residuals
        numerator = parabola.addcmul(data.slope.square(), -data.variance)
        twice_each = data.widening.log().addcdiv(numerator, data.widening)
        return twice_each.flatten(0, 2).sum(0) / 2 - data.of_parameters

    def refinement(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """Where items say little, their likelihood is far from normal, and the expansion would never propose its tails.

        Then the samplers add the expansion's error at the likeliest y.
        """
        if not self._is_refined:
            return residuals.new_zeros(residuals.shape[-1])
        parameters = self.model.mixture.parameters(self.component_points(nuisance))
        return self.expansion_error(residuals, nuisance, 0, parameters).sum(0)

    def recentred(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> Self:
        mean_log_weights = self.log_weights(residuals, nuisance, 0).nanmean(0)
        return type(self)(self.model, mean_log_weights.T @ self._basis.T, self.component_points(nuisance).mean(1))

    def correction(self) -> ItemCorrection:
        return ItemCorrection(self)

    def component_points(self, nuisance: torch.Tensor) -> torch.Tensor:
        """The components' part of the nuisance parameters."""
        return nuisance[self.noise.size :]

    def log_weights(self, residuals: torch.Tensor, nuisance: torch.Tensor, z: torch.Tensor | float) -> torch.Tensor:
        """[chains, components, groups], at the y that is `z` sds from its mean under the surrogate, along each axis."""
        return self._log_weights_at(_offset_of_y(residuals, self._pseudodata(nuisance), z))

    def expansion_error(
        self, residuals: torch.Tensor, nuisance: torch.Tensor, z: torch.Tensor | float, parameters: Parameters
    ) -> torch.Tensor:
        """[groups, chains]: the items' exact log-likelihood less its expansion, at the same y as `log_weights`."""
        data = self._pseudodata(nuisance)
        offset = _offset_of_y(residuals, data, z)
        by_group = sum_by_group(offset * (data.slope - self._curvature * offset / 2))
        expanded = by_group + data.of_parameters / len(by_group)
        exact = self.model.mixture.items.log_likelihood(self._log_weights_at(offset), parameters)
        return (exact - expanded.T).T

    def _sigma(self, nuisance: torch.Tensor) -> torch.Tensor:
        return self.noise.values(nuisance[: self.noise.size])

    def _pseudodata(self, nuisance: torch.Tensor) -> _Pseudodata:
        shift = self.component_points(nuisance) - self.centre_point[:, None]
        slope = self._slope - self._coupling @ shift if len(shift) else self._slope
        variance = self._sigma(nuisance)[0].square()
        if self.model.average:
            variance = 0 * variance  # the noise is in the residuals already
        of_parameters = (shift * (self._parameter_slope - self._parameter_curvature @ shift / 2)).sum(0)
        return _Pseudodata(slope, variance, widening=1 + self._curvature * variance, of_parameters=of_parameters)

    def _log_weights_at(self, offset: torch.Tensor) -> torch.Tensor:
        scores = self._onto_axes.mT @ (offset + self._centre).transpose(1, 2)
        return scores.log_softmax(2).flatten(0, 1).permute(2, 1, 0)

    def _by_time(self, values: torch.Tensor) -> torch.Tensor:
        """[times, axes, series, ...] from [groups, axes, ...]."""
        return values.unflatten(0, (len(self.times), -1)).transpose(1, 2).contiguous()


def _offset_of_y(residuals: torch.Tensor, data: _Pseudodata, z: torch.Tensor | float) -> torch.Tensor:
    """y's distance from the centre of the expansion. Under the surrogate it is normal given x."""
    mean = (residuals + data.variance * data.slope) / data.widening
    sd = (data.variance / data.widening).sqrt()
    return mean + sd * z


def _least_information(expansion: laplace.Expansion) -> float:
    by_group = (expansion.axes * expansion.curvature[:, None]) @ expansion.axes.mT
    return float(torch.linalg.eigvalsh(by_group.sum(0))[0])


def _flattened(expansion: laplace.Expansion) -> laplace.Expansion:
    """A group that says little has a likelihood with flat tails, so its y must be free to reach them."""
    trust = expansion.curvature / (expansion.curvature + _HALF_TRUSTED_CURVATURE)
    return expansion._replace(
        slope=expansion.slope * trust,
        curvature=expansion.curvature * trust,
        coupling=expansion.coupling * trust[..., None],
    )
