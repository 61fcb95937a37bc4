"""Coordinates in which positive parameters are linear, where the posterior's bulk is.

A positive parameter is sampled as its logarithm. But ridges such as x + a y = η are straight in the parameters and
curved in their logarithms. So a proposal may be shaped in the parameter itself, between two knees. Beyond them it is
shaped in the logarithm again, since a tail that is light there would be very heavy in the parameter.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch

from .base import Target
from .chains import concatenate

# The lower knees to choose from, in sds of the parameter. A long ridge wants a low one, which stretches the tail.
_LOWER_KNEES = (1.0, 0.3, 0.1)
_UPPER_KNEE = 4  # sds above the parameter's value at the origin
_POORLY_KNOWN = (0.8, math.inf)  # the sds of a logarithm to choose from, above which it is left as it is
_TYPICAL_SHARE = 0.9  # of trial draws are averaged, so that a few which blow up do not decide


class Mapped(NamedTuple):
    """Points on the other side of a map."""

    points: torch.Tensor  # [dimensions, points]
    log_volume: torch.Tensor  # [points]: log |∂ original / ∂ mapped|, in either direction


class _Knees(NamedTuple):
    """Of the coordinates that are straightened. A knee is a multiple of the parameter's value at the origin."""

    rows: torch.Tensor
    origin: torch.Tensor  # [rows, 1], as the rest are
    log_scale: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor


@dataclass(frozen=True)
class Straightening:
    """A map that leaves the points near its origin as they are, to first order."""

    origin: torch.Tensor  # [dimensions]
    log_scale: torch.Tensor  # [dimensions]: a parameter's logarithm per unit of its coordinate, or zero if it has none
    knees: _Knees | None = None  # without them, no point is moved

    def straighten(self, points: torch.Tensor) -> Mapped:
        if self.knees is None:
            return Mapped(points, torch.zeros_like(points[0]))
        rows, origin, log_scale, lower, upper = self.knees
        log_value = (points[rows] - origin) * log_scale
        log_slope = log_value.clamp(lower.log(), upper.log())
        value = log_slope.exp() * (1 + log_value - log_slope)
        return Mapped(points.index_copy(0, rows, origin + (value - 1) / log_scale), -log_slope.sum(0))

    def bend(self, straightened: torch.Tensor) -> Mapped:
        """The inverse of `straighten`."""
        if self.knees is None:
            return Mapped(straightened, torch.zeros_like(straightened[0]))
        rows, origin, log_scale, lower, upper = self.knees
        value = 1 + (straightened[rows] - origin) * log_scale
        slope = value.clamp(lower, upper)
        log_slope = slope.log()
        log_value = log_slope + value / slope - 1
        return Mapped(straightened.index_copy(0, rows, origin + log_value / log_scale), -log_slope.sum(0))

    def most_normal(self, normal_draws: torch.Tensor, target: Target) -> "Straightening":
        """The option under which these draws from a normal approximation about the origin suit the target best."""
        options = self.options(normal_draws.std(1))
        if len(options) == 1:
            return options[0]
        bent = concatenate([option.bend(normal_draws) for option in options])
        energies = (target.evaluate(bent.points).energy - bent.log_volume).view(len(options), -1)
        typical = energies.sort().values[:, : int(_TYPICAL_SHARE * energies.shape[1])]
        return options[int(typical.mean(1).argmin())]

    def options(self, sd: torch.Tensor) -> list["Straightening"]:
        """The maps that may suit a posterior with these sds, [dimensions]. The first moves no point."""
        options = [Straightening(self.origin, self.log_scale)]
        relative_sd = sd * self.log_scale
        straightened = 0
        for poorly_known in _POORLY_KNOWN:
            (rows,) = ((relative_sd > 0) & (relative_sd < poorly_known)).nonzero(as_tuple=True)
            if len(rows) > straightened:
                options += [self._with_knees(rows, relative_sd, lower) for lower in _LOWER_KNEES]
            straightened = len(rows)
        return options

    def extremes(self, sd: torch.Tensor) -> tuple["Straightening", "Straightening"]:
        """Of the options: none, and the most for the parameters that the data have narrowed."""
        options = self.options(sd)[: len(_LOWER_KNEES) + 1]
        return options[0], options[-1]

    def refitted(self, points: torch.Tensor) -> "Straightening":
        """The option under which a normal distribution fits these points best."""
        options = self.options(points.std(1))
        if len(options) == 1:
            return options[0]
        entropies = torch.stack([_normal_entropy(option.straighten(points)) for option in options])
        return options[int(entropies.nan_to_num(nan=math.inf).argmin())]

    def _with_knees(self, rows: torch.Tensor, relative_sd: torch.Tensor, lower_in_sds: float) -> "Straightening":
        sd = relative_sd[rows, None].clamp(max=1)
        knees = _Knees(
            rows=rows,
            origin=self.origin[rows, None],
            log_scale=self.log_scale[rows, None],
            lower=lower_in_sds * sd,
            upper=1 + _UPPER_KNEE * sd,
        )
        return Straightening(self.origin, self.log_scale, knees)


def _normal_entropy(mapped: Mapped) -> torch.Tensor:
    """Minus the mean log density of the original points, up to a constant, under a normal fitted to the mapped ones."""
    covariance = torch.atleast_2d(mapped.points.cov())
    return torch.linalg.slogdet(covariance).logabsdet / 2 + mapped.log_volume.mean()
