"""The prediction under which a datum is likeliest, found from the user's log density alone.

It need not be the datum: a binomial's is a share, and a censored value's lies far beyond the limit.
"""

import math

import torch

from ..dynamics import CALL_ERRORS, description_of
from ..priors.scales import find_peak
from .noise import Noise, within_range
from .record import name_of

_DATA_PER_SEARCH = 4096  # to bound the memory
_UNBOUNDED = 1e15  # a peak this far beyond the datum's size is where the search for it gave up

_RANGE_ADVICE = "If it takes only some predictions, give its class their range, as in lowest = 0."


def best_predictions(noise: Noise, observed: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """In the shape that the data and their sigmas share. It refuses a log density that has no peak."""
    parts = zip(observed.flatten().split(_DATA_PER_SEARCH), sigma.flatten().split(_DATA_PER_SEARCH), strict=True)
    return torch.cat([_search(noise, *part) for part in parts]).view_as(observed)


@torch.enable_grad()
def require_gradient(noise: Noise, observed: torch.Tensor, best: torch.Tensor, sigma: torch.Tensor) -> None:
    """The search follows the peaks' slope by an unknown sigma."""
    sigma = sigma.clone().requires_grad_()
    try:
        torch.autograd.grad(noise.log_density(*torch.broadcast_tensors(observed, best, sigma)).sum(), sigma)
    except CALL_ERRORS as error:
        raise ValueError(
            f"The log_density of {name_of(noise)} has no gradient by sigma. Write it in plain torch, pass sigma as "
            "numbers, or give its class has_sigma = False if it has no use for one."
        ) from error


def _search(noise: Noise, observed: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    name = f"The log_density of {name_of(noise)}"

    def log_density(points: torch.Tensor) -> torch.Tensor:
        """[tries, data], at predictions [tries, data, 1]."""
        predicted = within_range(noise, points[..., 0])
        try:
            densities = noise.log_density(*torch.broadcast_tensors(observed, predicted, sigma))
        except CALL_ERRORS as error:
            first_line = str(error).partition("\n")[0]
            raise ValueError(f"{name} failed with '{first_line}'. {_RANGE_ADVICE}") from error
        if not isinstance(densities, torch.Tensor) or densities.shape != predicted.shape:
            raise ValueError(
                f"{name} returned {description_of(densities)} for predictions of shape {list(predicted.shape)}; "
                "return a tensor with one number for each, and not their sum."
            )
        return densities.nan_to_num(nan=-math.inf, neginf=-math.inf)

    best = within_range(noise, find_peak(log_density, within_range(noise, observed)[:, None]))
    heights, heights_halfway = log_density(torch.stack([best, best / 2]))
    if not heights.isfinite().all():
        raise ValueError(
            f"{name} is not finite for the datum {float(observed[~heights.isfinite()][0]):g} under any prediction; "
            "check it, or mark such values as NaN."
        )
    is_far = best[:, 0].abs() > _UNBOUNDED * (1 + observed.abs())
    if (is_far & (heights > heights_halfway)).any():
        raise ValueError(f"{name} rises without end as the prediction leaves the data. {_RANGE_ADVICE}")
    return best[:, 0]
