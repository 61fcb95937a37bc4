"""Link the fields of a result to the tensors that its model was made from."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from ..core.devices import CPU
from ..core.gradients import without_gradient
from ..core.progress import progress
from .averages import DIFFERENTIABLE, Weights
from .engine import Goal, Spans, engine_for
from .models import TASEP, Model

if TYPE_CHECKING:
    from .evolving.states import States
    from .run import Run

_Result = TypeVar("_Result", "Run", "States")

_RATES = "alpha", "beta", "species_beta", "hop", "site_rates", "species_site_rates"
_WITHOUT_GRADIENT = "current_variance", "current_profile", "headways", "correlation"
_DIFFERENCES = "or take differences of measurements"


def refusing_gradients(result: _Result, call: str, fields: tuple[str, ...], *others: torch.Tensor) -> _Result:
    """For a call that has none. `others` are the sources of its arguments, beside those of the result's model."""
    sources = [*result.model.sources.values(), *others]
    if not sources:
        return result
    why = f"{call} has no gradient; detach its result, or call measure, whose averages have one in continuous time."
    linked: dict[str, Any] = {name: without_gradient(getattr(result, name), sources, why) for name in fields}
    return replace(result, **linked)


def with_gradients(
    fields: dict[str, torch.Tensor], model: Model, goal: Goal, seed: int, device: torch.device
) -> dict[str, torch.Tensor]:
    """The same fields. Each average passes a gradient back, or raises an error that says why it cannot."""
    sources = model.sources
    if not (sources and torch.is_grad_enabled()):
        return fields
    linked = dict(fields)
    for name in fields.keys() & _WITHOUT_GRADIENT:
        why = f"{name} has no gradient; detach it, {_DIFFERENCES}."
        linked[name] = without_gradient(fields[name], sources.values(), why)

    averages = tuple(fields[name] for name in DIFFERENTIABLE)
    if model.continuous:
        others = {name: source for name, source in sources.items() if name not in _RATES}
        why = f"measure has no gradient with respect to {' or '.join(others)}; detach that tensor, {_DIFFERENCES}."
        if len(others) < len(sources):
            spans = Spans(*(fields[name].cpu().numpy().ravel().copy() for name in ("burn_in", "rows")))
            averages = _Measured.apply(_PullBack(model, spans, goal, seed, device), averages, _mean_waits(model))
    else:
        others = sources
        why = f"Waits of whole steps have no gradient; pass update='continuous', {_DIFFERENCES}."
    for name, values in zip(DIFFERENTIABLE, averages, strict=True):
        linked[name] = without_gradient(values, others.values(), why)
    return linked


def _mean_waits(model: Model) -> torch.Tensor:
    """[members, species, 1 + sites], to enter and of each hop. This is `hop_rates` and `last_hop_rates` in torch."""
    hops = model.flat_tensor("hop")[:, :, None].expand(-1, -1, model.longest_length)
    if model.site_rates is not None:
        hops = hops * model.flat_tensor("site_rates")[:, None]
    if model.species_site_rates is not None:
        hops = hops * model.flat_tensor("species_site_rates")
    entry = torch.ones_like(hops[..., :1])
    if isinstance(model, TASEP):
        entry = entry * model.flat_tensor("alpha")[:, None, None]
        is_exit = torch.arange(model.longest_length, device=CPU) == model.flat_tensor("length")[:, None, None] - 1
        if model.beta is not None:
            hops = torch.where(is_exit, model.flat_tensor("beta")[:, None, None], hops)
        if model.species_beta is not None:
            hops = torch.where(is_exit, model.flat_tensor("species_beta")[..., None], hops)
    rates = torch.cat([entry, hops], 2)
    return 1 / torch.where(rates > 0, rates, 1)  # a shut lane has no gradient, and must not spread NaN


class _PullBack:
    """From the weights that a loss has on the averages, to those on the mean waits."""

    def __init__(self, model: Model, spans: Spans, goal: Goal, seed: int, device: torch.device) -> None:
        self._model = model
        self._spans = spans
        self._goal = goal.without_extras()
        self._seed = seed
        self._device = device

    def __call__(self, weights: Weights) -> torch.Tensor:
        model = self._model
        members = self._members_that_matter(weights)
        gradient = np.zeros((model.member_count, model.species_count, 1 + model.longest_length))
        engine = engine_for(model, self._seed, self._device)
        with progress("backward", len(members)) as bar:
            for group, found in engine.gradients(members, self._spans, weights, self._goal, bar):
                gradient[group, :, : found.value.shape[-1]] = found.value
                bar.update(len(group))
        gradient[:, 1:, 0] = 0  # all the species share one entry
        return torch.from_numpy(gradient)

    def _members_that_matter(self, weights: Weights) -> np.ndarray:
        model = self._model
        has_weight = np.any([values.reshape(model.member_count, -1).any(1) for values in weights.values()], 0)
        members = np.flatnonzero(has_weight)
        if not model.only_hops_forward(members).all():
            raise RuntimeError(
                f"A model with overtake, back, attach or detach has no gradient; leave that move out, {_DIFFERENCES}."
            )
        is_still = model.stands_still(members)
        if is_still.any() and isinstance(model, TASEP):
            raise RuntimeError(
                "A lane whose alpha or beta is 0 has no gradient; keep both above 0, as by optimising their logarithms."
            )
        return members[~is_still]  # an empty or a full ring is the same at any rates


class _Measured(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        pull_back: Callable[[Weights], torch.Tensor],
        averages: tuple[torch.Tensor, ...],
        mean_waits: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        context.pull_back = pull_back
        context.save_for_backward(mean_waits)
        context.batch_dimensions = averages[0].ndim
        return tuple(values.clone() for values in averages)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, None, torch.Tensor]:
        (mean_waits,) = context.saved_tensors
        weights = {
            name: values.detach().cpu().numpy().reshape(len(mean_waits), *values.shape[context.batch_dimensions :])
            for name, values in zip(DIFFERENTIABLE, gradients, strict=True)
        }
        why = "measure has first derivatives only, by backward() or grad(); take differences of its gradients."
        return None, None, without_gradient(context.pull_back(weights), (mean_waits, *gradients), why)
