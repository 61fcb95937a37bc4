"""Gaussian components: clusters whose sizes change in time."""

import torch
from torch.distributions import Distribution, LKJCholesky, LogNormal, Normal

from ...core.checks import Data
from ...core.devices import like
from ...core.random import Random
from ..items import Parameters
from .base import Components, given_parameter
from .densities import ExponentialForm

# The default priors, which are weak on the scale of the data.
_MEAN_PRIOR_WIDTH = 2  # in the data's sds
_SD_PRIOR_WIDTH = 1.5  # of its logarithm


class Gaussians(Components):
    """A Gaussian mixture of points, [rows] or [rows, dimensions].

    The parameters are `mean` and `sd`, each [components] or [components, dimensions]. In several dimensions there is
    also `correlation`, [components, dimensions, dimensions], the Cholesky factor of each correlation matrix. Where the
    model does not tell the components apart, they ascend by the first coordinate of their mean.

    Args:
        count: The number of components.
        mean: Its prior. If left out, normal about the data's mean, with twice their sd.
        sd: Its prior. If left out, log-normal about the data's sd divided by `count`.
        correlated: Whether to fit `correlation`, under a uniform (LKJ) prior. If not, the dimensions are independent.

    Example:
        >>> truth = {"mean": [[0, 0], [3, 1]], "sd": [[1, 1], [0.5, 2]]}
        >>> sample = tt.draw_ode_mixture(
        ...     tt.constant_growth, range(10), [0, -2], [0.4], components=tt.Gaussians(2), parameters=truth
        ... )
        >>> sample.data.shape
        torch.Size([10, 2])
    """

    def __init__(
        self, count: int, mean: Distribution | None = None, sd: Distribution | None = None, correlated: bool = True
    ) -> None:
        super().__init__(count)
        self.mean = mean
        self.sd = sd
        self.correlated = correlated

    def read(self, data: Data) -> torch.Tensor:
        """Check that the data are points that vary in each dimension, and return them as a float64 tensor."""
        points = super().read(data)
        varies = (points != points[:1]).any(0)
        if points.ndim > 2 or not varies.all():
            raise ValueError(
                "data must be [rows] or [rows, dimensions], and vary in each dimension; drop constant ones."
            )
        return points

    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        """The priors that were given, or weak ones on the scale of the points."""
        data_sd, data_mean = torch.std_mean(items, 0)
        mean = self.mean or Normal(data_mean, _MEAN_PRIOR_WIDTH * data_sd)
        sd = self.sd or LogNormal((data_sd / self.count).log(), _SD_PRIOR_WIDTH)
        shape = (self.count, *items.shape[1:])
        priors = {"mean": mean.expand(shape), "sd": sd.expand(shape)}
        dimensions = items[0].numel()
        if self.correlated and dimensions > 1:
            priors["correlation"] = LKJCholesky(dimensions, items.new_ones(self.count))
        return priors

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The normal log density, [draws, components, items], without its constant."""
        draws = len(parameters["mean"])
        mean = parameters["mean"].reshape(draws, self.count, -1, 1)
        sd = parameters["sd"].reshape(draws, self.count, -1, 1)
        points = items.reshape(len(items), -1).T
        standardised = (points - mean) * sd.reciprocal()  # [draws, components, dimensions, items]
        log_density = -sd.log().sum(2)
        if "correlation" in parameters:
            root = parameters["correlation"]
            identity = torch.eye(root.shape[-1], **like(root))
            standardised = torch.linalg.solve_triangular(root, identity, upper=False) @ standardised
            log_density = log_density - root.diagonal(dim1=-2, dim2=-1).log().sum(-1, keepdim=True)
        for coordinate in standardised.unbind(2):
            log_density = torch.addcmul(log_density, coordinate, coordinate, value=-0.5)
        return log_density

    def exponential_form(self, items: torch.Tensor) -> ExponentialForm | None:
        """A quadratic in the standardised points, unless a subclass has a density of its own."""
        if type(self).log_density is not Gaussians.log_density:
            return None
        quadratic = _Quadratic(items, self.correlated)
        return ExponentialForm(quadratic.natural, quadratic.statistics)

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        """One point for each label. `correlation` may be left out, and one `sd` may serve all dimensions."""
        mean = given_parameter(parameters, "mean", self.count)[labels]
        sd = given_parameter(parameters, "sd", self.count)[labels]
        while sd.ndim < mean.ndim:
            sd = sd[..., None]
        noise = random.normal(*mean.shape)
        if "correlation" in parameters:
            root = given_parameter(parameters, "correlation", self.count)[labels]
            noise = (root @ noise[..., None])[..., 0]
        return mean + sd * noise


class _Quadratic:
    """Its statistics are one, a point's standardised coordinates, and their products in pairs."""

    def __init__(self, items: torch.Tensor, correlated: bool) -> None:
        self._scale, self._centre = torch.std_mean(items.reshape(len(items), -1), 0)
        pairs = torch.triu_indices(len(self._scale), len(self._scale), device=items.device)
        self._first, self._second = pairs if correlated else pairs[:, pairs[0] == pairs[1]]
        self._share = torch.where(self._first == self._second, 0.5, 1)  # the precision holds each product twice

    def statistics(self, items: torch.Tensor) -> torch.Tensor:
        points = ((items.reshape(len(items), -1) - self._centre) / self._scale).T.contiguous()
        products = points.index_select(0, self._first) * points.index_select(0, self._second)
        return torch.cat([torch.ones_like(points[:1]), points, products])

    def natural(self, parameters: Parameters) -> torch.Tensor:
        shape = (*parameters["mean"].shape[:2], -1)
        mean = (parameters["mean"].reshape(shape) - self._centre) / self._scale
        sd = parameters["sd"].reshape(shape)
        whitening = (self._scale / sd).diag_embed()
        if "correlation" in parameters:
            whitening = torch.linalg.solve_triangular(parameters["correlation"], whitening, upper=False)
        precision = whitening.mT @ whitening
        linear = (precision * mean[..., None]).sum(-2)
        log_height = (whitening.diagonal(dim1=-2, dim2=-1) / self._scale).log()
        constant = (log_height - linear * mean / 2).sum(-1, keepdim=True)
        return torch.cat([constant, linear, -self._share * precision[..., self._first, self._second]], -1)
