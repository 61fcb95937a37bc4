"""Draws by gradient matching alone, in place of the solver."""

from collections.abc import Sequence

import torch

from ...core.random import Random
from ..checks.solves import Verdict
from ..gradient_matching.density import Matching, build_matching
from ..gradient_matching.mode import Mode, find_precise_mode, find_rough_mode, smoothed_point
from ..gradient_matching.settings import DEFAULT_SETTINGS, PosterDensity, poster_settings
from ..gradient_matching.target import WhitenedMatching
from ..likelihoods import NoisyStates
from .arguments import Effort
from .matching_check import check_against_solver
from .posterior import Posterior
from .report import PathDraws, PosteriorDraws, report_sampler, values_by_draw
from .sample import sample_by_hmc

MOST_MATCHING_STEPS = 320  # gradient matching costs the cube of its grid
_STARTS_WITH_UNSEEN_STATES = 6  # gradient matching then may have several modes


def infer_by_matching(
    posterior: Posterior,
    states: NoisyStates,
    names: Sequence[str],
    kernel: str,
    poster: PosterDensity | None,
    effort: Effort,
    random: Random,
) -> PosteriorDraws:
    """Draws from the density of gradient matching, which approximates the posterior.

    The ODE is solved only to check them. The poster's density does not claim to be near the posterior.
    """
    settings = poster_settings(poster) if poster else DEFAULT_SETTINGS
    matching = build_matching(posterior, states, settings, kernel=kernel, most_steps=MOST_MATCHING_STEPS)
    mode = _find_best_mode(matching, random)
    target = WhitenedMatching.about(mode.matching, mode.point, mode.expansion, random)
    run = sample_by_hmc(target, target.dimensions, effort, random)

    sizes = [posterior.theta_prior.size, posterior.initial_prior.count, states.noise.size]
    theta, initial, noise = run.values.split(sizes)
    some = target.unwhiten(run.snapshots.points)
    paths = PathDraws(
        nodes=matching.nodes,
        states=target.states(some).permute(2, 1, 0, 3),
        theta=posterior.theta_prior.values(some.theta),
        sigma=states.noise.values(some.noise),
    )
    verdict = Verdict()
    if poster is None and run.converged:
        middle = run.values.flatten(1).median(1).values.split(sizes)
        centre = torch.cat([middle[0], posterior.initial_prior.locate(middle[1]), middle[2]])
        verdict = check_against_solver(posterior, centre, theta.flatten(1), names, random)
    return PosteriorDraws(
        posterior=posterior,
        run=run,
        initial=initial.movedim(0, -1),
        sigma=values_by_draw(states.noise, noise),
        paths=paths,
        sampler=report_sampler(run, solver_steps=None, fell_back=False),
        findings=verdict.findings,
        failure=verdict.failure,
    )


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
