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


def controlled_ratio(amounts: torch.Tensor, durations: torch.Tensor, excesses: Sequence[torch.Tensor]) -> Estimate:
    """Of amounts [sets, replicas, columns], in equal durations. An excess is [sets, replicas], and 0 where unused."""
    replicas = amounts.shape[1]
    columns = torch.cat([amounts, *(excess[..., None] for excess in excesses)], 2)
    used = np.zeros((len(amounts), 1))
    for _ in excesses:  # each is taken out of the amounts and of the other excesses, which is Gram and Schmidt's way
        excess = columns[..., -1:]
        centred = excess - ordered_mean(excess, 1)[:, None]
        deviations = columns - columns[:, :1]  # so that equal replicas have a slope of exactly 0
        products = ordered_sum(deviations * centred, 1)
        squares = products[:, -1:]
        slopes = products[:, :-1] / torch.where(squares > 0, squares, torch.inf)
        columns = columns[..., :-1] - slopes[:, None] * excess
        used += (squares > 0).cpu().numpy()
    estimate = ratio(columns, durations[..., None])
    # Each slope takes a degree of freedom from the scatter, and its own error adds to that of the mean.
    widening = np.sqrt((replicas - 1) / (replicas - 1 - used) * (replicas - 2) / (replicas - 2 - used))
    # Where a lane holds one particle at a time, the excesses explain all the noise, and only the rounding is left.
    rounding = np.abs(estimate.value) / CERTAIN * (used > 0)
    return estimate._replace(error=np.hypot(estimate.error * widening, rounding))
