"""Priors in standard coordinates: unconstrained, centred on the prior, and scaled to its width.

Everything else works in these coordinates, which is why units change nothing. A distribution is asked only for its
`support` and `log_prob`.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch.distributions import (
    ComposeTransform,
    Distribution,
    Independent,
    MixtureSameFamily,
    Transform,
    TransformedDistribution,
    biject_to,
    constraints,
)

from ..core.checks import as_tensor
from ..core.devices import like

PriorLike: TypeAlias = Any
"""A torch distribution, known values, or a list or dict of single ones."""

MOST_UNKNOWNS = 500


def limit_unknowns(count: int) -> None:
    """Called on whatever part of them is counted so far, since a prior's curvature takes the square of its size."""
    if count > MOST_UNKNOWNS:
        raise ValueError(
            f"There are {count:,} unknowns or more, counting each series' initial states; pass at most "
            f"{MOST_UNKNOWNS}, by fitting fewer series at once, or by giving known values as numbers."
        )


class Known:
    size = 0

    def __init__(self, values: torch.Tensor) -> None:
        self.fixed, self.shape = values, values.shape
        self.curvature, self.log_scale = values.new_zeros(0, 0), values.new_zeros(0)

    def values(self, points: torch.Tensor) -> torch.Tensor:
        return self.fixed.expand(points.shape[1], *self.shape)

    def energy(self, points: torch.Tensor) -> torch.Tensor:
        return points.sum(0)

    def locate(self, values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(0)


class Unknown:
    """Values of one shape under one distribution, whose batch dimensions broadcast to it."""

    def __init__(self, name: str, distribution: Distribution, shape: Sequence[int], device: torch.device) -> None:
        self.distribution = _working_copy(distribution, device)
        while isinstance(self.distribution, Independent):
            self.distribution = self.distribution.base_dist
        support = self.distribution.support
        try:
            self.transform = _onto_support(self.distribution)
        except NotImplementedError as error:
            raise ValueError(f"{name} has the support {support}; pass a continuous distribution.") from error
        self.shape = torch.Size(shape)
        self.free_shape = torch.Size(self.transform.inverse_shape(self.shape))
        self.size, self.events = (
            self.free_shape.numel(),
            self.shape[: len(shape) - len(self.distribution.event_shape)].numel(),
        )
        limit_unknowns(self.size)
        self.centre, self.scale = self._measure(name, device)
        self.curvature = torch.eye(self.size, dtype=torch.float64, device=device)
        if self.events < self.size:
            self._correlate()
        # Where a value is a bound plus an exponential: the change of its logarithm for one unit.
        self.log_scale = self.scale * (hasattr(support, "lower_bound") != hasattr(support, "upper_bound"))
        # A normal or log-normal is a plain quadratic here, which is far quicker than its `log_prob`.
        self._tilt: torch.Tensor | None = None
        probes = torch.cat([self.curvature * 0, *(torch.eye(self.size, **like(self.scale)) * k for k in (1, -1, 3))], 1)
        zero, up, down, far = (self.energy(probes) - self._quadratic(probes)).view(4, -1)
        if max((up + down - 2 * zero).abs().max(), (far - zero - 3 * (up - zero)).abs().max()) < 1e-9:
            self._tilt = up - zero

    def values(self, points: torch.Tensor) -> torch.Tensor:
        """[chains, *shape], for points [size, chains]."""
        return self.transform(self._free(points).reshape(-1, *self.free_shape))

    def energy(self, points: torch.Tensor) -> torch.Tensor:
        if self._tilt is not None:
            return self._quadratic(points) + self._tilt @ points
        return -self._log_density(self._free(points)).sum(1)

    def locate(self, values: torch.Tensor) -> torch.Tensor:
        """The point that has these values. One outside the support is put in the nearer tail."""
        free = self.transform.inv(values)
        point = (free.flatten() - self.centre) / self.scale
        if self.events < self.shape.numel():
            return point.nan_to_num(0, 2, -2)
        middle = self.values(torch.zeros_like(point)[:, None]).flatten()
        rising = self.values(torch.ones_like(point)[:, None]).flatten() > middle
        tail = torch.where((values.flatten() > middle) == rising, 2.0, -2.0) * values.flatten().isfinite()
        inside = torch.isclose(self.transform(free), values, rtol=1e-6, atol=0).flatten() & point.isfinite()
        return torch.where(inside, point, tail)

    def _free(self, points: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(self.centre, points.T, self.scale)

    def _quadratic(self, points: torch.Tensor) -> torch.Tensor:
        return (points * (self.curvature @ points if self.events < self.size else points)).sum(0) / 2

    def _log_density(self, free: torch.Tensor) -> torch.Tensor:
        """[points, events], for unconstrained values [points, size]."""
        free = free.reshape(-1, *self.free_shape)
        values = self.transform(free)
        volume = self.transform.log_abs_det_jacobian(free, values).reshape(len(free), self.events, -1).sum(-1)
        density = self.distribution.log_prob(values).reshape(len(free), self.events) + volume
        return density.nan_to_num(-math.inf, -math.inf, -math.inf)

    def _measure(self, name: str, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Each unconstrained coordinate's median and width, with the others of its event at their peak."""
        reach = torch.logspace(-20, 20, 201, dtype=torch.float64, device=device)
        offsets = torch.cat([reach[:1] * 0, reach, -reach])[:, None]
        peak = reach.new_zeros(self.events, self.size // self.events)

        def along(axis: int, shifts: torch.Tensor) -> torch.Tensor:
            line = peak.repeat(len(shifts), 1, 1)
            line[..., axis] += shifts
            return self._log_density(line)

        for _ in range(60):
            gain = 0.0
            for axis in range(peak.shape[1]):
                heights = along(axis, offsets)
                top, best = heights.max(0)
                peak[:, axis] += offsets[best, 0]
                gain = max(gain, float((top - heights[0]).max()))
            if not gain > 1e-16:
                break
        centre, scale = peak.clone(), torch.ones_like(peak)
        for axis in range(peak.shape[1]):
            heights = along(axis, offsets)
            width = (offsets.abs() * (heights > heights[0] - 0.5)).amax(0)
            if not (heights[0].isfinite().all() and (width > 0).all() and (width < reach[-1]).all()):
                raise ValueError(f"{name} has no peak of finite height and width; pass a proper distribution.")
            shifts = torch.linspace(-5, 5, 1001, **like(width)).sinh()[:, None] * width
            mass = (along(axis, shifts) + (1 + (shifts / width) ** 2).log() / 2).softmax(0)
            below = (mass.cumsum(0) - mass / 2).T.contiguous()
            levels = torch.special.ndtr(width.new_tensor([-1, 0, 1])).repeat(self.events, 1)
            after = torch.searchsorted(below, levels).clamp(1, 1000)
            low, high = below.gather(1, after - 1), below.gather(1, after)
            marks = shifts.T.gather(1, after - 1).lerp(shifts.T.gather(1, after), (levels - low) / (high - low))
            # For a normal the three-point curvature is exact, and quadrature only nearly so.
            sides = along(axis, torch.stack([-width, width]))
            normal, spread = width / (2 * heights[0] - sides.sum(0)).sqrt(), (marks[:, 2] - marks[:, 0]) / 2
            centre[:, axis] += marks[:, 1]
            scale[:, axis] = torch.where((normal / spread - 1).abs() < 1e-3, normal, spread)
        return centre.flatten(), scale.flatten()

    def _correlate(self) -> None:
        """Take the curvature from the Hessian, and widen each coordinate from its conditional to its marginal sd."""
        with torch.enable_grad():
            point = torch.zeros_like(self.centre).requires_grad_()
            (slope,) = torch.autograd.grad(
                -self._log_density(self._free(point[:, None])).sum(), point, create_graph=True
            )
            hessian = torch.stack([torch.autograd.grad(row, point, retain_graph=True)[0] for row in slope])
        root, failed = torch.linalg.cholesky_ex(hessian)
        if not failed:
            covariance = torch.cholesky_inverse(root)
            widths = covariance.diagonal().sqrt()
            self.centre, self.scale = self.centre - self.scale * (covariance @ slope.detach()), self.scale * widths
            self.curvature = hessian * widths * widths[:, None]


def _onto_support(distribution: Distribution) -> Transform:
    if isinstance(distribution, MixtureSameFamily):
        return _onto_support(distribution.component_distribution)
    # A transformed distribution claims the whole range of its last transform, such as all reals for a shifted gamma.
    if type(distribution).support is TransformedDistribution.support and isinstance(
        distribution, TransformedDistribution
    ):
        return ComposeTransform([_onto_support(distribution.base_dist), *distribution.transforms])
    return biject_to(distribution.support)


def _working_copy(thing: Any, device: torch.device) -> Any:
    """A distribution in float64 on the device, which gives NaN for a bad value where the original would raise."""
    if isinstance(thing, torch.Tensor):
        return thing.detach().to(device, torch.float64 if thing.is_floating_point() else None)
    if type(thing) in (list, tuple):
        return type(thing)(_working_copy(item, device) for item in thing)
    if not isinstance(thing, Distribution | Transform | constraints.Constraint):
        return thing
    clone = copy.copy(thing)
    vars(clone).update({key: _working_copy(value, device) for key, value in vars(clone).items()}, _validate_args=False)
    return clone


class Prior:
    """Independent parts, side by side."""

    def __init__(self, parts: Sequence[Known | Unknown], device: torch.device) -> None:
        self.parts = list(parts) or [Known(torch.zeros(0, dtype=torch.float64, device=device))]
        self.sizes = [part.size for part in self.parts]
        self.size, self.count = sum(self.sizes), sum(part.shape.numel() for part in self.parts)
        limit_unknowns(self.size)
        self.curvature = torch.block_diag(*(part.curvature for part in self.parts))
        self.log_scale = torch.cat([part.log_scale for part in self.parts])

    def each(self, points: torch.Tensor) -> list[torch.Tensor]:
        """Each part's values, [chains, *shape], for points [size, chains]."""
        return [part.values(rows) for part, rows in zip(self.parts, points.split(self.sizes), strict=True)]

    def values(self, points: torch.Tensor) -> torch.Tensor:
        """[count, chains]"""
        return torch.cat([values.reshape(len(values), values[0].numel()).T for values in self.each(points)])

    def energy(self, points: torch.Tensor) -> torch.Tensor:
        pieces = zip(self.parts, points.split(self.sizes), strict=True)
        return torch.stack([part.energy(rows) for part, rows in pieces]).sum(0)

    def locate(self, values: torch.Tensor) -> torch.Tensor:
        pieces = values.split([part.shape.numel() for part in self.parts])
        return torch.cat([part.locate(piece.view(part.shape)) for part, piece in zip(self.parts, pieces, strict=True)])

    def middle_and_width(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Of each value: [count]."""
        low, middle, high = self.values(self.log_scale.new_tensor([-1, 0, 1]).expand(self.size, 3)).unbind(1)
        return middle, (high - low).abs() / 2


def prior_of(name: str, given: PriorLike, shape: Sequence[int] | None, device: torch.device) -> Prior:
    """A prior over values of this shape, or over a flat vector of whatever length it has."""
    entries = list(given.values()) if isinstance(given, Mapping) else given
    if not (isinstance(entries, list | tuple) and any(isinstance(entry, Distribution) for entry in entries)):
        return Prior([part_of(name, entries, shape, device)], device)
    repeats = 1 if shape is None else math.prod(shape[:-1])
    limit_unknowns(repeats * sum(isinstance(entry, Distribution) for entry in entries))
    if shape is None:
        return Prior([part_of(name, entry, None, device) for entry in entries], device)
    if len(entries) != shape[-1]:
        raise ValueError(f"{name} has {len(entries)} entries; pass {shape[-1]}.")
    return Prior([part_of(name, entry, (1,), device) for entry in entries] * repeats, device)


def part_of(name: str, given: PriorLike, shape: Sequence[int] | None, device: torch.device) -> Known | Unknown:
    if isinstance(given, Distribution):
        own = given.batch_shape + given.event_shape
    else:
        given = as_tensor(name, given).to(device, torch.float64)
        own = given.shape
        if not given.isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity; pass finite numbers, or a torch distribution.")
    shape = torch.Size([own.numel()] if shape is None else shape)
    if len(own) > len(shape) or any(
        size not in (1, wanted) for size, wanted in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"{name} has shape {list(own)}; pass one of shape {list(shape)}.")
    return Unknown(name, given, shape, device) if isinstance(given, Distribution) else Known(given.expand(shape))


def noise_prior_of(sigma: PriorLike, count: int, device: torch.device) -> Prior:
    prior = prior_of("sigma", sigma, (count,), device)
    if not (prior.values(prior.log_scale.new_tensor([-20, 20]).expand(prior.size, 2)) > 0).all():
        raise ValueError("sigma can be zero or negative; pass a positive number, or a prior such as LogNormal.")
    return prior
