"""The two uses that `fit_ode` has for gradient matching: to lead the search for modes, and in place of the solver."""

import torch

from ...core.random import Random
from ..gradient_matching.density import Matching, build_matching
from ..gradient_matching.mode import Mode, as_true_point, find_precise_mode, find_rough_mode, smoothed_point
from ..gradient_matching.settings import DEFAULT_SETTINGS, PosterDensity, poster_settings
from ..gradient_matching.target import WhitenedMatching
from ..likelihoods import NoisyStates
from .arguments import Effort
from .multistart import multistart, polish
from .posterior import Posterior, SomeLikelihood
from .report import PathDraws, PosteriorDraws, report_sampler, values_by_draw
from .sample import sample_by_hmc

# Gradient matching costs the cube of its grid.
MOST_MATCHING_STEPS = 320
_STEPS_TO_FIND_A_MODE = 120

_STARTS = 48  # of the multistart search. More find rarer modes, at a cost in proportion.
_FREE_STARTS = slice(3, None, 4)  # every fourth draws its initial states from the prior too, in case the data mislead
_STARTS_WITH_UNSEEN_STATES = 6  # of gradient matching alone, which then may have several modes


def find_starts(
    posterior: Posterior[SomeLikelihood], states: NoisyStates, kernel: str, random: Random
) -> tuple[Posterior[SomeLikelihood], torch.Tensor]:
    """Points near the modes of the true posterior, [starts, coordinates], and the posterior with their solver.

    The first is the mode of gradient matching. That may have missed the true one, as when a state is unseen, or found
    one of several. So the others come from a multistart search, with θ drawn from the prior.
    """
    layout = posterior.layout
    matching = build_matching(posterior, states, DEFAULT_SETTINGS, kernel=kernel, most_steps=_STEPS_TO_FIND_A_MODE)
    smoothed = smoothed_point(matching, states.times.new_zeros(posterior.theta_prior.size))
    matched = find_rough_mode(matching, smoothed).point
    posterior, modes = polish(posterior, _nearest_point(posterior, matching, matched)[None])

    guess = _nearest_point(posterior, matching, smoothed)
    guess[layout.theta] = torch.nan
    has_a_coordinate_for_each_state = posterior.initial_prior.size == posterior.initial_prior.count
    if has_a_coordinate_for_each_state:
        is_unseen = ~states.seen.any(0).T.flatten()
        guess[layout.initial][is_unseen] = torch.nan
    guess[layout.nuisance] = modes.points[0, layout.nuisance]
    guesses = guess.repeat(_STARTS, 1)
    guesses[_FREE_STARTS, layout.ode] = torch.nan
    posterior, found = multistart(posterior, guesses, random)
    return posterior, torch.cat([modes.points, found])


def infer_by_matching(
    posterior: Posterior, states: NoisyStates, kernel: str, poster: PosterDensity | None, effort: Effort, random: Random
) -> PosteriorDraws:
    """Draws from the density of gradient matching, which approximates the posterior. The ODE is never solved."""
    settings = poster_settings(poster) if poster else DEFAULT_SETTINGS
    matching = build_matching(posterior, states, settings, kernel=kernel, most_steps=MOST_MATCHING_STEPS)
    mode = _find_best_mode(matching, random)
    target = WhitenedMatching.about(mode.matching, mode.point, mode.expansion, random)
    run = sample_by_hmc(target, target.dimensions, effort, random)

    sizes = [posterior.theta_prior.size, posterior.initial_prior.count, states.noise.size]
    _, initial, noise = run.values.split(sizes)
    some = target.unwhiten(run.snapshots.points)
    paths = PathDraws(
        nodes=matching.nodes,
        states=target.states(some).permute(2, 1, 0, 3),
        theta=posterior.theta_prior.values(some.theta),
        sigma=states.noise.values(some.noise),
    )
    return PosteriorDraws(
        posterior=posterior,
        run=run,
        initial=initial.movedim(0, -1),
        sigma=values_by_draw(states.noise, noise),
        paths=paths,
        sampler=report_sampler(run, solver_steps=None, fell_back=False),
    )


def _nearest_point(posterior: Posterior, matching: Matching, matching_point: torch.Tensor) -> torch.Tensor:
    """The point of the true posterior that corresponds to one of gradient matching."""
    point = as_true_point(matching, matching_point)
    if matching.data is posterior.likelihood:
        return point
    # Normal noise only stood in for this likelihood, whose nuisance parameters start from the middle of their prior.
    return torch.cat([point[posterior.layout.ode], point.new_zeros(posterior.likelihood.prior.size)])


def _find_best_mode(matching: Matching, random: Random) -> Mode:
    all_states_are_seen = matching.data.seen.any(0).all()
    thetas = random.normal(1 if all_states_are_seen else _STARTS_WITH_UNSEEN_STATES, matching.theta_prior.size)
    thetas[0] = 0  # the middle of the prior
    rough_modes = [find_rough_mode(matching, smoothed_point(matching, theta)) for theta in thetas]
    best = min(rough_modes, key=lambda rough: float(rough.expansion.energy))
    mode = find_precise_mode(matching, best.point)
    if not mode.expansion.energy.isfinite():
        raise ValueError("f is not finite near the data; check f, and that prior covers the right values.")
    return mode
