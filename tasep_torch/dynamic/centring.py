"""From the search's start to the modes of the posterior, with a surrogate that is centred on the best of them.

To minimise the surrogate and then expand it again there is Newton's method on the items' own likelihood.
"""

from dataclasses import replace
from typing import NamedTuple

import torch

from ..core.random import Random
from ..mcmc.base import infinite_unless_finite
from ..ode.checks.solves import require_a_finite_start
from ..ode.inference.budget import POLISH_SHARE, within_budget
from ..ode.inference.multistart import Modes, modes_at, polish
from ..ode.inference.posterior import FIRST_TOLERANCE, Posterior
from ..ode.solving.solver import Solver
from .likelihood import LaplaceSurrogate, MixtureModel, refined_energy
from .links import as_log_weights
from .pooling import Pooling
from .problem import Problem
from .resolution import BIAS_BEFORE_A_RUN, resolved
from .start.find import Start

_MOST_ROUNDS = 20
_AT_REST = 0.25  # posterior sds, by which a round may still move the mode for each coordinate
_SHARES_OF_A_MOVE = (1, 0.6, 0.3, 0.15, 0.05, 0)
_NEARLY_AS_GOOD = 0.5  # nats
_DRAWS_FOR_RESOLUTION = 15  # beside the mode

# In widths of its prior. A large σ puts the first centre near the items where they are many, and else near the path.
_FIRST_NOISE = 0.7
_NEWTON_STEPS = 24
_LONGEST_STEP = 1.5  # of a score


class Centred(NamedTuple):
    posterior: Posterior[LaplaceSurrogate]
    modes: Modes


def centre_on_start(
    problem: Problem, pooling: Pooling, start: Start, deadline: float, random: Random, noise: float = _FIRST_NOISE
) -> Centred:
    """σ starts at `noise`, in widths of its prior."""
    mixture, component_point = problem.mixture.locate(start.parameters)
    model = MixtureModel(mixture.regrouped(pooling.true_groups), pooling, problem.noise, problem.logarithmic)
    nuisance = torch.cat([component_point.new_full((problem.noise.size,), noise), component_point])
    points = torch.cat([start.points, nuisance.expand(len(start.points), -1)], 1)

    surrogate = _first_surrogate(model, _first_path(problem, start, pooling), nuisance)
    series = problem.grid.series_count
    posterior = Posterior.of(problem.dynamics, problem.theta_prior, start.initial_prior, series, surrogate)
    require_a_finite_start(posterior, points)
    posterior = with_pooling(posterior, resolved(posterior, points[:1].T, BIAS_BEFORE_A_RUN), points[0])
    return centre_on(posterior, points, deadline, random)


def centre_on(posterior: Posterior[LaplaceSurrogate], points: torch.Tensor, deadline: float, random: Random) -> Centred:
    """From points near the modes, [starts, coordinates]. The pooling is made fine enough for the posterior's bulk."""
    while True:
        posterior, modes = _come_to_rest(posterior, points, deadline)
        points = modes.points
        require_a_finite_start(posterior, points)
        if posterior.likelihood.model.pooling.windows is None:
            return Centred(posterior, modes)
        draws = modes.laplace_approximation().draw(_DRAWS_FOR_RESOLUTION, random)
        pooling = resolved(posterior, torch.cat([points[:1].T, draws], 1), BIAS_BEFORE_A_RUN)
        if pooling is posterior.likelihood.model.pooling:
            return Centred(posterior, modes)
        posterior = with_pooling(posterior, pooling, points[0])


def with_pooling(
    posterior: Posterior[LaplaceSurrogate], pooling: Pooling, point: torch.Tensor
) -> Posterior[LaplaceSurrogate]:
    """With a surrogate on that pooling's grid, roughly centred on this point."""
    model = posterior.likelihood.model
    if pooling is model.pooling:
        return posterior
    posterior = replace(posterior, solver=posterior.solver.at(pooling.grid.times))
    path = posterior.path(point[:, None])
    surrogate = _first_surrogate(replace(model, pooling=pooling), path, point[posterior.layout.nuisance])
    return replace(posterior, likelihood=surrogate)


def _come_to_rest(posterior: Posterior[LaplaceSurrogate], points: torch.Tensor, deadline: float) -> Centred:
    with within_budget("centring on the mode", deadline, POLISH_SHARE) as goes_on:
        for round_ in range(_MOST_ROUNDS):
            posterior, modes = polish(posterior, points, deadline)
            move = _best_share_of(modes.points[0] - points[0], points[0], posterior)
            points = torch.cat([points[:1] + move, modes.points[1:]])
            is_at_rest = round_ > 0 and move @ modes.hessians[0] @ move < _AT_REST**2 * len(move)
            if is_at_rest or not modes.energies[0].isfinite() or not goes_on():
                break
            posterior = posterior.recentred(points[:1].T)
    if torch.allclose(points, modes.points):
        return Centred(posterior, modes)
    return Centred(posterior, modes_at(posterior, points))


def _best_share_of(move: torch.Tensor, point: torch.Tensor, posterior: Posterior[LaplaceSurrogate]) -> torch.Tensor:
    """The longest that the items find nearly as good as any. Where components overlap, a whole move overshoots."""
    moves = move[:, None] * move.new_tensor(_SHARES_OF_A_MOVE)
    energies = infinite_unless_finite(refined_energy(posterior, point[:, None] + moves))
    return moves[:, (energies <= energies.min() + _NEARLY_AS_GOOD).long().argmax()]


def _first_path(problem: Problem, start: Start, pooling: Pooling) -> torch.Tensor:
    """[times, states, series, 1]"""
    theta_point, initial_point = start.points[:1].T.tensor_split([problem.theta_prior.size])
    theta = problem.theta_prior.values(theta_point)
    initial = start.initial_prior.values(initial_point).unflatten(0, (problem.grid.series_count, -1)).transpose(0, 1)
    solver = Solver.of(problem.dynamics, pooling.grid.times, initial[:, 0, 0], theta[:, 0], FIRST_TOLERANCE)
    return solver.solve(initial, theta).states


def _first_surrogate(model: MixtureModel, path: torch.Tensor, nuisance: torch.Tensor) -> LaplaceSurrogate:
    """About the likeliest y given this path, [times, states, series, 1], and the counts that it leads one to expect."""
    noise_point, component_point = nuisance.tensor_split([model.noise.size])
    sigma = model.noise.values(noise_point[:, None])[0]
    scores = model.pooling.by_group(model.scores(path), sigma).nan_to_num(nan=0)
    items = model.pooled.items
    by_row = items.expected_counts(as_log_weights(scores), model.pooled.parameters(component_point[:, None]))
    shared = model.pooling.shared_count
    centre = scores[..., 0].clone()
    centre[:shared] = _likeliest_y(centre[:shared], items.groups.sum_rows(by_row)[:shared], sigma)
    return LaplaceSurrogate(model, centre[None], component_point)


def _likeliest_y(scores: torch.Tensor, counts: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """By Newton's method. All are [groups, components], and each Hessian is a diagonal less a matrix of rank one."""
    sizes = counts.sum(1, keepdim=True)
    precision = sigma**-2
    y = scores
    for _ in range(_NEWTON_STEPS):
        weights = y.softmax(1)
        diagonal = sizes * weights + precision
        plain_step = (counts - sizes * weights - precision * (y - scores)) / diagonal
        common = (weights * plain_step).sum(1, keepdim=True) / (precision * weights / diagonal).sum(1, keepdim=True)
        step = plain_step + common * sizes * weights / diagonal
        y = y + step / (step.abs().amax(1, keepdim=True) / _LONGEST_STEP).clamp(min=1)
    return y
