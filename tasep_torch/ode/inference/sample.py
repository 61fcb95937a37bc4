"""Choose the MCMC kernel of an ODE fit, and run it. That choice is made here, and nowhere else.

- The true posterior is sampled without gradients, by `sample_posterior`. It tries independence Metropolis, which is
  the fastest, if a pilot run of importance sampling finds a proposal that can be trusted. It falls back on
  t-preconditioned Crank-Nicolson if there is none, or if those chains do not agree. A run whose draws show that the
  solver was too coarse is repeated with a finer one.
- If the likelihood is a surrogate, either kernel is wrapped in delayed acceptance.
- Gradient matching has gradients and many dimensions, and is sampled by HMC, in `sample_by_hmc`.
"""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self

import torch

from ...core.random import Random
from ...mcmc import hmc, pcn
from ...mcmc.base import Kernel, Target, Thinned, infinite_unless_finite
from ...mcmc.chains import Chains, take
from ...mcmc.delayed_acceptance import DelayedAcceptance
from ...mcmc.importance_sampling import Pilot, learn_proposal
from ...mcmc.independence import IndependenceMetropolis
from ...mcmc.run import Draws, Schedule, run, superchains
from ...mcmc.student_mixture import StudentMixture
from .accuracy import Accuracy, require_accuracy
from .arguments import Effort
from .multistart import Modes
from .posterior import Posterior, SomeLikelihood
from .reparameterise import SoftplusCoordinates, for_ridges, most_normal

# The solver's error, in posterior sds. The check after a run is looser, so that a run is not repeated by mere chance.
_ACCURACY = Accuracy(absolute=0.05, relative=0, share=0.9)
_ACCURACY_AFTER_A_RUN = Accuracy(absolute=0.075, relative=0, share=0.9)
# Those two let a tenth of the points fail. This one holds for every point, and for the outermost draws.
_NO_GROSS_ERROR = Accuracy(absolute=1, relative=0, share=1)
_HOPELESS = 30  # nats above the mode, beside one for each dimension
_PROBES = 256  # points by which coordinates are compared, a solver is checked, or a surrogate is recentred

# A GPU needs larger batches to keep it busy.
_PROPOSALS_PER_BATCH = {"cpu": 2**13, "cuda": 2**17}
_INDEPENDENCE_CHAINS = {"cpu": 256, "cuda": 1024}
_PCN_CHAINS = {"cpu": 512, "cuda": 4096}
_HMC_CHAINS = {"cpu": 64, "cuda": 1024}

# The lengths of first runs. Shorter ones are cheaper, and more often have to be extended.
_INDEPENDENCE_BATCHES = 8
_FEWEST_INDEPENDENCE_POINTS = 4096
_FEWEST_INDEPENDENCE_DRAWS = 16
_BURN_IN_ACCEPTANCES = 6  # independence Metropolis burns in until a typical chain has moved this often
_MOST_INDEPENDENCE_EXTENSIONS = 4  # after these, falling back is the better use of the time
_PCN_STEPS_PER_DRAW = 20
_PCN_DRAWS = 32
_HMC_POINTS = 6400
_FEWEST_HMC_DRAWS = 20
_BURN_IN_AFTER_WARM_UP = 8  # draws
_HMC_START_SD = 0.3  # of the whitened target, whose tails may be too steep to start in


class Sampled(NamedTuple, Generic[SomeLikelihood]):
    posterior: Posterior[SomeLikelihood]  # with the solver and any surrogate that the run used
    draws: Draws  # their values are points in standard coordinates
    fell_back: bool


@dataclass(frozen=True)
class _Reparameterised(Generic[SomeLikelihood]):
    """A posterior as the target of a sampler, which moves in softplus coordinates and records standard ones."""

    posterior: Posterior[SomeLikelihood]
    coordinates: SoftplusCoordinates

    def evaluate(self, points: torch.Tensor) -> Chains:
        standard, jacobian_energy = self.coordinates.to_standard(points)
        chains = self.posterior.evaluate(standard)
        return Chains(points, infinite_unless_finite(chains.energy + jacobian_energy), chains.by_products)

    def record(self, points: torch.Tensor) -> torch.Tensor:
        standard, _ = self.coordinates.to_standard(points)
        return standard

    def retuned(self, points: torch.Tensor) -> Self:
        """With any surrogate, and the solver's tolerance, fitted to these points of a warm-up."""
        probes = self.record(points[:, :_PROBES])
        return replace(self, posterior=require_accuracy(self.posterior.recentred(probes), probes, _ACCURACY))

    def rechecked(self, draws: Draws) -> Self | None:
        """With a finer solver, if the one chosen in warm-up does not serve where the chains went. Otherwise None."""
        probes = self.record(draws.snapshots.points[:, -_PROBES:])
        posterior = require_accuracy(self.posterior, probes, _ACCURACY_AFTER_A_RUN)
        outermost = _outermost(draws.values.flatten(1), posterior.layout.ode)
        posterior = require_accuracy(posterior, torch.cat([probes, outermost], 1), _NO_GROSS_ERROR)
        if posterior.solver.tolerance == self.posterior.solver.tolerance:
            return None
        return replace(self, posterior=posterior)


def sample_posterior(
    posterior: Posterior[SomeLikelihood], modes: Modes, effort: Effort, random: Random
) -> Sampled[SomeLikelihood]:
    """By independence Metropolis if that passes every check, and otherwise by t-preconditioned Crank-Nicolson."""
    laplace = modes.laplace_approximation()
    mode = modes.points[0]
    sd = laplace.roots[0].norm(dim=1)
    log_scale = _log_scale_to_reparameterise(posterior, modes)
    posterior = require_accuracy(posterior, mode[:, None], _ACCURACY)
    posterior = replace(posterior, hopeless_energy=float(modes.energies[0]) + len(mode) + _HOPELESS)
    steps_per_draw = 1 if posterior.surrogate is None else posterior.surrogate.steps_per_correction

    normal_draws = mode[:, None] + laplace.roots[0] @ random.normal(len(mode), _PROBES)
    coordinates = most_normal(
        mode, sd, log_scale, lambda option: _Reparameterised(posterior, option).evaluate(normal_draws).energy
    )
    target, pilot = _run_pilot(_Reparameterised(posterior, coordinates), laplace, random)
    while pilot.trusted:
        draws = _run_independence(target, pilot, steps_per_draw, effort, random)
        if not draws.converged:
            break
        finer = target.rechecked(draws)
        if finer is None:
            return Sampled(target.posterior, draws, fell_back=False)
        target, pilot = _run_pilot(finer, laplace, random)

    if log_scale.any():
        target, pilot = _run_pilot(replace(target, coordinates=for_ridges(mode, sd, log_scale)), laplace, random)
    points = pilot.points
    while True:
        target, draws = _run_pcn(target, points, pilot.proposal, effort, random)
        finer = target.rechecked(draws) if draws.converged else None
        if finer is None:
            return Sampled(target.posterior, draws, fell_back=True)
        target = finer
        points = draws.snapshots.points


def sample_by_hmc(target: Target, dimensions: int, effort: Effort, random: Random) -> Draws:
    """For a differentiable target that has been whitened to about N(0, I)."""
    chains = effort.chains or _HMC_CHAINS[random.device.type]
    kernel, state = hmc.warm_up(hmc.HMC(), target, _HMC_START_SD * random.normal(dimensions, chains), random)
    draws = max(_HMC_POINTS // chains, _FEWEST_HMC_DRAWS)
    schedule = Schedule(burn_in=_BURN_IN_AFTER_WARM_UP, draws=draws, extensions=effort.extensions)
    return run(kernel, target, take(state, superchains(chains, random.device)), schedule, random)


def _outermost(points: torch.Tensor, coordinates: slice) -> torch.Tensor:
    """The points that are lowest or highest in one of these coordinates. However rare, they can sway an sd."""
    lowest = points[coordinates].argmin(1)
    highest = points[coordinates].argmax(1)
    return points[:, torch.cat([lowest, highest])]


def _log_scale_to_reparameterise(posterior: Posterior, modes: Modes) -> torch.Tensor:
    """The prior's `log_scale`, with zeros for the coordinates that are to stay as they are."""
    log_scale = torch.zeros_like(posterior.prior.log_scale)
    if len(modes.points) == 1:  # softplus coordinates keep the place of only one mode
        ode = posterior.layout.ode  # the nuisance parameters lie on no ridge
        log_scale[ode] = posterior.prior.log_scale[ode]
    return log_scale


def _run_pilot(
    target: _Reparameterised[SomeLikelihood], laplace: StudentMixture, random: Random
) -> tuple[_Reparameterised[SomeLikelihood], Pilot]:
    like_the_prior = StudentMixture.standard(laplace.dimensions, random.device)
    pilot = learn_proposal(target, laplace, like_the_prior, _PROPOSALS_PER_BATCH[random.device.type], random)
    return target.retuned(pilot.points), pilot


def _run_independence(
    target: _Reparameterised, pilot: Pilot, steps_per_draw: int, effort: Effort, random: Random
) -> Draws:
    batch = _PROPOSALS_PER_BATCH[random.device.type]
    chains = effort.chains or _INDEPENDENCE_CHAINS[random.device.type]
    points = max(_INDEPENDENCE_BATCHES * batch // steps_per_draw, _FEWEST_INDEPENDENCE_POINTS)
    schedule = Schedule(
        burn_in=max(round(_BURN_IN_ACCEPTANCES / pilot.acceptance / steps_per_draw), _BURN_IN_ACCEPTANCES),
        draws=max(points // chains, _FEWEST_INDEPENDENCE_DRAWS),
        extensions=min(effort.extensions, _MOST_INDEPENDENCE_EXTENSIONS),
    )
    kernel = _exact_kernel(IndependenceMetropolis(pilot.proposal, batch), steps_per_draw, target.posterior)
    state = kernel.init(target, pilot.points[:, superchains(chains, random.device)])
    return run(kernel, target, state, schedule, random)


def _run_pcn(
    target: _Reparameterised[SomeLikelihood],
    rough_points: torch.Tensor,
    jump_proposal: StudentMixture,
    effort: Effort,
    random: Random,
) -> tuple[_Reparameterised[SomeLikelihood], Draws]:
    chains = effort.chains or _PCN_CHAINS[random.device.type]
    starts = rough_points[:, torch.arange(chains, device=random.device) % rough_points.shape[1]]
    untuned = pcn.PCN.around(rough_points, jump_proposal)
    warm = pcn.warm_up(untuned, target, starts, random, retune=_Reparameterised.retuned)
    kernel = _exact_kernel(warm.kernel, _PCN_STEPS_PER_DRAW, warm.target.posterior)
    schedule = Schedule(burn_in=_BURN_IN_AFTER_WARM_UP, draws=_PCN_DRAWS, extensions=effort.extensions)
    state = kernel.init(warm.target, warm.points[:, superchains(chains, random.device)])
    return warm.target, run(kernel, warm.target, state, schedule, random)


def _exact_kernel(kernel: Kernel, steps_per_draw: int, posterior: Posterior) -> Kernel:
    """The kernel whose one step gives a draw from the exact posterior."""
    if steps_per_draw > 1:
        kernel = Thinned(kernel, steps_per_draw)
    if posterior.surrogate is not None:
        kernel = DelayedAcceptance(kernel, posterior.surrogate.correction())
    return kernel
