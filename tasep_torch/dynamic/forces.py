"""The exact density as a target for HMC, for a path that is nearly linear in its unknowns over the posterior.

The force takes the path's Jacobian at the mode for that at every point, so no gradient passes through the solver. Any
force that depends on the point alone leaves HMC exact, and a wrong one costs only rejections. Where the posterior
is nearly normal, even a steady force serves, and no gradient is needed at all.
"""

from dataclasses import dataclass

import torch

from ..core.random import Random
from ..mcmc.chains import Chains, concatenate
from ..mcmc.profile_map import ProfileMap
from ..mcmc.watch import Watch
from ..ode.inference.accuracy import sum_of_squares
from ..ode.inference.jacobian import Nudges
from ..ode.inference.multistart import Modes
from ..ode.inference.posterior import Posterior
from .exact import ExactDensity, Latent
from .likelihood import LaplaceSurrogate

_DIFFERENCING_TOLERANCE = 1e-9  # differences of paths err far more than paths do
_DRAWS_FOR_BENDS = 9


def is_nearly_linear(posterior: Posterior[LaplaceSurrogate], modes: Modes, allowed_bend: float, random: Random) -> bool:
    """By the second differences of the residuals, between the best mode and opposite draws about it.

    Their size is the root of a sum of squares over all the data.
    """
    posterior = _precise(posterior)
    mode = modes.points[:1].T
    steps = modes.laplace_approximation().roots[0] @ random.normal(len(mode), _DRAWS_FOR_BENDS)
    steps[posterior.layout.nuisance] = 0
    bends = (posterior.residuals(mode + steps) + posterior.residuals(mode - steps)) / 2 - posterior.residuals(mode)
    squares = sum_of_squares(posterior.likelihood, bends, mode[posterior.layout.nuisance].expand(-1, _DRAWS_FOR_BENDS))
    return bool(squares.nan_to_num(nan=torch.inf).median() < allowed_bend**2)


class ScoresJacobian:
    """That of a path's scores by θ and the initial states, at one point."""

    def __init__(self, posterior: Posterior[LaplaceSurrogate], point: torch.Tensor) -> None:
        self._nudges = Nudges(posterior, posterior.layout.ode.stop, central=True)
        linear = self._nudges.linearise_function(ExactDensity(_precise(posterior)).path_scores, point[:, None])
        self._linear = linear._replace(slopes=linear.slopes.nan_to_num(nan=0, posinf=0, neginf=0))

    def pull_back(self, by_scores: torch.Tensor) -> torch.Tensor:
        """[coordinates of the ODE, chains], from derivatives [times, components, series, chains]."""
        return self._nudges.pull_back(self._linear, by_scores[..., None])[0]


@dataclass(frozen=True)
class GivenLatent:
    """A `Target` in the reference coordinates of a map. Its by-products are a `Latent`'s energies."""

    density: ExactDensity
    jacobian: ScoresJacobian
    transport: ProfileMap
    latent: Latent
    watch: Watch
    steady_force: torch.Tensor | None  # [coordinates, 1], beside the force of N(0, I), in place of the true one

    def evaluate(self, reference: torch.Tensor) -> Chains[torch.Tensor]:
        points, log_volume = self.transport.from_reference(reference)
        held = points.detach()
        self.density.posterior.counts.points += held.shape[1]
        if self.steady_force is not None:
            self.watch.count(held.shape[1])
            energies = self.density.carry_to(held, self.latent).energies
            steering = _zero_with_gradient(reference, reference.detach() - self.steady_force)
            return Chains(reference, energies.sum(0) - log_volume.detach() + steering, energies)
        parts = [self._with_gradient(some, own) for some, own in self.density.batches(held, self.latent)]
        energies = concatenate([energies for energies, _ in parts])
        gradient = concatenate([gradient for _, gradient in parts])
        return Chains(reference, energies.sum(0) - log_volume + _zero_with_gradient(points, gradient), energies)

    def _with_gradient(self, points: torch.Tensor, latent: Latent) -> tuple[torch.Tensor, torch.Tensor]:
        self.watch.count(points.shape[1])
        with torch.no_grad():
            scores = self.density.path_scores(points)
        inputs = (points.clone().requires_grad_(), scores.requires_grad_())
        energies = self.density.energies(*inputs, latent)
        by_points, by_scores = torch.autograd.grad(energies.sum(), inputs)
        by_points[self.density.posterior.layout.ode] += self.jacobian.pull_back(by_scores)
        return energies.detach(), by_points


def _precise(posterior: Posterior[LaplaceSurrogate]) -> Posterior[LaplaceSurrogate]:
    return posterior.with_tolerance(min(posterior.solver.tolerance, _DIFFERENCING_TOLERANCE))


def _zero_with_gradient(points: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    """[chains]"""
    return ((points - points.detach()) * gradient).sum(0)
