"""The user's right-hand side f, checked, and evaluated for many chains at once.

Inside the package a state is [states, series, chains] and θ is [parameters, chains]. The user's function gets views
with the states and parameters last, so that each `x[..., i]` is contiguous. Times count from the origin, so that a
clock such as epoch seconds loses no precision.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from ..core.checks import Data, number
from .events import Dose, DosesLike, read_doses, read_switches
from .systems import NamedSystem, RightHandSide

CALL_ERRORS = (IndexError, RuntimeError, ValueError, TypeError)  # by which a user's function refuses a shape

_ROUNDING = 1e-13  # the relative difference up to which two ways to find the same slopes agree

SlopesAlong = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""From paths, [states, nodes, series, chains], and θ to the slopes at each node, in the shape of the paths."""

InitialFunction = Callable[[torch.Tensor], torch.Tensor]
"""From θ, [..., parameters], to one initial state, [...]."""


@dataclass(frozen=True)
class Dynamics:
    """An ODE system: f, and the user's time at which it starts and the package's clock reads zero."""

    f: RightHandSide
    origin: float
    doses: Sequence[Sequence[Dose]] = ()  # for each series, or one list for them all
    switches: Sequence[float] | None = None  # times at which the user says that f jumps, on the user's clock
    initial_functions: Mapping[int, InitialFunction] = field(default_factory=dict)  # by the state that each gives
    logarithms_matter: bool = False  # whether a state must keep its relative accuracy, however small it is

    @staticmethod
    def starting_at(f: RightHandSide, times: torch.Tensor, start_time: float | None = None) -> "Dynamics":
        """The system that starts then, or else at the earliest of the user's times."""
        if not callable(f):
            raise TypeError(f"f is a {type(f).__name__}; pass a function f(t, x, theta).")
        earliest = float(times.min())
        if start_time is None:
            return Dynamics(f, origin=earliest)
        origin = number("start_time", start_time, -math.inf, math.inf)
        if not -math.inf < origin <= earliest:
            raise ValueError(f"start_time is {origin}; pass a time no later than the first, which is {earliest}.")
        return Dynamics(f, origin)

    def with_events(
        self, doses: DosesLike | None, switches: Data | None, state_names: Sequence[str], series: int
    ) -> "Dynamics":
        return replace(
            self, doses=read_doses(doses, self.origin, state_names, series), switches=read_switches(switches)
        )

    def completed(self, initial: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """The initial states, with those that are functions of θ filled in."""
        if not self.initial_functions:
            return initial
        initial = initial.clone()
        for state, function in self.initial_functions.items():
            initial[state] = function(theta.T).flatten()
        return initial

    def slope(self, time: torch.Tensor, state: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """dx/dt, in the shape of the state."""
        x = state.movedim(0, -1)
        parameters = theta.movedim(0, -1).expand(*x.shape[:-1], -1)
        return self.f(time + self.origin, x, parameters).movedim(-1, 0)

    def check(self, state: torch.Tensor, theta: torch.Tensor) -> None:
        """Refuse an f that does not take this state, [states, series], and this θ, [parameters]."""
        if isinstance(self.f, NamedSystem):
            _require_count("states", self.f.states, "the data have", len(state))
            _require_count("parameters", self.f.parameters, "prior has", len(theta))
        self._try(state[:, 0], theta)

    def takes(self, state: torch.Tensor, theta: torch.Tensor) -> bool:
        """Whether f gives slopes for this state, [states], and this θ, [parameters]."""
        try:
            self._try(state, theta)
        except ValueError:
            return False
        return True

    def _try(self, state: torch.Tensor, theta: torch.Tensor) -> None:
        # Leading sizes that match neither the states nor the parameters, so that a wrong axis cannot broadcast.
        size = len(state) + len(theta) + 1
        x = state.expand(size, size + 1, -1).clone()
        advice = (
            f"Given x of shape [..., {len(state)}] and theta of shape [..., {len(theta)}], it must return the shape of "
            "x. Index the last dimension, as in x[..., 0], join with torch.stack([...], -1), and check that prior has "
            "one entry for each parameter."
        )
        try:
            slope = self.f(state.new_tensor(self.origin), x, theta.expand(size, size + 1, -1).clone())
        except CALL_ERRORS as error:
            raise ValueError(f"f failed with '{error}'. {advice}") from error
        if not isinstance(slope, torch.Tensor) or slope.shape != x.shape:
            raise ValueError(f"f returned {description_of(slope)} for x of shape {list(x.shape)}. {advice}")

    def along(self, nodes: torch.Tensor, state: torch.Tensor, theta: torch.Tensor) -> SlopesAlong:
        """The quickest way to find slopes at all these nodes that f allows, as tried on an example state and θ."""

        def node_by_node(path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
            slopes = [self.slope(time, state, theta) for time, state in zip(nodes, path.unbind(1), strict=True)]
            return torch.stack(slopes, 1)

        def ignoring_time(path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
            return self.slope(nodes[0], path.flatten(1, 2), theta).reshape(path.shape)

        def vectorised(path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
            return torch.vmap(self.slope, in_dims=(0, 1, None), out_dims=1)(nodes, path, theta)

        path = state[:, None].expand(-1, len(nodes), -1, -1).contiguous()
        if torch.allclose(node_by_node(path, theta), ignoring_time(path, theta), rtol=_ROUNDING, atol=0):
            return ignoring_time
        try:
            vectorised(path, theta)
        except RuntimeError:  # f branches on the time
            return node_by_node
        return vectorised


def description_of(result: object) -> str:
    """Of what a user's function returned, for a message."""
    return f"shape {list(result.shape)}" if isinstance(result, torch.Tensor) else f"a {type(result).__name__}"


def _require_count(kind: str, names: tuple[str, ...], source: str, count: int) -> None:
    if len(names) != count:
        raise ValueError(f"f has {len(names)} {kind}, but {source} {count}; pass one for each of {names}.")
