"""The first two derivatives of the items' log-likelihood, in each group's scores and in the components' parameters.

They follow from what they would be if every label were known. The slope is that slope's mean over the labels (Fisher's
identity). The curvature is that curvature's mean, less that slope's covariance (Louis's identity). An item's
*responsibilities* are the probabilities of its labels. Only the components' log densities need autograd.
"""

from typing import NamedTuple

import torch

from .items import Densities
from .mixture import Mixture


class Derivatives(NamedTuple):
    """A curvature is minus a second derivative."""

    log_likelihood: torch.Tensor
    slope: torch.Tensor  # [groups, components]
    curvature: torch.Tensor  # [groups, components, components]
    coupling: torch.Tensor  # [groups, components, parameters], the mixed curvature
    parameter_slope: torch.Tensor  # [parameters]
    parameter_curvature: torch.Tensor  # [parameters, parameters]


@torch.enable_grad()
def differentiate(mixture: Mixture, scores: torch.Tensor, point: torch.Tensor, pseudo_count: float) -> Derivatives:
    """Means over draws of the scores, [draws, groups, components]. The log-likelihood itself is at the draws' mean.

    The two curvatures that involve the parameters are not quite means: they take each item's mean responsibilities.
    """
    log_weights = scores.detach().log_softmax(2)
    centre = log_weights.mean(0).log_softmax(1)
    counts = mixture.items.labelled_counts + pseudo_count
    sizes = mixture.items.group_sizes + pseudo_count * counts.shape[1]
    weights = log_weights.exp().permute(1, 2, 0)
    expected = weights * (sizes[:, None, None] / len(scores))
    sums = Derivatives(
        log_likelihood=(counts * centre).sum(),
        slope=counts - expected.sum(2),
        curvature=_covariance_of_counts(expected, weights),
        coupling=point.new_zeros(*counts.shape, len(point)),
        parameter_slope=torch.zeros_like(point),
        parameter_curvature=point.new_zeros(len(point), len(point)),
    )
    point = point.detach().requires_grad_()
    coordinates = _coordinates_of_components(mixture, point) if len(point) else None
    for densities in mixture.items.unlabelled_densities(mixture.parameters(point[:, None])):
        responsibilities = _add_terms_in_scores(sums, densities, log_weights, centre)
        if coordinates is not None:
            _add_terms_in_parameters(sums, densities, responsibilities, point, coordinates)
    return sums


def _covariance_of_counts(expected: torch.Tensor, probabilities: torch.Tensor) -> torch.Tensor:
    """[..., components, components], summed over multinomials. Both are [..., components, multinomials]."""
    return expected.sum(-1).diag_embed() - expected @ probabilities.mT


def _add_terms_in_scores(
    sums: Derivatives, densities: Densities, log_weights: torch.Tensor, centre: torch.Tensor
) -> torch.Tensor:
    """Returns the mean responsibilities, [components, blocks, width]."""
    log_density = densities.log_density[0].detach().transpose(0, 1).contiguous()  # [blocks, components, width]
    group = densities.group
    at_centre = (log_density + centre[group, :, None]).logsumexp(1)
    sums.log_likelihood.add_((at_centre * densities.multiplicity).sum())

    share = densities.multiplicity[:, None] / len(log_weights)
    total = torch.zeros_like(log_density)
    covariance = sums.curvature.new_zeros(len(group), *sums.curvature.shape[1:])
    for draw in log_weights:
        responsibilities = (log_density + draw[group, :, None]).softmax(1)
        total += responsibilities
        covariance.baddbmm_(responsibilities * share, responsibilities.mT, alpha=-1)
    counts = (total * share).sum(2)
    sums.slope.index_add_(0, group, counts)
    sums.curvature.index_add_(0, group, covariance + counts.diag_embed(), alpha=-1)
    return total.transpose(0, 1) / len(log_weights)


def _add_terms_in_parameters(
    sums: Derivatives,
    densities: Densities,
    responsibilities: torch.Tensor,
    point: torch.Tensor,
    coordinates: torch.Tensor,
) -> None:
    counts = (responsibilities * densities.multiplicity).requires_grad_()
    (slope,) = torch.autograd.grad(densities.log_density[0], point, counts, create_graph=True)
    sums.parameter_slope.add_(slope.detach())

    # The slope is linear in the counts, so its derivative in them is each item's own slope under each component.
    own_slopes = []
    labelled_curvature = torch.zeros_like(sums.parameter_curvature)
    for one_of_each in coordinates.T:
        direction = torch.zeros_like(slope).index_fill_(0, one_of_each, 1)
        own_slope, bend = torch.autograd.grad(
            slope, (counts, point), direction, retain_graph=True, materialize_grads=True
        )
        own_slopes.append(own_slope)
        labelled_curvature[one_of_each[:, None], coordinates] = -bend[coordinates]
    # [components, own coordinates, blocks, width]. Where a density has vanished, its slope may be infinite.
    own = torch.stack(own_slopes, 1).masked_fill_(responsibilities[:, None] == 0, 0)
    counts = counts.detach()
    counted = own * counts[:, None]
    # [parameters, blocks, width]: each item's slope, with its label summed over.
    mean = own.new_zeros(len(point), *own.shape[2:])
    mean.index_add_(0, coordinates.flatten(), (own * responsibilities[:, None]).flatten(0, 1))

    covariance = -(mean * densities.multiplicity).flatten(1) @ mean.flatten(1).T
    squares = counted.flatten(2) @ own.flatten(2).mT
    covariance.index_put_((coordinates[:, :, None], coordinates[:, None]), squares, accumulate=True)
    sums.parameter_curvature.add_(labelled_curvature - covariance)

    coupling = counts.transpose(0, 1) @ mean.permute(1, 2, 0)  # [blocks, components, parameters]
    coupling.scatter_add_(2, coordinates.expand(len(coupling), -1, -1), -counted.sum(3).permute(2, 0, 1))
    sums.coupling.index_add_(0, densities.group, coupling)


def _coordinates_of_components(mixture: Mixture, point: torch.Tensor) -> torch.Tensor:
    """[components, own coordinates]: those of the point on which each component's density depends.

    Where no two share any, one pass of autograd serves a coordinate of every component. Otherwise each lists them all.
    """
    count = mixture.items.component_count
    # A copy of the point for each component, whose gradient then shows what that component depends on.
    copies = point.detach()[:, None].repeat(1, count).requires_grad_()
    densities = next(mixture.items.unlabelled_densities(mixture.parameters(copies)))
    (gradient,) = torch.autograd.grad(densities.log_density.diagonal().square().sum(), copies)
    depends = gradient.T != 0
    if (depends.sum(0) == 1).all() and (depends.sum(1) * count == len(point)).all():
        return depends.nonzero()[:, 1].view(count, -1)
    return torch.arange(len(point), device=point.device).expand(count, -1)
