"""Coordinates in which the ridges of a posterior are straight.

A positive parameter is sampled as its logarithm. But ridges such as x + a y = η are straight in the parameters and
curved in their logarithms. So a proposal may be shaped in the parameter itself, between two knees. Beyond them it is
shaped in the logarithm again, since a tail that is light there would be very heavy in the parameter.

A thin ridge would bend again at a knee, and be lost there. So where points show one, it is straightened as a `Ridge`.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from .base import Target
from .chains import concatenate
from .logits import Logits
from .ridge import Mapped, Ridge
from .ridge_search import find_ridges

# The lower knees to choose from, in sds of the parameter. A long ridge wants a low one, which stretches the tail.
_LOWER_KNEES = (1.0, 0.3, 0.1)
_UPPER_KNEE = 4  # sds above the parameter's value at the origin
_POORLY_KNOWN = (0.8, math.inf)  # the sds of a logarithm to choose from, above which it is left as it is
_TYPICAL_SHARE = 0.9  # of trial draws are averaged, so that a few which blow up do not decide
_HEAD_START_OF_RIDGES = 1.0  # nats for each point. Knees can fit the points that were seen, and hide a ridge's ends.


class _Knees(NamedTuple):
    """Of the coordinates that are straightened. A knee is a multiple of the parameter's value at the origin."""

    rows: torch.Tensor
    origin: torch.Tensor  # [rows, 1], as the rest are
    log_scale: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor

    def straighten(self, points: torch.Tensor) -> Mapped:
        rows, origin, log_scale, lower, upper = self
        log_value = (points[rows] - origin) * log_scale
        log_slope = log_value.clamp(lower.log(), upper.log())
        value = log_slope.exp() * (1 + log_value - log_slope)
        return Mapped(points.index_copy(0, rows, origin + (value - 1) / log_scale), -log_slope.sum(0))

    def bend(self, straightened: torch.Tensor) -> Mapped:
        rows, origin, log_scale, lower, upper = self
        value = 1 + (straightened[rows] - origin) * log_scale
        slope = value.clamp(lower, upper)
        log_slope = slope.log()
        log_value = log_slope + value / slope - 1
        return Mapped(straightened.index_copy(0, rows, origin + log_value / log_scale), -log_slope.sum(0))


@dataclass(frozen=True)
class Straightening:
    """A map in steps, with what is needed to choose others."""

    origin: torch.Tensor  # [dimensions]
    log_scale: torch.Tensor  # [dimensions]: a parameter's logarithm per unit of its coordinate, or zero if it has none
    logits: Logits | None = None
    steps: tuple[_Knees | Logits | Ridge, ...] = ()
    rates: int = 0  # so many leading coordinates may want knees where the others do not

    def straighten(self, points: torch.Tensor) -> Mapped:
        log_volume = torch.zeros_like(points[0])
        for step in self.steps:
            points, of_step = step.straighten(points)
            log_volume += of_step
        return Mapped(points, log_volume)

    def bend(self, straightened: torch.Tensor) -> Mapped:
        """The inverse of `straighten`."""
        points = straightened
        log_volume = torch.zeros_like(points[0])
        for step in reversed(self.steps):
            points, of_step = step.bend(points)
            log_volume += of_step
        return Mapped(points, log_volume)

    @property
    def follows_ridge(self) -> bool:
        return any(isinstance(step, Ridge) for step in self.steps)

    @property
    def head_start(self) -> float:
        """In nats for each point, when maps are compared by how well they fit some."""
        return _HEAD_START_OF_RIDGES * self.follows_ridge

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
        """The knees that may suit a posterior with these sds, [dimensions]. The first option has none.

        Each leaves the points near the origin as they are, to first order.
        """
        options = [replace(self, steps=())]
        relative_sd = sd * self.log_scale
        straightened = 0
        for poorly_known in _POORLY_KNOWN:
            (rows,) = ((relative_sd > 0) & (relative_sd < poorly_known)).nonzero(as_tuple=True)
            if len(rows) > straightened:
                options += [self._with_knees(rows, relative_sd, lower) for lower in _LOWER_KNEES]
            straightened = len(rows)
        return options

    def options_for_rates(self, sd: torch.Tensor) -> list["Straightening"]:
        """The straightest option that leaves all but the rates as they are, if that is one of its own.

        An ODE is often linear in its rates, whereas a state that starts small counts by its logarithm.
        """
        is_rate = torch.arange(len(sd), device=sd.device) < self.rates
        if not self.log_scale[is_rate].any() or not self.log_scale[~is_rate].any():
            return []
        return self.options(sd * is_rate)[-1:]

    def options_along_ridges(self, points: torch.Tensor) -> list["Straightening"]:
        """The maps for any ridges on which these points lie, with the options of knees for the other coordinates."""
        if self.logits is None:
            ridges = find_ridges(points, self.log_scale)
        else:
            log_scale = self.log_scale.index_fill(0, self.logits.rows, 1)
            ridges = find_ridges(self.logits.straighten(points).points, log_scale)
        if not ridges:
            # The ridge of a product is straight in the logarithms alone.
            return [] if self.logits is None else [replace(self, steps=(self.logits,))]

        is_involved = torch.stack([ridge.involves for ridge in ridges]).any(0)
        logits = [] if self.logits is None else [self.logits.among(is_involved)]
        of_the_rest = self.options(points.std(1).masked_fill(is_involved, 0))
        return [replace(option, steps=(*option.steps, *logits, *ridges)) for option in of_the_rest]

    def extremes(self, sd: torch.Tensor) -> tuple["Straightening", "Straightening"]:
        """Of the options: none, and the most for the parameters that the data have narrowed."""
        options = self.options(sd)[: len(_LOWER_KNEES) + 1]
        return options[0], options[-1]

    def refitted(self, points: torch.Tensor) -> "Straightening":
        """The map under which a normal distribution fits these points best."""
        options = self.options(points.std(1)) + self.options_along_ridges(points)
        if len(options) == 1:
            return options[0]
        return min(options, key=lambda option: option.straighten(points).normal_entropy() - option.head_start)

    def _with_knees(self, rows: torch.Tensor, relative_sd: torch.Tensor, lower_in_sds: float) -> "Straightening":
        sd = relative_sd[rows, None].clamp(max=1)
        knees = _Knees(
            rows=rows,
            origin=self.origin[rows, None],
            log_scale=self.log_scale[rows, None],
            lower=lower_in_sds * sd,
            upper=1 + _UPPER_KNEE * sd,
        )
        return replace(self, steps=(knees,))
