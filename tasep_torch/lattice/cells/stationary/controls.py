"""Control variates: take out of a current the noise that is known to be luck.

A replica that happened to draw more slow particles, or to be offered fewer entries, shows a lower current. Such an
excess has the mean 0, so subtracting any multiple of it leaves the current's mean as it is. Regression finds the best.
"""

from collections.abc import Sequence

import numpy as np
import torch

from ...estimates import Estimate, ratio
from ...ordered_sums import ordered_mean, ordered_sum
from ..records import CERTAIN

# In each replica. A regression on rarer events would follow a few of them, or none.
FEWEST_EVENTS = 30
# Of an excess's sum of squares. If the others explain all but this share of it, what is left is rounding.
_LEAST_UNEXPLAINED = 1e-16


def controlled_ratio(amounts: torch.Tensor, durations: torch.Tensor, excesses: Sequence[torch.Tensor]) -> Estimate:
    """Of amounts [sets, replicas, columns], in equal durations. An excess is [sets, replicas], and 0 where unused."""
    replicas = amounts.shape[1]
    columns = torch.cat([amounts, *(excess[..., None] for excess in excesses)], 2)
    used = np.zeros((len(amounts), 1))
    # Each is taken out of the amounts and of the other excesses, which is Gram and Schmidt's way.
    for whole in reversed(excesses):
        excess = columns[..., -1:]
        centred = excess - ordered_mean(excess, 1)[:, None]
        deviations = columns - columns[:, :1]  # so that equal replicas have a slope of exactly 0
        products = ordered_sum(deviations * centred, 1)
        squares = products[:, -1:]
        is_new = squares > _LEAST_UNEXPLAINED * ordered_sum((whole - whole[:, :1]).square(), 1)[:, None]
        slopes = products[:, :-1] / torch.where(is_new, squares, torch.inf)
        columns = columns[..., :-1] - slopes[:, None] * excess
        used += is_new.cpu().numpy()
    estimate = ratio(columns, durations[..., None])
    # Each slope takes a degree of freedom from the scatter, and its own error adds to that of the mean.
    widening = np.sqrt((replicas - 1) / (replicas - 1 - used) * (replicas - 2) / (replicas - 2 - used))
    # Where a lane holds one particle at a time, the excesses explain all the noise, and only the rounding is left.
    rounding = np.abs(estimate.value) / CERTAIN * (used > 0)
    return estimate._replace(error=np.hypot(estimate.error * widening, rounding))
