"""The posterior that the samplers of `fit_ode_mixture` are given, from the arguments of the public call."""

import math

import torch

from tasep_torch.core.random import Random
from tasep_torch.dynamic.centring import centre_on_start
from tasep_torch.dynamic.pooling import Pooling
from tasep_torch.dynamic.start.find import find_start
from tests.support.mixture_starts import read_problem

CPU = torch.device("cpu")


@torch.no_grad()
def centred_posterior(f, times, data, **options):
    """With its modes. The data are counts unless the options say otherwise."""
    problem = read_problem(f, times, data, **options)
    random = Random(0, CPU)
    start = find_start(problem, math.inf, random)
    return centre_on_start(problem, Pooling.of(problem.grid, problem.mixture.items), start, math.inf, random)
