"""Find the modes of a posterior."""

import math
from functools import partial
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic, descend
from ...mcmc.student_mixture import Students
from .posterior import Posterior

_MOST_MODES = 6
_NEGLIGIBLE = 10  # nats below the best


class Modes(NamedTuple):
    """Best first."""

    points: torch.Tensor  # [modes, coordinates]
    hessians: torch.Tensor
    energies: torch.Tensor

    @property
    def log_evidence(self) -> torch.Tensor:
        return -self.energies - torch.linalg.slogdet(self.hessians).logabsdet / 2

    def laplace(self) -> Students:
        covariances = torch.cholesky_inverse(torch.linalg.cholesky_ex(self.hessians).L)
        weights = 0.7 * self.log_evidence.softmax(0) + 0.3 / len(self.points)
        return Students(weights, self.points, torch.linalg.cholesky_ex(covariances).L)


def explore(posterior: Posterior, guesses: torch.Tensor, random: Random) -> torch.Tensor:
    """Points near distinct modes, best first, from guesses [starts, coordinates] whose NaNs are drawn from the prior.

    Half of them are first fitted to the early data alone. A long oscillation has many false modes, and a short
    stretch of it has none. The observations' own unknowns are held.
    """
    starts = len(guesses)
    drawn = random.normal(*guesses.shape) * torch.linspace(0, 1.2, starts, **like(guesses)).sqrt()[:, None]
    points = torch.where(guesses.isnan(), drawn, guesses)
    posterior.refine_steps(points.T, tolerance=3, share=0.3, most=400, relative=0.01)
    for horizon in 1 / 8, 1 / 4, 1 / 2:
        points[::2] = descend(partial(posterior.expand, horizon=horizon, hold_own=True), points[::2], 8, 0.5)[0]
    for iterations in 15, 25:
        points, local = descend(partial(posterior.expand, hold_own=True), points, iterations, 0.1)
        points = points[_distinct(points, local, starts // 3)]
    return points


def _distinct(points: torch.Tensor, local: Quadratic, most: int) -> list[int]:
    """The best points that are over three sds from any better one."""
    best, *others = local.energy.argsort().tolist()
    gaps = points[:, None] - points
    apart = ((gaps @ local.shared) * gaps).sum(-1).cpu() > 9
    kept = [best]
    for index in others:
        if len(kept) < most and local.energy[index] < math.inf and apart[kept, index].all():
            kept.append(index)
    return kept


def settle(posterior: Posterior, points: torch.Tensor) -> Modes:
    """The distinct modes that matter, from points near them."""
    observations = posterior.observations
    for round_ in range(4):
        steps = posterior.steps
        if round_ < 2:  # points far from the mode may have needed more
            posterior.use_steps(8)
        posterior.refine_steps(
            points[: 1 if round_ else 2].T, tolerance=0.3, share=1, most=4 * steps + 200, relative=0.01
        )
        points, local = descend(posterior.expand, points, 30)
        order = local.energy.argsort()
        order = order[local.energy[order] <= local.energy[order[0]] + 5 * _NEGLIGIBLE]
        points, local = points[order], Quadratic(*(field[order] for field in local))
        if not local.energy[0] < math.inf:
            break
        if not observations.exact:
            observations.recentre(posterior.misfit(points[:1].T), points[:1, posterior.solved :].T)
        elif round_ and posterior.steps == steps:
            break
    modes = Modes(points, local.shared, local.energy)
    kept = torch.tensor(_distinct(points, local, _MOST_MODES), device=points.device)
    evidence = modes.log_evidence[kept]
    return Modes(*(field[kept[~(evidence < evidence[0] - _NEGLIGIBLE)]] for field in modes))
