"""Ready-made ODEs. Each is an ordinary `f(t, x, theta)` that also names its states and parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from ..core.checks import whole_number

RightHandSide = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class NamedSystem:
    slope: RightHandSide
    states: tuple[str, ...]
    parameters: tuple[str, ...]
    positive: bool

    def __call__(self, t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        return self.slope(t, x, theta)


def has_positive_states(f: RightHandSide) -> bool:
    """Whether f is known to be a system of abundances."""
    return isinstance(f, NamedSystem) and f.positive


def competitive_lotka_volterra(species: int) -> NamedSystem:
    """dx_i/dt = r_i x_i (1 − (x_i + Σ_{j≠i} a_ij x_j) / η_i), with θ = (r, η, a row by row without its diagonal)."""
    numbers = range(1, whole_number("species", species, high=19) + 1)
    rivals = [f"a{i}{'_' * (species > 9)}{j}" for i in numbers for j in numbers if i != j]
    parameters = (*(f"r{i}" for i in numbers), *(f"eta{i}" for i in numbers), *rivals)
    return NamedSystem(_competition, tuple(f"x{i}" for i in numbers), parameters, positive=True)


def _competition(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    species = x.shape[-1]
    rate, capacity = theta[..., :species], theta[..., species : 2 * species]
    rivalry = theta[..., 2 * species :].unflatten(-1, (species, species - 1))
    crowding = x
    for j in range(species - 1):
        # Species up to j have j + 1 as their next rival, and the later ones have j.
        later = torch.arange(species, device=x.device) > j
        crowding = torch.addcmul(crowding, rivalry[..., j], x.movedim(-1, 0)[j + 1 - later.long()].movedim(0, -1))
    return rate * torch.addcdiv(x, x * crowding, capacity, value=-1)


def _predation(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    (prey, predators), (alpha, beta, gamma, delta) = x.unbind(-1), theta.unbind(-1)
    return torch.stack([(alpha - beta * predators) * prey, (delta * prey - gamma) * predators]).movedim(0, -1)


def _neuron(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    (voltage, recovery), (a, b, c) = x.unbind(-1), theta.unbind(-1)
    return torch.stack([c * (voltage - voltage**3 / 3 + recovery), (a - voltage - b * recovery) / c]).movedim(0, -1)


predator_prey = NamedSystem(_predation, ("prey", "predators"), ("alpha", "beta", "gamma", "delta"), positive=True)
"""d prey/dt = (α − β predators) prey, and d predators/dt = (δ prey − γ) predators."""

fitzhugh_nagumo = NamedSystem(_neuron, ("V", "R"), ("a", "b", "c"), positive=False)
"""dV/dt = c (V − V³/3 + R), and dR/dt = −(V − a + b R) / c."""


def constant_growth(t: torch.Tensor, x: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """dx/dt = (0, θ). Under a softmax, θ is each later component's rate of growth against the first."""
    return torch.cat([torch.zeros_like(x[..., :1]).movedim(-1, 0), theta.movedim(-1, 0)]).movedim(0, -1)
