"""The whole paths of some of a fit's draws: solved where f is at hand, and otherwise interpolated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ..dynamics import Dynamics
from ..events import Dose
from ..grids import Interpolation, grid_over
from ..solving.solver import Solver
from ..systems import RightHandSide
from .tabulation import FEWEST_INTERVALS, tabulate

# A fit's tolerance serves the data, and paths are also asked for where there are none. So theirs is tighter.
_TIGHTENING = 100
_LOOSEST_TOLERANCE = 1e-6
_TIGHTEST_TOLERANCE = 1e-13  # which is close to rounding

# An f is the fit's own if, at a few nodes, most paths are within these shares of the draws' sd and of their own peaks.
_COMPARED_INTERVALS = 4
_SAME_BY_SD = 0.05
_SAME_BY_PEAK = 1e-4


@dataclass(frozen=True)
class Conditions:
    """All that a solve needs beside f and the draws, as plain values that a file can hold."""

    origin: float
    doses: Sequence[Sequence[tuple[float, int, float]]] = ()
    switches: Sequence[float] | None = None
    tolerance: float = _LOOSEST_TOLERANCE
    logarithms_matter: bool = False

    @staticmethod
    def of(solver: Solver) -> "Conditions":
        dynamics = solver.dynamics
        doses = [[(dose.time, dose.state, dose.amount) for dose in of_series] for of_series in dynamics.doses]
        tolerance = min(solver.tolerance, _LOOSEST_TOLERANCE)
        return Conditions(dynamics.origin, doses, dynamics.switches, tolerance, dynamics.logarithms_matter)

    def solver_of(self, f: RightHandSide, paths: "PathDraws") -> Solver:
        """It checks f, and traces it."""
        doses = [[Dose(*dose) for dose in of_series] for of_series in self.doses]
        dynamics = Dynamics(f, self.origin, doses, self.switches, logarithms_matter=self.logarithms_matter)
        state = paths.states[0, ..., 0]
        theta = paths.theta[:, 0]
        dynamics.check(state, theta)
        return Solver.of(dynamics, paths.nodes[-1:], state[:, 0], theta, self.tolerance)


class PathDraws(NamedTuple):
    """A few of the draws, with their paths from the origin to the end of the data, in the user's units."""

    nodes: torch.Tensor  # [nodes], counted from the origin
    states: torch.Tensor  # [nodes, states, series, draws]
    theta: torch.Tensor  # [parameters, draws]
    sigma: torch.Tensor  # [noises, draws]
    # [nodes], as in a `Table`. None if the nodes define the paths, as those of gradient matching do.
    is_rough: torch.Tensor | None = None
    solver: Solver | None = None  # the fit's own

    @staticmethod
    def solved(solver: Solver, initial: torch.Tensor, theta: torch.Tensor, sigma: torch.Tensor) -> "PathDraws":
        """With only a few nodes, since most fits are never saved."""
        tighter = replace(solver, tolerance=max(solver.tolerance / _TIGHTENING, _TIGHTEST_TOLERANCE))
        nodes = grid_over(solver.schedule.stops, _COMPARED_INTERVALS)
        return PathDraws(nodes, solve(tighter, nodes, initial, theta), theta, sigma, nodes > 0, tighter)

    def thinned(self, count: int) -> "PathDraws":
        """With at least this many draws, and under twice as many."""
        return self._every(max(self.theta.shape[1] // count, 1))

    def tabulated(self, intervals: int = FEWEST_INTERVALS) -> "PathDraws":
        """Without the solver, and with nodes enough to do without it. There may then be fewer draws."""
        if self.solver is None or not self.are_given_by(self.solver):
            return self._replace(solver=None)
        device = self.solver.times.device
        table = tabulate(self.solver, self.states[0].to(device), self.theta.to(device), intervals)
        kept = self._every(table.stride)
        states = table.states.to(self.states)
        states[-1] = kept.states[-1]  # so that a forecast is the same, to the last digit
        is_rough = table.is_rough.to(states.device)
        return kept._replace(nodes=table.nodes.to(states), states=states, is_rough=is_rough, solver=None)

    def are_given_by(self, solver: Solver) -> bool:
        """Whether its f is the one that was fitted. It may be another, or read a variable that has since changed."""
        if solver is self.solver and solver.obstacle is None:  # a trace holds the numbers themselves
            return True
        probes = self.nodes[:: len(self.nodes) // _COMPARED_INTERVALS].contiguous()
        solved = solve(solver, probes, self.states[0], self.theta).nan_to_num(0)
        stored = self.states[torch.searchsorted(self.nodes, probes)].nan_to_num(0)
        allowed = _SAME_BY_SD * stored.std(-1, keepdim=True) + _SAME_BY_PEAK * stored.abs().amax(0)
        share_alike = ((solved - stored).abs() <= allowed).double().mean(-1)
        return bool((share_alike > 0.5).all())

    def within(self, elapsed: torch.Tensor, solver: Solver | None = None) -> torch.Tensor:
        """[times, states, series, draws], up to the last node. `solver` serves only if its f is the fit's own."""
        elapsed = elapsed.clamp(max=self.nodes[-1])
        if self.is_rough is not None:
            for candidate in self.solver, solver:
                if candidate is not None and self.are_given_by(candidate):
                    return solve(candidate, elapsed, self.states[0], self.theta)
            next_node = torch.searchsorted(self.nodes, elapsed)
            if (self.is_rough[next_node] & (elapsed < self.nodes[next_node])).any():
                raise ValueError(
                    "The paths at these times are not stored, and no f at hand gives those that were fitted; "
                    "pass the ODE as f, with any variables that it reads as they were in the fit."
                )
        return Interpolation(self.nodes, elapsed)(self.states)

    def onward(self, start: float, times: torch.Tensor, solver: Solver) -> torch.Tensor:
        """[times, states, series, draws]. `start` is the time of the last node, and both are on the user's clock."""
        restarted = solver.restarted(start, (times - start).to(solver.times.device))
        return solve(restarted, times - start, self.states[-1], self.theta)

    def _every(self, stride: int) -> "PathDraws":
        return self._replace(
            states=self.states[..., ::stride], theta=self.theta[:, ::stride], sigma=self.sigma[:, ::stride]
        )


def solve(solver: Solver, elapsed: torch.Tensor, initial: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """[times, states, series, draws]. A solver stays on its device when a fit moves, as f's own tensors do."""
    device = solver.times.device
    with torch.no_grad():
        solution = solver.at(elapsed.to(device)).solve(initial.to(device), theta.to(device))
    return solution.states.to(initial.device)
