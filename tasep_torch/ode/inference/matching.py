"""Gradient matching leads the search for the modes of the true posterior."""

from collections.abc import Callable

import torch

from ...core.random import Random
from ..gradient_matching.density import Matching, build_matching
from ..gradient_matching.mode import find_rough_mode, smoothed_point
from ..gradient_matching.settings import GUIDE_SETTINGS
from ..likelihoods import NoisyStates
from .arguments import Effort
from .budget import SEARCH_SHARE, within_budget
from .guesses import locate_given
from .posterior import Posterior, SomeLikelihood
from .search import Leads, search

# Gradient matching costs the cube of the values in a series' path, which are its states at each node of a grid.
_VALUES_IN_A_PATH = 128
_FEWEST_STEPS = 16

_COPIES_OF_A_PARTIAL_GUESS = 4  # each with other draws for the rest


def find_starts(
    posterior: Posterior[SomeLikelihood],
    states: NoisyStates | None,
    kernel: str,
    user_guesses: torch.Tensor,
    effort: Effort,
    random: Random,
) -> tuple[Posterior[SomeLikelihood], torch.Tensor]:
    """Points near the modes of the true posterior, [starts, coordinates], and the posterior with their solver.

    Gradient matching may miss the true mode, as when a state is unseen or dosed, or find one of several. So its mode
    is only one more start of the search, as each of the user's guesses is. `states` is None if none is observed.
    """
    layout = posterior.layout
    with within_budget("searching for modes", effort.deadline, SEARCH_SHARE) as goes_on:
        if states is None:
            template = user_guesses.new_full((layout.ode.stop,), torch.nan)
            matched = template.expand(0, -1)
        else:
            template, matched = _match(posterior, states, kernel, goes_on)
        guessed = template.repeat(len(user_guesses), 1)
        guessed[:, layout.theta] = user_guesses
        guessed = guessed.repeat_interleave(torch.where(guessed.isnan().any(1), _COPIES_OF_A_PARTIAL_GUESS, 1), 0)
        return search(posterior, Leads(template, matched, guessed), goes_on, random)


def _match(
    posterior: Posterior, states: NoisyStates, kernel: str, goes_on: Callable[[], bool]
) -> tuple[torch.Tensor, torch.Tensor]:
    """A template with the initial values of the smoothed states that are seen, and the mode, as `Leads` has them."""
    most_steps = max(_VALUES_IN_A_PATH // len(states.counts), _FEWEST_STEPS)
    matching = build_matching(posterior, states, GUIDE_SETTINGS, kernel=kernel, most_steps=most_steps)
    middle = states.times.new_zeros(posterior.theta_prior.size)
    smoothed = smoothed_point(matching, middle)
    is_seen = states.seen.any(0).T.flatten()
    seen_initial = torch.where(is_seen, _initial_states(matching, smoothed), torch.nan)
    template = torch.cat([middle * torch.nan, locate_given(posterior.initial_prior, seen_initial)])

    matched = find_rough_mode(matching, smoothed, goes_on).point
    mode = torch.cat([matched[: len(middle)], posterior.initial_prior.locate(_initial_states(matching, matched))])
    return template, mode[None]


def _initial_states(matching: Matching, point: torch.Tensor) -> torch.Tensor:
    """Series by series, in the user's units."""
    _, path = matching.split(point[:, None])
    return matching.states(path)[:, :, 0].flatten()
