"""Decide which component belongs to which state of the ODE. The items alone cannot say, but the ODE and priors may."""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch

_EVERY_ORDER_UP_TO = 4  # components, which have 24 orders
_TIE = 2.0  # nats, within which the search cannot tell two orders apart

Order: TypeAlias = tuple[int, ...]
"""The component of each state."""


class Candidate(NamedTuple):
    """One order of the components, after its search."""

    energy: float  # at the best point
    points: torch.Tensor  # [starts, coordinates of θ and then of the initial states], near its modes, best first
    log_weights: torch.Tensor  # [groups, states], on the best point's path


Search: TypeAlias = Callable[[Order, torch.Tensor | None], Candidate]
"""From an order and a warm start, such as some of another candidate's points. With None it searches afresh."""


def best_order(search: Search, counts: torch.Tensor) -> tuple[Order, Candidate]:
    """For components with these expected counts, [groups, components]. Of orders that tie, the lexically first."""
    given = tuple(range(counts.shape[1]))
    orders = itertools.permutations(given) if len(given) <= _EVERY_ORDER_UP_TO else [given]
    candidates = {order: search(order, None) for order in orders}
    highest_tied = min(candidate.energy for candidate in candidates.values()) + _TIE
    best = min((order for order, candidate in candidates.items() if candidate.energy <= highest_tied), default=given)
    return best, candidates[best]
