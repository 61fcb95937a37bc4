"""Control variates: take out of a current the noise that is known to be luck.

A replica that happened to draw more slow particles, or to be offered fewer entries, shows a lower current. Such an
excess has the mean 0, so subtracting any multiple of it leaves the current's mean as it is. Regression finds the best.
"""

from collections.abc import Sequence

import numpy as np
import torch

from ...estimates import Estimate, ratio, with_dimensions
from ...ordered_sums import ordered_mean, ordered_sum

# In each replica. A regression on rarer events would follow a few of them, or none.
FEWEST_EVENTS = 30


def controlled_ratio(amounts: torch.Tensor, durations: torch.Tensor, excesses: Sequence[torch.Tensor]) -> Estimate:
    """Of amounts [sets, replicas, ...], over equal durations. An excess is [sets, replicas], and 0 where unused."""
    replicas = amounts.shape[1]
    later = list(excesses)
    used = np.zeros(len(amounts))
    while later:
        excess = later.pop()
        centred = excess - ordered_mean(excess, 1)[:, None]
        squares = ordered_sum(centred * centred, 1)[:, None]
        leverage = centred / torch.where(squares > 0, squares, 1)
        amounts = _without(amounts, excess, leverage)
        later = [_without(other, excess, leverage) for other in later]
        used += (squares[:, 0] > 0).cpu().numpy()
    estimate = ratio(amounts, with_dimensions(durations, amounts.ndim))
    # Each slope takes a degree of freedom from the scatter, and its own error adds to that of the mean.
    widening = np.sqrt((replicas - 1) / (replicas - 1 - used) * (replicas - 2) / (replicas - 2 - used))
    return estimate._replace(error=estimate.error * with_dimensions(widening, estimate.error.ndim))


def _without(values: torch.Tensor, excess: torch.Tensor, leverage: torch.Tensor) -> torch.Tensor:
    deviations = values - values[:, :1]  # so that equal replicas have a slope of exactly 0
    slope = ordered_sum(deviations * with_dimensions(leverage, values.ndim), 1)
    return values - slope[:, None] * with_dimensions(excess, values.ndim)
