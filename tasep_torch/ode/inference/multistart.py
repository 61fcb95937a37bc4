"""Find the modes of a posterior: a rough multistart search, and then a polish of what it found.

Both take Levenberg-Marquardt steps from many points at once, so points here are [starts, coordinates]. Both also
refine the solver, and return the posterior that has it.
"""

import math
from functools import partial
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic, minimise
from ...mcmc.student_mixture import StudentMixture
from .accuracy import Accuracy, refine_solver
from .gauss_newton import expand
from .posterior import Posterior, SomeLikelihood

_DISTINCT_SDS = 3  # points nearer than this are taken for one mode

# The search only has to come near a mode, so it is loose in every way, to be cheap.
_WIDEST_START_VARIANCE = 1.2  # of the prior's. The starts' variances rise evenly from zero to this.
_MOST_SEARCH_STEPS = 2000
_HORIZONS = (1 / 8, 1 / 4, 1 / 2)  # shares of the data, fitted in turn
_HORIZON_ITERATIONS = 8
_HORIZON_TOLERANCE = 0.5  # nats
_SEARCH_ITERATIONS = (15, 25)  # before and after the starts are culled
_SEARCH_TOLERANCE = 0.1  # nats
_STARTS_PER_SURVIVOR = 3

_POLISH_ROUNDS = 4
_POLISH_ITERATIONS = 30
_POLISH_ACCURACY = Accuracy(absolute=0.3, relative=0.01, share=1)

_HOPELESS = 50  # nats above the lowest energy, beyond which a point is polished no further
_NEGLIGIBLE = 10  # nats of evidence below the best mode's
_MOST_MODES = 6
_EVEN_SHARE = 0.3  # of a proposal is spread evenly over the modes, since Laplace's evidence is rough


class Modes(NamedTuple):
    """With the lowest energy first."""

    points: torch.Tensor  # [modes, coordinates]
    hessians: torch.Tensor  # [modes, coordinates, coordinates]
    energies: torch.Tensor  # [modes]

    @property
    def log_evidence(self) -> torch.Tensor:
        """[modes]: the log of each one's mass, by Laplace's approximation, up to a constant."""
        return -self.energies - torch.linalg.slogdet(self.hessians).logabsdet / 2

    def take(self, index: torch.Tensor) -> "Modes":
        return Modes(self.points[index], self.hessians[index], self.energies[index])

    def laplace_approximation(self) -> StudentMixture:
        """A component at each mode, whose scale is the inverse of the Hessian."""
        covariances = torch.cholesky_inverse(torch.linalg.cholesky_ex(self.hessians).L)
        weights = (1 - _EVEN_SHARE) * self.log_evidence.softmax(0) + _EVEN_SHARE / len(self.points)
        return StudentMixture(weights, self.points, torch.linalg.cholesky_ex(covariances).L)


def multistart(
    posterior: Posterior[SomeLikelihood], guesses: torch.Tensor, random: Random
) -> tuple[Posterior[SomeLikelihood], torch.Tensor]:
    """Points near distinct modes, best first, from guesses whose NaNs are drawn from the prior.

    Every other start is first fitted to the early data alone: a long oscillation has many false modes, and a short
    stretch of it has none. The nuisance parameters are held at their guesses.
    """
    sds = torch.linspace(0, _WIDEST_START_VARIANCE, len(guesses), **like(guesses)).sqrt()
    drawn = random.normal(*guesses.shape) * sds[:, None]
    points = torch.where(guesses.isnan(), drawn, guesses)
    hurried = posterior.with_most_steps(_MOST_SEARCH_STEPS)

    for horizon in _HORIZONS:
        expand_early = partial(expand, hurried, horizon=horizon, hold_nuisance=True)
        points[::2], _ = minimise(expand_early, points[::2], _HORIZON_ITERATIONS, _HORIZON_TOLERANCE)
    expand_all = partial(expand, hurried, hold_nuisance=True)
    for iterations in _SEARCH_ITERATIONS:
        points, local = minimise(expand_all, points, iterations, _SEARCH_TOLERANCE)
        points = points[_distinct(points, local, most=len(guesses) // _STARTS_PER_SURVIVOR)]
    return posterior, points


def polish(posterior: Posterior[SomeLikelihood], points: torch.Tensor) -> tuple[Posterior[SomeLikelihood], Modes]:
    """The distinct modes that matter, from points near them, of which the likeliest come first.

    Each round fits the solver's tolerance, and any surrogate, to the best point, and minimises over all coordinates.
    """
    for round_ in range(_POLISH_ROUNDS):
        tolerance_before = posterior.solver.tolerance
        # Until they have been compared, either of the first two points may be the best.
        leaders = points[:2] if round_ == 0 else points[:1]
        posterior = refine_solver(posterior, leaders.T, _POLISH_ACCURACY)

        points, local = minimise(partial(expand, posterior), points, _POLISH_ITERATIONS)
        contenders = _contenders(local.energy)
        points = points[contenders]
        local = local.take(contenders)
        if not local.energy[0] < math.inf:
            break
        if posterior.surrogate is not None:
            posterior = posterior.recentred(points[:1].T)
        elif round_ > 0 and posterior.solver.tolerance == tolerance_before:
            break
    return posterior, _modes_that_matter(points, local)


def _contenders(energies: torch.Tensor) -> torch.Tensor:
    """The indices of the points that could still matter, best first."""
    order = energies.argsort()
    return order[energies[order] <= energies[order[0]] + _HOPELESS]


def _modes_that_matter(points: torch.Tensor, local: Quadratic) -> Modes:
    distinct = torch.tensor(_distinct(points, local, _MOST_MODES), device=points.device)
    modes = Modes(points, hessians=local.shared, energies=local.energy).take(distinct)
    log_evidence = modes.log_evidence
    is_negligible = log_evidence < log_evidence[0] - _NEGLIGIBLE
    return modes.take(~is_negligible)


def _distinct(points: torch.Tensor, local: Quadratic, most: int) -> list[int]:
    """The indices of the best points that are well apart from any better one, as measured by its Hessian."""
    gaps = points[:, None] - points
    squared_distances = ((gaps @ local.shared) * gaps).sum(-1).cpu()
    are_apart = squared_distances > _DISTINCT_SDS**2
    best, *others = local.energy.argsort().tolist()
    kept = [best]
    for index in others:
        if len(kept) < most and local.energy[index] < math.inf and are_apart[kept, index].all():
            kept.append(index)
    return kept
