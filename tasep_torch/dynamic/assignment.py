"""Find the components, which of them belongs to which state, and the mode that goes with that."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import torch

from ..core.random import Random
from ..ode.inference.multistart import explore
from ..ode.inference.posterior import Posterior
from .items import Parameters
from .laplace import Mixture
from .likelihood import MixedStates
from .links import helmert_basis

_EVERY_ORDER_UP_TO = 4  # components; beyond, pairs are swapped while that helps
_TIE = 2.0  # nats, within which the search cannot tell two orders apart

# From the components in an order, their contrasts, their parameters' point, and that order.
Build = Callable[[Mixture, torch.Tensor, torch.Tensor, tuple[int, ...]], Posterior]


def find_components(mixture: Mixture, random: Random) -> tuple[torch.Tensor, Parameters]:
    """Each cell's log-weights and the parameters, by maximum likelihood with no ODE, in the components' own order."""
    items = mixture.items
    few = items.subsample(random.host)
    small = replace(mixture, items=few)
    tries = []
    for start in few.starts(random):
        tried, point = (small, random.normal(mixture.prior.size)) if start is None else small.locate(start)
        tries.append((*tried.fit_free_weights(point), tried))
    contrasts, point, energy, best = min(tries, key=lambda found: found[2])
    if not energy < torch.inf:
        raise ValueError("The items have no finite likelihood under these components; check the data and log_density.")
    mixture = replace(best, items=mixture.items)
    if len(few.rows) < len(items.rows):
        contrasts, point, _ = mixture.fit_free_weights(point)
    parameters = {name: values[0] for name, values in mixture.parameters(point[:, None]).items()}
    order = items.default_order(parameters)
    scores = contrasts @ helmert_basis(mixture.count, point.device)
    return scores[:, order], {name: values[order] for name, values in parameters.items()}


def assign(
    build: Build, mixture: Mixture, scores: torch.Tensor, parameters: Parameters, random: Random
) -> tuple[Posterior, torch.Tensor]:
    """The posterior with the components in their best order, and points near its modes. Ties keep the given order."""
    count, tried = mixture.count, {}

    def attempt(order: tuple[int, ...]) -> float:
        if order not in tried:
            ordered, point = mixture.locate({name: values[list(order)] for name, values in parameters.items()})
            posterior = build(ordered, scores[:, order] @ helmert_basis(count, point.device).T, point, order)
            points = explore(posterior, _guesses(posterior, scores[:, order], point, random), random)
            tried[order] = float(posterior.evaluate(points[:1].T).energy), posterior, points
        return tried[order][0]

    best = given = tuple(range(count))
    if parameters and count <= _EVERY_ORDER_UP_TO:
        best = min(itertools.permutations(given), key=attempt)
    while parameters and count > _EVERY_ORDER_UP_TO:
        swapped = min((_swap(best, *pair) for pair in itertools.combinations(given, 2)), key=attempt)
        if not attempt(swapped) < attempt(best) - _TIE:
            break
        best = swapped
    threshold = attempt(best) + _TIE
    return tried[min((order for order in tried if attempt(order) <= threshold), default=given)][1:]


def _swap(order: tuple[int, ...], first: int, second: int) -> tuple[int, ...]:
    return tuple(second if k == first else first if k == second else k for k in order)


def _guesses(posterior: Posterior, scores: torch.Tensor, point: torch.Tensor, random: Random) -> torch.Tensor:
    """Starts whose initial states have the differences seen in the first items, at several levels."""
    states = posterior.observations
    assert isinstance(states, MixedStates)
    seen = (states.mixture.items.group_sizes > 0).view(-1, posterior.series).long().argmax(0)
    first = scores.view(-1, posterior.series, scores.shape[1])[seen, torch.arange(posterior.series, device=seen.device)]
    guesses = point.new_full((40, posterior.prior.size), torch.nan)
    guesses[:, posterior.solved :] = torch.cat([point.new_full((states.noise.size,), 0.5), point])
    drawn = posterior.initial.values(0.7 * random.normal(posterior.initial.size, 24)).T.reshape(24, *first.shape)
    for row, initial in enumerate(drawn):
        if states.logarithmic:
            initial = first.softmax(1) * initial.sum(1, keepdim=True)
        elif row % 2:
            initial = first + initial.mean(1, keepdim=True)
        else:  # just positive, as abundances are
            initial = first - first.amin(1, keepdim=True) + initial.abs().amin(1, keepdim=True) / 2
        guesses[row * 5 // 3, posterior.theta.size : posterior.solved] = posterior.initial.locate(initial.flatten())
    return guesses
