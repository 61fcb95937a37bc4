"""The centre and width of a density on unconstrained coordinates, found from its values alone.

Many torch distributions have no mean, variance or quantiles, and none has them on the unconstrained scale. So the peak
is found by coordinate ascent, and the quantiles by quadrature along each axis through it.

A point is [events, axes]. The events are independent, so all of them are searched at once.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch

from ...core.devices import like

LogDensity: TypeAlias = Callable[[torch.Tensor], torch.Tensor]
"""From points, [points, events, axes], to each event's log density, [points, events]."""

# Nothing is known of the units, so steps from 10⁻²⁰ to 10²⁰ are tried, five to a decade.
_DECADES = 20
_STEP_COUNT = 201
_MOST_SWEEPS = 60  # over the axes; strongly correlated ones may need them all
_SMALLEST_GAIN = 1e-16  # of log density, below which a sweep has met only rounding

# The quadrature's nodes are sinh(u) widths from the peak, for regular u. They are dense there, and reach 74 widths.
_QUADRATURE_REACH = 5
_QUADRATURE_NODES = 1001
_NORMAL_TOLERANCE = 1e-3  # by which two estimates of a normal's sd may differ


class CentreAndWidth(NamedTuple):
    """A median, and half the distance between the quantiles that are one sd to either side of it in a normal."""

    centre: torch.Tensor
    width: torch.Tensor


def measure(name: str, log_density: LogDensity, origin: torch.Tensor) -> CentreAndWidth:
    """Of each coordinate, with the others of its event at their peak. Both are [events, axes], like the origin."""
    peak = find_peak(log_density, origin)
    centre = peak.clone()
    width = torch.empty_like(peak)
    for axis in range(peak.shape[1]):
        section = _Section(log_density, peak, axis)
        found = quantile_width(section, _rough_width(name, section))
        centre[:, axis] += found.centre
        width[:, axis] = found.width
    return CentreAndWidth(centre, width)


class _Section(NamedTuple):
    """The log density along one axis through a point."""

    log_density: LogDensity
    point: torch.Tensor
    axis: int

    def at(self, shifts: torch.Tensor) -> torch.Tensor:
        """[shifts, events], for shifts from the point that are [shifts, 1] or [shifts, events]."""
        points = self.point.repeat(len(shifts), 1, 1)
        points[..., self.axis] += shifts
        return self.log_density(points)


def _steps_of_every_size(example: torch.Tensor) -> torch.Tensor:
    """[steps, 1]: zero, and then a geometric series in each direction."""
    sizes = torch.logspace(-_DECADES, _DECADES, _STEP_COUNT, **like(example))
    return torch.cat([sizes.new_zeros(1), sizes, -sizes])[:, None]


def find_peak(log_density: LogDensity, start: torch.Tensor) -> torch.Tensor:
    """The mode, by coordinate ascent: along each axis in turn, take the best of steps of every size."""
    steps = _steps_of_every_size(start)
    peak = start.clone()
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for axis in range(peak.shape[1]):
            heights = _Section(log_density, peak, axis).at(steps)
            best_height, best_step = heights.max(0)
            peak[:, axis] += steps[best_step, 0]
            gain = max(gain, float((best_height - heights[0]).max()))
        if gain <= _SMALLEST_GAIN:
            break
    return peak


def _rough_width(name: str, section: _Section) -> torch.Tensor:
    """[events], the longest step from the peak over which the log density falls by under ½, as a normal's in one sd."""
    steps = _steps_of_every_size(section.point)
    heights = section.at(steps)
    is_near_peak = heights > heights[0] - 0.5
    width = torch.where(is_near_peak, steps.abs(), 0).amax(0)
    is_proper = heights[0].isfinite() & (width > 0) & (width < steps.max())
    if not is_proper.all():
        raise ValueError(f"{name} has no peak of finite height and width; pass a proper distribution.")
    return width


def quantile_width(section: _Section, rough_width: torch.Tensor) -> CentreAndWidth:
    """Along a section through the peak, by quadrature. Each is [events], and the centre is counted from the peak."""
    regular = torch.linspace(-_QUADRATURE_REACH, _QUADRATURE_REACH, _QUADRATURE_NODES, **like(rough_width))
    nodes = regular.sinh()[:, None] * rough_width
    log_spacing = (1 + (nodes / rough_width) ** 2).log() / 2  # the logarithm of cosh(u)
    masses = (section.at(nodes) + log_spacing).softmax(0)
    levels = torch.special.ndtr(nodes.new_tensor([-1, 0, 1]))
    low, median, high = _quantiles(nodes, masses, levels).unbind(1)
    by_quantiles = (high - low) / 2

    # For a normal the curvature from three points is exact, and quadrature only nearly so.
    left, top, right = section.at(torch.stack([-rough_width, torch.zeros_like(rough_width), rough_width]))
    by_curvature = rough_width / (2 * top - (left + right)).sqrt()
    looks_normal = (by_curvature / by_quantiles - 1).abs() < _NORMAL_TOLERANCE
    return CentreAndWidth(median, torch.where(looks_normal, by_curvature, by_quantiles))


def _quantiles(nodes: torch.Tensor, masses: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
    """[events, levels], by linear interpolation of the distribution function. Nodes and masses are [nodes, events]."""
    cumulative = (masses.cumsum(0) - masses / 2).T.contiguous()
    levels = levels.repeat(len(cumulative), 1)
    above = torch.searchsorted(cumulative, levels).clamp(1, len(nodes) - 1)
    below = above - 1
    level_below = cumulative.gather(1, below)
    level_above = cumulative.gather(1, above)
    fraction = (levels - level_below) / (level_above - level_below)
    return torch.lerp(nodes.T.gather(1, below), nodes.T.gather(1, above), fraction)
