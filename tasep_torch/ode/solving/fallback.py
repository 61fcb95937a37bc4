"""Solve an f that does not trace, with torchdiffeq."""

from ..dynamics import Dynamics
from .schedule import Batch, Schedule, Solution


def solve(dynamics: Dynamics, schedule: Schedule, batch: Batch, tolerance: float, most_tries: int) -> Solution:
    raise NotImplementedError
