"""The start of a fit: the mixture by maximum likelihood, with no ODE, so that each group has weights of its own."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic, minimise
from .. import laplace
from ..items import Parameters
from ..links import helmert_basis
from ..mixture import Mixture

_PSEUDO_COUNT = 0.5  # of each component in each group, as under Jeffreys' prior
_TETHER = 0.01  # the curvature of a faint pull towards the start, for parameters that the items leave free
_CONTRAST_DAMPING = 0.1  # added to each group's curvature, so that one with few items takes short steps
_ITERATIONS = 60
_TOLERANCE = 0.05  # nats


class FreeFit(NamedTuple):
    """The components, and their weights in each group."""

    scores: torch.Tensor  # [groups, components], whose softmax is the weights
    parameters: Parameters  # each [components, ...]

    def in_order(self, order: torch.Tensor | list[int]) -> "FreeFit":
        return FreeFit(self.scores[:, order], {name: values[order] for name, values in self.parameters.items()})


class _Peak(NamedTuple):
    mixture: Mixture
    contrasts: torch.Tensor  # [groups, contrasts]
    point: torch.Tensor  # [parameters]
    energy: float


def fit_free_weights(mixture: Mixture, random: Random) -> FreeFit:
    """The best of several starts, which are tried on some of the items. Components are in their default order."""
    items = mixture.items
    some_items = items.subsample(random.host)
    small = replace(mixture, items=some_items)
    peaks = []
    for start in some_items.starts(random):
        if start is None:
            peaks.append(_maximise(small, random.normal(mixture.prior.size)))
        else:
            located, point = small.locate(start)
            peaks.append(_maximise(located, point))
    best = min(peaks, key=lambda peak: peak.energy)
    if not best.energy < math.inf:
        raise ValueError("The items have no finite likelihood under these components; check the data and log_density.")
    if len(some_items.rows) < len(items.rows):
        best = _maximise(replace(best.mixture, items=items), best.point)

    one_chain = best.mixture.parameters(best.point[:, None])
    parameters = {name: values[0] for name, values in one_chain.items()}
    scores = best.contrasts @ helmert_basis(items.component_count, best.point.device)
    return FreeFit(scores, parameters).in_order(items.default_order(parameters))


def _maximise(mixture: Mixture, start: torch.Tensor) -> _Peak:
    """By Levenberg-Marquardt, from these parameters and equal weights. Its coordinates are both, in that order."""
    size = len(start)
    group_count = mixture.items.groups.count

    def expand(points: torch.Tensor) -> Quadratic:
        parameters = points[0, :size]
        contrasts = points[0, size:].view(group_count, -1)
        local = laplace.expand(mixture, contrasts, parameters, _PSEUDO_COUNT)
        return _as_tethered_energy(local, parameters - start)

    equal_weights = start.new_zeros(group_count * (mixture.items.component_count - 1))
    points, local = minimise(expand, torch.cat([start, equal_weights])[None], _ITERATIONS, _TOLERANCE)
    return _Peak(
        mixture=mixture,
        contrasts=points[0, size:].view(group_count, -1),
        point=points[0, :size],
        energy=float(local.energy.nan_to_num(nan=math.inf)),
    )


def _as_tethered_energy(local: laplace.Expansion, shift: torch.Tensor) -> Quadratic:
    """Minus the log-likelihood, back in the contrasts, for parameters that are `shift` from their start."""
    energy = _TETHER / 2 * shift.square().sum() - local.log_likelihood
    by_parameters = _TETHER * shift - local.parameter_slope
    by_contrasts = -(local.axes @ local.slope[..., None]).flatten()
    shared = local.parameter_curvature + (_TETHER + laplace.SPARE_CURVATURE) * torch.eye(len(shift), **like(shift))
    blocks = (local.axes * (local.curvature[:, None] + _CONTRAST_DAMPING)) @ local.axes.mT
    return Quadratic(
        energy=energy[None],
        gradient=torch.cat([by_parameters, by_contrasts])[None],
        shared=shared[None],
        blocks=blocks[None],
        coupling=(local.axes @ local.coupling)[None],
    )
