"""Choose the MCMC kernel of an ODE fit, and run it. That choice is made here, and nowhere else.

- The true posterior is sampled without gradients, by `sample_posterior`. It tries independence Metropolis, which is
  the fastest, if a pilot run of importance sampling finds a proposal that can be trusted. It falls back on
  t-preconditioned Crank-Nicolson if there is none, or if those chains do not agree. A run whose draws show that the
  solver was too coarse is repeated with a finer one.
- If the likelihood is a surrogate, either kernel is wrapped in delayed acceptance.
- Gradient matching has gradients and many dimensions, and is sampled by HMC, in `sample_by_hmc`.

Both give the best draws that they have, marked as stopped, at the deadline or on Ctrl-C.
"""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple

import torch

from ...core.random import Random
from ...mcmc import hmc, pcn_warm_up
from ...mcmc.base import Kernel, Target, Thinned
from ...mcmc.chains import take
from ...mcmc.delayed_acceptance import DelayedAcceptance
from ...mcmc.importance_sampling import Pilot, learn_proposal
from ...mcmc.independence import IndependenceMetropolis
from ...mcmc.pcn import PCN
from ...mcmc.proposal import Proposal
from ...mcmc.run import Draws, KnownSd, Schedule, rough_draws, run, superchains
from ...mcmc.watch import STOPS, Watch, watching
from .accuracy import Accuracy, refine_solver, without_bias, wrongly_rejected
from .arguments import Effort
from .first_proposal import first_proposal
from .multistart import Modes
from .plan import (
    BURN_IN_AFTER_WARM_UP,
    INDEPENDENCE_CHAINS,
    Plan,
    chains_to_warm_up,
    plan_independence,
    plan_pcn,
    proposals_per_batch,
)
from .posterior import Posterior, SomeLikelihood

_ACCURACY_AT_THE_MODE = Accuracy(absolute=0.05, relative=0, share=1)
# The solver's bias, as a share of the Monte Carlo error. After a run more is allowed, so that chance repeats none.
_BIAS_BEFORE_A_RUN = 0.2
_BIAS_AFTER_A_RUN = 0.4
_HOPELESS = 30  # nats above the mode, beside one for each dimension
_PROBES = 256  # points by which a solver is checked, or a surrogate is recentred
_PROPOSALS_TO_CHECK = 1024  # enough to hold some dozens of scouts

_FEWEST_INDEPENDENCE_POINTS = (0, 2**18)  # of the first try and the second
_PILOT_DIVISOR = 8  # a round of the pilot has at least this part of those points
_MOST_INDEPENDENCE_EXTENSIONS = 4  # after these, another proposal or kernel is the better use of the time

_HMC_CHAINS = {"cpu": 64, "cuda": 1024}
_HMC_POINTS = 6400
_FEWEST_HMC_DRAWS = 20
_HMC_START_SD = 0.3  # of the whitened target, whose tails may be too steep to start in


class Sampled(NamedTuple, Generic[SomeLikelihood]):
    posterior: Posterior[SomeLikelihood]  # with the solver and any surrogate that the run used
    draws: Draws  # their values are points in standard coordinates
    fell_back: bool


def sample_posterior(
    posterior: Posterior[SomeLikelihood], modes: Modes, effort: Effort, random: Random
) -> Sampled[SomeLikelihood]:
    """By independence Metropolis if that passes every check, and otherwise by t-preconditioned Crank-Nicolson."""
    hopeless_energy = float(modes.energies[0]) + posterior.prior.size + _HOPELESS
    posterior = replace(posterior, hopeless_energy=hopeless_energy)
    with watching(effort.deadline, modes.points[:1].T) as watch:
        sampler = _Sampler(posterior, first_proposal(posterior, modes, random), effort, random, watch)
        try:
            draws = sampler.sample()
        except STOPS:
            draws = sampler.draw_roughly()
    return Sampled(sampler.posterior, draws, sampler.fell_back)


def sample_by_hmc(target: Target, dimensions: int, effort: Effort, random: Random) -> Draws:
    """For a differentiable target that has been whitened to about N(0, I)."""
    chains = effort.chains or _HMC_CHAINS[random.device.type]
    draws = max(_HMC_POINTS // chains, _FEWEST_HMC_DRAWS)
    schedule = Schedule(burn_in=BURN_IN_AFTER_WARM_UP, draws=draws, extensions=effort.extensions)
    with watching(effort.deadline, _HMC_START_SD * random.normal(dimensions, chains)) as watch:
        try:
            kernel, state = hmc.warm_up(hmc.HMC(), target, watch.points, random, watch)
            return run(kernel, target, take(state, superchains(chains, random.device)), schedule, random, watch)
        except STOPS:
            return rough_draws(hmc.HMC.with_one_step(), target, watch.points, chains, random)


@dataclass
class _Sampler(Generic[SomeLikelihood]):
    """The stages of `sample_posterior`. Each leaves here what it has learnt, where a stop can find it."""

    posterior: Posterior[SomeLikelihood]
    proposal: Proposal
    effort: Effort
    random: Random
    watch: Watch
    fell_back: bool = False
    known_sd: KnownSd | None = None

    def sample(self) -> Draws:
        self.posterior = refine_solver(self.posterior, self.watch.points, _ACCURACY_AT_THE_MODE)
        for fewest_points in _FEWEST_INDEPENDENCE_POINTS:
            pilot = self._run_pilot(fewest_points // _PILOT_DIVISOR)
            if not pilot.trusted:
                break
            draws = self._run_independence(pilot, fewest_points)
            while self._needs_finer_solver(draws):
                draws = self._run_independence(pilot, fewest_points)
            if draws.converged or draws.stopped or not self.effort.extensions:
                return draws
            self.proposal = self.proposal.with_components_at(self._outermost(draws))
        else:
            if draws.chains_agree:  # a far region is too rare for so many draws, by any kernel
                return draws

        self.fell_back = True
        draws = self._run_pcn(pilot.points)
        while self._needs_finer_solver(draws):
            draws = self._run_pcn(draws.snapshots.points)
        return draws

    def draw_roughly(self) -> Draws:
        chains = self.effort.chains or INDEPENDENCE_CHAINS[self.random.device.type]
        kernel = self._exact(IndependenceMetropolis(self.proposal), steps_per_draw=1)
        return rough_draws(kernel, self.posterior, self.watch.points, chains, self.random)

    def _run_pilot(self, fewest_points: int) -> Pilot:
        batch = max(proposals_per_batch(self.posterior), fewest_points)
        pilot = learn_proposal(self.posterior, self.proposal, batch, self.random, self.watch)
        self.proposal = pilot.proposal
        was_refined = _is_refined(self.posterior)
        self.posterior = _recentred(self.posterior, pilot.points)
        if _is_refined(self.posterior) and not was_refined:  # its tails are new
            return self._run_pilot(fewest_points)
        if pilot.trusted and self.posterior.surrogate is None:
            self.known_sd = pilot.sd
        return pilot

    def _run_independence(self, pilot: Pilot, fewest_points: int) -> Draws:
        plan = plan_independence(self.posterior, pilot.acceptance, self.effort.chains, fewest_points)
        kernel = IndependenceMetropolis(self.proposal, proposals_per_batch(self.posterior))
        extensions = min(self.effort.extensions, _MOST_INDEPENDENCE_EXTENSIONS)
        return self._run(kernel, pilot.points, plan, extensions, pilot.efficiency)

    def _run_pcn(self, rough_points: torch.Tensor) -> Draws:
        chains = self.effort.chains or chains_to_warm_up(self.posterior)
        starts = rough_points[:, torch.arange(chains, device=self.random.device) % rough_points.shape[1]]
        untuned = PCN.around(rough_points, self.proposal)
        warm = pcn_warm_up.warm_up(untuned, self.posterior, starts, self.random, self.watch, retune=_recentred)
        self.posterior = warm.target
        plan = plan_pcn(self.posterior, warm.kernel, self.effort.chains)
        return self._run(warm.kernel, warm.points, plan, self.effort.extensions, efficiency=1)

    def _run(self, kernel: Kernel, starts: torch.Tensor, plan: Plan, extensions: int, efficiency: float) -> Draws:
        """`starts` must follow the posterior. `efficiency` is a guess at what a draw is worth in independent ones."""
        monte_carlo_error = (efficiency * plan.chains * plan.draws) ** -0.5
        probes = starts[:, :_PROBES]
        missed = wrongly_rejected(self.posterior, self.proposal.draw(_PROPOSALS_TO_CHECK, self.random), probes)
        self.posterior = without_bias(self.posterior, probes, _BIAS_BEFORE_A_RUN * monte_carlo_error, missed)
        kernel = self._exact(kernel, plan.steps_per_draw)
        state = kernel.init(self.posterior, starts[:, superchains(plan.chains, self.random.device)])
        schedule = Schedule(plan.burn_in, plan.draws, extensions, self.known_sd)
        return run(kernel, self.posterior, state, schedule, self.random, self.watch)

    def _needs_finer_solver(self, draws: Draws) -> bool:
        """Whether a run that converged went where the solver does not serve. If so, the solver is made finer."""
        if not draws.converged:
            return False
        tolerance = self.posterior.solver.tolerance
        probes = draws.snapshots.points[:, -_PROBES:]
        allowed = _BIAS_AFTER_A_RUN * draws.monte_carlo_error
        self.posterior = without_bias(self.posterior, probes, allowed, self._outermost(draws))
        return self.posterior.solver.tolerance < tolerance

    def _outermost(self, draws: Draws) -> torch.Tensor:
        """The draws that are lowest or highest in θ or an initial state. However rare, they can sway an sd."""
        points = draws.values.flatten(1)
        of_ode = points[self.posterior.layout.ode]
        return points[:, torch.cat([of_ode.argmin(1), of_ode.argmax(1)])]

    def _exact(self, kernel: Kernel, steps_per_draw: int) -> Kernel:
        """The kernel whose one step gives a draw from the exact posterior."""
        if steps_per_draw > 1:
            kernel = Thinned(kernel, steps_per_draw)
        if self.posterior.surrogate is not None:
            kernel = DelayedAcceptance(kernel, self.posterior.surrogate.correction(self.posterior))
        return kernel


def _recentred(posterior: Posterior[SomeLikelihood], points: torch.Tensor) -> Posterior[SomeLikelihood]:
    return posterior.recentred(points[:, :_PROBES])


def _is_refined(posterior: Posterior) -> bool:
    return posterior.surrogate is not None and posterior.surrogate.is_refined
