"""Split Hamiltonian Monte Carlo (Shahbaba and others, 2014), for a target that is roughly N(0, I).

The integrator follows the N(0, I) part of the energy exactly, as a rotation in phase space, and kicks only with the
force that is left. So the step size is set by how far the target is from normal, and not by its dimension. All chains
share one step size and one duration.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch

from ..core.random import Random
from .base import Info, Kernel, Target
from .chains import Chains, map_tensors, select, take, without_strays
from .watch import Watch

_FIRST_STEP_SIZE = 0.3
_FIRST_DURATION = 2.0  # a little over a quarter turn, which would give an independent draw of N(0, I)
_DURATION_JITTER = (0.6, 1.4)  # so that no trajectory keeps returning to where it began
_MOST_STEPS = 64  # in one trajectory, to bound its cost
_SHORT_STEP_SHARE = 1 / 8  # of the chains. Short steps free a chain from a place where the common step is unstable.
_DIVERGENT_ENERGY_ERROR = 1000  # Stan's threshold

# After a run that did not converge, trajectories go further and more carefully.
_STEP_SIZE_FACTOR = 0.9
_DURATION_FACTOR = 1.4

_WARM_UP_STEPS = 60
_EARLY_SHORTENING = 0.75  # the most by which a chain's step is cut in the first half of the warm-up
_STEPS_BETWEEN_RESTARTS = 15

# Dual averaging, with the symbols of Hoffman and Gelman (2014).
_TARGET_ACCEPTANCE = 0.9  # δ. It is high, since one step size has to serve the chains in the tails too.
_GAIN = 10  # 1 / γ
_DELAY = 5  # t₀
_FORGETTING = 0.75  # κ
_LARGEST_STEP_SIZE = 1.5  # just under a quarter turn


class HMCState(NamedTuple):
    chains: Chains
    force: torch.Tensor  # [dimensions, chains]: minus the energy's gradient, less the force of N(0, I)


@dataclass(frozen=True)
class HMC(Kernel[HMCState]):
    """The kernel. Its target's energy must be differentiable by torch."""

    step_size: float = _FIRST_STEP_SIZE
    duration: float = _FIRST_DURATION

    @staticmethod
    def with_one_step() -> "HMC":
        """The cheapest that still moves the chains."""
        return HMC(duration=_FIRST_STEP_SIZE / max(_DURATION_JITTER))

    @property
    def name(self) -> str:
        return "Hamiltonian Monte Carlo"

    def init(self, target: Target, points: torch.Tensor) -> HMCState:
        return _state_at(target, points)

    def step(self, target: Target, state: HMCState, random: Random) -> tuple[HMCState, Info]:
        step_scale = (random.uniform(len(state.chains.energy)) / _SHORT_STEP_SHARE).clamp(max=1)
        proposed, log_ratio = self.propose(target, state, step_scale, random)
        accepted = random.accepts(log_ratio)
        return select(accepted, proposed, state), Info(accepted, divergent=log_ratio < -_DIVERGENT_ENERGY_ERROR)

    def resume(self, target: Target, state: HMCState, chains: Chains) -> HMCState:
        return _state_at(target, chains.points)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        step_size = self.step_size * _STEP_SIZE_FACTOR
        duration = min(self.duration * _DURATION_FACTOR, _MOST_STEPS * step_size)
        return replace(self, step_size=step_size, duration=duration)

    def propose(
        self, target: Target, state: HMCState, step_scale: torch.Tensor, random: Random
    ) -> tuple[HMCState, torch.Tensor]:
        """The end of a trajectory, and its log acceptance ratio. `step_scale`, [chains], shortens each one's steps."""
        duration = self.duration * random.host.uniform(*_DURATION_JITTER)
        steps = math.ceil(duration / self.step_size)
        step_size = step_scale * (duration / steps)
        momentum = random.normal(*state.chains.points.shape)
        end, end_momentum = integrate(target, state, momentum, step_size, min(steps, _MOST_STEPS))
        total_before = state.chains.energy + kinetic_energy(momentum)
        log_ratio = total_before - end.chains.energy - kinetic_energy(end_momentum)
        return end, log_ratio.nan_to_num(nan=-math.inf)


def kinetic_energy(momentum: torch.Tensor) -> torch.Tensor:
    return momentum.square().sum(0) / 2


def integrate(
    target: Target, state: HMCState, momentum: torch.Tensor, step_size: torch.Tensor, steps: int
) -> tuple[HMCState, torch.Tensor]:
    """The state and the momentum after steps of a half kick, a rotation and a half kick. `step_size` is [chains]."""
    half_step = (step_size / 2).tan()  # which is exact for a constant force, as of a target that is off centre
    cos = step_size.cos()
    sin = step_size.sin()
    for _ in range(steps):
        momentum = momentum.addcmul(half_step, state.force)
        points = (state.chains.points * cos).addcmul_(momentum, sin)
        momentum = (momentum * cos).addcmul_(state.chains.points, -sin)
        state = _state_at(target, points)
        momentum.addcmul_(half_step, state.force)
    return state, momentum


def _state_at(target: Target, points: torch.Tensor) -> HMCState:
    with torch.enable_grad():
        variable = points.detach().requires_grad_()
        chains = target.evaluate(variable)
        (gradient,) = torch.autograd.grad(chains.energy.sum(), variable)
    chains = map_tensors(torch.Tensor.detach, chains)
    return HMCState(chains, force=chains.points - gradient)


def warm_up(kernel: HMC, target: Target, points: torch.Tensor, random: Random, watch: Watch) -> tuple[HMC, HMCState]:
    """The kernel with its step size tuned by dual averaging, and the state that chains from these points reach."""
    target = watch.over(target)
    state = kernel.init(target, points)
    tuning = _DualAveraging.starting_at(kernel.step_size)
    for step in range(1, _WARM_UP_STEPS + 1):
        is_early = step <= _WARM_UP_STEPS // 2
        shortening = _EARLY_SHORTENING if is_early else 0.0
        step_scale = 1 - shortening * random.uniform(points.shape[1])
        proposed, log_ratio = kernel.propose(target, state, step_scale, random)
        state = select(random.accepts(log_ratio), proposed, state)
        watch.note(f"warm-up step {step} of {_WARM_UP_STEPS}", state.chains.points)

        tuning = tuning.updated(step, acceptance=float(log_ratio.clamp(max=0).exp().mean()))
        kernel = replace(kernel, step_size=tuning.step_size)
        if is_early and step % _STEPS_BETWEEN_RESTARTS == 0:
            state = take(state, without_strays(state.chains, random))
    return replace(kernel, step_size=math.exp(tuning.mean_log_step_size)), state


class _DualAveraging(NamedTuple):
    """Nesterov's search for the step size that gives the target acceptance."""

    first_step_size: float
    step_size: float  # the next to try
    mean_shortfall: float  # of the acceptance
    mean_log_step_size: float  # the answer so far

    @staticmethod
    def starting_at(step_size: float) -> "_DualAveraging":
        return _DualAveraging(step_size, step_size, mean_shortfall=0.0, mean_log_step_size=math.log(step_size))

    def updated(self, step: int, acceptance: float) -> "_DualAveraging":
        shortfall = self.mean_shortfall + (_TARGET_ACCEPTANCE - acceptance - self.mean_shortfall) / (step + _DELAY)
        step_size = min(self.first_step_size * math.exp(-_GAIN * math.sqrt(step) * shortfall), _LARGEST_STEP_SIZE)
        mean_log = self.mean_log_step_size + (math.log(step_size) - self.mean_log_step_size) * step**-_FORGETTING
        return self._replace(step_size=step_size, mean_shortfall=shortfall, mean_log_step_size=mean_log)
