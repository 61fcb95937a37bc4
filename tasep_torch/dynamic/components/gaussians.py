"""Gaussian components: dynamic clustering."""

import torch
from torch.distributions import Distribution, LKJCholesky, LogNormal, Normal

from ...core.checks import Data
from ...core.devices import like
from ...core.random import Random
from .base import Components, Parameters, parameter


class Gaussians(Components):
    """Points, [rows] or [rows, dimensions]. The parameters are `mean` and `sd`, each [components, ...] like a point.

    Args:
        count: The number of components.
        mean: Its prior. Normal, about the data's mean with twice their sd, if left out.
        sd: Its prior. Log-normal, about the data's sd over `count`, if left out.
        correlated: Whether each component has a `correlation` too: the Cholesky factor of its correlation matrix,
            under a uniform prior.
    """

    def __init__(
        self, count: int, mean: Distribution | None = None, sd: Distribution | None = None, correlated: bool = True
    ) -> None:
        super().__init__(count)
        self.mean, self.sd, self.correlated = mean, sd, correlated

    def read(self, data: Data) -> torch.Tensor:
        points = super().read(data)
        if points.ndim > 2 or not (points != points[:1]).any(0).all():
            raise ValueError(
                "data must be [rows] or [rows, dimensions], and vary in each dimension; drop constant ones."
            )
        return points

    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        spread, centre = torch.std_mean(items, 0)
        shape = (self.count, *items.shape[1:])
        priors = {
            "mean": self.mean or Normal(centre, 2 * spread),
            "sd": self.sd or LogNormal((spread / self.count).log(), 1.5),
        }
        if self.correlated and items[0].numel() > 1:
            correlation = LKJCholesky(items.shape[1], items.new_ones(self.count))
            return {name: prior.expand(shape) for name, prior in priors.items()} | {"correlation": correlation}
        return {name: prior.expand(shape) for name, prior in priors.items()}

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        mean, sd = (parameters[name].reshape(*parameters[name].shape[:2], -1, 1) for name in ("mean", "sd"))
        scores, height = (items.reshape(len(items), -1).T - mean) * sd.reciprocal(), -sd.log().sum(2)
        if "correlation" in parameters:
            root = parameters["correlation"]
            scores = torch.linalg.solve_triangular(root, torch.eye(root.shape[-1], **like(root)), upper=False) @ scores
            height = height - root.diagonal(dim1=-2, dim2=-1).log().sum(-1, keepdim=True)
        for score in scores.unbind(2):
            height = torch.addcmul(height, score, score, value=-0.5)
        return height

    def start(self, items: torch.Tensor, random: Random) -> Parameters:
        """By k-means++."""
        spread = items.std(0)
        points = (items / spread).reshape(len(items), -1)
        centres = points[random.choice(torch.ones_like(points[:, 0]), 1)]
        while len(centres) < self.count:
            centres = torch.cat([centres, points[random.choice(torch.cdist(points, centres).amin(1).square(), 1)]])
        for _ in range(12):
            members = torch.nn.functional.one_hot(torch.cdist(points, centres).argmin(1), self.count).T.double()
            sizes = members.sum(1, keepdim=True) + 1
            centres = (members @ points + centres) / sizes
        sd = ((members[..., None] * (points - centres[:, None]).square()).sum(1) + 0.1).div(sizes).sqrt()
        shape, size = (self.count, *items.shape[1:]), points.shape[1]
        correlation = torch.eye(size, **like(points)).expand(self.count, size, size)
        return {"mean": centres.view(shape) * spread, "sd": sd.view(shape) * spread, "correlation": correlation}

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        mean, sd = (parameter(parameters, name, self.count)[labels] for name in ("mean", "sd"))
        noise = random.normal(*mean.shape)
        if "correlation" in parameters:
            noise = (parameter(parameters, "correlation", self.count)[labels] @ noise[..., None])[..., 0]
        return mean + sd.view(*sd.shape, *[1] * (mean.ndim - sd.ndim)) * noise
