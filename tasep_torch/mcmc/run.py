"""Run the chains of any kernel until they agree.

The chains form superchains, each of which starts from one point, and nested R-hat judges whether they have forgotten
their starts. A run that has not converged is lengthened, after the kernel has had a chance to learn from it.
"""

import math
from typing import NamedTuple

import torch

from ..core.diagnostics import nested_r_hat
from ..core.progress import progress
from ..core.random import Random
from .base import Info, Kernel, State, Target
from .chains import Chains, concatenate

SUPERCHAINS = 32
HIGHEST_R_HAT = 1.01  # with 32 superchains, this is a Monte Carlo error of 0.025 sd

_GROWTH = 1.35  # of the run's length at each extension: more overshoots the need, and less judges more often
_BURN_IN_DIVISOR = 3  # an extended run drops its first third
_SNAPSHOTS = 1024  # points kept whole, roughly. Their by-products can be far larger than what is recorded.


class Schedule(NamedTuple):
    """The length of a run. One step of the kernel gives one draw."""

    burn_in: int
    draws: int
    extensions: int  # how often it may be lengthened


class Draws(NamedTuple):
    """A run, without its burn-in."""

    values: torch.Tensor  # [quantities, chains, draws], as the target records them
    r_hat: torch.Tensor  # [quantities]
    snapshots: Chains  # whole points from across the run, side by side
    kernel_name: str
    acceptance_rate: float
    divergences: int
    stopped: bool = False  # by the deadline or by Ctrl-C, before it had converged

    @property
    def converged(self) -> bool:
        return bool((self.r_hat < HIGHEST_R_HAT).all())


def superchains(chains: int, device: torch.device) -> torch.Tensor:
    """[chains], each one's superchain. As an index into some starts, it gives each superchain one of its own."""
    return torch.arange(chains, device=device) // (chains // SUPERCHAINS)


def run(kernel: Kernel[State], target: Target, state: State, schedule: Schedule, random: Random) -> Draws:
    """The first run that converges, or the last that the schedule allows. `state` must start as `superchains` says."""
    history = _History(schedule)
    with progress("sampling, runs") as bar:
        for extension in range(schedule.extensions + 1):
            while not history.is_full():
                state, info = kernel.step(target, state, random)
                history.add(state.chains, target.record(state.chains.points), info)
            draws = history.draws(kernel.name)
            bar.set_postfix_str(f"R-hat {draws.r_hat.max():.3f}", refresh=False)
            bar.update()
            if draws.converged or extension == schedule.extensions:
                break
            kernel = kernel.adapt(draws.snapshots.points, random)
            state = kernel.resume(target, state, state.chains)
            history.extend()
    return draws


class _History:
    """What the steps of a run have given so far, and how far it is to go."""

    def __init__(self, schedule: Schedule) -> None:
        self.burn_in = schedule.burn_in
        self.length = schedule.burn_in + schedule.draws
        self.recorded: list[torch.Tensor] = []
        self.infos: list[Info] = []
        self.snapshots: dict[int, Chains] = {}  # by the number of steps taken

    def is_full(self) -> bool:
        return len(self.recorded) == self.length

    def add(self, chains: Chains, recorded: torch.Tensor, info: Info) -> None:
        self.recorded.append(recorded)
        self.infos.append(info)
        steps = len(self.recorded)
        spacing = max((self.length - self.burn_in) * len(chains.energy) // _SNAPSHOTS, 1)
        if steps > self.burn_in and (self.length - steps) % spacing == 0:
            self.snapshots[steps] = chains

    def extend(self) -> None:
        self.length = math.ceil(_GROWTH * self.length)
        self.burn_in = max(self.burn_in, self.length // _BURN_IN_DIVISOR)
        self.snapshots = {steps: chains for steps, chains in self.snapshots.items() if steps > self.burn_in}

    def draws(self, kernel_name: str) -> Draws:
        values = torch.stack(self.recorded[self.burn_in :], -1)
        info = Info.stack(self.infos[self.burn_in :])
        return Draws(
            values=values,
            r_hat=nested_r_hat(values.movedim(0, -1), SUPERCHAINS),
            snapshots=concatenate(list(self.snapshots.values())),
            kernel_name=kernel_name,
            acceptance_rate=int(info.accepted.count_nonzero()) / info.accepted.numel(),
            divergences=int(info.divergent.count_nonzero()),
        )
