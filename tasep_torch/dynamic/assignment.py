"""Decide which component belongs to which state of the ODE.

The items alone cannot say, but the ODE and the priors may. So each order of the components is given a posterior and a
multistart search of its own, and the order that reaches the lowest energy wins.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch

from ..core.random import Random
from ..ode.inference.budget import SEARCH_SHARE, within_budget
from ..ode.inference.multistart import multistart
from ..ode.inference.posterior import Posterior
from .likelihood import LaplaceSurrogate
from .start.free_weights import FreeFit

_EVERY_ORDER_UP_TO = 4  # components, which have 24 orders. Beyond, pairs are swapped while that helps.
_TIE = 2.0  # nats, within which the search cannot tell two orders apart

_STARTS = 40  # for each order
_INFORMED_STARTS = 24  # of those take the differences between their initial states from the first items
_LEVEL_SD = 0.7  # of the draws that give those their common level, in widths of the prior
_NOISE_GUESS = 0.5  # in widths of its prior above the middle. A larger noise smooths the search.

Order: TypeAlias = tuple[int, ...]
"""The component of each state."""


class Candidate(NamedTuple):
    """One order of the components, after its search."""

    posterior: Posterior[LaplaceSurrogate]
    starts: torch.Tensor  # [starts, coordinates], near its modes, best first
    energy: float  # at the best


def assign_components(
    posterior_for: Callable[[Order], Posterior[LaplaceSurrogate]], free_fit: FreeFit, deadline: float, random: Random
) -> Candidate:
    """The best order of the components of `free_fit`. Of those that tie, the first in lexical order is taken."""
    with within_budget("searching for modes", deadline, SEARCH_SHARE) as goes_on:
        return _best_candidate(
            lambda order: _search(posterior_for(order), free_fit.scores[:, order], goes_on, random), free_fit
        )


def _best_candidate(search: Callable[[Order], Candidate], free_fit: FreeFit) -> Candidate:
    candidates: dict[Order, Candidate] = {}

    def energy_of(order: Order) -> float:
        if order not in candidates:
            candidates[order] = search(order)
        return candidates[order].energy

    given = tuple(range(free_fit.scores.shape[1]))
    if not free_fit.parameters:  # counts, whose columns are the states
        best = given
    elif len(given) <= _EVERY_ORDER_UP_TO:
        best = min(itertools.permutations(given), key=energy_of)
    else:
        best = _swap_while_it_helps(given, energy_of)
    highest_tied = energy_of(best) + _TIE
    tied = [order for order, candidate in candidates.items() if candidate.energy <= highest_tied]
    return candidates[min(tied, default=given)]


def _swap_while_it_helps(order: Order, energy_of: Callable[[Order], float]) -> Order:
    pairs = list(itertools.combinations(order, 2))
    while True:
        best_swap = min([_swapped(order, first, second) for first, second in pairs], key=energy_of)
        if not energy_of(best_swap) < energy_of(order) - _TIE:
            return order
        order = best_swap


def _swapped(order: Order, first: int, second: int) -> Order:
    partner = {first: second, second: first}
    return tuple(partner.get(component, component) for component in order)


def _search(
    posterior: Posterior[LaplaceSurrogate], scores: torch.Tensor, goes_on: Callable[[], bool], random: Random
) -> Candidate:
    starts = multistart(posterior, _guesses(posterior, scores, random), random, goes_on)
    return Candidate(posterior, starts, energy=float(posterior.evaluate(starts.T).energy.min()))


def _guesses(posterior: Posterior[LaplaceSurrogate], scores: torch.Tensor, random: Random) -> torch.Tensor:
    """[starts, coordinates], with NaN for what is to be drawn from the prior."""
    layout = posterior.layout
    surrogate = posterior.likelihood
    guesses = scores.new_full((_STARTS, posterior.prior.size), torch.nan)
    guesses[:, layout.noise] = _NOISE_GUESS
    guesses[:, layout.other_nuisance] = surrogate.centre_point

    # The items show only the differences between the scores. Their common level comes from the prior.
    first_scores = _first_scores(scores, surrogate.model.mixture.items.group_sizes, posterior.series)
    prior = posterior.initial_prior
    drawn = prior.values(_LEVEL_SD * random.normal(prior.size, _INFORMED_STARTS))
    for index, level in enumerate(drawn.T.reshape(_INFORMED_STARTS, *first_scores.shape)):
        if surrogate.model.logarithmic:
            initial = first_scores.softmax(1) * level.sum(1, keepdim=True)
        elif index % 2:
            initial = first_scores + level.mean(1, keepdim=True)
        else:  # just positive, as abundances are
            initial = first_scores - first_scores.amin(1, keepdim=True) + level.abs().amin(1, keepdim=True) / 2
        start = index * _STARTS // _INFORMED_STARTS  # spread evenly among the others
        guesses[start, layout.initial] = prior.locate(initial.flatten())
    return guesses


def _first_scores(scores: torch.Tensor, group_sizes: torch.Tensor, series: int) -> torch.Tensor:
    """[series, components], at the first time at which each series has items."""
    has_items = (group_sizes > 0).view(-1, series)
    first_time = has_items.long().argmax(0)
    by_time = scores.view(-1, series, scores.shape[1])
    return by_time[first_time, torch.arange(series, device=scores.device)]
