"""Counts that no path through the others can reach, such as a sequence with a mistyped year, and the modes they make.

A stray gives the posterior two modes. In the *quiet* one σ is small, and the stray is a wild chance. In the *loud* one
the path bends to meet it, and σ is large enough to excuse all the other counts. Either may be the heavier, and a search
finds only one. So the other is sought by holding σ at the far end of its prior.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from ..core.random import Random
from ..ode.inference.multistart import Modes
from ..ode.inference.report import PosteriorDraws
from ..ode.priors import noise_prior_of
from .centring import Centred, centre_on_start
from .components.counts import LabelledItems
from .exact import ExactDensity
from .likelihood import refined_energy
from .pooling import Pooling
from .problem import Problem
from .start.find import Start
from .start.initial_prior import wide_enough_for

# In widths of the prior of σ.
_QUIET = -0.5
_LOUD = 3.0
_DISTINCT = 1.0  # between two modes. A first mode above this may be the loud one.

_CHANCE_OF_A_STRAY = 1e-6  # at most, in all the cells of counts that follow the model
_NEGLIGIBLE = 12  # nats of evidence below the other mode's. A lighter one, 30 sds away, adds under 1% to a variance.
_MOST_UNKNOWNS_FOR_BOTH = 30  # with more, no sampler crosses between them


class Stray(NamedTuple):
    row: int
    component: int
    log_share: float  # on the path of the quiet mode


def centre_despite_strays(
    problem: Problem, pooling: Pooling, start: Start, deadline: float, random: Random
) -> tuple[Centred, Stray | None]:
    """On the heavier mode, with the other among the modes if it matters. It also gives the wildest stray."""
    first = centre_on_start(problem, pooling, start, deadline, random)
    if not isinstance(problem.mixture.items, LabelledItems):
        return first, None
    if not problem.noise.size:
        return first, _wildest_stray(first, random)

    def mode_from(noise: float, start: Start) -> Centred:
        sigma = problem.noise.values_at([noise])[:, 0]
        held_problem = replace(problem, noise=noise_prior_of(sigma, 1, sigma.device))
        held = centre_on_start(held_problem, pooling, start, deadline, random)
        return centre_on_start(problem, pooling, start._replace(points=held.modes.points[:1]), deadline, random, noise)

    may_be_loud = _noise_of(first) > _DISTINCT
    quiet = mode_from(_QUIET, start) if may_be_loud else first
    stray = _wildest_stray(quiet, random)
    if stray is None and abs(_noise_of(first) - _noise_of(quiet)) < _DISTINCT:
        return first, None
    loud = first if may_be_loud else mode_from(_LOUD, start)
    if _noise_of(loud) - _noise_of(quiet) < _DISTINCT:
        return first, stray
    if problem.initial_prior is None:  # the default suits only the mode that the search found
        start = _with_prior_for_both(problem, start, quiet, loud)
        quiet = mode_from(_QUIET, start)
        loud = mode_from(_LOUD, start)
    return _together(quiet, loud), stray


def with_finding_on(stray: Stray, cell: str, draws: PosteriorDraws) -> PosteriorDraws:
    """`cell` names the stray's component, time and series. It is the likely cause if the chains disagree."""
    finding = (
        f"The count of {cell} is all but impossible on the path that the other counts follow, where its share is "
        f"1e{stray.log_share / math.log(10):.0f}. One such count can sway every rate, and sigma. Check its time and "
        "its name, and leave it out if either is wrong."
    )
    has_failed = not draws.run.converged and not draws.run.stopped
    failure = f"The chains disagree. {finding}" if has_failed else draws.failure
    return draws._replace(findings=(finding, *draws.findings), failure=failure)


def _noise_of(centred: Centred) -> float:
    return float(centred.modes.points[0, centred.posterior.layout.noise])


def _wildest_stray(centred: Centred, random: Random) -> Stray | None:
    """By Chernoff's bound on a count's chance of being so high, at the best mode and its likeliest noise."""
    density = ExactDensity(centred.posterior)
    items = centred.posterior.likelihood.model.mixture.items
    point = centred.modes.points[:1].T
    latent = density.start(point, random)
    log_shares = density.log_weights(point, latent._replace(z=0 * latent.z))[0].T[items.groups.of_row]
    counts = items.labelled_counts[items.groups.of_row]
    log_expected = items.group_sizes[items.groups.of_row, None].log() + log_shares
    surprise = counts * (counts.log() - log_expected - 1) + log_expected.exp()
    surprise = torch.where((items.rows > 0) & (counts > log_expected.exp()), surprise, 0)
    if not surprise.max() > math.log(surprise.numel() / _CHANCE_OF_A_STRAY):
        return None
    row, component = divmod(int(surprise.argmax()), items.component_count)
    return Stray(row, component, float(log_shares[row, component]))


def _with_prior_for_both(problem: Problem, start: Start, quiet: Centred, loud: Centred) -> Start:
    initial = quiet.posterior.layout.initial
    distances = (quiet.modes.points[0] - loud.modes.points[0])[initial].abs()
    prior = wide_enough_for(problem, start.initial_prior, distances)
    point = start.points[0].clone()
    point[initial] = prior.relocated(point[initial], start.initial_prior)
    return start._replace(initial_prior=prior, points=point[None])


def _together(*both: Centred) -> Centred:
    """Each mode's energy is by the items themselves, since their surrogates' constants differ."""
    modes = Modes(
        points=torch.cat([centred.modes.points[:1] for centred in both]),
        hessians=torch.cat([centred.modes.hessians[:1] for centred in both]),
        energies=torch.cat([refined_energy(centred.posterior, centred.modes.points[:1].T) for centred in both]),
    )
    log_evidence, order = modes.log_evidence.sort(descending=True)
    heavier = both[int(order[0])]
    if log_evidence[0] - log_evidence[1] > _NEGLIGIBLE or heavier.posterior.prior.size > _MOST_UNKNOWNS_FOR_BOTH:
        return heavier
    heavier.posterior.likelihood.is_refined = True  # no parabola serves both
    return Centred(heavier.posterior, modes.take(order))
