"""Ready-made ODEs. Each is an ordinary `f(t, x, theta)`, and most also name their states and parameters.

A fit passes `x` and `theta` as views whose last dimension is the outermost in memory. The slopes here are joined in
that order too, along the first dimension and then moved to the last, which spares the solver a copy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import torch

from ..core.checks import whole_number

RightHandSide: TypeAlias = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""f(t, x, theta): from one time, states [..., states] and parameters [..., parameters] to slopes [..., states]."""

_MOST_COMPETITORS = 19  # n species have n (n + 1) parameters, and a fit takes 500 unknowns with the initial states


@dataclass(frozen=True)
class NamedSystem:
    """A right-hand side that names its states and parameters. Its `help()` is the docstring of its function.

    Attributes:
        slope: The function.
        states: The names of the states, in order.
        parameters: The names of θ, in order.
        positive: Whether the states are abundances, whose default priors must keep them above zero.
    """

    slope: RightHandSide
    states: tuple[str, ...]
    parameters: tuple[str, ...]
    positive: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.slope.__doc__)

    def __call__(self, t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        return self.slope(t, x, theta)


def names_of_states(f: RightHandSide, count: int) -> tuple[str, ...]:
    """Those that f has, or else `x[0]` and so on."""
    return f.states if isinstance(f, NamedSystem) else tuple(f"x[{index}]" for index in range(count))


def has_positive_states(f: RightHandSide) -> bool:
    """Whether f is known to be a system of abundances."""
    return isinstance(f, NamedSystem) and f.positive


def competitive_lotka_volterra(species: int) -> NamedSystem:
    """The competitive Lotka-Volterra equations for this many species::

        dx_i/dt = r_i x_i (1 − (x_i + Σ_{j≠i} a_ij x_j) / eta_i)

    The states are the abundances `x1`, `x2`, and so on. θ holds the growth rates `r`, then the carrying capacities
    `eta`, and then the competition coefficients `a`, row by row without the diagonal.

    Args:
        species: The number of species, from 1 to 19. With one, this is logistic growth.

    Returns:
        The right-hand side `f(t, x, theta)`. Its `states` and `parameters` hold the names, in order.

    Example:
        >>> tt.competitive_lotka_volterra(2).parameters
        ('r1', 'r2', 'eta1', 'eta2', 'a12', 'a21')
    """
    species = whole_number("species", species, high=_MOST_COMPETITORS)
    numbers = range(1, species + 1)
    separator = "_" if species >= 10 else ""  # a111 could be a1_11 or a11_1
    rates = [f"r{i}" for i in numbers]
    capacities = [f"eta{i}" for i in numbers]
    coefficients = [f"a{i}{separator}{j}" for i in numbers for j in numbers if i != j]
    return NamedSystem(
        _competition,
        states=tuple(f"x{i}" for i in numbers),
        parameters=tuple(rates + capacities + coefficients),
        positive=True,
    )


def _competition(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """The competitive Lotka-Volterra equations for n species::

        dx_i/dt = r_i x_i (1 − (x_i + Σ_{j≠i} a_ij x_j) / eta_i)

    Args:
        t: The time, on which nothing depends.
        x: [..., n]: `x1`, `x2`, and so on.
        theta: [..., n (n + 1)]: `r1`, `r2`, ..., then `eta1`, `eta2`, ..., then `a12`, ..., `a21`, ..., row by row.

    Returns:
        The slopes, [..., n].
    """
    species = x.shape[-1]
    rate = theta[..., :species]
    capacity = theta[..., species : 2 * species]
    coefficients = theta[..., 2 * species :].unflatten(-1, (species, species - 1))
    row = torch.arange(species, device=x.device)
    by_species = x.movedim(-1, 0)
    crowding = x
    for column in range(species - 1):
        rival = torch.where(column < row, column, column + 1)  # the columns skip the diagonal
        crowding = torch.addcmul(crowding, coefficients[..., column], by_species[rival].movedim(0, -1))
    return rate * torch.addcdiv(x, x * crowding, capacity, value=-1)


def _predation(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """The Lotka-Volterra equations for predators and their prey::

        d prey/dt      = (alpha − beta predators) prey
        d predators/dt = (delta prey − gamma) predators

    Args:
        t: The time, on which nothing depends.
        x: [..., 2]: `prey`, `predators`.
        theta: [..., 4]: `alpha`, `beta`, `gamma`, `delta`.

    Returns:
        The slopes, [..., 2].

    Example:
        >>> tt.solve_ode(tt.predator_prey, [0, 1, 2], initial=[2, 1], theta=[1, 0.5, 1, 0.3]).shape
        torch.Size([3, 2])
    """
    prey, predators = x.unbind(-1)
    alpha, beta, gamma, delta = theta.unbind(-1)
    prey_slope = (alpha - beta * predators) * prey
    predator_slope = (delta * prey - gamma) * predators
    return torch.stack([prey_slope, predator_slope]).movedim(0, -1)


predator_prey = NamedSystem(
    _predation, states=("prey", "predators"), parameters=("alpha", "beta", "gamma", "delta"), positive=True
)


def _neuron(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """The FitzHugh-Nagumo equations for a neuron's voltage V and its recovery R::

        dV/dt = c (V − V³/3 + R)
        dR/dt = −(V − a + b R) / c

    Args:
        t: The time, on which nothing depends.
        x: [..., 2]: `V`, `R`.
        theta: [..., 3]: `a`, `b`, `c`.

    Returns:
        The slopes, [..., 2].

    Example:
        >>> tt.solve_ode(tt.fitzhugh_nagumo, [0, 1, 2], initial=[-1, 1], theta=[0.2, 0.2, 3]).shape
        torch.Size([3, 2])
    """
    voltage, recovery = x.unbind(-1)
    a, b, c = theta.unbind(-1)
    voltage_slope = c * (voltage - voltage**3 / 3 + recovery)
    recovery_slope = (a - voltage - b * recovery) / c
    return torch.stack([voltage_slope, recovery_slope]).movedim(0, -1)


fitzhugh_nagumo = NamedSystem(_neuron, states=("V", "R"), parameters=("a", "b", "c"), positive=False)


def constant_growth(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """A first state that stays put, and others that grow at constant rates::

        dx_0/dt = 0
        dx_k/dt = theta_(k−1)    for k = 1, 2, ...

    In a dynamic mixture this is multinomial logistic growth: θ is each later component's rate against the first.

    Args:
        t: The time, on which nothing depends.
        x: [..., states], for any number of states. The first is the reference.
        theta: [..., states − 1], the rates of the later states, in their order.

    Returns:
        The slopes, [..., states].

    Example:
        >>> [round(state, 6) for state in tt.solve_ode(tt.constant_growth, [0, 10], [0, -2], [0.5])[-1].tolist()]
        [0.0, 3.0]
    """
    reference_slope = torch.zeros_like(x[..., :1])
    return torch.cat([reference_slope.movedim(-1, 0), theta.movedim(-1, 0)]).movedim(0, -1)
