"""The two kinds of part in a prior: values that are known, and values under one torch distribution.

An unknown value takes three forms. The user's *value* may be bounded. Its *free* form is unconstrained. Its *point*,
in standard coordinates, is the free form less the prior's centre, divided by the prior's width.

Points are [size, chains], and values are [chains, *shape].
"""

import math
from collections.abc import Sequence

import torch
from torch.distributions import Distribution

from ...core.devices import like
from .plain import PlainForm
from .scales import CentreAndWidth, measure
from .supports import is_half_line, onto_support, working_copy

MOST_UNKNOWNS = 500  # searches and samplers hold dense matrices over them

_TAIL = 2.0  # in widths of the prior: where `locate` puts a value that lies outside the support
_ROUND_TRIP_TOLERANCE = 1e-6  # relative; a value that its free form does not give back is outside the support
_QUADRATIC_TOLERANCE = 1e-9  # of energy, which leaves room for rounding alone
_PLAIN_PLACES = (-5.0, -1.0, 0.5, 5.0)  # at which values are compared with a plain form's
_PLAIN_TOLERANCE = 1e-14


def limit_unknowns(count: int) -> None:
    """Refuse too many. It is called on each partial count, since a prior's curvature takes the square of its size."""
    if count > MOST_UNKNOWNS:
        raise ValueError(
            f"There are {count:,} unknowns or more, counting each series' initial states; pass at most "
            f"{MOST_UNKNOWNS}, by fitting fewer series at once, or by giving known values as numbers."
        )


class Known:
    """Values that are given as numbers. They stand beside `Unknown` ones, and have no coordinates."""

    size = 0

    def __init__(self, values: torch.Tensor) -> None:
        self._values = values
        self.shape = values.shape
        self.curvature = values.new_zeros(0, 0)
        self.log_scale = values.new_zeros(0)
        no_width = values.new_zeros(values.numel())
        self.plain_form: PlainForm | None = PlainForm(values.flatten(), no_width, no_width.bool(), values.new_zeros(0))

    def values(self, points: torch.Tensor) -> torch.Tensor:
        return self._values.expand(points.shape[1], *self.shape)

    def locate(self, values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(0)


class Unknown:
    """Values of one shape under one distribution, whose batch dimensions broadcast to that shape.

    Attributes:
        shape: The values'.
        size: The number of coordinates. A constraint, such as a simplex's, can make them fewer than the values.
        curvature: [size, size], the energy's Hessian in standard coordinates, or the identity for independent ones.
        log_scale: [size]. Where a value is a bound plus an exponential, the change of the exponent for one unit of its
            coordinate. Elsewhere zero.
        plain_form: If the values are independent normals or log-normals.
    """

    def __init__(self, name: str, distribution: Distribution, shape: Sequence[int], device: torch.device) -> None:
        self._distribution = working_copy(distribution, device)
        support = self._distribution.support
        try:
            self._to_values = onto_support(self._distribution)
        except NotImplementedError as error:
            raise ValueError(f"{name} has the support {support}; pass a continuous distribution.") from error

        self.shape = torch.Size(shape)
        is_elementwise = self._to_values.domain.event_dim == 0  # asking for its shape would import SymPy, which is slow
        self._free_shape = self.shape if is_elementwise else torch.Size(self._to_values.inverse_shape(self.shape))
        self.size = self._free_shape.numel()
        limit_unknowns(self.size)
        # An event, in torch's sense, is a set of values that depend on each other, and on no others.
        batch_dimensions = len(shape) - len(self._distribution.event_shape)
        self._event_count = self.shape[:batch_dimensions].numel()
        self._is_correlated = self._event_count < self.size

        self._centre, self._width = self._measure(name, device)
        self.curvature = torch.eye(self.size, dtype=torch.float64, device=device)
        if self._is_correlated:
            self._allow_for_correlation()
        self.log_scale = self._width if is_half_line(support) else torch.zeros_like(self._width)
        self._linear_term = self._linear_term_if_quadratic()
        self.plain_form = self._find_plain_form()

    def values(self, points: torch.Tensor) -> torch.Tensor:
        """[chains, *shape]"""
        return self._to_values(self._free(points).reshape(-1, *self._free_shape))

    def rows(self, points: torch.Tensor) -> torch.Tensor:
        """The values as [count, chains]."""
        return self.values(points).reshape(points.shape[1], self.shape.numel()).T

    def energy(self, points: torch.Tensor) -> torch.Tensor:
        """[chains]"""
        if self._linear_term is None:
            return self._energy_by_log_prob(points)
        return self._quadratic_term(points) + self._linear_term @ points

    def locate(self, values: torch.Tensor) -> torch.Tensor:
        """The point, [size], that has these values. One outside the support is put in the nearer tail, and NaN at 0."""
        free = self._to_values.inv(values)
        point = (free.flatten() - self._centre) / self._width
        if self._event_count < self.shape.numel():  # no coordinate belongs to one value alone
            return point.nan_to_num(nan=0, posinf=_TAIL, neginf=-_TAIL)
        comes_back = torch.isclose(self._to_values(free), values, rtol=_ROUND_TRIP_TOLERANCE, atol=0)
        is_inside = comes_back.flatten() & point.isfinite()
        return torch.where(is_inside, point, self._nearer_tail(values.flatten()))

    def _nearer_tail(self, values: torch.Tensor) -> torch.Tensor:
        origin = values.new_zeros(self.size, 1)
        median = self.values(origin).flatten()
        rises_with_coordinate = self.values(origin + 1).flatten() > median
        is_above = values > median
        tail = torch.where(is_above == rises_with_coordinate, _TAIL, -_TAIL)
        return torch.where(values.isfinite(), tail, 0)

    def _free(self, points: torch.Tensor) -> torch.Tensor:
        """[chains, size]"""
        return torch.addcmul(self._centre, points.T, self._width)

    def _log_density(self, free: torch.Tensor) -> torch.Tensor:
        """Each event's, [chains, events], for free values [chains, ...]. It is −∞ wherever it is not finite."""
        free = free.reshape(-1, *self._free_shape)
        values = self._to_values(free)
        by_event = (len(free), self._event_count)
        log_jacobian = self._to_values.log_abs_det_jacobian(free, values).reshape(*by_event, -1).sum(-1)
        log_density = self._distribution.log_prob(values).reshape(by_event) + log_jacobian
        return log_density.nan_to_num(nan=-math.inf, posinf=-math.inf, neginf=-math.inf)

    def _energy_by_log_prob(self, points: torch.Tensor) -> torch.Tensor:
        return -self._log_density(self._free(points)).sum(1)

    def _quadratic_term(self, points: torch.Tensor) -> torch.Tensor:
        gradient = self.curvature @ points if self._is_correlated else points
        return (points * gradient).sum(0) / 2

    def _measure(self, name: str, device: torch.device) -> CentreAndWidth:
        """Of each free coordinate, [size], with the others of its event at their peak."""
        axis_count = self.size // self._event_count
        origin = torch.zeros(self._event_count, axis_count, dtype=torch.float64, device=device)
        found = measure(name, self._log_density, origin)
        return CentreAndWidth(found.centre.flatten(), found.width.flatten())

    def _allow_for_correlation(self) -> None:
        """By Laplace's approximation, move the centre to the mode, and widen each coordinate to its marginal sd."""
        with torch.enable_grad():
            origin = torch.zeros_like(self._centre).requires_grad_()
            energy = self._energy_by_log_prob(origin[:, None]).sum()
            gradient = torch.autograd.grad(energy, origin, create_graph=True)[0]
            hessian = torch.stack([torch.autograd.grad(entry, origin, retain_graph=True)[0] for entry in gradient])
        root, is_indefinite = torch.linalg.cholesky_ex(hessian)
        if is_indefinite:
            return
        covariance = torch.cholesky_inverse(root)
        marginal_sds = covariance.diagonal().sqrt()
        newton_step = covariance @ gradient.detach()
        self._centre = self._centre - self._width * newton_step
        self._width = self._width * marginal_sds
        self.curvature = hessian * marginal_sds * marginal_sds[:, None]

    def _linear_term_if_quadratic(self) -> torch.Tensor | None:
        """A normal's or log-normal's energy is a quadratic here, which is far quicker than its `log_prob`.

        It is taken for one if the rest, beyond the quadratic term, is a straight line at four places on each axis.
        """
        identity = torch.eye(self.size, **like(self._width))
        probes = torch.cat([place * identity for place in (0, 1, -1, 3)], 1)
        rest = self._energy_by_log_prob(probes) - self._quadratic_term(probes)
        at_zero, at_one, at_minus_one, at_three = rest.view(4, -1)
        slope = at_one - at_zero
        near_bend = (at_one + at_minus_one - 2 * at_zero).abs().max()
        far_bend = (at_three - at_zero - 3 * slope).abs().max()
        return slope if max(near_bend, far_bend) < _QUADRATIC_TOLERANCE else None

    def _find_plain_form(self) -> PlainForm | None:
        if self._linear_term is None or self._is_correlated or self.size != self.shape.numel():
            return None
        points = self._width.new_tensor(_PLAIN_PLACES).expand(self.size, -1)
        free = self._free(points).T
        for is_logarithm, values in (False, free), (True, free.exp()):
            if torch.allclose(self.rows(points), values, rtol=_PLAIN_TOLERANCE, atol=0):
                return PlainForm(
                    self._centre, self._width, torch.full_like(free[:, 0], is_logarithm).bool(), self._linear_term
                )
        return None
