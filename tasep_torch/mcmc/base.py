"""What a target and a kernel are.

A kernel is an immutable record of tuning values, and its step is a pure function: it takes a state and returns the
next one, with an `Info` that says what happened. Whatever a kernel caches between steps travels in its state.
"""

import math
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import torch

from ..core.random import Random
from .chains import Chains


class Target(Protocol):
    """A density to sample."""

    def evaluate(self, points: torch.Tensor) -> Chains:
        """At points [dimensions, chains]. The energy is infinite where the density is zero or cannot be found."""

    def record(self, points: torch.Tensor) -> torch.Tensor:
        """[quantities, chains]: what is kept of these points, and judged for convergence."""
        return points


class Info(NamedTuple):
    """What became of a step's proposals. Both are [..., chains], with leading dimensions if there were several.

    A proposal is divergent if its energy is NaN or infinite, or if the integrator of HMC went unstable on the way.
    It is always rejected.
    """

    accepted: torch.Tensor
    divergent: torch.Tensor

    @staticmethod
    def stack(infos: list["Info"]) -> "Info":
        accepted = torch.stack([info.accepted for info in infos])
        divergent = torch.stack([info.divergent for info in infos])
        return Info(accepted, divergent)


class KernelState(Protocol):
    """The chains, beside whatever a kernel caches about them."""

    @property
    def chains(self) -> Chains: ...


State = TypeVar("State", bound=KernelState)


class Kernel(Protocol[State]):
    """A Markov transition."""

    @property
    def name(self) -> str:
        """The method's usual name."""

    def init(self, target: Target, points: torch.Tensor) -> State:
        """The state of chains that start at these points, [dimensions, chains]."""

    def step(self, target: Target, state: State, random: Random) -> tuple[State, Info]:
        """One transition of every chain, which leaves the target's distribution unchanged."""

    def resume(self, target: Target, state: State, chains: Chains) -> State:
        """The state at these chains, with its cache rebuilt. Needed once anything but `step` has moved or tuned."""

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        """A kernel that has learnt from these points of a run that did not converge."""


@dataclass(frozen=True)
class Thinned(Generic[State]):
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
        for _ in range(self.steps):
            state, info = self.inner.step(target, state, random)
            infos.append(info)
        return state, Info.stack(infos)

    def resume(self, target: Target, state: State, chains: Chains) -> State:
        return self.inner.resume(target, state, chains)

    def adapt(self, points: torch.Tensor, random: Random) -> Self:
        return replace(self, inner=self.inner.adapt(points, random))


def has_no_energy(chains: Chains) -> torch.Tensor:
    """[chains]: where the energy is NaN or infinite."""
    return ~(chains.energy < math.inf)


def infinite_unless_finite(energy: torch.Tensor) -> torch.Tensor:
    """The energy with NaN and −∞ turned to +∞, as a target must give it."""
    return energy.nan_to_num(nan=math.inf, posinf=math.inf, neginf=math.inf)
