"""Run the chains of any kernel until they agree.

The chains form superchains, each of which starts from one point. Nested R-hat judges whether they have forgotten their
starts, and the spread of their variances whether the tails have been seen often enough. A run that has not converged is
lengthened, after the kernel has had a chance to learn from it.
"""

import math
from typing import NamedTuple

import torch

from ..core.diagnostics import nested_r_hat, sd_error
from ..core.random import Random
from .base import Info, Kernel, Recording, State, Target
from .chains import Chains, concatenate
from .watch import STOPS, Watch

SUPERCHAINS = 32
HIGHEST_R_HAT = 1.01  # with 32 superchains, this is a Monte Carlo error of 0.025 sd
HIGHEST_SD_ERROR = 0.025  # relative

_FEWEST_DRAWS = 4  # of a run that is stopped. Split R-hat and the ESS need so many.
_STANDARD_ERRORS = 3  # by which a known sd may be wrong
_GROWTH = 1.35  # of the run's length at each extension: more overshoots the need, and less judges more often
_BURN_IN_DIVISOR = 3  # a third of each extension is added to the burn-in


class KnownSd(NamedTuple):
    """The target's sds by another method, [quantities]."""

    value: torch.Tensor
    error: torch.Tensor  # the standard error, as a share of the value

    def error_of(self, sd: torch.Tensor, monte_carlo_error: torch.Tensor) -> torch.Tensor:
        """The relative Monte Carlo error of the sds of some draws, kept in line with how far off they really are.

        So draws that have missed a far region have a large error, and draws that have met it as often as it deserves
        have a small one, however rarely that is.
        """
        excess = sd / self.value - 1
        doubt = _STANDARD_ERRORS * self.error
        most = (excess.abs() + doubt) / _STANDARD_ERRORS
        least = (-excess - doubt) / 2
        return monte_carlo_error.clamp(max=most).clamp(min=least)


class Schedule(NamedTuple):
    """The length of a run. One step of the kernel gives one draw."""

    burn_in: int
    draws: int
    extensions: int  # how often it may be lengthened
    known_sd: KnownSd | None = None
    snapshots: int = 1024  # points kept whole, roughly. Their by-products can be far larger than what is recorded.


class Draws(NamedTuple):
    """A run, without its burn-in."""

    values: torch.Tensor  # [quantities, chains, draws], as they were recorded
    r_hat: torch.Tensor  # [quantities]
    sd_error: torch.Tensor  # [quantities], the relative Monte Carlo error of each sd
    snapshots: Chains  # whole points from across the run, side by side
    kernel_name: str
    acceptance_rate: float
    divergences: int
    stopped: bool = False  # by the deadline or by Ctrl-C, before it had converged

    @property
    def chains_agree(self) -> bool:
        return bool((self.r_hat < HIGHEST_R_HAT).all())

    @property
    def converged(self) -> bool:
        return not self.stopped and self.chains_agree and bool((self.sd_error < HIGHEST_SD_ERROR).all())

    @property
    def monte_carlo_error(self) -> float:
        """Of a typical quantity's mean, in sds."""
        return math.sqrt((float(self.r_hat.median()) ** 2 - 1) / SUPERCHAINS)


def superchains(chains: int, device: torch.device) -> torch.Tensor:
    """[chains], each one's superchain. As an index into some starts, it gives each superchain one of its own."""
    return torch.arange(chains, device=device) // (chains // SUPERCHAINS)


def run(kernel: Kernel[State], target: Target, state: State, schedule: Schedule, random: Random, watch: Watch) -> Draws:
    """The first run that converges, or the last that the schedule allows. `state` must start as `superchains` says.

    If the run is stopped, it gives the draws that it has. With too few of them, it passes the stop on.
    """
    watched = watch.over(target)
    history = _History(schedule, kernel.name)
    verdict = ""
    try:
        for extension in range(schedule.extensions + 1):
            while history.steps < history.length:
                walk = kernel.walk(watched, state, history.length - history.steps, random)
                state = walk.state
                history.add(_recorded(target, walk.points), walk.info, state.chains)
                watch.note(f"draw {history.steps:,} of {history.length:,}{verdict}")
            draws = history.draws()
            if draws.converged or extension == schedule.extensions:
                break
            verdict = f", R-hat {draws.r_hat.max():.3f}"
            kernel = kernel.adapt(draws.snapshots.points, random)
            state = kernel.resume(watched, state, state.chains)
            history.extend()
    except STOPS:
        if history.steps < _FEWEST_DRAWS:
            raise
        return history.draws_so_far()
    return draws


def rough_draws(kernel: Kernel, target: Target, points: torch.Tensor, chains: int, random: Random) -> Draws:
    """For a sampler that was stopped before its run: the fewest steps from the best points that it had."""
    starts = points[:, torch.arange(chains, device=random.device) % points.shape[1]]
    schedule = Schedule(burn_in=0, draws=_FEWEST_DRAWS, extensions=0)
    return run(kernel, target, kernel.init(target, starts), schedule, random, Watch(starts))._replace(stopped=True)


def _recorded(target: Target, points: torch.Tensor) -> torch.Tensor:
    """[quantities, steps, chains], of points [dimensions, steps, chains]."""
    if isinstance(target, Recording):
        return target.record(points.flatten(1)).unflatten(1, points.shape[1:])
    return points


class _Stretch(NamedTuple):
    """What is kept of a walk."""

    end: int  # the number of steps by then
    recorded: torch.Tensor  # [quantities, steps, chains]
    info: Info


class _History:
    """What the steps of a run have given so far, and how far it is to go."""

    def __init__(self, schedule: Schedule, kernel_name: str) -> None:
        self.burn_in = schedule.burn_in
        self.length = schedule.burn_in + schedule.draws
        self._schedule = schedule
        self._kernel_name = kernel_name
        self._stretches: list[_Stretch] = []
        self._snapshots: dict[int, Chains] = {}  # by the number of steps taken
        self._latest: list[Chains] = []  # the chains after the last step, if any, which are always a snapshot

    @property
    def steps(self) -> int:
        return self._stretches[-1].end if self._stretches else 0

    def add(self, recorded: torch.Tensor, info: Info, chains: Chains) -> None:
        end = self.steps + recorded.shape[1]
        self._latest = [chains]
        self._stretches.append(_Stretch(end, recorded, info))
        spacing = max((self.length - self.burn_in) * len(chains.energy) // self._schedule.snapshots, 1)
        if max(self._snapshots, default=self.burn_in) + spacing <= end < self.length:
            self._snapshots[end] = chains

    def extend(self) -> None:
        added = math.ceil(_GROWTH * self.length) - self.length
        self.length += added
        self.burn_in += added // _BURN_IN_DIVISOR
        self._snapshots = {steps: chains for steps, chains in self._snapshots.items() if steps > self.burn_in}

    def draws_so_far(self) -> Draws:
        """Of a run that was stopped. It can have converged only if it is as long as a first run."""
        is_long_enough = self.steps - self.burn_in >= self._schedule.draws
        self.burn_in = min(self.burn_in, self.steps // _BURN_IN_DIVISOR, self.steps - _FEWEST_DRAWS)
        draws = self.draws()
        return draws._replace(stopped=not (is_long_enough and draws.converged))

    def draws(self) -> Draws:
        kept = [stretch for stretch in self._stretches if stretch.end > self.burn_in]
        count = self.steps - self.burn_in
        by_step = torch.cat([stretch.recorded for stretch in kept], 1)[:, -count:]
        values = by_step.mT.contiguous()
        info = Info.join([stretch.info for stretch in kept])
        accepted = info.accepted[-count:]

        by_quantity = values.movedim(0, -1)
        error = sd_error(by_quantity, SUPERCHAINS)
        if self._schedule.known_sd is not None:
            error = self._schedule.known_sd.error_of(values.flatten(1).std(1), error)
        return Draws(
            values=values,
            r_hat=nested_r_hat(by_quantity, SUPERCHAINS),
            sd_error=error,
            snapshots=concatenate([*self._snapshots.values(), *self._latest]),
            kernel_name=self._kernel_name,
            acceptance_rate=int(accepted.count_nonzero()) / accepted.numel(),
            divergences=int(info.divergent[-count:].count_nonzero()),
        )
