"""Solve an f that does not trace: with torchdiffeq, and with LSODA for the paths that it sets aside."""

import torch

from .course import Course, Limits
from .lockstep import Lockstep
from .lsoda import Lsoda
from .records import Mode
from .schedule import Batch, Solution

_MOST_STEPS_AHEAD = 500  # beyond which it is quicker to start again with LSODA


@torch.no_grad()
def solve(course: Course, batch: Batch, limits: Limits) -> Solution:
    solution = Lockstep(course, batch, limits, most_ahead=_MOST_STEPS_AHEAD).solve()
    (hard,) = (solution.modes == Mode.POSTPONED).nonzero(as_tuple=True)
    if len(hard):
        solution.put(hard, Lsoda(course, batch.take(hard), limits).solve())
    return solution
