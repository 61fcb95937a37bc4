"""Find the modes of a posterior: a rough multistart search, and then a polish of what it found.

Both take Levenberg-Marquardt steps from many points at once, so points here are [starts, coordinates].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic, always, minimise
from ...mcmc.student_mixture import StudentMixture
from .accuracy import Accuracy, refine_solver
from .budget import POLISH_SHARE, within_budget
from .descent import QUICK, Landscape, with_enough_steps
from .gauss_newton import GaussNewton, made_positive
from .posterior import Posterior, SomeLikelihood

_HOPELESS = 50  # nats above the lowest energy, beyond which a point is given up
_DISTINCT_SDS = 3  # points nearer than this are taken for one mode
_MOST_CLUSTERS = 64
_STARTS_PER_SURVIVOR = 3

_POLISH_ROUNDS = 4
_POLISH_ITERATIONS = 40
_POLISH_ACCURACY = Accuracy(absolute=0.3, relative=0.01, share=1)
# Differences of paths err far more than paths do, and would spoil the Hessians. So the polish solves more tightly.
_POLISH_TIGHTENING = 100
_LOOSEST_POLISH_TOLERANCE = 1e-8

_NEGLIGIBLE = 10  # nats of evidence below the best mode's
_MOST_MODES = 32
_EVEN_SHARE = 0.3  # of a proposal is spread evenly over the modes, since Laplace's evidence is rough


class Modes(NamedTuple):
    """With the lowest energy first."""

    points: torch.Tensor  # [modes, coordinates]
    hessians: torch.Tensor  # [modes, coordinates, coordinates]
    energies: torch.Tensor  # [modes]

    @property
    def log_evidence(self) -> torch.Tensor:
        """[modes]: the log of each one's mass, by Laplace's approximation, up to a constant."""
        return -self.energies - _upper_roots(self.hessians).diagonal(dim1=1, dim2=2).log().sum(1)

    def take(self, index: torch.Tensor) -> "Modes":
        return Modes(self.points[index], self.hessians[index], self.energies[index])

    def laplace_approximation(self) -> StudentMixture:
        """A component at each mode, whose scale is the inverse of the Hessian."""
        identity = torch.eye(self.points.shape[1], **like(self.points))
        roots = torch.linalg.solve_triangular(_upper_roots(self.hessians).mT, identity, upper=False)
        shares = self.log_evidence.softmax(0).nan_to_num(nan=1 / len(self.points))  # even, if no energy is finite
        weights = (1 - _EVEN_SHARE) * shares + _EVEN_SHARE / len(self.points)
        return StudentMixture(weights, self.points, roots)


class Clusters(NamedTuple):
    modes: Modes  # the best point of each
    members: torch.Tensor  # [modes, points], whether the point is in the cluster


def multistart(
    posterior: Posterior, guesses: torch.Tensor, random: Random, goes_on: Callable[[], bool] = always
) -> torch.Tensor:
    """Points near distinct modes, best first, by one quick descent from guesses whose NaNs are drawn from the prior.

    The nuisance parameters are held at those of the first guess.
    """
    layout = posterior.layout
    plan = with_enough_steps(QUICK, posterior, guesses[:1].nan_to_num(0).T)
    landscape = Landscape.of(posterior, guesses[0, layout.nuisance], plan)
    starts = landscape.draw_starts(guesses[:, layout.ode], random)
    points, local = landscape.to_modes(landscape.through_horizons(starts, goes_on), goes_on)
    survivors = cluster(points, local).modes.points[: math.ceil(len(guesses) / _STARTS_PER_SURVIVOR)]
    return landscape.whole.whole_points(survivors).T


def polish(
    posterior: Posterior[SomeLikelihood], points: torch.Tensor, deadline: float = math.inf
) -> tuple[Posterior[SomeLikelihood], Modes]:
    """The distinct modes that matter, from points near them, and the posterior that suits them.

    Each round minimises over all coordinates, and then fits the solver's tolerance to the best point.
    The `deadline` is the whole fit's.
    """
    with within_budget("polishing modes", deadline, POLISH_SHARE) as goes_on:
        for _ in range(_POLISH_ROUNDS):
            tolerance = _polish_tolerance(posterior)
            expand = GaussNewton(posterior.with_tolerance(tolerance))
            points, local = minimise(
                expand, points, _POLISH_ITERATIONS, margin=_HOPELESS, follows_bends=True, goes_on=goes_on
            )
            modes = cluster(points, local).modes
            points = modes.points
            if not modes.energies[0].isfinite():
                break
            posterior = refine_solver(posterior, points[:1].T, _POLISH_ACCURACY)
            was_tight_enough = tolerance < posterior.solver.tolerance / 2
            if was_tight_enough or not goes_on():
                break
    return posterior, _that_matter(modes)


def modes_at(posterior: Posterior, points: torch.Tensor) -> Modes:
    """Points that are taken for modes as they are, in their own order."""
    local = GaussNewton(posterior.with_tolerance(_polish_tolerance(posterior)))(points)
    return Modes(points, local.shared, local.energy)


def _polish_tolerance(posterior: Posterior) -> float:
    return min(posterior.solver.tolerance / _POLISH_TIGHTENING, _LOOSEST_POLISH_TOLERANCE)


def cluster(points: torch.Tensor, local: Quadratic) -> Clusters:
    """The best point takes all that are near it, as measured by its Hessian, and then the best that is left does.

    Hopeless points are in no cluster. There is always one cluster, even if no energy is finite.
    """
    energies = local.energy
    is_left = energies.isfinite() & (energies <= energies.min() + _HOPELESS)
    leaders = []
    members = []
    for _ in range(_MOST_CLUSTERS):
        leader = energies.masked_fill(~is_left, math.inf).argmin()
        gaps = points - points[leader]
        is_near = ((gaps @ local.shared[leader]) * gaps).sum(1) <= _DISTINCT_SDS**2
        leaders.append(leader)
        members.append(is_near & is_left)
        is_left = is_left & ~is_near
        if not is_left.any():
            break
    return Clusters(Modes(points, local.shared, energies).take(torch.stack(leaders)), torch.stack(members))


def _that_matter(modes: Modes) -> Modes:
    """Those with the most evidence, and the one with the lowest energy."""
    log_evidence = modes.log_evidence
    largest = log_evidence.topk(min(_MOST_MODES, len(log_evidence))).values
    matters = log_evidence >= torch.maximum(largest[-1], largest[0] - _NEGLIGIBLE)
    matters[0] = True
    return modes.take(matters)


def _upper_roots(hessians: torch.Tensor) -> torch.Tensor:
    """Upper triangular U, with U Uᵀ = H, so that U⁻ᵀ is the Cholesky factor of H⁻¹. An H that has none is mended."""
    flipped = hessians.flip(1, 2)
    roots, failures = torch.linalg.cholesky_ex(flipped)
    has_failed = (failures > 0) | ~roots.sum((1, 2)).isfinite()
    if has_failed.any():
        roots[has_failed] = torch.linalg.cholesky(made_positive(flipped[has_failed]))
    return roots.flip(1, 2)
