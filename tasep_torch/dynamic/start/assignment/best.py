"""The order that is sampled, and a finding if another would do nearly as well."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from ....core.random import Random
from ...items import Parameters
from ...problem import Problem
from ..paths import Order, PathSearch
from .contest import Contest
from .orders import TIE, Orders
from .symmetry import Symmetry

_CLOSE = 3.0  # nats, for a rival that has a twentieth of the best order's density
_SAME_WEIGHTS = 0.25  # nats of divergence for each unknown: half that between a posterior's draw and its mode
_SAME_ENERGY = 0.05  # nats, within the error of a descent


class Assignment(NamedTuple):
    order: Order
    warm_start: torch.Tensor | None  # [starts, coordinates], near the order's modes, if it took a search to choose it
    findings: tuple[str, ...] = ()


def assign(
    problem: Problem, paths: PathSearch, parameters: Parameters, goes_on: Callable[[], bool], random: Random
) -> Assignment:
    """The parameters are in the default order. Of orders that tie, the lexically first is taken."""
    default = tuple(range(problem.mixture.items.component_count))
    if not parameters:  # counts, whose columns are the states
        return Assignment(default, warm_start=None)
    symmetry = Symmetry.of(paths.middle(default).posterior, random)
    orders = Orders(problem.mixture, parameters, symmetry)
    if len(symmetry.classes) == 1:
        return Assignment(orders.favoured(), warm_start=None)

    contest = Contest(problem, paths, orders, goes_on, random)
    contest.run()
    ranking = sorted(contest.candidates, key=contest.energy)
    lowest = contest.energy(ranking[0])
    best = min(order for order in ranking if not contest.energy(order) > lowest + TIE)
    close = [order for order in ranking if contest.energy(order) < contest.energy(best) + _CLOSE]
    rivals = [order for order in close if not _are_equivalent(best, order, contest, symmetry)]
    findings = tuple(_finding(best, rival, contest) for rival in rivals[:1])
    return Assignment(best, contest.candidates[best].points, findings)


def _are_equivalent(first: Order, second: Order, contest: Contest, symmetry: Symmetry) -> bool:
    """Whether they are one fit in two guises: by a symmetry, or with another component as the reference."""
    log_weights = []
    for order in first, second:
        state_of_component = sorted(range(len(order)), key=order.__getitem__)
        log_weights.append(contest.candidates[order].log_weights[:, state_of_component])
    divergences = (log_weights[0].exp() - log_weights[1].exp()) * (log_weights[0] - log_weights[1]) / 2
    unknowns = contest.candidates[first].points.shape[1]
    if (divergences * contest.counts.sum(1, keepdim=True)).nansum() > _SAME_WEIGHTS * (unknowns + 1):
        return False
    moving = set(_differing_states(first, second)) - symmetry.still_states
    is_one_class = any(moving <= set(states) for states in symmetry.classes)
    return is_one_class or abs(contest.energy(first) - contest.energy(second)) < _SAME_ENERGY


def _differing_states(first: Order, second: Order) -> list[int]:
    return [state for state in range(len(first)) if first[state] != second[state]]


def _finding(best: Order, rival: Order, contest: Contest) -> str:
    states = _differing_states(best, rival)
    components = [best.index(rival[state]) for state in states]
    gap = abs(contest.energy(rival) - contest.energy(best))
    return (
        f"The components fit the states nearly as well in another order, which was not sampled: states {states} would "
        f"take components {components}, and the log posterior would differ by only {gap:.1f}. To decide between them, "
        "give the components, theta or the initial states priors that tell those states apart."
    )
