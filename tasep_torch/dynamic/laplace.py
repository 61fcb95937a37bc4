"""The Laplace approximation of the items' log-likelihood: its Taylor expansion to second order.

The variables are each group's contrasts, which set its weights, and the point of the components' parameters. Groups
are coupled only through that point. So the Hessian has a small block for each group, which is turned to its principal
axes. A curvature here is minus a second derivative, and so is positive at a peak.
"""

from typing import NamedTuple

import torch

from ..core.devices import like
from .links import helmert_basis
from .mixture import Mixture

# The parameters' prior brings a curvature of about one. So their likelihood may lack this much, and still leave a peak.
SPARE_CURVATURE = 0.5

_LEAST_GROUP_CURVATURE = 1e-12  # so that one can divide by it
_LEAST_PARAMETER_CURVATURE = 1e-9  # so that the matrix can be inverted


class Expansion(NamedTuple):
    log_likelihood: torch.Tensor  # at the centre
    axes: torch.Tensor  # [groups, contrasts, axes]
    slope: torch.Tensor  # [groups, axes]
    curvature: torch.Tensor  # [groups, axes]
    coupling: torch.Tensor  # [groups, axes, parameters], the mixed curvature
    parameter_slope: torch.Tensor  # [parameters]
    parameter_curvature: torch.Tensor  # [parameters, parameters]


class _Derivatives(NamedTuple):
    """Sums over the terms of the log-likelihood. The rows of the curvature are the contrasts, then the parameters."""

    value: torch.Tensor
    by_contrasts: torch.Tensor  # [groups, contrasts]
    by_parameters: torch.Tensor  # [parameters]
    curvature_with_contrasts: torch.Tensor  # [rows, groups, contrasts]
    curvature_with_parameters: torch.Tensor  # [rows, parameters]


def expand(mixture: Mixture, contrasts: torch.Tensor, point: torch.Tensor, pseudo_count: float = 0) -> Expansion:
    """About contrasts [groups, contrasts] and a point [parameters], and made concave.

    Each group gets `pseudo_count` more items of each component, which keeps the peak finite if it has none of one.
    """
    contrast_count = contrasts.shape[1]
    derivatives = _differentiate(mixture, contrasts, point, pseudo_count)
    group_blocks = derivatives.curvature_with_contrasts[:contrast_count].transpose(0, 1)
    mixed_blocks = derivatives.curvature_with_contrasts[contrast_count:].permute(1, 2, 0)
    curvature, axes = torch.linalg.eigh(_zero_unless_finite(group_blocks))
    expansion = Expansion(
        log_likelihood=derivatives.value,
        axes=axes,
        slope=(derivatives.by_contrasts[:, None] @ axes)[:, 0],
        curvature=curvature,
        coupling=axes.mT @ mixed_blocks,
        parameter_slope=derivatives.by_parameters,
        parameter_curvature=_zero_unless_finite(derivatives.curvature_with_parameters[contrast_count:]),
    )
    items = mixture.items
    # One more than there are, so that an empty group has a size to divide by.
    sizes = items.group_sizes[:, None] + pseudo_count * items.component_count + 1
    return _made_concave(expansion, sizes)


@torch.enable_grad()
def _differentiate(mixture: Mixture, contrasts: torch.Tensor, point: torch.Tensor, pseudo_count: float) -> _Derivatives:
    rows = contrasts.shape[1] + len(point)
    sums = _Derivatives(
        value=point.new_zeros(()),
        by_contrasts=torch.zeros_like(contrasts),
        by_parameters=torch.zeros_like(point),
        curvature_with_contrasts=contrasts.new_zeros(rows, *contrasts.shape),
        curvature_with_parameters=point.new_zeros(rows, len(point)),
    )
    contrasts = contrasts.clone().requires_grad_()
    point = point.clone().requires_grad_()
    basis = helmert_basis(mixture.items.component_count, point.device)
    log_weights = (contrasts @ basis).log_softmax(1).T[None]  # as one chain
    of_pseudo_counts = pseudo_count * log_weights.sum()
    terms = mixture.items.log_likelihood_terms(log_weights, mixture.parameters(point[:, None]))
    for index, term in enumerate(terms):
        value = term.sum() + of_pseudo_counts if index == 0 else term.sum()
        _add_derivatives(sums, value, contrasts, point)
    return sums


def _add_derivatives(sums: _Derivatives, value: torch.Tensor, contrasts: torch.Tensor, point: torch.Tensor) -> None:
    inputs = (contrasts, point)
    by_contrasts, by_parameters = torch.autograd.grad(value, inputs, create_graph=True, materialize_grads=True)
    sums.value.add_(value.detach())
    sums.by_contrasts.add_(by_contrasts.detach())
    sums.by_parameters.add_(by_parameters.detach())
    # Groups are independent, so one pass gives the same row of every group's block.
    for row, slope in enumerate([*by_contrasts.sum(0), *by_parameters]):
        with_contrasts, with_parameters = torch.autograd.grad(slope, inputs, retain_graph=True, materialize_grads=True)
        sums.curvature_with_contrasts[row] -= with_contrasts
        sums.curvature_with_parameters[row] -= with_parameters


def _made_concave(expansion: Expansion, sizes: torch.Tensor) -> Expansion:
    """With its curvatures raised so that it has a peak, and no chain can run away. `sizes` is [groups, 1].

    The floors are what Cauchy-Schwarz asks of the expected information, so a group of many items is left as it is.
    """
    coupling = expansion.coupling
    spare = SPARE_CURVATURE * torch.eye(coupling.shape[-1], **like(coupling))
    parameter_curvature = expansion.parameter_curvature + spare

    parameter_covariance = torch.linalg.pinv(_made_positive(parameter_curvature), hermitian=True)
    explained = ((coupling @ parameter_covariance) * coupling).sum(-1)
    floor_for_slope = expansion.slope.square() / sizes
    floor_for_coupling = explained * sizes.sum() / sizes / 2
    binomial_limit = sizes / 4
    floor = torch.maximum(floor_for_slope, floor_for_coupling).minimum(binomial_limit)
    curvature = torch.maximum(expansion.curvature, floor.clamp(min=_LEAST_GROUP_CURVATURE))

    # The whole is concave if what the parameters keep once the groups are integrated out, the Schur complement, is.
    through_groups = (coupling.mT @ (coupling / curvature[..., None])).sum(0)
    schur_complement = _made_positive(parameter_curvature - through_groups)
    return expansion._replace(curvature=curvature, parameter_curvature=through_groups + schur_complement - spare)


def _made_positive(matrix: torch.Tensor) -> torch.Tensor:
    eigenvalues, axes = torch.linalg.eigh(matrix)
    return (axes * (eigenvalues.abs() + _LEAST_PARAMETER_CURVATURE)) @ axes.T


def _zero_unless_finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(nan=0, posinf=0, neginf=0)
