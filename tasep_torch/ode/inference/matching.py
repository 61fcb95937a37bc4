"""Gradient matching leads the search for the modes of the true posterior."""

import torch

from ...core.random import Random
from ..gradient_matching.density import Matching, build_matching
from ..gradient_matching.mode import as_true_point, find_rough_mode, smoothed_point
from ..gradient_matching.settings import DEFAULT_SETTINGS
from ..likelihoods import NoisyStates
from .arguments import Effort
from .multistart import multistart, polish
from .posterior import Posterior, SomeLikelihood

_STEPS_TO_FIND_A_MODE = 120  # gradient matching costs the cube of its grid

_STARTS = 48  # of the multistart search. More find rarer modes, at a cost in proportion.
_FREE_STARTS = slice(3, None, 4)  # every fourth draws its initial states from the prior too, in case the data mislead


def find_starts(
    posterior: Posterior[SomeLikelihood],
    states: NoisyStates | None,
    kernel: str,
    user_guesses: torch.Tensor,
    effort: Effort,
    random: Random,
) -> tuple[Posterior[SomeLikelihood], torch.Tensor]:
    """Points near the modes of the true posterior, [starts, coordinates], and the posterior with their solver.

    The first is the mode of gradient matching. That may have missed the true one, as when a state is unseen, or found
    one of several. So the others come from a multistart search, with θ drawn from the prior.
    """
    layout = posterior.layout
    guess = user_guesses.new_full((posterior.prior.size,), torch.nan)
    guess[layout.nuisance] = 0
    leaders = guess.new_zeros(0, len(guess))
    if states is not None:
        matching = build_matching(posterior, states, DEFAULT_SETTINGS, kernel=kernel, most_steps=_STEPS_TO_FIND_A_MODE)
        smoothed = smoothed_point(matching, states.times.new_zeros(posterior.theta_prior.size))
        matched = find_rough_mode(matching, smoothed).point
        posterior, modes = polish(posterior, _nearest_point(posterior, matching, matched)[None])
        leaders = modes.points
        guess[layout.initial] = _nearest_point(posterior, matching, smoothed)[layout.initial]
        has_a_coordinate_for_each_state = posterior.initial_prior.size == posterior.initial_prior.count
        if has_a_coordinate_for_each_state:
            is_unseen = ~states.seen.any(0).T.flatten()
            guess[layout.initial][is_unseen] = torch.nan
        guess[layout.nuisance] = modes.points[0, layout.nuisance]

    guesses = guess.repeat(len(user_guesses) + _STARTS, 1)
    guesses[_FREE_STARTS, layout.ode] = torch.nan
    guesses[: len(user_guesses), layout.theta] = user_guesses
    posterior, found = multistart(posterior, guesses, random)
    return posterior, torch.cat([leaders, found])


def _nearest_point(posterior: Posterior, matching: Matching, matching_point: torch.Tensor) -> torch.Tensor:
    """The point of the true posterior that corresponds to one of gradient matching."""
    point = as_true_point(matching, matching_point)
    if matching.data is posterior.likelihood:
        return point
    # Normal noise only stood in for this likelihood, whose nuisance parameters start from the middle of their prior.
    return torch.cat([point[posterior.layout.ode], point.new_zeros(posterior.likelihood.prior.size)])
