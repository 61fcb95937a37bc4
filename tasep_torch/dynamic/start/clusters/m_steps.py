"""The M-step of EM: the parameters that fit each component best to its members.

It ignores the priors, which may differ between states, since no component has its state yet.
"""

from abc import ABC, abstractmethod

import torch

from ...components.base import Components
from ...components.densities import ExponentialForm
from ...components.gaussians import Gaussians
from ...components.species import Species
from ...items import Parameters
from ...mixture import Mixture
from .geometry import standardise

_LEAST_SIZE = 1e-9  # items, so that an empty component has a mean
_LEAST_VARIANCE = 1e-12  # as a share of the data's. Rounding hides a smaller one.
_FEW_ITEMS_PER_MOMENT = 2  # a Gaussian with so few would collapse on them

_MOST_NEWTON_STEPS = 20
_RETREAT = 4  # the divisor of a step that led downhill
_MOST_RETREATS = 6
_DAMPING = 0.01  # added to each curvature, for parameters that the items leave free
_SMALL_GAIN = 0.01  # nats for each item. A Newton step that gains less ends all but on the peak.


class MStep(ABC):
    """For some items. Memberships and densities are [draws, components, items]; parameters [draws, components, ...]."""

    def __init__(self, components: Components, rows: torch.Tensor) -> None:
        self.components = components
        self.rows = rows

    @abstractmethod
    def fit(self, membership: torch.Tensor, parameters: Parameters) -> Parameters:
        """Better parameters than these."""

    @abstractmethod
    def log_density(self, parameters: Parameters) -> torch.Tensor: ...


def m_step_for(components: Components, mixture: Mixture, rows: torch.Tensor) -> MStep:
    """In closed form for the ready-made families. A subclass may have changed the density, or fixed a parameter."""
    form = components.exponential_form(mixture.items.rows)
    if form and type(components) is Gaussians:
        return _GaussianMoments(components, rows, form, is_correlated="correlation" in mixture.names)
    if form and type(components) is Species:
        return _HopsPerTrial(components, rows, form)
    return _NewtonSteps(components, mixture, rows)


class _ClosedForm(MStep):
    def __init__(self, components: Components, rows: torch.Tensor, form: ExponentialForm) -> None:
        super().__init__(components, rows)
        self._natural = form.natural
        self._statistics = form.statistics(rows)

    def log_density(self, parameters: Parameters) -> torch.Tensor:
        return self._natural(parameters) @ self._statistics


class _GaussianMoments(_ClosedForm):
    """The moments are sums of the items' *monomials*: 1, x and the products x xᵀ."""

    def __init__(self, components: Gaussians, rows: torch.Tensor, form: ExponentialForm, is_correlated: bool) -> None:
        super().__init__(components, rows, form)
        self._is_correlated = is_correlated
        points, self._data_mean, self._data_sd = standardise(rows)
        dimensions = points.shape[1]
        products = (points[:, :, None] * points[:, None]).flatten(1) if is_correlated else points.square()
        self._monomials = torch.cat([torch.ones_like(points[:, :1]), points, products], 1)
        self._monomial_counts = [1, dimensions, products.shape[1]]

        # On rounded data, a narrower Gaussian would gain without end by sitting on one value.
        gaps = points.sort(0).values.diff(dim=0)
        resolution = gaps.where(gaps > 0, 1).amin(0)
        self._least_variance = (resolution / 2).square().clamp(min=_LEAST_VARIANCE)

    def fit(self, membership: torch.Tensor, parameters: Parameters) -> Parameters:
        sizes, sums, products = (membership @ self._monomials).split(self._monomial_counts, 2)
        sizes = sizes + _LEAST_SIZE
        mean = sums / sizes
        if self._is_correlated:
            covariance = (products / sizes).view(*mean.shape, -1) - mean[..., None] * mean[..., None, :]
        else:
            covariance = torch.diag_embed(products / sizes - mean.square())
        covariance = self._kept_from_collapse(covariance, sizes)

        sd = covariance.diagonal(dim1=2, dim2=3).sqrt()
        shape = parameters["mean"].shape
        fitted = {"mean": (self._data_mean + self._data_sd * mean).view(shape), "sd": (self._data_sd * sd).view(shape)}
        if self._is_correlated:
            fitted["correlation"] = torch.linalg.cholesky_ex(covariance).L / sd[..., None]
        return fitted

    def _kept_from_collapse(self, covariance: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
        """A component of few items borrows the usual variance, by a share that soon vanishes as it grows."""
        variance = covariance.diagonal(dim1=2, dim2=3)
        floored = variance.maximum(self._least_variance)
        usual = ((sizes * floored.log()).sum(1, keepdim=True) / sizes.sum(1, keepdim=True)).exp()
        few_items = _FEW_ITEMS_PER_MOMENT * (variance.shape[2] + 1)
        borrowed = (-sizes / few_items).exp()
        added = floored - variance + borrowed * usual + _LEAST_VARIANCE
        return covariance + torch.diag_embed(added)


class _HopsPerTrial(_ClosedForm):
    def __init__(self, components: Species, rows: torch.Tensor, form: ExponentialForm) -> None:
        super().__init__(components, rows, form)
        self._hops = components.hops

    def fit(self, membership: torch.Tensor, parameters: Parameters) -> Parameters:
        # A trace of one more particle, which is slower than the usual one, keeps a probability below one.
        trials = membership @ self.rows + 2 * _LEAST_SIZE * self.rows.mean()
        return {"hop": self._hops * (membership.sum(2) + _LEAST_SIZE) / trials}


class _NewtonSteps(MStep):
    """For any family, in the standard coordinates of its prior. Points here are [draws, coordinates]."""

    def __init__(self, components: Components, mixture: Mixture, rows: torch.Tensor) -> None:
        super().__init__(components, rows)
        self._mixture = mixture
        self._distinct_rows, self._distinct_of_row = rows.unique(dim=0, return_inverse=True)
        self._owner = mixture.owners
        self._have_one_owner = self._owner[:, None] == self._owner
        self._place_in_owner = self._have_one_owner.tril(-1).sum(1)

    def fit(self, membership: torch.Tensor, parameters: Parameters) -> Parameters:
        draws, count, _ = membership.shape
        members = membership.new_zeros(draws, count, len(self._distinct_rows))
        members.scatter_add_(2, self._distinct_of_row.expand_as(membership), membership)
        small_gain = _SMALL_GAIN * (members.sum(2) + 1)
        each_draw = [{name: values[draw] for name, values in parameters.items()} for draw in range(draws)]
        points = torch.stack([self._mixture.locate(one)[1] for one in each_draw])
        for _ in range(_MOST_NEWTON_STEPS if self._mixture.prior.size else 0):
            height, steps = self._newton_step(points, members)
            points, gain = self._climb(points, steps, height, members)
            if not (gain > small_gain).any():
                break
        return self._mixture.parameters(points.T)

    def log_density(self, parameters: Parameters) -> torch.Tensor:
        of_distinct = self.components.log_density(self._distinct_rows, parameters)
        return of_distinct.gather(2, self._distinct_of_row.expand(*of_distinct.shape[:2], -1))

    def _height(self, points: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        """[draws, components], the log-likelihood of each component's members."""
        log_density = self.components.log_density(self._distinct_rows, self._mixture.parameters(points.T))
        return (members * log_density.where(members > 0, 0)).sum(2)

    @torch.enable_grad()
    def _newton_step(self, points: torch.Tensor, members: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The height at the points, and steps that lead uphill even where it curves upwards."""
        points = points.clone().requires_grad_()
        height = self._height(points, members)
        (slope,) = torch.autograd.grad(height.sum(), points, create_graph=True)

        # Components are independent, so one pass gives the same row of every component's Hessian.
        rows: list[torch.Tensor] = []
        for place in self._place_in_owner.unique():
            of_place = slope[:, self._place_in_owner == place].sum()
            rows += torch.autograd.grad(of_place, points, retain_graph=True, materialize_grads=True)
        hessian = torch.stack(rows, 1)[:, self._place_in_owner] * self._have_one_owner
        curvature, axes = torch.linalg.eigh(hessian.nan_to_num(nan=0, posinf=0, neginf=0))
        along_axes = (slope.detach().nan_to_num(0)[:, None] @ axes)[:, 0] / (curvature.abs() + _DAMPING)
        return height.detach(), (axes @ along_axes[..., None])[..., 0]

    def _climb(
        self, points: torch.Tensor, steps: torch.Tensor, height: torch.Tensor, members: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Higher points, and what each component gained. The step of one that would fall is shortened."""
        overshoot = steps.abs() / points.abs().clamp(min=1)
        length = 1 / torch.ones_like(height).scatter_reduce(1, self._owner.expand_as(points), overshoot, "amax")
        for _ in range(_MOST_RETREATS):
            trials = points + length[:, self._owner] * steps
            gain = self._height(trials, members) - height
            has_fallen = ~(gain >= 0) & ~(gain.sum(1, keepdim=True) > -_SMALL_GAIN)
            if not has_fallen.any():
                return trials, gain
            length = length.where(~has_fallen, length / _RETREAT)
        return trials.where(~has_fallen[:, self._owner], points), gain
