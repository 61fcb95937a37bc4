"""Solve to a given error in the result. A solver controls only that of each step, and errors grow along a path."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from .schedule import Batch, Solution
from .solver import Solver

_TIGHTENING = 10  # of the steps' tolerance, from one solve to the next. The error falls in proportion.
_SURE_GAIN = 5  # the difference of two solves is at least this many times the error of the second
_FINEST_TOLERANCE = 1e-13  # of a step, below which rounding takes over
_PEAK_TIMES = (1 / math.pi, 2 / math.pi)  # shares of the span. A state may be near zero at all the times asked for.


class Checked(NamedTuple):
    """A path is also NaN from the first time at which even the finest steps miss the tolerance."""

    solution: Solution
    is_too_sensitive: torch.Tensor  # [paths]
    peaks: torch.Tensor  # [states, paths]
    step_tolerance: float  # the finest that a path needed


def solve_within(solver: Solver, batch: Batch, tolerance: float) -> Checked:
    """Each state's error is under this share of its peak, as far as a second solve with longer steps shows."""
    times = solver.times
    solver = solver.at(torch.cat([times, times.max() * times.new_tensor(_PEAK_TIMES)]))
    step_tolerance = tolerance / _TIGHTENING
    solution = replace(solver, tolerance=step_tolerance).solve_batch(batch)
    peaks = torch.empty_like(batch.initial)
    doubtful = torch.arange(len(batch.series), device=times.device)

    while True:
        step_tolerance /= _TIGHTENING
        some = batch.take(doubtful)
        finer = replace(solver, tolerance=step_tolerance).solve_batch(some)
        peaks[:, doubtful] = torch.maximum(finer.states.abs().nan_to_num_().amax(0), some.initial.abs())
        differences = (finer.states - solution.states[..., doubtful])[: len(times)].abs_()
        is_off = (differences > _SURE_GAIN * tolerance * peaks[:, doubtful]).any(1)  # [times, paths]
        solution.put(doubtful, finer)
        first_miss = torch.where(is_off, times[:, None], math.inf).amin(0)
        doubtful = doubtful[is_off.any(0)]
        if not len(doubtful) or step_tolerance < 2 * _FINEST_TOLERANCE:
            break

    states = solution.states[: len(times)]
    is_missed = times[:, None, None] >= first_miss[first_miss.isfinite()]
    states[..., doubtful] = states[..., doubtful].masked_fill(is_missed, math.nan)
    is_too_sensitive = torch.zeros_like(batch.series, dtype=torch.bool).index_fill_(0, doubtful, True)
    return Checked(solution._replace(states=states), is_too_sensitive, peaks, step_tolerance)
