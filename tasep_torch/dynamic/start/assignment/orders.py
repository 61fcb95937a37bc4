"""The distinct orders of the components, and what the components' own priors say of each."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch

from ...items import Parameters
from ...mixture import Mixture
from ..paths import Order
from .symmetry import Symmetry

TIE = 2.0  # nats, within which the search cannot tell two orders apart
FEW_COMPONENTS = 4  # which have 24 orders

_OUTSIDE_SUPPORT = 1e4  # nats. It is finite, since a rough estimate may lie just outside for every state.


class Orders:
    """Orders that differ only among exchangeable states fit the ODE equally well. One stands for them all."""

    def __init__(self, mixture: Mixture, parameters: Parameters, symmetry: Symmetry) -> None:
        """The parameters, each [components, ...], are in the default order."""
        self.symmetry = symmetry
        self.default = tuple(range(mixture.items.component_count))
        self._costs = _prior_energies(mixture, parameters).cpu().numpy()

    def cost(self, order: Order) -> float:
        """The energy of the components' priors, up to a constant."""
        return _total(self._costs, order)

    def standing_for(self, order: Order) -> Order:
        """Exchangeable states take their components in the default order, unless the components' priors object."""
        arranged = np.array(order)
        for states in self.symmetry.classes:
            components = np.sort(arranged[states])
            arranged[states] = components[list(_first_unless_dearer(self._costs[states][:, components]))]
        return tuple(arranged.tolist())

    def favoured(self) -> Order:
        """By the components' priors alone."""
        return self.standing_for(_first_unless_dearer(self._costs))

    def matched(self, counts: torch.Tensor, log_weights: torch.Tensor) -> Order:
        """The order in which counts, [groups, components], best fit these log-weights, [groups, states]."""
        misfits = -log_weights.nan_to_num(nan=-_OUTSIDE_SUPPORT).clamp(min=-_OUTSIDE_SUPPORT).T @ counts
        return self.standing_for(_cheapest(self._costs + misfits.cpu().numpy()))

    def every(self) -> list[Order]:
        return sorted({self.standing_for(order) for order in itertools.permutations(self.default)})

    def swaps(self) -> Iterator[tuple[int, int]]:
        """The pairs of states that are not exchangeable."""
        for first, second in itertools.combinations(self.symmetry.classes, 2):
            yield from itertools.product(first, second)

    def swapped(self, order: Order, pairs: list[tuple[int, int]]) -> Order:
        """With the components of these pairs of states swapped. No two pairs share a state."""
        partner = dict(pairs) | {second: first for first, second in pairs}
        return self.standing_for(tuple(order[partner.get(state, state)] for state in self.default))


def _prior_energies(mixture: Mixture, parameters: Parameters) -> torch.Tensor:
    """[states, components]: of each component's parameters under each state's priors, less a constant for the state."""
    count = mixture.items.component_count
    states = torch.arange(count, device=mixture.prior.log_scale.device)
    energies = mixture.prior.log_scale.new_zeros(count, count)
    if not mixture.names:
        return energies
    for component in range(count):
        in_every_state = {name: parameters[name][[component] * count] for name in mixture.names}
        _, point = mixture.locate(in_every_state)
        energies[:, component] = mixture.prior.energy(point[:, None] * (mixture.owners[:, None] == states))
        for name, (allowed,) in mixture.sampled_parameters(point[:, None]).items():
            is_inside = torch.isclose(allowed, in_every_state[name], atol=0).reshape(count, -1).all(1)
            energies[:, component] += _OUTSIDE_SUPPORT * ~is_inside
    return energies.nan_to_num(_OUTSIDE_SUPPORT, _OUTSIDE_SUPPORT)


def _total(costs: np.ndarray, order: Order) -> float:
    return float(costs[range(len(order)), order].sum())


def _first_unless_dearer(costs: np.ndarray) -> Order:
    """For costs [states, components], the components as they come, unless another order is clearly cheaper."""
    first = tuple(range(len(costs)))
    least_of_each = costs.min(0)
    lowest_conceivable = least_of_each.sum() + (costs - least_of_each).min(1).sum()
    if _total(costs, first) <= lowest_conceivable + TIE:
        return first
    cheapest = _cheapest(costs)
    return first if _total(costs, first) <= _total(costs, cheapest) + TIE else cheapest


def _cheapest(costs: np.ndarray) -> Order:
    """The linear assignment problem."""
    if len(costs) <= FEW_COMPONENTS:
        return min(itertools.permutations(range(len(costs))), key=lambda order: _total(costs, order))
    from scipy import optimize  # slow to load

    _, components = optimize.linear_sum_assignment(costs)
    return tuple(components.tolist())
