"""Many starts descend the tempered energy at once, by Levenberg-Marquardt steps.

A long oscillation has many false modes, and a short stretch of it has none. So a start is first fitted to the early
data, and then to ever more of them, up to each *horizon* in turn. But the early data can also mislead, so the starts
take turns to join at each horizon, and some see only the whole.

Points here are θ and the initial states alone, [starts, their coordinates].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic, minimise
from ..solving.solver import MOST_STEPS
from .posterior import Posterior
from .tempering import TemperedFit

_FEWEST_TIMES = 4  # up to the first horizon

# The descent only has to come near a mode, so it is loose, to be cheap.
_HORIZON_ITERATIONS = 4
_HORIZON_TOLERANCE = 1.0  # nats
_ITERATIONS = 30
_TOLERANCE = 0.1  # nats
_MARGIN = 20  # nats above the best, beyond which a start need not reach the bottom of its basin

# In widths of the prior.
_SPREAD_SD = 1.3  # over 1, since a mode in the prior's tail can still matter
_NARROWEST_SCREENED_SD = 0.3  # many coordinates at once are seldom right if each is drawn widely
_DRAWS_PER_SCREENED_START = 16

_MOST_UNSOLVED = 0.25  # of the starts, beyond which the solver is allowed more steps
_MORE_STEPS = 5  # the factor


class Plan(NamedTuple):
    """How thorough a descent is."""

    growth: float  # from one horizon to the next
    most_steps: int  # of a path. Few need many, and most of those are far from the data.


QUICK = Plan(growth=2.5, most_steps=2000)


class Landscape(NamedTuple):
    """What a descent works on. The early data leave the noise open, so there it is held no lower than its median."""

    early: TemperedFit
    whole: TemperedFit
    horizons: list[int]  # counts of times, short of them all

    @staticmethod
    def of(posterior: Posterior, nuisance: torch.Tensor, plan: Plan) -> "Landscape":
        hurried = posterior.with_most_steps(plan.most_steps)
        early_nuisance = nuisance.clone()
        early_nuisance[: posterior.likelihood.noise.size].clamp_(min=0)
        whole = TemperedFit(hurried, nuisance)
        early = whole if torch.equal(early_nuisance, nuisance) else TemperedFit(hurried, early_nuisance)
        return Landscape(early, whole, _horizons(posterior.likelihood.times, plan.growth))

    @property
    def stages(self) -> int:
        return len(self.horizons) + 1

    def draw_starts(self, guesses: torch.Tensor, random: Random) -> torch.Tensor:
        """The guesses, with their NaNs drawn from the prior.

        Half are spread evenly over it, to find every mode. Each of the rest is the best of many draws, to find the
        best mode sooner.
        """
        if not guesses.isnan().any():
            return guesses
        is_screened = torch.arange(len(guesses), device=guesses.device) // self.stages % 2 == 1
        starts = torch.empty_like(guesses)
        starts[~is_screened] = _spread(guesses[~is_screened], random)
        if is_screened.any():
            starts[is_screened] = self._screened(guesses[is_screened], random)
        return starts

    def at_every_stage(self, points: torch.Tensor) -> torch.Tensor:
        """Copies of the points, laid out so that each joins at every horizon, and at the whole."""
        return points.repeat_interleave(self.stages, 0)

    def through_horizons(self, starts: torch.Tensor, goes_on: Callable[[], bool], in_turn: bool = True) -> torch.Tensor:
        """Where each start is after the last horizon. Unless they join `in_turn`, all join at the first."""
        points = starts.clone()
        first_stage = in_turn * torch.arange(len(points), device=points.device) % self.stages
        for stage, horizon in enumerate(self.horizons):
            if goes_on():
                has_joined = first_stage <= stage
                expand = self.early.until(horizon).expand
                points[has_joined], _ = minimise(
                    expand, points[has_joined], _HORIZON_ITERATIONS, _HORIZON_TOLERANCE, goes_on=goes_on
                )
        return points

    def to_modes(self, points: torch.Tensor, goes_on: Callable[[], bool]) -> tuple[torch.Tensor, Quadratic]:
        """Where each point ends when all the data are fitted, and the expansion there."""
        return minimise(self.whole.expand, points, _ITERATIONS, _TOLERANCE, margin=_MARGIN, goes_on=goes_on)

    def along_ridges(self, points: torch.Tensor, goes_on: Callable[[], bool]) -> tuple[torch.Tensor, Quadratic]:
        """The same with more care, for a few points that are near modes."""
        return minimise(self.whole.expand, points, _ITERATIONS, margin=_MARGIN, follows_bends=True, goes_on=goes_on)

    def _screened(self, guesses: torch.Tensor, random: Random) -> torch.Tensor:
        count, size = guesses.shape
        sds = torch.linspace(_NARROWEST_SCREENED_SD, _SPREAD_SD, count, **like(guesses))
        draws = sds[:, None, None] * random.normal(count, _DRAWS_PER_SCREENED_START, size)
        options = torch.where(guesses.isnan()[:, None], draws, guesses[:, None])
        best = self.whole.energy(options.flatten(0, 1)).view(count, -1).argmin(1)
        return options.take_along_dim(best[:, None, None], 1)[:, 0]


def with_enough_steps(plan: Plan, posterior: Posterior, points: torch.Tensor) -> Plan:
    """The plan, with steps that solve most of these points, [coordinates, points], or as many as more steps would."""
    if not points.numel():
        return plan
    initial, theta = posterior.unpack(points)
    fewest_unsolved = math.inf
    most_steps = plan.most_steps
    while fewest_unsolved > _MOST_UNSOLVED * points.shape[1] and most_steps <= MOST_STEPS:
        unsolved = int(posterior.with_most_steps(most_steps).solver.solve(initial, theta).is_unsolved.any(0).sum())
        if unsolved < fewest_unsolved:
            fewest_unsolved = unsolved
            plan = plan._replace(most_steps=most_steps)
        most_steps *= _MORE_STEPS
    return plan


def rows_up_to_each_time(times: torch.Tensor) -> list[int]:
    """For each distinct one of these sorted times, so that a horizon keeps replicates together."""
    _, replicates = times.unique_consecutive(return_counts=True)
    return replicates.cumsum(0).tolist()


def _horizons(times: torch.Tensor, growth: float) -> list[int]:
    rows = rows_up_to_each_time(times)
    count = math.floor(math.log(len(rows) / _FEWEST_TIMES, growth))
    distinct_times = {round(len(rows) / growth**power) for power in range(1, count + 1)}
    return [rows[number - 1] for number in sorted(distinct_times)]


def _spread(guesses: torch.Tensor, random: Random) -> torch.Tensor:
    """A Latin hypercube: each coordinate has one start in each of as many equally likely intervals."""
    intervals = random.uniform(*guesses.shape).argsort(0).double()
    draws = _SPREAD_SD * torch.special.ndtri((intervals + 0.5) / len(guesses))
    return torch.where(guesses.isnan(), draws, guesses)
