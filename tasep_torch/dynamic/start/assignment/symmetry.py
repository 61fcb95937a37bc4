"""Which states are exchangeable: swap two of them, and their parameters in θ, and the ODE and its priors are the same.

It is found from paths alone, so it holds for any f, with its doses and known values. A symmetry that is missed costs
only time.
"""

from typing import NamedTuple

import torch

from ....core.devices import like
from ....core.random import Random
from ....ode.inference.descent import QUICK
from ....ode.inference.posterior import Posterior

# Of the priors, in their widths. These are no round numbers, at which a parameter might have no effect.
_PLACE = 0.37
_NUDGE = 0.23

_DRAWS = 6  # from the priors, at all of which the paths must agree
_TOLERANCE = 1e-7  # relative. It leaves room for rounding alone.


class Symmetry(NamedTuple):
    classes: list[list[int]]  # of exchangeable states. Each state is in one.
    still_states: set[int]  # which never move, such as the reference of `constant_growth`

    @staticmethod
    def of(posterior: Posterior, random: Random) -> "Symmetry":
        posterior = posterior.with_most_steps(QUICK.most_steps)
        draws = random.normal(posterior.prior.size, _DRAWS)
        # Where all the coordinates are equal, exchangeable states have one path. That rules out most pairs at once.
        level_path = _path(posterior, torch.full_like(draws[:, :1], _PLACE))
        classes: list[list[int]] = []
        for state in range(level_path.shape[1]):
            for members in classes:
                pair = [members[0], state]
                if _agree(*level_path[:, pair].unbind(1)) and _are_exchangeable(posterior, pair, draws, random):
                    members.append(state)
                    break
            else:
                classes.append([state])
        paths = _path(posterior, draws).unbind(1)
        return Symmetry(classes, {state for state, path in enumerate(paths) if _agree(path, path[:1].expand_as(path))})


def _are_exchangeable(posterior: Posterior, pair: list[int], draws: torch.Tensor, random: Random) -> bool:
    """By whether the draws, [coordinates, draws], have mirror images that are as likely, and give mirrored paths."""
    theta = posterior.layout.theta
    initial = posterior.layout.initial
    prior = posterior.initial_prior
    swap = list(range(prior.count // posterior.series))
    swap[pair[0]] = pair[1]
    swap[pair[1]] = pair[0]

    images = draws.clone()
    swapped_values = prior.values(draws[initial]).unflatten(0, (posterior.series, -1))[:, swap].flatten(0, 1)
    images[initial] = torch.stack([prior.locate(values) for values in swapped_values.T], 1)

    # A parameter and its mirror image have mirrored effects on the paths. So they sort alike by any measure of those.
    effects = _effects(posterior, draws[:, 0])
    mirrored_effects = _effects(posterior, images[:, 0])[:, swap]
    measure = random.normal(*effects.shape[:3]).flatten()
    ranking = (measure @ effects.flatten(0, 2)).argsort(stable=True)
    mirrored_ranking = (measure @ mirrored_effects.flatten(0, 2)).argsort(stable=True)
    images[theta][mirrored_ranking] = draws[theta][ranking]

    are_as_likely = _agree(posterior.prior.energy(draws), posterior.prior.energy(images))
    return are_as_likely and _agree(_path(posterior, draws), _path(posterior, images)[:, swap])


def _effects(posterior: Posterior, point: torch.Tensor) -> torch.Tensor:
    """[times, states, series, coordinates of θ]: how a nudge to each moves the path from the point's initial states."""
    size = posterior.theta_prior.size
    points = point[:, None].repeat(1, 1 + size)
    points[posterior.layout.theta] = _PLACE + _NUDGE * torch.eye(1 + size, **like(point))[1:]
    path = _path(posterior, points)
    return (path[..., 1:] - path[..., :1]).nan_to_num(0, 0, 0)


def _path(posterior: Posterior, points: torch.Tensor) -> torch.Tensor:
    return posterior.solver.solve(*posterior.unpack(points)).states


def _agree(first: torch.Tensor, second: torch.Tensor) -> bool:
    """For values with the chains last. Those that are not finite must be so in both, and must not be all there is."""
    sizes = first.abs().nan_to_num(0, 0, 0).reshape(-1, first.shape[-1]).amax(0)
    is_close = (first - second).abs() <= _TOLERANCE * sizes
    is_lost = ~first.isfinite() & ~second.isfinite()
    return bool((is_close | is_lost).all() and is_close[-1].any())
