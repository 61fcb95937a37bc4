"""The classical fourth-order Runge-Kutta method (RK4) on a fixed grid, and the control of its step size.

All the paths of a batch share one grid, so one that blows up holds up no other. The error is estimated by Richardson's
method: solve again on a finer grid, and compare. That estimate assumes a smooth f, and it cannot see a brief event that
both grids step over.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
from torchdiffeq import odeint

from .dynamics import Dynamics
from .grids import Interpolation, grid_over

MOST_STEPS = 20_000  # an ODE that needs more is taken to be stiff, or to blow up

_ROUND_HALVES_UP = 0.01  # Python's `round` takes a half to the even neighbour
_FIRST_STEPS = 16  # of `solve_to_tolerance`
_ACCURATE_SHARE = 0.98  # of a batch's paths, so that a few wild draws do not cost a whole forecast


@dataclass(frozen=True)
class RK4:
    """A solver. It steps from node to node, and interpolates to the times. Both are sorted."""

    nodes: torch.Tensor
    times: torch.Tensor

    ORDER: ClassVar[int] = 4  # the error is in proportion to this power of the step

    @staticmethod
    def over(times: torch.Tensor, steps: int) -> "RK4":
        return RK4(grid_over(times, steps), times)

    @staticmethod
    def aligned_with(times: torch.Tensor, steps: int) -> "RK4":
        """With about this many steps. From one for each interval up, whole multiples put regular times on nodes."""
        intervals = len(times.unique()) - 1
        if steps >= intervals:
            steps = round(steps / intervals + _ROUND_HALVES_UP) * intervals
        return RK4.over(times, steps)

    @property
    def steps(self) -> int:
        return len(self.nodes) - 1

    @cached_property
    def to_times(self) -> Interpolation:
        return Interpolation(self.nodes, self.times)

    def first_part(self, share: float) -> "RK4":
        """The solver that stops after this share of the steps, and gives only the times that it has reached."""
        nodes = self.nodes[: math.ceil(share * self.steps) + 1]
        return RK4(nodes, self.times[self.times <= nodes[-1]])

    def solve(self, dynamics: Dynamics, initial: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """[times, states, series, chains], from initial states [states, series, chains] and θ [parameters, chains]."""
        return self.to_times(self.solve_on_nodes(dynamics, initial, theta))

    def solve_on_nodes(self, dynamics: Dynamics, initial: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """[nodes, states, series, chains]"""

        def slope(time: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
            return dynamics.slope(time, state, theta).contiguous()

        return odeint(slope, initial.contiguous(), self.nodes, method="rk4")


class Comparison(NamedTuple):
    """Something that depends on the paths, as two solvers give it. The errors are Richardson's estimates."""

    coarse_solver: RK4
    fine_solver: RK4
    coarse: torch.Tensor
    fine: torch.Tensor

    @property
    def coarse_error(self) -> torch.Tensor:
        return (self.fine - self.coarse) / (1 - self._error_ratio)

    @property
    def fine_error(self) -> torch.Tensor:
        return self.coarse_error * self._error_ratio

    @property
    def _error_ratio(self) -> float:
        return (self.coarse_solver.steps / self.fine_solver.steps) ** RK4.ORDER


def refinements(
    solver: RK4, finer: Callable[[RK4], RK4], compute: Callable[[RK4], torch.Tensor], most_steps: int = MOST_STEPS
) -> Iterator[Comparison]:
    """Ever finer solvers, each compared with the last, until the coarse one would have over `most_steps`.

    This is all the step control there is. The caller stops at the first comparison that meets its own standard.
    """
    coarse = compute(solver)
    while solver.steps <= most_steps:
        fine_solver = finer(solver)
        fine = compute(fine_solver)
        yield Comparison(solver, fine_solver, coarse, fine)
        solver = fine_solver
        coarse = fine


def solve_to_tolerance(
    dynamics: Dynamics, times: torch.Tensor, initial: torch.Tensor, theta: torch.Tensor, tolerance: float
) -> torch.Tensor:
    """As `RK4.solve`, halving the steps until nearly all paths are right to this share of each state's peak."""
    if times[-1] == times[0]:
        return initial.expand(len(times), *initial.shape)
    for paths in refinements(
        RK4.over(times, _FIRST_STEPS),
        finer=lambda solver: RK4.over(times, 2 * solver.steps),
        compute=lambda solver: solver.solve(dynamics, initial, theta),
    ):
        state_is_accurate = paths.fine_error.abs().amax(0) <= tolerance * paths.fine.abs().amax(0)
        chain_is_accurate = state_is_accurate.flatten(0, 1).all(0)
        if chain_is_accurate.double().mean() >= _ACCURATE_SHARE:
            return paths.fine
    raise ValueError(f"The solution blows up, or is too stiff for {MOST_STEPS:,} steps; ask for earlier times.")
