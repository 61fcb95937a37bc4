"""A user's right-hand side, evaluated and solved for many chains at once.

Inside the package a state is [states, series, chains] and θ is [parameters, chains]. The user's function gets views
with states and parameters last, so that each `x[..., i]` is contiguous. Times count from the first one, `origin`.
"""

from collections.abc import Callable

import torch
from torchdiffeq import odeint

from .grids import Interpolation, grid_over
from .systems import NamedSystem, RightHandSide

MOST_STEPS = 20_000


class Dynamics:
    def __init__(self, f: RightHandSide, origin: float) -> None:
        if not callable(f):
            raise TypeError(f"f is a {type(f).__name__}; pass a function f(t, x, theta).")
        self.f, self.origin = f, origin

    def slope(self, time: torch.Tensor, state: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        x = state.movedim(0, -1)
        return self.f(time + self.origin, x, theta.movedim(0, -1).expand(*x.shape[:-1], -1)).movedim(-1, 0)

    def check(self, state: torch.Tensor, theta: torch.Tensor) -> None:
        """Refuse an `f` that does not take this state, [states, series], and this θ, [parameters]."""
        states, parameters = len(state), len(theta)
        for kind, size, source in ("states", states, "the data have"), ("parameters", parameters, "prior has"):
            if isinstance(self.f, NamedSystem) and len(names := getattr(self.f, kind)) != size:
                raise ValueError(f"f has {len(names)} {kind}, but {source} {size}; pass one for each of {names}.")
        # Leading sizes that match neither the states nor the parameters, so that a wrong axis cannot broadcast.
        size = states + parameters + 1
        x = state[:, 0].expand(size, size + 1, -1).clone()
        time, theta = state.new_tensor(self.origin), theta.expand(size, size + 1, -1).clone()
        advice = (
            f"Given x of shape [..., {states}] and theta of shape [..., {parameters}], it must return the shape of x. "
            "Index the last dimension, as in x[..., 0], join with torch.stack([...], -1), and check that prior has "
            "one entry for each parameter and the data one column for each state."
        )
        try:
            slope = self.f(time, x, theta)
        except (IndexError, RuntimeError, ValueError, TypeError) as error:
            raise ValueError(f"f failed with '{error}'. {advice}") from error
        if not isinstance(slope, torch.Tensor) or slope.shape != x.shape:
            got = f"shape {list(slope.shape)}" if isinstance(slope, torch.Tensor) else f"a {type(slope).__name__}"
            raise ValueError(f"f returned {got} for x of shape {list(x.shape)}. {advice}")

    def solve(self, nodes: torch.Tensor, initial: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """[nodes, states, series, chains]. The steps are fixed, so a path that blows up holds up no other."""
        return odeint(lambda t, x: self.slope(t, x, theta).contiguous(), initial.contiguous(), nodes, method="rk4")

    def solve_closely(
        self, times: torch.Tensor, initial: torch.Tensor, theta: torch.Tensor, tolerance: float
    ) -> torch.Tensor:
        """At sorted times, halving the steps until nearly all paths are right to a relative tolerance."""
        if times[-1] == times[0]:
            return initial.expand(len(times), *initial.shape)
        steps, last = 16, None
        while steps <= 2 * MOST_STEPS:
            nodes = grid_over(times, steps)
            path = Interpolation(nodes, times)(self.solve(nodes, initial, theta))
            if last is not None:
                error = (path - last).abs().amax(0) <= 15 * tolerance * path.abs().amax(0)
                if error.flatten(0, 1).all(0).double().mean() >= 0.98:
                    return path
            steps, last = 2 * steps, path
        raise ValueError(f"The solution blows up, or is too stiff for {MOST_STEPS:,} steps; ask for earlier times.")

    def along(self, nodes: torch.Tensor, state: torch.Tensor, theta: torch.Tensor) -> Callable[..., torch.Tensor]:
        """A function from paths, [states, nodes, series, chains], and θ to the slopes. The arguments are an example."""

        def in_turn(path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
            return torch.stack([self.slope(*each, theta) for each in zip(nodes, path.unbind(1), strict=True)], 1)

        def at_once(path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
            return self.slope(nodes[0], path.flatten(1, 2), theta).reshape(path.shape)

        def mapped(path: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
            return torch.vmap(self.slope, (0, 1, None), 1)(nodes, path, theta)

        path = state[:, None].expand(-1, len(nodes), -1, -1).contiguous()
        if torch.allclose(in_turn(path, theta), at_once(path, theta), rtol=1e-13, atol=0):
            return at_once
        try:
            mapped(path, theta)
        except RuntimeError:  # f branches on the time
            return in_turn
        return mapped
