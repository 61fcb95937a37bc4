"""The Laplace approximation of the items' log-likelihood: its Taylor expansion to second order.

The variables are each group's contrasts, which set its weights, and the point of the components' parameters. Groups
are coupled only through that point. So the Hessian has a small block for each group, which is turned to its principal
axes. A curvature here is minus a second derivative, and so is positive at a peak.
"""

from typing import NamedTuple

import torch

from ..core.devices import like
from .derivatives import Derivatives, GroupCurvature, differentiate
from .links import helmert_basis
from .mixture import Mixture

# The parameters' prior brings a curvature of about one. So their likelihood may lack this much, and still leave a peak.
SPARE_CURVATURE = 0.5

_LEAST_GROUP_CURVATURE = 1e-12  # so that one can divide by it
_LEAST_PARAMETER_CURVATURE = 1e-9  # so that the matrix can be inverted
_FARTHEST_PEAK = 100  # from a group's centre. One labelled item is beyond it only if its weight is under about 1%.
_MOST_INFLATION = 0.2  # of a total curvature. With more, proposals in tens of dimensions would be too narrow.
_MOST_USEFUL_CURVATURE = 100  # of a group, beyond which a noise of 0.1 in its scores hides what more items would say


class Expansion(NamedTuple):
    log_likelihood: torch.Tensor  # at the centre
    axes: torch.Tensor  # [groups, contrasts, axes]
    slope: torch.Tensor  # [groups, axes]
    curvature: torch.Tensor  # [groups, axes]
    coupling: torch.Tensor  # [groups, axes, parameters], the mixed curvature
    parameter_slope: torch.Tensor  # [parameters]
    parameter_curvature: torch.Tensor  # [parameters, parameters]


def expand(mixture: Mixture, contrasts: torch.Tensor, point: torch.Tensor) -> Expansion:
    """About contrasts [groups, contrasts] and a point [parameters], and made concave, so that no chain can run away.

    The contrasts may also be draws, [draws, groups, contrasts]. Then the centre is their mean, and the slopes and
    curvatures are means over them, which is *statistical linearisation*.
    """
    basis = helmert_basis(mixture.items.component_count, point.device)
    draws = contrasts.reshape(-1, *contrasts.shape[-2:])
    derivatives = differentiate(mixture, draws @ basis, point)
    observed = _on_principal_axes(derivatives, derivatives.observed, basis)
    concave = _with_a_peak(observed, _floor_of_curvature(observed))
    if mixture.items.density_count == 0 or not _is_inflated(concave, observed, basis):
        return concave
    # The curvature of a few unlabelled items is often negative, and to raise all such would overstate their sum.
    return _with_a_peak(_on_principal_axes(derivatives, derivatives.empirical, basis), point.new_zeros(()))


def _on_principal_axes(derivatives: Derivatives, of_groups: GroupCurvature, basis: torch.Tensor) -> Expansion:
    curvature, axes = torch.linalg.eigh(basis @ _zero_unless_finite(of_groups.in_scores) @ basis.T)
    onto_axes = axes.mT @ basis
    return Expansion(
        log_likelihood=derivatives.log_likelihood,
        axes=axes,
        slope=(onto_axes @ derivatives.slope[..., None])[..., 0],
        curvature=curvature,
        coupling=onto_axes @ _zero_unless_finite(of_groups.coupling),
        parameter_slope=derivatives.parameter_slope,
        parameter_curvature=_zero_unless_finite(derivatives.parameter_curvature),
    )


def _floor_of_curvature(expansion: Expansion) -> torch.Tensor:
    """[groups, axes]. It keeps each peak within reach, and lets one sd of the parameters move it by one at most."""
    covariance = torch.linalg.pinv(_made_positive(expansion.parameter_curvature + _spare(expansion)), hermitian=True)
    variance_of_slope = ((expansion.coupling @ covariance) * expansion.coupling).sum(-1)
    return torch.fmax(expansion.slope.abs() / _FARTHEST_PEAK, variance_of_slope.sqrt())


def _with_a_peak(expansion: Expansion, floor: torch.Tensor) -> Expansion:
    curvature = torch.fmax(expansion.curvature, floor).clamp(min=_LEAST_GROUP_CURVATURE)
    # The whole is concave if what the parameters keep once the groups are integrated out, the Schur complement, is.
    scaled_coupling = (expansion.coupling * curvature.rsqrt()[..., None]).flatten(0, 1)
    through_groups = scaled_coupling.T @ scaled_coupling
    spare = _spare(expansion)
    eigenvalues, axes = torch.linalg.eigh(_made_positive(expansion.parameter_curvature + spare) - through_groups)
    schur_complement = (axes * eigenvalues.clamp(min=0)) @ axes.T
    return expansion._replace(curvature=curvature, parameter_curvature=through_groups + schur_complement - spare)


def _is_inflated(concave: Expansion, observed: Expansion, basis: torch.Tensor) -> bool:
    """Whether the total curvature in any component's score, or in any parameter, was raised much, and by over one."""
    share_of_axis = (observed.axes.mT @ basis).square().flatten(0, 1)

    def totals(expansion: Expansion) -> torch.Tensor:
        in_scores = expansion.curvature.clamp(max=_MOST_USEFUL_CURVATURE).flatten() @ share_of_axis
        return torch.cat([in_scores, expansion.parameter_curvature.diagonal()])

    return bool((totals(concave) > (1 + _MOST_INFLATION) * totals(observed).abs() + 1).any())


def _spare(expansion: Expansion) -> torch.Tensor:
    return SPARE_CURVATURE * torch.eye(len(expansion.parameter_slope), **like(expansion.slope))


def _made_positive(matrix: torch.Tensor) -> torch.Tensor:
    eigenvalues, axes = torch.linalg.eigh(matrix)
    return (axes * (eigenvalues.abs() + _LEAST_PARAMETER_CURVATURE)) @ axes.T


def _zero_unless_finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(nan=0, posinf=0, neginf=0)
