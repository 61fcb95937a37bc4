"""The items' log-likelihood to second order, in each cell's contrasts and the components' parameters."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch

from ..core.devices import like
from ..mcmc.levenberg_marquardt import Quadratic, descend
from ..ode.priors import Prior
from .items import Items, Parameters
from .links import helmert_basis


class Expansion(NamedTuple):
    """The curvatures are minus the Hessian. Each cell's is turned to its principal axes."""

    value: torch.Tensor
    axes: torch.Tensor  # [cells, contrasts, axes]
    slope: torch.Tensor  # [cells, axes]
    curvature: torch.Tensor  # [cells, axes]
    coupling: torch.Tensor  # [cells, axes, parameters]
    own_slope: torch.Tensor  # [parameters]
    own_curvature: torch.Tensor


@dataclass(frozen=True)
class Mixture:
    """Items, and their components' parameters: in standard coordinates, or as they are if conjugate."""

    items: Items
    count: int
    prior: Prior
    names: tuple[str, ...] = ()
    conjugate: Parameters = field(default_factory=dict)

    def parameters(self, points: torch.Tensor, conjugate: Parameters | None = None) -> Parameters:
        fixed = {name: values.expand(points.shape[1], *values.shape) for name, values in self.conjugate.items()}
        return dict(zip(self.names, self.prior.each(points), strict=False)) | (conjugate or fixed)

    def locate(self, parameters: Parameters) -> tuple["Mixture", torch.Tensor]:
        """The mixture and the point that have these parameters, each [components, ...]."""
        if not self.names:
            return replace(self, conjugate=parameters), self.prior.log_scale
        return self, self.prior.locate(torch.cat([parameters[name].flatten() for name in self.names]))

    def expand(self, contrasts: torch.Tensor, point: torch.Tensor, padding: float = 0) -> Expansion:
        """About contrasts [cells, contrasts], with `padding` items of each component added to each cell."""
        size, width = len(point), contrasts.shape[1]
        value, slopes = point.new_zeros(()), [torch.zeros_like(contrasts), torch.zeros_like(point)]
        rows = [contrasts.new_zeros(width + size, *contrasts.shape), point.new_zeros(width + size, size)]
        with torch.enable_grad():
            inputs = contrasts.clone().requires_grad_(), point.clone().requires_grad_()
            log_weights = (inputs[0] @ helmert_basis(self.count, point.device)).log_softmax(1).T[None]
            extra = padding * log_weights.sum()
            for piece in self.items.log_likelihood_terms(log_weights, self.parameters(inputs[1][:, None])):
                total, extra = piece.sum() + extra, extra.detach() * 0
                first = torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)
                value += total.detach()
                for slope, part in zip(slopes, first, strict=True):
                    slope += part.detach()
                # Cells are independent, so one pass gives the same row of every cell's Hessian.
                for row, output in enumerate([*first[0].sum(0), *first[1]]):
                    second = torch.autograd.grad(output, inputs, retain_graph=True, materialize_grads=True)
                    rows[0][row] -= second[0]
                    rows[1][row] -= second[1]
        curvature, axes = torch.linalg.eigh(rows[0][:width].transpose(0, 1).nan_to_num(0, 0, 0))
        slope, coupling = (slopes[0][:, None] @ axes)[:, 0], axes.mT @ rows[0][width:].permute(1, 2, 0)
        sizes = self.items.group_sizes[:, None] + padding * self.count + 1
        curvature, own = _made_concave(slope, curvature, coupling, rows[1][width:].nan_to_num(0, 0, 0), sizes)
        return Expansion(value, axes, slope, curvature, coupling, slopes[1], own)

    def fit_free_weights(self, point: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, float]:
        """With no ODE, and half an item of each component added to each cell: the contrasts, point and energy."""
        size, cells, tether = len(point), len(self.items.group_sizes), 0.01

        def expand(starts: torch.Tensor) -> Quadratic:
            here, contrasts = starts[0, :size], starts[0, size:].view(cells, -1)
            local = self.expand(contrasts, here, padding=0.5)
            shared = local.own_curvature + (tether + 0.5) * torch.eye(size, **like(point))
            gradient = torch.cat(
                [tether * (here - point) - local.own_slope, -(local.axes @ local.slope[..., None]).flatten()]
            )
            blocks = (local.axes * (local.curvature[:, None] + 0.1)) @ local.axes.mT
            energy = tether / 2 * (here - point).square().sum() - local.value
            return Quadratic(
                energy[None], gradient[None], shared[None], blocks[None], (local.axes @ local.coupling)[None]
            )

        best, local = descend(expand, torch.cat([point, point.new_zeros(cells * (self.count - 1))])[None], 60, 0.05)
        return best[0, size:].view(cells, -1), best[0, :size], float(local.energy.nan_to_num(torch.inf))


def _made_concave(
    slope: torch.Tensor, curvature: torch.Tensor, coupling: torch.Tensor, own: torch.Tensor, sizes: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The cells' and the parameters' curvatures, raised so that the expansion has a peak and no chain can run away.

    The floors are what Cauchy-Schwarz asks of the expected information, so a cell of many items is left as it is.
    """

    def positive(matrix: torch.Tensor) -> torch.Tensor:
        values, axes = torch.linalg.eigh(matrix)
        return (axes * (values.abs() + 1e-9)) @ axes.T

    spare = torch.eye(len(own), **like(own)) / 2  # the prior brings a curvature of about one
    own = own + spare
    explained = ((coupling @ torch.linalg.pinv(positive(own), hermitian=True)) * coupling).sum(-1)
    floor = (
        torch.maximum(slope.square() / sizes, explained * sizes.sum() / sizes / 2).minimum(sizes / 4).clamp(min=1e-12)
    )
    curvature = torch.maximum(curvature, floor)
    through_cells = (coupling.mT @ (coupling / curvature[..., None])).sum(0)
    return curvature, through_cells + positive(own - through_cells) - spare
