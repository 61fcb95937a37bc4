"""Solve to a given error in the result. A solver controls only that of each step, and errors grow along a path."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from ...core.devices import empty, slices
from .schedule import Batch, Solution
from .solver import Solver

_TIGHTENING = 10  # of the steps' tolerance, from one solve to the next. The error falls in proportion.
_SURE_GAIN = 5  # the difference of two solves is at least this many times the error of the second
_FINEST_TOLERANCE = 1e-13  # of a step, below which rounding takes over
_PEAK_TIMES = (1 / math.pi, 2 / math.pi)  # shares of the span. A state may be near zero at all the times asked for.
_FEWEST_PATHS_PER_SLICE = 256  # a slice is otherwise small enough to be compared in cache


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
    paths = len(batch.series)
    states = empty((len(times), *batch.initial.shape), torch.float64, times.device)
    checked = Checked(
        solution=Solution(
            states, torch.empty_like(batch.series, dtype=torch.int8), torch.empty_like(batch.series).int()
        ),
        is_too_sensitive=torch.zeros_like(batch.series, dtype=torch.bool),
        peaks=torch.empty_like(batch.initial),
        step_tolerance=tolerance,
    )
    # An f that is not compiled costs about as much for a few paths as for many.
    numbers_each = 1 if solver.obstacle else max(len(solver.times) * len(batch.initial) // torch.get_num_threads(), 1)
    for some in slices(paths, numbers_each, times.device, fewest=_FEWEST_PATHS_PER_SLICE):
        coarse = replace(solver, tolerance=tolerance / _TIGHTENING).solve_batch(batch.take(some)).states
        part = _refined(solver, batch.take(some), coarse[: len(times)], tolerance, tolerance / _TIGHTENING**2)
        _put(checked, some, part)
        checked = checked._replace(step_tolerance=min(checked.step_tolerance, part.step_tolerance))
    return checked


def _refined(solver: Solver, batch: Batch, coarse: torch.Tensor, tolerance: float, step_tolerance: float) -> Checked:
    """Solve at this tolerance of a step, and again more finely where that is far from the `coarse` states."""
    solution = replace(solver, tolerance=step_tolerance).solve_batch(batch)
    peaks = torch.maximum(solution.states.abs().nan_to_num_().amax(0), batch.initial.abs())
    states = solution.states[: len(coarse)]
    is_off = coarse.sub_(states).abs_() > _SURE_GAIN * tolerance * peaks
    is_doubtful = is_off.flatten(0, 1).view(torch.uint8).amax(0).bool()
    checked = Checked(solution._replace(states=states), is_doubtful, peaks, step_tolerance)
    if not is_doubtful.any():
        return checked

    if step_tolerance < 2 * _FINEST_TOLERANCE:
        times = solver.times[: len(coarse), None]
        first_miss = torch.where(is_off.any(1), times, math.inf).amin(0)
        states.masked_fill_((times >= first_miss)[:, None], math.nan)
        return checked
    (doubtful,) = is_doubtful.nonzero(as_tuple=True)
    finer = _refined(solver, batch.take(doubtful), states[..., doubtful], tolerance, step_tolerance / _TIGHTENING)
    _put(checked, doubtful, finer)
    return checked._replace(step_tolerance=finer.step_tolerance)


def _put(checked: Checked, paths: torch.Tensor | slice, part: Checked) -> None:
    checked.solution.put(paths, part.solution)
    checked.is_too_sensitive[paths] = part.is_too_sensitive
    checked.peaks[:, paths] = part.peaks
