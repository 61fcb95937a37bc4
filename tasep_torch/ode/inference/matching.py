"""The two uses that `fit_ode` has for gradient matching: to lead the search for modes, and in place of the solver."""

import torch

from ...core.random import Random
from ...mcmc.levenberg_marquardt import Quadratic
from ..gradient_matching.density import Matching, PosterDensity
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
    matching = Matching(posterior, states, kernel, _STEPS_TO_FIND_A_MODE, None)
    smoothed = matching.smoothed(states.times.new_zeros(posterior.theta_prior.size))
    matched, _ = matching.find_mode(smoothed, precise=False)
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
    posterior, found = multistart(posterior.with_coarsest_solver(), guesses, random)
    return posterior, torch.cat([modes.points, found])


def infer_by_matching(
    posterior: Posterior, states: NoisyStates, kernel: str, poster: PosterDensity | None, effort: Effort, random: Random
) -> PosteriorDraws:
    """Draws from the density of gradient matching, which approximates the posterior. The ODE is never solved."""
    matching = Matching(posterior, states, kernel, MOST_MATCHING_STEPS, poster)
    mode, local = _find_best_mode(matching, random)
    target = WhitenedMatching.about(matching, mode, local, random)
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
    point = matching.to_standard(matching_point)
    if matching.data is posterior.likelihood:
        return point
    # Normal noise only stood in for this likelihood, whose nuisance parameters start from the middle of their prior.
    return torch.cat([point[posterior.layout.ode], point.new_zeros(posterior.likelihood.prior.size)])


def _find_best_mode(matching: Matching, random: Random) -> tuple[torch.Tensor, Quadratic]:
    all_states_are_seen = matching.data.seen.any(0).all()
    thetas = random.normal(1 if all_states_are_seen else _STARTS_WITH_UNSEEN_STATES, matching.theta.size)
    thetas[0] = 0  # the middle of the prior
    rough_modes = [matching.find_mode(matching.smoothed(theta), precise=False) for theta in thetas]
    energies = [float(local.energy) for _, local in rough_modes]
    best, _ = rough_modes[energies.index(min(energies))]
    mode, local = matching.find_mode(best, precise=True)
    if not local.energy.isfinite():
        raise ValueError("f is not finite near the data; check f, and that prior covers the right values.")
    return mode, local
