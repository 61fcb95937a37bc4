"""A map from N(0, I) to a target of many dimensions with one mode, which is found without any draws from the target.

It begins as Laplace's approximation, with a triangular root. Along some of that root's columns the density may be far
from normal: skewed, or a plateau that ends at a wall. Each such axis is stretched by the quantiles of the density's
profile along it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from ..core.devices import like
from .base import infinite_unless_finite

Energy = Callable[[torch.Tensor], torch.Tensor]
"""From points [dimensions, points] to [points]."""

# The knots of each axis' spline, in sds. Beyond them it is straight.
_OUTERMOST_KNOT = 3.0
_KNOT_SPACING = 0.25

# An axis stays straight if, so many sds away on both sides, the energy has risen as a normal's would, within a factor.
_TRIAL_DISTANCE = 2.5
_NORMAL_ENOUGH = 1.4

# A profile ends where the energy has risen by so much, which is sought between these distances.
_END_RISE = 8.0
_NEAREST_END = 0.02
_FARTHEST_END = 50.0
_BISECTIONS = 8
_SHARES_OF_THE_END = (0.15, 0.3, 0.45, 0.6, 0.72, 0.82, 0.9, 0.96, 1.0)  # at which a profile is evaluated
_CELLS_PER_INTERVAL = 16  # for its quadrature
_INVERSE_BISECTIONS = 48
_FARTHEST_REFERENCE = 100.0


@dataclass(frozen=True)
class ProfileMap:
    mode: torch.Tensor  # [dimensions]
    root: torch.Tensor  # [dimensions, axes], lower triangular
    quantiles: torch.Tensor  # [axes, knots], the control points of quadratic B-splines

    @staticmethod
    def of(energy: Energy, mode: torch.Tensor, root: torch.Tensor) -> "ProfileMap":
        """`root` is the Cholesky factor of the inverse Hessian."""
        at_mode = energy(mode[:, None])

        def rise(axes: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
            """[axes, places], along each axis."""
            points = mode[:, None, None] + root[:, axes, None] * places
            return infinite_unless_finite(energy(points.flatten(1)) - at_mode).view_as(places)

        axes = torch.arange(len(mode), device=mode.device)
        trials = mode.new_tensor([-_TRIAL_DISTANCE, _TRIAL_DISTANCE]).expand(len(axes), -1)
        ratios = rise(axes, trials) / (_TRIAL_DISTANCE**2 / 2)
        odd_axes = axes[((ratios > _NORMAL_ENOUGH) | (ratios < 1 / _NORMAL_ENOUGH)).any(1)]
        quantiles = _knots(mode).repeat(len(axes), 1)
        if len(odd_axes):
            quantiles[odd_axes] = _quantiles_of_profiles(lambda places: rise(odd_axes, places), mode[odd_axes])
        return ProfileMap(mode, root, quantiles)

    @property
    def is_affine(self) -> bool:
        """Whether every profile was near a normal's."""
        return bool((self.quantiles == _knots(self.mode)).all())

    def from_reference(self, reference: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The points, and the log of the map's volume there but for a constant, [chains]. Torch can differentiate."""
        along_axes, slopes = self._spline(reference)
        return torch.addmm(self.mode[:, None], self.root, along_axes), slopes.log().sum(0)

    def to_reference(self, points: torch.Tensor) -> torch.Tensor:
        along_axes = torch.linalg.solve_triangular(self.root, points - self.mode[:, None], upper=False)
        reference = torch.zeros_like(points)
        for halvings in range(1, _INVERSE_BISECTIONS + 1):
            reference += _FARTHEST_REFERENCE / 2**halvings * (along_axes - self._spline(reference)[0]).sign()
        return reference

    def _spline(self, reference: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Its values and slopes."""
        last = self.quantiles.shape[1] - 1
        place = (reference + _OUTERMOST_KNOT) / _KNOT_SPACING
        knot = place.detach().nan_to_num(nan=0).round().clamp(0, last).long()
        offset = place - knot
        steps = self.quantiles.diff()
        before = steps.gather(1, (knot - 1).clamp(min=0))
        after = steps.gather(1, knot.clamp(max=last - 1))
        mean_step = (before + after) / 2
        bend = after - before
        values = self.quantiles.gather(1, knot) + offset * mean_step + (offset.square() / 2 + 1 / 8) * bend
        return values, (mean_step + offset * bend) / _KNOT_SPACING


def _knots(example: torch.Tensor) -> torch.Tensor:
    count = round(2 * _OUTERMOST_KNOT / _KNOT_SPACING) + 1
    return torch.linspace(-_OUTERMOST_KNOT, _OUTERMOST_KNOT, count, **like(example))


def _quantiles_of_profiles(rise: Callable[[torch.Tensor], torch.Tensor], example: torch.Tensor) -> torch.Tensor:
    """[axes, knots], for the rise of the energy at places [axes, places]. The example is [axes]."""
    low_end, high_end = _ends(rise, example).split(1, 1)
    shares = example.new_tensor(_SHARES_OF_THE_END)
    places = torch.cat([low_end * shares.flip(0), 0 * low_end, high_end * shares], 1)
    energies = rise(places).clamp(max=2 * _END_RISE)

    cells = _CELLS_PER_INTERVAL * (places.shape[1] - 1)
    both = torch.stack([places, energies])
    edges, energies = torch.nn.functional.interpolate(both, cells + 1, mode="linear", align_corners=True)
    masses = (edges.diff().log() - (energies[:, 1:] + energies[:, :-1]) / 2).softmax(1)
    below_upper_edge = masses.cumsum(1)
    levels = torch.special.ndtr(_knots(example)).repeat(len(example), 1)
    cell = torch.searchsorted(below_upper_edge, levels)
    share_above = (below_upper_edge.gather(1, cell) - levels) / masses.gather(1, cell)
    return edges.gather(1, cell + 1) - share_above * edges.diff().gather(1, cell)


def _ends(rise: Callable[[torch.Tensor], torch.Tensor], example: torch.Tensor) -> torch.Tensor:
    """[axes, 2], by bisection of the distance's logarithm."""
    ends = math.sqrt(_NEAREST_END * _FARTHEST_END) * example.new_tensor([-1.0, 1.0]).repeat(len(example), 1)
    factor = math.sqrt(_FARTHEST_END / _NEAREST_END)
    for _ in range(_BISECTIONS):
        factor = math.sqrt(factor)
        ends = torch.where(rise(ends) > _END_RISE, ends / factor, ends * factor)
    return ends * factor
