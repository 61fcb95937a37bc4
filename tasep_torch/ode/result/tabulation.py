"""Choose nodes from which paths can be interpolated, for a fit that is to do without its f.

Each interval is halved until the interpolant meets every draw's path at its middle. A brief pulse could lie between all
those places, so one draw is also solved on a dense grid, as a scout.
"""

import math
from typing import NamedTuple

import torch

from ...core.devices import like
from ..grids import Interpolation, grid_over
from ..solving.solver import Solver

FEWEST_INTERVALS = 32
_INTERVALS_BETWEEN_BREAKS = 5  # at first, which gives a quintic its six nodes

# The error that is allowed is the sum of three.
_SHARE_OF_SD = 0.02  # of the draws at that time, which is under the Monte Carlo error of a thousand
_SOLVERS_ERRORS = 30  # in one step, which no nodes can mend
_SHARE_OF_PEAK = 1e-12  # so that a decay is not followed for ever

_SCOUTED_INTERVALS = 4096
_SCOUTED_SHARE_OF_PEAK = 1e-3  # the scout has only to find a feature, and the middles then resolve it

_MOST_HALVINGS = 48
_NARROWEST = 1e-7  # of its own time: such an interval places a kink or a jump well enough

# As nodes are added, the draws are thinned to keep a file small. If that is not enough, intervals are left rough.
_NUMBERS_WANTED = 2**20
_MOST_NUMBERS = 2**24
_MOST_NODES = 2**13
_FEWEST_DRAWS = 125


class Table(NamedTuple):
    """A node is repeated where a path may break: first for the states before any dose, and then for those after it."""

    nodes: torch.Tensor  # [nodes]
    states: torch.Tensor  # [nodes, states, series, draws]
    is_rough: torch.Tensor  # [nodes], whether interpolation is poor in the interval that ends at each
    stride: int  # by which the draws were thinned


def tabulate(solver: Solver, initial: torch.Tensor, theta: torch.Tensor, intervals: int) -> Table:
    """Up to the solver's last time, for initial states [states, series, draws] and θ [parameters, draws]."""
    edges = solver.at(solver.schedule.stops[-1:]).schedule.stops  # the origin, the doses and switches, and the end
    breaks = edges[:-1]
    grid = _first_grid(solver.schedule.stops, edges, intervals)
    scout = _Scout.along(solver, initial, theta)
    numbers_per_state = initial[..., 0].numel()
    most_nodes = min(_MOST_NODES, _MOST_NUMBERS // (_FEWEST_DRAWS * numbers_per_state))

    for _ in range(_MOST_HALVINGS):
        stride = _stride(len(grid) * numbers_per_state, draws=theta.shape[1])
        middles = (grid[:-1] + grid[1:]) / 2
        solving = solver.at(torch.cat([grid, middles]))
        solved = solving.solve(initial[..., ::stride], theta[:, ::stride]).states
        nodes, states = _broken_at(breaks, grid, solved[: len(grid)], solving)

        is_rough = scout.finds_rough(nodes, states[..., 0])
        next_nodes = torch.searchsorted(nodes, middles)
        is_rough[next_nodes] |= _is_missed(nodes, states, middles, solved[len(grid) :], solver)
        is_rough[next_nodes] &= grid.diff() > _NARROWEST * grid[1:]
        is_halved = is_rough[next_nodes]
        if not is_halved.any() or len(grid) + is_halved.sum() > most_nodes:
            break
        grid = torch.cat([grid, middles[is_halved]]).unique()
    return Table(nodes, states, is_rough, stride)


def _first_grid(stops: torch.Tensor, edges: torch.Tensor, intervals: int) -> torch.Tensor:
    """Each piece between two edges gets as many intervals as `grid_over` would give it."""
    guide = grid_over(stops, intervals)
    if len(edges) == 2:
        return guide
    counts = torch.searchsorted(guide, edges).diff().clamp(min=_INTERVALS_BETWEEN_BREAKS)
    pieces = zip(edges[:-1].tolist(), edges[1:].tolist(), counts.tolist(), strict=True)
    insides = [torch.linspace(start, end, count + 1, **like(stops))[1:-1] for start, end, count in pieces]
    return torch.cat([edges, *insides]).unique()


def _stride(numbers_per_draw: int, draws: int) -> int:
    wanted = math.ceil(numbers_per_draw * draws / _NUMBERS_WANTED)
    return max(min(wanted, draws // _FEWEST_DRAWS), 1)


def _broken_at(
    breaks: torch.Tensor, grid: torch.Tensor, states: torch.Tensor, solver: Solver
) -> tuple[torch.Tensor, torch.Tensor]:
    """The nodes and their states, with each break repeated for the states after its dose."""
    is_break = torch.isin(grid, breaks)
    doses = solver.schedule.doses[torch.searchsorted(solver.schedule.stops, grid[is_break])]
    nodes, order = torch.cat([grid, grid[is_break]]).sort(stable=True)
    return nodes, torch.cat([states, states[is_break] + doses[..., None]])[order]


def _is_missed(
    nodes: torch.Tensor, states: torch.Tensor, times: torch.Tensor, solved: torch.Tensor, solver: Solver
) -> torch.Tensor:
    """[times]: where the interpolant misses any of the solved paths. One that has blown up is never missed."""
    errors = (Interpolation(nodes, times)(states) - solved).abs()
    finite = solved.nan_to_num(0)
    allowed = _SHARE_OF_SD * finite.std(-1, keepdim=True) + _SHARE_OF_PEAK * finite.abs().amax(0)
    # A state that crosses zero has the solver's error of its neighbours.
    sizes = torch.maximum(finite.abs(), states[torch.searchsorted(nodes, times)].abs())
    return (errors > allowed + _SOLVERS_ERRORS * solver.tolerance * sizes).flatten(1).any(1)


class _Scout(NamedTuple):
    """The first draw's path, at the data's times and densely between them."""

    times: torch.Tensor
    states: torch.Tensor  # [times, states, series]

    @staticmethod
    def along(solver: Solver, initial: torch.Tensor, theta: torch.Tensor) -> "_Scout":
        times = solver.schedule.stops
        if solver.obstacle is None:  # otherwise each stop is dear, and the user has named the switches
            times = torch.cat([times, grid_over(times, _SCOUTED_INTERVALS)]).unique()
        return _Scout(times, solver.at(times).solve(initial[..., :1], theta[:, :1]).states[..., 0])

    def finds_rough(self, nodes: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """[nodes], from the same draw's states at them, [nodes, states, series]."""
        errors = (Interpolation(nodes, self.times)(states) - self.states).abs()
        is_missed = (errors > _SCOUTED_SHARE_OF_PEAK * self.states.abs().amax(0)).flatten(1).any(1)
        is_rough = torch.zeros_like(nodes, dtype=torch.bool)
        is_rough[torch.searchsorted(nodes, self.times[is_missed])] = True
        return is_rough
