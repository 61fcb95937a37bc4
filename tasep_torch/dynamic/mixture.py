"""A mixture's items together with the parameters of its components, and where those lie in a point."""

from dataclasses import dataclass, field, replace

import torch
from torch.distributions import Distribution

from ..core.checks import as_tensor
from ..ode.priors import Prior, SinglePrior, part_of
from .groups import Groups
from .items import Items, Parameters


@dataclass(frozen=True)
class Mixture:
    """Most families' parameters are sampled together with θ, as a point in the standard coordinates of their prior.

    Those of a conjugate family take no coordinates. They are held as they are, and move by `Items.follow`.
    """

    items: Items
    prior: Prior  # with one part for each name
    names: tuple[str, ...]
    conjugate: Parameters = field(default_factory=dict)  # those of one chain, to start from

    @staticmethod
    def of(items: Items) -> "Mixture":
        device = items.rows.device
        priors = items.priors()
        parts = []
        for name, prior in priors.items():
            label = f"The prior of {name}"
            shape = (items.component_count, *_shape_of(label, prior)[1:])
            parts.append(part_of(label, prior, shape, device))
        return Mixture(items, Prior(parts, device), names=tuple(priors))

    @property
    def owners(self) -> torch.Tensor:
        """[size], the component of each coordinate. Those of each parameter run component by component."""
        device = self.items.rows.device
        count = self.items.component_count
        return torch.cat([torch.arange(size, device=device) * count // size for size in self.prior.sizes])

    def regrouped(self, groups: Groups) -> "Mixture":
        return replace(self, items=self.items.regrouped(groups))

    def sampled_parameters(self, points: torch.Tensor) -> Parameters:
        """Those that have coordinates, each [chains, components, ...], at points [size, chains]."""
        if not self.names:
            return {}
        return dict(zip(self.names, self.prior.each(points), strict=True))

    def parameters(self, points: torch.Tensor) -> Parameters:
        """All of them, with the conjugate ones at their starting values."""
        chains = points.shape[1]
        conjugate = {name: values.expand(chains, *values.shape) for name, values in self.conjugate.items()}
        return self.sampled_parameters(points) | conjugate

    def locate(self, parameters: Parameters) -> tuple["Mixture", torch.Tensor]:
        """The mixture and the point, [size], that have these parameters, each [components, ...]."""
        if not self.names:
            no_coordinates = self.prior.log_scale.new_zeros(0)
            return replace(self, conjugate=parameters), no_coordinates
        values = torch.cat([parameters[name].flatten() for name in self.names])
        return self, self.prior.locate(values)


def _shape_of(label: str, prior: SinglePrior) -> torch.Size:
    if isinstance(prior, Distribution):
        return prior.batch_shape + prior.event_shape
    return as_tensor(label, prior).shape
