"""What a target and a kernel are.

A kernel is an immutable record of tuning values, and its step is a pure function: it takes a state and returns the
next one, with an `Info` that says what happened. Whatever a kernel caches between steps travels in its state.
"""

import math
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import torch

from ..core.random import Random
from .chains import Chains, select


class Target(Protocol):
    """A density to sample."""

    def evaluate(self, points: torch.Tensor) -> Chains:
        """At points [dimensions, chains]. The energy is infinite where the density is zero or cannot be found."""


@runtime_checkable
class Recording(Protocol):
    """A target that keeps something other than its points."""

    def record(self, points: torch.Tensor) -> torch.Tensor:
        """[quantities, points]: what is kept of these points, and judged for convergence."""


class Info(NamedTuple):
    """What became of a step's proposals. Both are [..., chains], with leading dimensions if there were several.

    A proposal is divergent if its energy is NaN or infinite, or if the integrator of HMC went unstable on the way.
    It is always rejected.
    """

    accepted: torch.Tensor
    divergent: torch.Tensor

    @staticmethod
    def join(infos: list["Info"]) -> "Info":
        accepted = torch.cat([info.accepted for info in infos])
        divergent = torch.cat([info.divergent for info in infos])
        return Info(accepted, divergent)


class KernelState(Protocol):
    """The chains, beside whatever a kernel caches about them."""

    @property
    def chains(self) -> Chains: ...


State = TypeVar("State", bound=KernelState)


@dataclass(frozen=True)
class Walk(Generic[State]):
    """Some steps in a row."""

    state: State  # after the last
    points: torch.Tensor  # [dimensions, steps, chains]
    info: Info  # [steps, ..., chains]


class Kernel(Protocol[State]):
    """A Markov transition."""

    @property
    def name(self) -> str:
        """The method's usual name."""

    def init(self, target: Target, points: torch.Tensor) -> State:
        """The state of chains that start at these points, [dimensions, chains]."""

    def step(self, target: Target, state: State, random: Random) -> tuple[State, Info]:
        """One transition of every chain, which leaves the target's distribution unchanged."""

    def walk(self, target: Target, state: State, most_steps: int, random: Random) -> Walk[State]:
        """As many steps as the kernel can take at once, up to a limit. For most that is one."""
        state, info = self.step(target, state, random)
        return Walk(state, state.chains.points[:, None], Info(info.accepted[None], info.divergent[None]))

    def resume(self, target: Target, state: State, chains: Chains) -> State:
        """The state at these chains, with its cache rebuilt. Needed once anything but `step` has moved or tuned."""

    def keep_or_undo(self, target: Target, is_kept: torch.Tensor, after: State, before: State) -> State:
        """The state after some steps, but with the chains that are not kept put back where they were before."""
        return self.resume(target, after, select(is_kept, after.chains, before.chains))

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        """A kernel that has learnt from these points of a run that did not converge."""


@dataclass(frozen=True)
class Thinned(Kernel[State]):
    """Several steps of another kernel, taken as one."""

    inner: Kernel[State]
    steps: int

    @property
    def name(self) -> str:
        return self.inner.name

    def init(self, target: Target, points: torch.Tensor) -> State:
        return self.inner.init(target, points)

    def step(self, target: Target, state: State, random: Random) -> tuple[State, Info]:
        infos = []
        steps_left = self.steps
        while steps_left:
            walk = self.inner.walk(target, state, steps_left, random)
            state = walk.state
            infos.append(walk.info)
            steps_left -= walk.points.shape[1]
        return state, Info.join(infos)

    def resume(self, target: Target, state: State, chains: Chains) -> State:
        return self.inner.resume(target, state, chains)

    def keep_or_undo(self, target: Target, is_kept: torch.Tensor, after: State, before: State) -> State:
        return self.inner.keep_or_undo(target, is_kept, after, before)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        return replace(self, inner=self.inner.adapt(points, random))


def has_no_energy(energy: torch.Tensor) -> torch.Tensor:
    """Where it is NaN or infinite."""
    return ~(energy < math.inf)


def infinite_unless_finite(energy: torch.Tensor) -> torch.Tensor:
    """The energy with NaN and −∞ turned to +∞, as a target must give it."""
    return energy.nan_to_num(nan=math.inf, posinf=math.inf, neginf=math.inf)
