"""The sampler of mixtures with many unknowns: Hamiltonian Monte Carlo within Gibbs, on the exact density.

A surrogate's error over a whole move grows with the number of unknowns, until delayed acceptance rejects every one.
Here the items' own gradient steers each move.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch

from ..core.random import Random
from ..mcmc.base import Info, Kernel, Target
from ..mcmc.chains import Chains, select, take, without_strays
from ..mcmc.hmc import HMC, HMCState
from ..mcmc.profile_map import ProfileMap
from ..mcmc.run import SUPERCHAINS, Draws, Schedule, rough_draws, run, superchains
from ..mcmc.watch import STOPS, Watch, watching
from ..ode.inference.accuracy import without_bias
from ..ode.inference.arguments import Effort
from ..ode.inference.multistart import Modes
from ..ode.inference.posterior import Posterior
from ..ode.inference.sample import Sampled
from .exact import ExactDensity, Latent
from .forces import GivenLatent, ScoresJacobian
from .likelihood import LaplaceSurrogate, refined_energy

# Enough chains to hide the cost of a call to torch. Each more has its burn-in to pay.
_NUMBERS_IN_ALL_CHAINS = {"cpu": 2**19, "cuda": 2**25}
_MOST_CHAINS = {"cpu": 256, "cuda": 1024}
_NUMBERS_IN_SNAPSHOTS = 2**24
_SNAPSHOTS = (128, 1024)  # the fewest and the most

_POINTS = 6144  # of a first run, which is enough if every other one is as good as new
_STEADY_POINTS = 12_288  # for about the same time
_FEWEST_DRAWS = 24
_BURN_IN = 4  # draws, after the warm-up
_PROBES = 64  # points by which the solver is checked, and from which the chains start
_START_SD = 0.7  # in reference coordinates, whose tails may be too steep to start in
_BIAS_BEFORE_A_RUN = 0.004  # the solver's, in sds
_BIAS_AFTER_A_RUN = 0.01

_QUARTER_TURN = math.pi / 2  # gives an independent draw of N(0, I)
_FIRST_STEP_SIZE = 0.8
_LARGEST_STEP_SIZE = 2.4
_WARM_UP_STEPS = 8
_MOST_WARM_UP_STEPS = 40
_TARGET_ACCEPTANCE = 0.75
_TARGET_WITH_CONJUGATE = 0.85  # whose moves cost far more than another leapfrog step
_TUNING_GAIN = 1.5  # the change of the log step size for a whole unit of acceptance
_LONGEST_DURATION = 12.0

# Under a steady force one step is exact, and costs half as much. Past a quarter turn it makes up for some rejections.
_EXACT_FLOW = HMC(step_size=math.pi, duration=1.8)
_STEADY_TRIALS = 3  # steps
_LEAST_STEADY_ACCEPTANCE = 0.65
_WIDEST_LOG_SIGMA = 0.15  # as an sd. The other widths grow with σ, so a wider one makes a funnel.
_STEADY_Z_UPDATE_SHARE = 0.08  # such an acceptance shows that z hardly sways the point


class _State(NamedTuple):
    chains: Chains[Latent]  # in standard coordinates
    reference: torch.Tensor
    moving: HMCState | None  # in reference coordinates. None while its force is yet to be found.


@dataclass(frozen=True)
class HMCWithinGibbs(Kernel[_State]):
    """The kernel. It samples its own density, whatever target it is given."""

    density: ExactDensity
    jacobian: ScoresJacobian
    transport: ProfileMap
    hmc: HMC
    watch: Watch
    steady_force: torch.Tensor | None = None  # as for `GivenLatent`

    @property
    def name(self) -> str:
        return f"{self.hmc.name} within Gibbs"

    def init(self, target: Target, points: torch.Tensor) -> _State:
        latent = self.density.start(points, Random(0, points.device))
        return _State(Chains(points, self.density.energy(latent), latent), self.transport.to_reference(points), None)

    def step(self, target: Target, state: _State, random: Random) -> tuple[_State, Info]:
        state, info, confirmed = self.transition(state, random)
        return state, info._replace(accepted=info.accepted & confirmed)

    def transition(self, state: _State, random: Random) -> tuple[_State, Info, torch.Tensor]:
        """With what became of HMC's own proposals, by which it is tuned, and whether the density confirmed each."""
        given = self.given(state)
        hmc = self.hmc if self.steady_force is None else _EXACT_FLOW
        before = state.moving or hmc.init(given, state.reference)
        moving, info = hmc.step(given, before, random)
        points, _ = self.transport.from_reference(moving.chains.points)
        held = given.latent._replace(energies=moving.chains.by_products)
        confirmed, held = self.density.confirm(state.chains.points, given.latent, points, held, random)
        if held.conjugate:
            moving = select(confirmed, moving, before)
            points = torch.where(confirmed, points, state.chains.points)
        latent = self.density.update(points, held, random)
        chains = Chains(points, self.density.energy(latent), latent)
        return _State(chains, moving.chains.points, moving if latent is held else None), info, confirmed

    def resume(self, target: Target, state: _State, chains: Chains) -> _State:
        return _State(chains, self.transport.to_reference(chains.points), moving=None)

    def given(self, state: _State) -> GivenLatent:
        latent = state.chains.by_products
        return GivenLatent(self.density, self.jacobian, self.transport, latent, self.watch, self.steady_force)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        """With the true force, and trajectories that cross the widest direction, beyond what chance would show."""
        widest = torch.linalg.eigvalsh(self.transport.to_reference(points).cov().view(len(points), -1))[-1].sqrt()
        by_chance = 1 + math.sqrt(len(points) / points.shape[1])
        duration = min(_QUARTER_TURN * max(float(widest) / by_chance, 1), _LONGEST_DURATION)
        hmc = replace(self.hmc, duration=duration)
        return replace(self, density=ExactDensity(self.density.posterior), hmc=hmc, steady_force=None)


def sample_by_hmc_within_gibbs(
    posterior: Posterior[LaplaceSurrogate], modes: Modes, effort: Effort, random: Random
) -> Sampled[LaplaceSurrogate]:
    """About the best mode. At the deadline or on Ctrl-C it gives the draws that it has, marked as stopped."""
    mode = modes.points[0]
    root = modes.laplace_approximation().roots[0]
    transport = ProfileMap.of(lambda points: refined_energy(posterior, points), mode, root)
    jacobian = ScoresJacobian(posterior, mode)
    trials, _ = transport.from_reference(_START_SD * random.normal(len(mode), _PROBES))
    starts = trials[:, without_strays(Chains(trials, refined_energy(posterior, trials), None), random)]
    posterior = without_bias(posterior, starts, _BIAS_BEFORE_A_RUN)
    with watching(effort.deadline, starts) as watch:
        while True:
            hmc = HMC(_FIRST_STEP_SIZE, _QUARTER_TURN)
            kernel = HMCWithinGibbs(ExactDensity(posterior), jacobian, transport, hmc, watch)
            try:
                draws = _warm_up_and_run(kernel, effort, random)
            except STOPS:
                kernel = replace(kernel, hmc=HMC.with_one_step(), watch=Watch(watch.points))
                draws = rough_draws(kernel, posterior, watch.points, effort.chains or SUPERCHAINS, random)
            probes = draws.snapshots.points[:, -_PROBES:]
            finer = without_bias(posterior, probes, _BIAS_AFTER_A_RUN) if draws.converged else posterior
            if finer.solver.tolerance == posterior.solver.tolerance:
                return Sampled(posterior, draws, fell_back=False)
            posterior = finer


def _warm_up_and_run(kernel: HMCWithinGibbs, effort: Effort, random: Random) -> Draws:
    posterior = kernel.density.posterior
    kernel, state = _warm_up(kernel, kernel.init(posterior, kernel.watch.points[:, :SUPERCHAINS]), random)
    kernel, state = _steady_if_it_serves(kernel, state, random)
    numbers = kernel.density.numbers_per_chain
    affordable = min(_NUMBERS_IN_ALL_CHAINS[random.device.type] // numbers, _MOST_CHAINS[random.device.type])
    chains = effort.chains or max(affordable // SUPERCHAINS, 1) * SUPERCHAINS
    fewest_snapshots, most_snapshots = _SNAPSHOTS
    schedule = Schedule(
        burn_in=_BURN_IN,
        draws=max((_POINTS if kernel.steady_force is None else _STEADY_POINTS) // chains, _FEWEST_DRAWS),
        extensions=effort.extensions,
        snapshots=min(max(_NUMBERS_IN_SNAPSHOTS // numbers, fewest_snapshots), most_snapshots),
    )
    return run(kernel, posterior, take(state, superchains(chains, random.device)), schedule, random, kernel.watch)


def _warm_up(kernel: HMCWithinGibbs, state: _State, random: Random) -> tuple[HMCWithinGibbs, _State]:
    """The step size is tuned by ever smaller changes, whose size falls each time that they turn round."""
    turns = 0
    last_excess = 0.0
    target = _TARGET_WITH_CONJUGATE if state.chains.by_products.conjugate else _TARGET_ACCEPTANCE
    for step in range(1, _MOST_WARM_UP_STEPS + 1):
        state, info, _ = kernel.transition(state, random)
        kernel.watch.note(f"warm-up step {step}", state.chains.points)
        excess = float(info.accepted.double().mean()) - target
        turns += excess * last_excess < 0
        last_excess = excess
        step_size = kernel.hmc.step_size * math.exp(_TUNING_GAIN * excess / math.sqrt(1 + turns))
        kernel = replace(kernel, hmc=replace(kernel.hmc, step_size=min(step_size, _LARGEST_STEP_SIZE)))
        if step >= _WARM_UP_STEPS and (turns > 1 or excess > 0):
            break
    return kernel, state


def _steady_if_it_serves(kernel: HMCWithinGibbs, state: _State, random: Random) -> tuple[HMCWithinGibbs, _State]:
    """The steady force is the chains' mean."""
    if state.chains.by_products.conjugate:  # to move those costs more than the true force does
        return kernel, state
    if not _has_normal_tails(kernel, state):
        return kernel, state
    force = kernel.hmc.init(kernel.given(state), state.reference).force.mean(1, keepdim=True)
    steady = replace(kernel, steady_force=force)
    state = state._replace(moving=None)
    infos = []
    for _ in range(_STEADY_TRIALS):
        state, info, _ = steady.transition(state, random)
        infos.append(info)
    if Info.join(infos).accepted.double().mean() < _LEAST_STEADY_ACCEPTANCE:
        return kernel, state._replace(moving=None)
    return replace(steady, density=replace(steady.density, z_update_share=_STEADY_Z_UPDATE_SHARE)), state


def _has_normal_tails(kernel: HMCWithinGibbs, state: _State) -> bool:
    """Under a steady force the chains seldom enter a heavy tail, and a high acceptance does not show that."""
    posterior = kernel.density.posterior
    sigma = posterior.likelihood.sigma(state.chains.points[posterior.layout.nuisance])
    return kernel.transport.is_affine and bool(sigma.log().std() < _WIDEST_LOG_SIGMA)
