"""A fit in the form that ArviZ takes. Each datum is a *point*, so that leave-one-out leaves out one at a time."""

import math
from typing import Any, NamedTuple

import torch

from ...core.devices import require_memory, slices
from ...core.random import Random
from ..observation import Observations, Observer
from ..solving.solver import Solver
from .named_draws import Axes
from .paths import solve

# The draws are thinned to keep a group within this many numbers, but no further than PSIS and the ESS need.
_NUMBERS_IN_A_GROUP = 2**24
_FEWEST_DRAWS = 1024
_FEWEST_DRAWS_IN_A_CHAIN = 4

# PSIS fails on a point that is as likely under every draw, such as one at a known start. So ties are broken.
_JITTER = 1e-8

Variables = dict[str, torch.Tensor]
Groups = dict[str, Variables]


class Predictor(NamedTuple):
    """From draws to what they say of each datum."""

    solver: Solver
    observer: Observer
    observations: Observations

    def groups(self, theta: torch.Tensor, initial: torch.Tensor, sigma: torch.Tensor, random: Random) -> Groups:
        """The log-likelihood and the predictive draws, each [chains, draws, points], for draws as an `ODEFit` has."""
        shape = theta.shape[:2]
        has_datum = ~self.observations.data.isnan()
        size = (2, shape.numel(), int(has_datum.sum()))
        require_memory(math.prod(size) * theta.itemsize, theta.device, "ArviZ's pointwise groups", "use to_frame()")
        log_likelihood, replicates = theta.new_empty(size)
        theta, initial, sigma = (draws.flatten(0, 1) for draws in (theta, initial, sigma))
        for some in slices(len(theta), len(self.observer.times) * initial[0].numel(), theta.device):
            path = solve(self.solver, self.observer.times, initial[some].permute(2, 1, 0), theta[some].T)
            predicted = self.observer.predict(path, theta[some].T)
            log_likelihood[some] = self.observations.log_likelihood(predicted, sigma[some])[:, has_datum]
            log_likelihood[some] += _JITTER * random.uniform(*log_likelihood[some].shape)
            replicates[some] = self.observations.draw(predicted, sigma[some], random)[:, has_datum]
        groups = {"log_likelihood": {"observations": log_likelihood.unflatten(0, shape)}}
        if not replicates.isnan().all():  # a user's noise need not draw
            groups["posterior_predictive"] = {"observations": replicates.unflatten(0, shape)}
        return groups


def thinned(draws: torch.Tensor, points: int) -> torch.Tensor:
    """Evenly, from [chains, draws, ...]: first within the chains, and then among them."""
    chains, length = draws.shape[:2]
    wanted = max(_NUMBERS_IN_A_GROUP // points, _FEWEST_DRAWS)
    stride = min(math.ceil(chains * length / wanted), max(length // _FEWEST_DRAWS_IN_A_CHAIN, 1))
    shorter = draws[:, ::stride]
    return shorter[:: max(chains * shorter.shape[1] // wanted, 1)]


def data_groups(data: torch.Tensor, times: torch.Tensor) -> Groups:
    """The points of data [series, times, columns], and where each lies."""
    has_datum = ~data.isnan()
    series, row, column = has_datum.nonzero(as_tuple=True)
    return {
        "observed_data": {"observations": data[has_datum]},
        "constant_data": {"point_series": series, "point_time": times[row], "point_column": column},
    }


def as_inference_data(groups: Groups, axes: Axes) -> Any:
    """`axes` are the posterior's."""
    import arviz

    arrays = {group: {name: values.cpu().numpy() for name, values in own.items()} for group, own in groups.items()}
    dims = {name: ["point"] for group, own in groups.items() for name in own if group != "posterior"}
    coords = {axis.name: list(axis.entries) for own in axes.values() for axis in own.values()}
    for name, draws in groups["posterior"].items():
        if own := axes.get(name):
            dims[name] = [own[axis].name if axis in own else f"{name}_dim_{axis}" for axis in range(draws.ndim - 2)]
    # Each release misreads the other's form without complaint.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**arrays, coords=coords, dims=dims)
    return arviz.from_dict(arrays, coords=coords, dims=dims)
