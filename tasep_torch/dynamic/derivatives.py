"""The first two derivatives of the items' log-likelihood, in each group's scores and in the components' parameters.

They follow from what they would be if every label were known. The slope is that slope's mean over the labels (Fisher's
identity). The curvature is that curvature's mean, less that slope's covariance (Louis's identity). An item's
*responsibilities* are the probabilities of its labels. Only the components' log densities need autograd.
"""

from typing import NamedTuple

import torch

from .items import Densities
from .labels import Labels, over_blocks
from .mixture import Mixture

_LEAST_RESPONSIBILITY = 1e-100  # smaller ones count as zero, so that no product of them is subnormal, and slow


class GroupCurvature(NamedTuple):
    """A curvature is minus a second derivative."""

    in_scores: torch.Tensor  # [groups, components, components]
    coupling: torch.Tensor  # [groups, components, parameters], the mixed one


class Derivatives(NamedTuple):
    log_likelihood: torch.Tensor
    slope: torch.Tensor  # [groups, components]
    observed: GroupCurvature
    # With each unlabelled item's curvature replaced by the outer product of its slope: the empirical Fisher
    # information. That has the same expectation, and is never negative.
    empirical: GroupCurvature
    parameter_slope: torch.Tensor  # [parameters]
    parameter_curvature: torch.Tensor  # [parameters, parameters]


class _Memberships(NamedTuple):
    """Of some unlabelled items, as means over the draws. Each is [components, width, blocks]."""

    responsibilities: torch.Tensor
    surprise: torch.Tensor  # the responsibilities less the weights, which is an item's slope in the scores


@torch.enable_grad()
def differentiate(mixture: Mixture, scores: torch.Tensor, point: torch.Tensor) -> Derivatives:
    """Means over draws of the scores, [draws, groups, components]. The log-likelihood itself is at the draws' mean.

    The two curvatures that involve the parameters are not quite means: they take each item's mean responsibilities.
    """
    log_weights = scores.detach().log_softmax(2)
    centre = log_weights.mean(0).log_softmax(1)
    weights = log_weights.exp()
    mean_weights = weights.mean(0)
    curvature_of_one = mean_weights.diag_embed() - weights.permute(1, 2, 0) @ weights.transpose(0, 1) / len(weights)

    counts = mixture.items.labelled_counts
    sizes = mixture.items.group_sizes
    no_coupling = point.new_zeros(*counts.shape, len(point))
    sums = Derivatives(
        log_likelihood=(counts * centre).sum(),
        slope=counts - sizes[:, None] * mean_weights,
        observed=GroupCurvature(sizes[:, None, None] * curvature_of_one, no_coupling),
        empirical=GroupCurvature(counts.sum(1)[:, None, None] * curvature_of_one, no_coupling.clone()),
        parameter_slope=torch.zeros_like(point),
        parameter_curvature=point.new_zeros(len(point), len(point)),
    )
    point = point.detach().requires_grad_()
    coordinates = _coordinates_of_components(mixture, point) if len(point) else None
    for densities in mixture.items.unlabelled_densities(mixture.parameters(point[:, None])):
        fixed = densities._replace(log_density=densities.log_density.detach())
        at_centre = _labels(fixed, centre).log_likelihood()
        sums.log_likelihood.add_(at_centre @ densities.multiplicity)
        memberships = _add_terms_in_scores(sums, fixed, log_weights, mean_weights)
        if coordinates is not None:
            _add_terms_in_parameters(sums, densities, memberships, point, coordinates)
    return sums


def _add_terms_in_scores(
    sums: Derivatives, densities: Densities, log_weights: torch.Tensor, mean_weights: torch.Tensor
) -> _Memberships:
    _, multiplicity, group = densities
    by_draw = torch.cat([_labels(densities, draw).into_probabilities() for draw in log_weights], 1)
    torch.threshold_(by_draw, _LEAST_RESPONSIBILITY, 0)
    responsibilities = by_draw.unflatten(1, (len(log_weights), -1)).mean(1)
    counts = (over_blocks(torch.sum, responsibilities) * multiplicity).T
    sums.slope.index_add_(0, group, counts)
    covariance = counts.diag_embed() - _outer_products(by_draw, by_draw, multiplicity / len(log_weights))
    sums.observed.in_scores.index_add_(0, group, -covariance)

    surprise = responsibilities - mean_weights[group].T[:, None]
    sums.empirical.in_scores.index_add_(0, group, _outer_products(surprise, surprise, multiplicity))
    return _Memberships(responsibilities, surprise)


def _add_terms_in_parameters(
    sums: Derivatives, densities: Densities, memberships: _Memberships, point: torch.Tensor, coordinates: torch.Tensor
) -> None:
    log_density, multiplicity, group = densities
    responsibilities = memberships.responsibilities
    counts = responsibilities * multiplicity
    labelled = _differentiate_labelled(log_density[0], counts, point, coordinates)
    sums.parameter_slope.add_(labelled.slope)

    shares = labelled.own_slopes * responsibilities[:, None]
    # [parameters, width, blocks]: each item's slope, with its label summed over.
    item_slopes = shares.new_zeros(len(point), *shares.shape[2:])
    item_slopes.index_add_(0, coordinates.flatten(), shares.flatten(0, 1))
    shares *= multiplicity

    covariance = -(item_slopes * multiplicity).flatten(1) @ item_slopes.flatten(1).T
    squares = shares.flatten(2) @ labelled.own_slopes.flatten(2).mT
    covariance.index_put_((coordinates[:, :, None], coordinates[:, None]), squares, accumulate=True)
    sums.parameter_curvature.add_(labelled.curvature - covariance)

    coupling = _outer_products(responsibilities, item_slopes, multiplicity)
    coupling.scatter_add_(2, coordinates.expand(len(group), -1, -1), -over_blocks(torch.sum, shares).permute(2, 0, 1))
    sums.observed.coupling.index_add_(0, group, coupling)
    sums.empirical.coupling.index_add_(0, group, _outer_products(memberships.surprise, item_slopes, multiplicity))


class _LabelledDerivatives(NamedTuple):
    """In the parameters, of items that are shared out among the components in fixed counts."""

    slope: torch.Tensor  # [parameters]
    curvature: torch.Tensor  # [parameters, parameters]
    own_slopes: torch.Tensor  # [components, own coordinates, width, blocks], of each log density


def _differentiate_labelled(
    log_density: torch.Tensor, counts: torch.Tensor, point: torch.Tensor, coordinates: torch.Tensor
) -> _LabelledDerivatives:
    counts = counts.detach().requires_grad_()
    (slope,) = torch.autograd.grad(log_density, point, counts, create_graph=True)
    curvature = point.new_zeros(len(point), len(point))
    own_slopes = []
    for one_of_each in coordinates.T:
        direction = torch.zeros_like(slope).index_fill_(0, one_of_each, 1)
        # The slope is linear in the counts, so its derivative in them is each log density's own.
        own, bend = torch.autograd.grad(slope, (counts, point), direction, retain_graph=True, materialize_grads=True)
        own_slopes.append(own.masked_fill(counts == 0, 0))  # where a density has vanished, its slope may be infinite
        curvature[one_of_each[:, None], coordinates] = -bend[coordinates]
    return _LabelledDerivatives(slope.detach(), curvature, torch.stack(own_slopes, 1))


def _coordinates_of_components(mixture: Mixture, point: torch.Tensor) -> torch.Tensor:
    """[components, own coordinates]: those of the point on which each component's density depends.

    Where no two share any, one pass of autograd serves a coordinate of every component. Otherwise each lists them all.
    """
    count = mixture.items.component_count
    densities = next(mixture.items.unlabelled_densities(mixture.parameters(point[:, None])))
    by_component = densities.log_density.sum((0, 2, 3))
    # To scale by a power of two is exact. So with component k scaled by 2ᵏ, a slope of its own grows by just that.
    components = torch.arange(count, device=point.device)
    scales = (2**components).to(point)
    (plain,) = torch.autograd.grad(by_component.sum(), point, retain_graph=True)
    (scaled,) = torch.autograd.grad(by_component @ scales, point)
    owns = scaled / plain == scales[:, None]
    if (owns.sum(1) * count == len(point)).all():
        return owns.nonzero()[:, 1].view(count, -1)
    return torch.arange(len(point), device=point.device).expand(count, -1)


def _labels(densities: Densities, log_weights: torch.Tensor) -> Labels:
    """For log-weights [groups, components]."""
    return Labels.of(densities.log_density[0], log_weights[densities.group].T.contiguous())


def _outer_products(left: torch.Tensor, right: torch.Tensor, multiplicity: torch.Tensor) -> torch.Tensor:
    """[blocks, left, right], summed over each block's items. Both factors are [..., width, blocks]."""
    left_by_block = left.permute(2, 0, 1).contiguous()
    right_by_block = left_by_block if right is left else right.permute(2, 0, 1).contiguous()
    return (left_by_block @ right_by_block.mT).mul_(multiplicity[:, None, None])
