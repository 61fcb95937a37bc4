"""The noise σ on the scores, which the items of one time and series share, and its prior."""

import torch
from torch.distributions import CumulativeDistributionTransform, HalfNormal, LogNormal, Normal, TransformedDistribution

from ..ode.priors import Prior, PriorLike, noise_prior_of
from .items import Items

# The default prior is log-normal. Its median, 0.14, shakes each weight by about that share of itself.
_MEAN_LOG_SIGMA = -2.0
_SD_LOG_SIGMA = 1.0

# Only items that share their noise can show its size. Otherwise a large σ, with every score scaled up to match, fits
# as well as a small one, and has more room under weak priors of θ: the more so, the more components there are. The
# default is then a half-normal of the same median, whose light tail outweighs that room.
_FEWEST_PAIRS = 100
_HALF_NORMAL_SCALE = 0.2


def read_noise_prior(sigma: PriorLike | None, items: Items) -> Prior:
    if sigma is None and _say_nothing_of_noise(items):
        sigma = _half_normal(items.row_sizes.new_tensor(_HALF_NORMAL_SCALE))
    elif sigma is None:
        sigma = LogNormal(items.row_sizes.new_tensor(_MEAN_LOG_SIGMA), _SD_LOG_SIGMA)
    return noise_prior_of(sigma, 1, items.rows.device)


def items_beside(items: Items) -> torch.Tensor:
    """[rows]: the number of items in each one's group. Unlike `group_sizes`, it takes no room for empty groups."""
    _, occupied_group = items.groups.of_row.unique(return_inverse=True)
    return occupied_group.bincount(items.row_sizes)[occupied_group]


def _half_normal(scale: torch.Tensor) -> TransformedDistribution:
    """As the quantiles of a normal, which is then its coordinate. Chains would stick in its logarithm's long tail."""
    normal = Normal(0 * scale, 1)
    to_quantiles = [CumulativeDistributionTransform(normal), CumulativeDistributionTransform(HalfNormal(scale)).inv]
    return TransformedDistribution(normal, to_quantiles)


def _say_nothing_of_noise(items: Items) -> bool:
    others = (items_beside(items) - 1).clamp(min=0)
    pairs = float(items.row_sizes @ others) / 2
    return pairs < min(_FEWEST_PAIRS, float(items.row_sizes.sum()) / 2)
