"""How many nodes the lone items need: their windows are halved wherever the weights between the nodes are wrong.

The error at an item is the symmetric Kullback-Leibler divergence between its true weights and those that it is given.
If the errors of all the items add up to ε², then to first order no posterior mean moves by more than ε posterior sds.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from ..core.random import Random
from ..ode.inference.posterior import Posterior
from .blur import blurred_scores
from .likelihood import LaplaceSurrogate
from .pooling import Pooling, SeriesInterpolation
from .windows import Windows


class Bias(NamedTuple):
    """What is allowed, in posterior sds."""

    of_answer: float
    of_surrogate: float  # which is of second order in a window's spread, and costs only rejections


BIAS_BEFORE_A_RUN = Bias(of_answer=0.01, of_surrogate=0.3)
BIAS_AFTER_A_RUN = Bias(of_answer=0.03, of_surrogate=math.inf)  # more, so that chance repeats no run

_MOST_WINDOWS_FOR_POOLING = 4096

_NUMBERS_TO_CHECK = 2**24  # in the paths at the rows that are checked. Beyond that, some rows stand for all.


def resolved(posterior: Posterior[LaplaceSurrogate], points: torch.Tensor, allowed: Bias) -> Pooling:
    """The surrogate's pooling, or a finer one, that serves these points, [coordinates, draws]. The first is typical."""
    pooling = posterior.likelihood.model.pooling
    if pooling.windows is None:
        return pooling
    check = _Check(posterior, points, pooling.windows)
    windows = pooling.windows
    while (finer := windows.halved(check.too_wide(windows, allowed))).count > windows.count:
        windows = finer
    return pooling if windows is pooling.windows else replace(pooling, windows=windows)


class _Check:
    """The true weights at some of the lone rows."""

    def __init__(self, posterior: Posterior[LaplaceSurrogate], points: torch.Tensor, windows: Windows) -> None:
        self._posterior = posterior
        self._points = points
        grid = windows.grid
        self._stride = 1 + len(grid.time_of_row) * posterior.initial_prior.count * points.shape[1] // _NUMBERS_TO_CHECK
        rows = _one_in_each(grid.time_of_row.argsort(), self._stride)
        self._time_of_row = grid.time_of_row[rows]
        self._checked = grid.for_rows(rows)
        own_scores = self._scores_at(self._checked.times)[self._checked.time_of_row, :, self._checked.series_of_row]
        self._true = self._blurred(own_scores[:, :, None]).log_softmax(1)

    def too_wide(self, windows: Windows, allowed: Bias) -> torch.Tensor:
        """[windows]"""
        at_nodes = self._blurred(self._scores_at(windows.means))
        window = windows.of_time[self._time_of_row]
        errors = _divergence(self._true, SeriesInterpolation(windows.means, self._checked)(at_nodes)).nanmean(1)
        is_too_wide = _over_their_share(self._stride * window.bincount(errors, windows.count), allowed.of_answer**2)
        if windows.count >= _MOST_WINDOWS_FOR_POOLING:
            return is_too_wide
        pooled = at_nodes[window * windows.grid.series_count + self._checked.series_of_row]
        spreads = _divergence(self._true[..., :1], pooled[..., :1])[:, 0]
        squared_biases = self._stride * window.bincount(spreads.square(), windows.count)
        return is_too_wide | _over_their_share(squared_biases, allowed.of_surrogate**2)

    def _scores_at(self, times: torch.Tensor) -> torch.Tensor:
        """[times, components, series, draws]"""
        at_those_times = replace(self._posterior, solver=self._posterior.solver.at(times))
        return self._posterior.likelihood.model.scores(at_those_times.path(self._points))

    def _blurred(self, scores: torch.Tensor) -> torch.Tensor:
        """[times × series, components, draws]"""
        sigma = self._posterior.likelihood.sigma(self._points[self._posterior.layout.nuisance])
        return blurred_scores(scores, sigma).transpose(1, 2).flatten(0, 1)


def _one_in_each(rows: torch.Tensor, stride: int) -> torch.Tensor:
    """At random from each stretch of so many, since a fixed place could keep missing a series whose rows recur."""
    firsts = torch.arange(0, len(rows), stride, device=rows.device)
    lengths = (len(rows) - firsts).clamp(max=stride)
    places = (lengths * Random(0, rows.device).uniform(len(firsts))).ceil().long() - 1
    return rows[firsts + places]


def _divergence(log_weights: torch.Tensor, other_scores: torch.Tensor) -> torch.Tensor:
    """[rows, draws]. It is NaN where a path blows up."""
    other = other_scores.log_softmax(1)
    return ((log_weights.exp() - other.exp()) * (log_weights - other)).sum(1)


def _over_their_share(errors: torch.Tensor, allowed_total: float) -> torch.Tensor:
    """None are, if the total is allowed."""
    return (errors > allowed_total / len(errors)) & (errors.nansum() > allowed_total)
