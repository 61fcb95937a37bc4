"""The Laplace approximation of the items' log-likelihood: its Taylor expansion to second order.

The variables are each group's contrasts, which set its weights, and the point of the components' parameters. Groups
are coupled only through that point. So the Hessian has a small block for each group, which is turned to its principal
axes. A curvature here is minus a second derivative, and so is positive at a peak.
"""

from typing import NamedTuple

import torch

from ..core.devices import like
from .derivatives import differentiate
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


def expand(mixture: Mixture, contrasts: torch.Tensor, point: torch.Tensor, pseudo_count: float = 0) -> Expansion:
    """About contrasts [groups, contrasts] and a point [parameters], and made concave.

    The contrasts may also be draws, [draws, groups, contrasts]. Then the centre is their mean, and the slopes and
    curvatures are means over them, which is *statistical linearisation*.

    Each group gets `pseudo_count` more items of each component, which keeps the peak finite if it has none of one.
    """
    items = mixture.items
    basis = helmert_basis(items.component_count, point.device)
    draws = contrasts.reshape(-1, *contrasts.shape[-2:])
    derivatives = differentiate(mixture, draws @ basis, point, pseudo_count)
    curvature, axes = torch.linalg.eigh(basis @ _zero_unless_finite(derivatives.curvature) @ basis.T)
    onto_axes = axes.mT @ basis
    expansion = Expansion(
        log_likelihood=derivatives.log_likelihood,
        axes=axes,
        slope=(onto_axes @ derivatives.slope[..., None])[..., 0],
        curvature=curvature,
        coupling=onto_axes @ _zero_unless_finite(derivatives.coupling),
        parameter_slope=derivatives.parameter_slope,
        parameter_curvature=_zero_unless_finite(derivatives.parameter_curvature),
    )
    if items.density_count == 0:  # the likelihood of counts is concave as it is
        return expansion._replace(curvature=curvature.clamp(min=_LEAST_GROUP_CURVATURE))
    # One more than there are, so that an empty group has a size to divide by.
    sizes = items.group_sizes[:, None] + pseudo_count * items.component_count + 1
    return _made_concave(expansion, sizes)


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
