"""How finely the search pools the times: first for the paths that the prior allows, and then for the best one."""

import torch

from ...core.random import Random
from ...ode.inference.descent import QUICK
from ...ode.inference.posterior import Posterior
from ..groups import Groups
from ..problem import Problem
from ..windows import Windows
from .deviance import Deviance
from .estimate import Estimate

FEWEST_WINDOWS = 48  # which serve for steady growth
_DOUBLINGS = 6  # at most, for the paths of the prior

_PROBES = 16  # draws of the prior
_PROBED_TIMES = 8192  # at most, which is a few for each of the finest windows
_PROBE_SD = 0.3  # of their initial states, in widths of the prior. One far from the others would hide their moves.
_RESOLVED_PROBES = 0.75  # the share of them that the windows must resolve
_MOST_LOST = 0.1  # of the variance of a path's weights over time, that lies within windows if it is resolved
_NEGLIGIBLE_VARIANCE = 1e-3

_MOST_SQUARED_ERROR = 4  # of pooling, in units of the noise. It moves the mode by two posterior sds at the most.


def windows_for_prior(problem: Problem, posterior: Posterior[Deviance], random: Random) -> Windows:
    """The fewest in which most paths of the prior change little."""
    row_sizes = problem.mixture.items.row_sizes
    windows = Windows.of(problem.grid, row_sizes, FEWEST_WINDOWS)
    if windows.are_single_times:
        return windows
    # Regular times could keep step with a season, and miss it.
    times = problem.grid.times
    sampled = random.uniform(len(times)).argsort()[:_PROBED_TIMES].sort().values
    weights = _probes(problem, posterior, times[sampled], random)
    allowed = _MOST_LOST * weights.var(0).sum(0).mean(0) + _NEGLIGIBLE_VARIANCE
    for doublings in range(1, _DOUBLINGS + 1):
        lost = _variance_within(weights, windows.of_time[sampled])
        if (lost > allowed).sum() <= (1 - _RESOLVED_PROBES) * allowed.isfinite().sum():
            break
        windows = Windows.of(problem.grid, row_sizes, FEWEST_WINDOWS * 2**doublings)
    return windows


def _probes(problem: Problem, posterior: Posterior[Deviance], times: torch.Tensor, random: Random) -> torch.Tensor:
    """The weights, [times, states, series, probes]. A path that is not solved has NaN."""
    points = random.normal(posterior.prior.size, _PROBES)
    points[posterior.layout.initial] *= _PROBE_SD
    solver = posterior.with_most_steps(QUICK.most_steps).solver.at(times)
    return problem.scores(solver.solve(*posterior.unpack(points)).states).softmax(1)


def _variance_within(weights: torch.Tensor, window: torch.Tensor) -> torch.Tensor:
    """[probes]: the mean square of the weights' distances from their window's mean."""
    groups = Groups(int(window[-1]) + 1, window)
    sizes = groups.sum_rows(torch.ones_like(weights[:, :1, :1, :1]))
    means = groups.sum_rows(weights) / sizes
    return (weights - means[window]).square().sum(1).mean((0, 1))


def too_coarse(problem: Problem, windows: Windows, estimate: Estimate, scores: torch.Tensor) -> torch.Tensor:
    """[windows]: those to halve, for the counts that the best path expects in each to be those of its mean time.

    The scores are that path's on the problem's own grid, [groups, states].
    """
    likelihood = estimate.posterior.likelihood
    by_group = problem.mixture.items.group_sizes[:, None] * scores.softmax(1)
    expected = windows.sum_times(problem.grid.by_time(by_group)).mT[..., None]
    flawless = likelihood.with_tally(likelihood.tally.with_counts(expected))
    errors = flawless.residuals_of(estimate.path(likelihood.times)).square().sum((1, 2, 3))
    return (errors > _MOST_SQUARED_ERROR / windows.count) & (errors.sum() > _MOST_SQUARED_ERROR)
