"""The arguments that both fits of ODEs take: the times, the prior of θ, and the effort to spend."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch.distributions import Distribution

from ...core.checks import Data, as_tensor, whole_number
from ...mcmc.run import SUPERCHAINS
from ..observation.reading import FEWEST_TIMES
from ..priors import Prior, PriorLike, prior_of
from ..systems import NamedSystem, RightHandSide

_MOST_CHAINS = 2**16
_MOST_EXTENSIONS = 30  # by then a run is 8,000 times as long as at first


class Effort(NamedTuple):
    chains: int | None  # None leaves the number to the sampler
    extensions: int
    deadline: float  # by `time.monotonic`


def read_effort(chains: int | None, extensions: int, time_limit: float | None) -> Effort:
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit is {time_limit}; pass a positive number of seconds, or None.")
    deadline = math.inf if time_limit is None else time.monotonic() + time_limit
    if chains is not None:
        chains = whole_number("chains", chains, SUPERCHAINS, _MOST_CHAINS)
        if chains % SUPERCHAINS:
            raise ValueError(f"chains is {chains}; pass a multiple of {SUPERCHAINS}.")
    return Effort(chains, whole_number("extensions", extensions, 0, _MOST_EXTENSIONS), deadline)


def read_times(times: Data, rows: int, data_name: str, device: torch.device) -> torch.Tensor:
    """[rows], in the user's order."""
    given = as_tensor("times", times).to(device, torch.float64)
    if given.shape != (rows,):
        raise ValueError(
            f"times has shape {list(given.shape)}, but {data_name} has {rows} rows; pass one time for each row."
        )
    if not given.isfinite().all():
        raise ValueError("times holds NaN or infinity; leave out the rows that have no time.")
    if len(given.unique()) < FEWEST_TIMES:
        raise ValueError(f"There are too few points: times has under {FEWEST_TIMES} distinct values; pass more.")
    return given


def read_prior(f: RightHandSide, prior: PriorLike, device: torch.device) -> tuple[Prior, tuple[str, ...]]:
    """The prior of θ, and its names: the keys of a dict, or else those that f has, or else `theta[0]` and so on."""
    names = f.parameters if isinstance(f, NamedSystem) else ()
    shape = None
    if names and isinstance(prior, Mapping):
        if set(prior) != set(names):
            raise ValueError(f"prior has the keys {list(prior)}; pass exactly {list(names)}.")
        prior = {name: prior[name] for name in names}
    elif names and _is_of_one_number(prior):
        shape = (len(names),)  # it serves each of f's parameters

    theta_prior = prior_of("prior", prior, shape, device)
    if not theta_prior.size:
        raise ValueError("prior has nothing unknown; pass a torch distribution over the parameters.")
    if isinstance(prior, Mapping) and len(prior) == theta_prior.count:
        return theta_prior, tuple(str(name) for name in prior)
    return theta_prior, names or tuple(f"theta[{index}]" for index in range(theta_prior.count))


def _is_of_one_number(prior: PriorLike) -> bool:
    return isinstance(prior, Distribution) and not prior.batch_shape and not prior.event_shape
