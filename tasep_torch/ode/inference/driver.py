"""What fits of ODEs share at each end: reading the user's times and prior, and reporting the draws."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.distributions import Distribution

from ...core import diagnostics
from ...core.checks import Data, as_tensor
from ...core.random import Random
from ...mcmc.run import Draws
from ..grids import grid_over
from ..priors import Prior, PriorLike, prior_of
from ..systems import NamedSystem, RightHandSide
from .posterior import Posterior


def read_times(times: Data, rows: int, of: str, device: torch.device) -> torch.Tensor:
    given = as_tensor("times", times).to(device, torch.float64)
    if given.shape != (rows,):
        raise ValueError(f"times has shape {list(given.shape)}, but {of} has {rows} rows; pass one time for each row.")
    if not given.isfinite().all():
        raise ValueError("times holds NaN or infinity; leave out the rows that have no time.")
    if len(given.unique()) < 3:
        raise ValueError("There are too few points: times has under 3 distinct values; pass more.")
    return given


def read_prior(f: RightHandSide, prior: PriorLike, device: torch.device) -> tuple[Prior, tuple[str, ...]]:
    """The prior of θ, and its names."""
    names = f.parameters if isinstance(f, NamedSystem) else ()
    if isinstance(prior, Mapping) and names:
        if set(prior) != set(names):
            raise ValueError(f"prior has the keys {list(prior)}; pass exactly {list(names)}.")
        prior = {name: prior[name] for name in names}
    shared = names and isinstance(prior, Distribution) and not prior.batch_shape + prior.event_shape
    theta = prior_of("prior", prior, (len(names),) if shared else None, device)
    if not theta.size:
        raise ValueError("prior has nothing unknown; pass a torch distribution over the parameters.")
    if isinstance(prior, Mapping) and len(prior) == theta.count:
        names = tuple(map(str, prior))
    return theta, names or tuple(f"theta[{index}]" for index in range(theta.count))


def require_use(posterior: Posterior, random: Random) -> None:
    """A prior that is too long would otherwise go unnoticed, with every parameter out of place."""
    state, theta = posterior.unpack(random.normal(posterior.prior.size, 16))
    spoilt = torch.cat([theta[:-1], theta[-1:] * torch.nan])
    times = posterior.observations.times
    for time in [*times[:: max(len(times) // 50, 1)], times[-1]]:
        if not torch.equal(*(posterior.dynamics.slope(time, state, values) for values in (theta, spoilt))):
            return
    raise ValueError(f"prior has {len(theta)} entries, but f never uses the last; pass one for each parameter.")


def by_draw(prior: Prior, points: torch.Tensor) -> torch.Tensor:
    """Values [chains, draws, count], for points [size, chains, draws]."""
    return prior.values(points.flatten(1)).T.reshape(*points.shape[1:], -1)


def report(
    posterior: Posterior, draws: Draws, names: tuple[str, ...], initial: torch.Tensor, noise: torch.Tensor
) -> dict[str, Any]:
    """The fields of an `ODEFit` that come from the draws. `initial` is [chains, draws, series × states]."""
    theta = draws.values[: posterior.theta.size]
    low, high = diagnostics.quantiles(theta.flatten(1)[:, :: max(theta[0].numel() // 8192, 1)], 0.1587, 0.8413).unbind(
        -1
    )
    widths = ((high - low) / 2).split(posterior.theta.sizes)
    ratios = [
        width if part.size == part.shape.numel() else (width.sum() / max(part.size, 1)).expand(part.shape.numel())
        for part, width in zip(posterior.theta.parts, widths, strict=True)
    ]
    f, count = posterior.dynamics.f, posterior.initial.count // posterior.series
    return {
        "theta": by_draw(posterior.theta, theta),
        "initial": initial.unflatten(-1, (posterior.series, count)),
        "sigma": by_draw(posterior.observations.noise, noise),
        "parameters": names,
        "states": f.states if isinstance(f, NamedSystem) else tuple(f"x[{index}]" for index in range(count)),
        "width_ratio": torch.cat(ratios),
        "converged": draws.converged,
        "_f": f,
    }


def report_solved(posterior: Posterior, draws: Draws, names: tuple[str, ...]) -> dict[str, Any]:
    """`report`, and the paths, for draws from the true posterior."""
    noise = posterior.observations.noise
    initial, noisy = (
        slice(posterior.theta.size, posterior.solved),
        slice(posterior.solved, posterior.solved + noise.size),
    )
    every = draws.values.flatten(1)
    some = every[:, torch.linspace(0, every.shape[1] - 1, 1000, dtype=torch.float64, device=every.device).long()]
    state, theta = posterior.unpack(some)
    nodes = grid_over(posterior.observations.times, posterior.steps * -(-64 // posterior.steps))
    return report(posterior, draws, names, by_draw(posterior.initial, draws.values[initial]), draws.values[noisy]) | {
        "_nodes": nodes,
        "_paths": posterior.dynamics.solve(nodes, state, theta),
        "_paths_theta": theta,
        "_paths_sigma": noise.values(some[noisy]),
    }
