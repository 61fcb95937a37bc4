"""Whether the data fight a prior: the posterior lies far out in its tail, or is piled against one of its bounds."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch

from ...core.devices import like
from ..dynamics import CALL_ERRORS
from ..inference.posterior import Posterior
from ..priors import Prior

# Of all the unknowns together. The tails are judged at the median of the draws, which may double theirs.
_LEVEL_OF_TAILS = 0.00125
_LEVEL_OF_BOUNDS = 0.0025
_MOST_SUSPECTS = 6  # that are examined, of each prior. More findings would tell no more.

_NEAREST_TAIL = 1.5  # widths of the prior, within which no tail is thin
_LEAST_FALL = 1  # of the log density from the prior's centre. The thin end of a flat prior pulls on nothing.
# The quadrature's nodes are sinh(u) widths from the centre, for regular u.
_QUADRATURE_REACH = 6
_QUADRATURE_NODES = 1201

_AT_THE_BOUND = 1e4  # widths of the prior, where a value has reached any bound that it has
_NEARLY_ZERO = 1e-290  # torch's sigmoid stops short of zero
_NEAR_THE_BOUND = 2  # posterior sds. The mean of a pile is within 1.3.
_PLACES = (4, 2, 1, 0.5, 0, -0.5, -1, -2, -4, -8, -16, -32, -64)  # from the bound, in units of the mean's distance
_RIVAL_DRAWS = 64
_MOST_STEPS = 3000  # of a path beyond a bound, where the ODE may make no sense


class Unknowns(NamedTuple):
    """The values under one of a fit's priors."""

    argument: str  # that gave the prior
    prior: Prior
    names: Sequence[str]  # of the values
    draws: torch.Tensor  # [values, draws]


def check_tails(groups: Sequence[Unknowns]) -> dict[str, str]:
    """Findings by the name of the unknown."""
    level = _LEVEL_OF_TAILS / (2 * sum(group.prior.size for group in groups))
    findings = {}
    for argument, prior, names, draws in groups:
        medians = draws.median(1).values
        point = prior.locate(medians)
        value_of = _value_of_coordinate(prior)
        distances = point.abs().tolist()
        suspects = [coordinate for coordinate in value_of if distances[coordinate] > _NEAREST_TAIL]
        for coordinate in sorted(suspects, key=lambda suspect: -distances[suspect])[:_MOST_SUSPECTS]:
            value = value_of[coordinate]
            tail = _tail_beyond(prior, point, coordinate, value)
            if tail.mass < level and tail.fall > _LEAST_FALL:
                findings[names[value]] = (
                    f"The data fight the prior of {names[value]}: the posterior lies near {float(medians[value]):.3g}, "
                    f"but the prior lies near {tail.centre:.3g}, and has under {max(2 * tail.mass, 1e-9):.0e} of its "
                    f"mass so far out. Check the units, and move or widen its entry in {argument}."
                )
    return findings


def check_bounds(posterior: Posterior, points: torch.Tensor, names: Sequence[str]) -> dict[str, str]:
    """Findings by name, of θ and then the initial states, from draws of the true posterior, [coordinates, draws].

    A pile at a bound is no fault in itself, as when a rate is truly zero. So this is a likelihood-ratio test of whether
    values beyond the bound fit better.
    """
    prior = Prior([*posterior.theta_prior.parts, *posterior.initial_prior.parts], points.device)
    values = prior.values(points[posterior.layout.ode])
    sds, means = torch.std_mean(values, 1)
    bounds = prior.values_at([-_AT_THE_BOUND, _AT_THE_BOUND])
    bounds[bounds.abs() < _NEARLY_ZERO] = 0
    distances, nearer = (bounds - means[:, None]).abs().min(1)
    is_near = (distances < _NEAR_THE_BOUND * sds).tolist()
    suspects = [(coordinate, value) for coordinate, value in _value_of_coordinate(prior).items() if is_near[value]]
    least_gain = NormalDist().inv_cdf(_LEVEL_OF_BOUNDS / prior.size) ** 2 / 2

    findings = {}
    for coordinate, value in suspects[:_MOST_SUSPECTS]:
        bound = float(bounds[value, nearer[value]])
        gain = _gain_beyond(posterior, prior, points, coordinate, value, bound)
        if gain > least_gain:
            argument = "prior" if value < posterior.theta_prior.count else "initial_prior"
            findings[names[value]] = (
                f"The data fight the prior of {names[value]}: the posterior is piled against its bound of "
                f"{bound:.4g}, and beyond that the log-likelihood is higher by at least {gain:.0f}. "
                f"Widen its entry in {argument}, or check f if the bound is certain."
            )
    return findings


def _value_of_coordinate(prior: Prior) -> dict[int, int]:
    """For each coordinate that has a value of its own, as those of a simplex do not, the index of that value."""
    value_of: dict[int, int] = {}
    first_coordinate = 0
    first_value = 0
    for part in prior.parts:
        if part.size == part.shape.numel():
            value_of |= {first_coordinate + index: first_value + index for index in range(part.size)}
        first_coordinate += part.size
        first_value += part.shape.numel()
    return value_of


class _Tail(NamedTuple):
    mass: float  # of the prior, beyond a point
    fall: float  # of its log density over the user's values, from its centre to that point
    centre: float  # the prior's median, as a value


def _tail_beyond(prior: Prior, point: torch.Tensor, coordinate: int, value: int) -> _Tail:
    """By quadrature along one coordinate, with the others held at the point."""
    regular = torch.linspace(-_QUADRATURE_REACH, _QUADRATURE_REACH, _QUADRATURE_NODES, **like(point))
    nodes = regular.sinh()
    line = point[:, None].repeat(1, len(nodes))
    line[coordinate] = nodes
    log_masses = (regular.cosh().log() - prior.energy(line)).log_softmax(0)
    values = prior.values(line)[value]
    log_densities = log_masses[:-1] - values.diff().abs().log()

    centre = int(torch.searchsorted(log_masses.exp().cumsum(0), 0.5).clamp(max=len(nodes) - 2))
    here = int(torch.searchsorted(nodes, point[coordinate]).clamp(max=len(nodes) - 2))
    beyond = log_masses[here:] if here > centre else log_masses[: here + 1]
    return _Tail(float(beyond.exp().sum()), float(log_densities[centre] - log_densities[here]), float(values[centre]))


def _gain_beyond(
    posterior: Posterior, prior: Prior, points: torch.Tensor, coordinate: int, value: int, bound: float
) -> float:
    """How much lower the energy falls beyond the bound than within it, without this unknown's own prior.

    The other unknowns follow it along their regression on it. A curved posterior leaves that line, so some of the draws
    also compete for the best within.
    """
    own = prior.values(points[posterior.layout.ode])[value]
    offsets = own - own.mean()
    slopes = points @ offsets / offsets.square().sum()
    places = own.new_tensor(_PLACES)
    along = bound + places * (own.mean() - bound)
    line = points.mean(1, keepdim=True) + slopes[:, None] * (along - own.mean())
    rivals = slice(None, None, max(len(own) // _RIVAL_DRAWS, 1))
    tried = torch.cat([line, points[:, rivals]], 1)
    tried[coordinate] = points[coordinate].mean()

    values = prior.values(tried[posterior.layout.ode])
    values[value] = torch.cat([along, own[rivals]])
    try:
        energies = _data_energy(posterior, values, tried[posterior.layout.nuisance]) + posterior.prior.energy(tried)
    except CALL_ERRORS:  # the user's functions need not take a value that the prior rules out
        return 0
    energies = energies.nan_to_num(nan=math.inf)
    is_beyond = torch.cat([places < 0, torch.zeros_like(own[rivals], dtype=torch.bool)])
    return float(energies[~is_beyond].min() - energies[is_beyond].min())


def _data_energy(posterior: Posterior, values: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
    """[chains], for θ and the initial states in the user's units, which no point need have."""
    theta, initial = values.tensor_split([posterior.theta_prior.count])
    by_series = posterior.dynamics.completed(initial.unflatten(0, (posterior.series, -1)).transpose(0, 1), theta)
    path = posterior.with_most_steps(_MOST_STEPS).solver.solve(by_series, theta).states
    return posterior.likelihood.energy_of(path, theta, nuisance)
