"""From a problem to draws from its posterior: find a start, centre a surrogate there, and choose the sampler."""

from ..core.random import Random
from ..ode.inference.arguments import Effort
from ..ode.inference.driver import with_paths
from ..ode.inference.report import PosteriorDraws
from ..ode.inference.sample import Sampled, sample_posterior
from .centring import Centred, centre_on, with_pooling
from .forces import is_nearly_linear
from .hamiltonian import sample_by_hmc_within_gibbs
from .likelihood import LaplaceSurrogate
from .pooling import Pooling
from .problem import Problem
from .report import MixtureReport, report_mixture
from .resolution import BIAS_AFTER_A_RUN, resolved
from .start.find import Start, find_start
from .strays import centre_despite_strays

_MOST_UNKNOWNS_FOR_DELAYED_ACCEPTANCE = 12  # where HMC would serve too
# The bend of a path, in units of the noise. Even a mild one curves the posterior, which a transport map follows better.
_SLIGHT_BEND = 0.5
_BEND_WITH_NO_RIVAL = 2.0
_MOST_UNKNOWNS_FOR_A_MAP = 60
# Components that overlap can trade places or merge. HMC wanders among such shapes, where a learnt proposal jumps.
_MOST_UNKNOWNS_TO_FALL_BACK = 30
_EXTENSIONS_BEFORE_FALLING_BACK = 6
_DRAWS_TO_RECENTRE = 256
_DRAWS_FOR_RESOLUTION = 32


def infer_mixture(problem: Problem, effort: Effort, random: Random) -> tuple[PosteriorDraws, MixtureReport]:
    return infer_from(problem, find_start(problem, effort.deadline, random), effort, random)


def infer_from(problem: Problem, start: Start, effort: Effort, random: Random) -> tuple[PosteriorDraws, MixtureReport]:
    pooling = Pooling.of(problem.grid, problem.mixture.items)
    centred, stray = centre_despite_strays(problem, pooling, start, effort.deadline, random)
    sampled = _sample(centred, effort, random)
    while sampled.draws.converged and (finer := _finer_pooling(sampled)):
        posterior = with_pooling(sampled.posterior, finer, centred.modes.points[0])
        centred = centre_on(posterior, centred.modes.points, effort.deadline, random)
        sampled = _sample(centred, effort, random)
    draws = with_paths(sampled)
    draws = draws._replace(findings=(*start.findings, *draws.findings))
    return draws, report_mixture(draws, start.windows)._replace(stray=stray)


def _sample(centred: Centred, effort: Effort, random: Random) -> Sampled[LaplaceSurrogate]:
    """The samplers of `fit_ode` follow curved ridges and cross between modes. HMC bears many more unknowns."""
    posterior = centred.posterior.with_new_counts()
    has_many_unknowns = posterior.prior.size > _MOST_UNKNOWNS_FOR_DELAYED_ACCEPTANCE
    has_conjugate = bool(posterior.likelihood.model.mixture.conjugate)
    wants_hmc = has_many_unknowns or has_conjugate
    has_no_rival = has_conjugate or posterior.prior.size > _MOST_UNKNOWNS_FOR_A_MAP
    allowed_bend = _BEND_WITH_NO_RIVAL if has_no_rival else _SLIGHT_BEND
    has_one_mode = len(centred.modes.points) == 1
    if not (wants_hmc and has_one_mode and is_nearly_linear(posterior, centred.modes, allowed_bend, random)):
        return sample_posterior(posterior, centred.modes, effort, random)
    if has_conjugate or posterior.prior.size > _MOST_UNKNOWNS_TO_FALL_BACK:
        return sample_by_hmc_within_gibbs(posterior, centred.modes, effort, random)

    first_try = effort._replace(extensions=min(effort.extensions, _EXTENSIONS_BEFORE_FALLING_BACK))
    sampled = sample_by_hmc_within_gibbs(posterior, centred.modes, first_try, random)
    if sampled.draws.converged or sampled.draws.stopped or first_try == effort:
        return sampled
    posterior = sampled.posterior.recentred(sampled.draws.snapshots.points[:, -_DRAWS_TO_RECENTRE:])
    return sample_posterior(posterior, centred.modes, effort, random)._replace(fell_back=True)


def _finer_pooling(sampled: Sampled[LaplaceSurrogate]) -> Pooling | None:
    """If the draws went where the nodes are too few for the lone items."""
    points = sampled.draws.snapshots.points
    some = points[:, :: max(points.shape[1] // _DRAWS_FOR_RESOLUTION, 1)]
    pooling = resolved(sampled.posterior, some, BIAS_AFTER_A_RUN)
    return None if pooling is sampled.posterior.likelihood.model.pooling else pooling
