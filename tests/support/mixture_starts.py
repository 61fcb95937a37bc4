"""The first stage of `fit_ode_mixture` by itself, from the arguments of the public call."""

import math
from contextlib import suppress
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

import tasep_torch as tt
from tasep_torch.core.random import Random
from tasep_torch.dynamic.start.find import Start, find_start


class Found(NamedTuple):
    """The arrays of the initial states are [series, states]. The prior's are of logarithms if it is log-normal."""

    start: Start
    theta: np.ndarray  # at the best point
    initial: np.ndarray  # likewise
    centre: np.ndarray  # of the prior
    width: np.ndarray


class _StoppedError(Exception):
    pass


def read_problem(f, times, data, **options):
    with (
        mock.patch("tasep_torch.dynamic.fit.infer_mixture", side_effect=_StoppedError) as infer,
        suppress(_StoppedError),
    ):
        tt.fit_ode_mixture(f, times, data, **{"components": tt.Counts(), "device": "cpu"} | options)
    return infer.call_args.args[0]


@torch.no_grad()
def found_start(f, times, data, *, seed=0, deadline=math.inf, **options):
    """The data are counts unless the options say otherwise."""
    problem = read_problem(f, times, data, **options)
    start = find_start(problem, deadline, Random(seed, torch.device("cpu")))
    prior = start.initial_prior
    theta, initial = start.points[:1].T.split([problem.theta_prior.size, prior.size])
    middle, above = prior.values_at([0, 1]).T
    if prior.log_scale.any():
        middle = middle.log()
        above = above.log()
    by_series = (prior.values(initial), middle, above - middle)
    shape = (problem.grid.series_count, -1)
    return Found(start, problem.theta_prior.values(theta)[:, 0].numpy(), *(x.reshape(shape).numpy() for x in by_series))
