"""The search of `fit_ode`: rounds of descents, each more thorough, until no mode that matters is likely to be left.

A round starts from new draws of the prior, and from the best points so far, so that none of those is ever lost.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.progress import progress
from ...core.random import Random
from .accuracy import Accuracy, refine_solver
from .descent import QUICK, Landscape, Plan, with_enough_steps
from .multistart import Modes, cluster
from .posterior import Posterior, SomeLikelihood


class _Round(NamedTuple):
    starts: int
    plan: Plan
    least_share: float  # of its starts must end at modes that matter, or the next round follows


_ROUNDS = (
    _Round(48, QUICK, least_share=0.4),
    _Round(192, Plan(growth=1.6, most_steps=4000), least_share=0.1),
    _Round(768, Plan(growth=1.25, most_steps=16_000), least_share=0),
)
_NUMBERS_IN_HESSIANS = 2**24  # of all the starts of a round, to bound the memory
# As Good and Turing showed, the starts that end at rare modes are about as many as would end at modes not yet met.
_FEWEST_HITS = 3  # of a mode that is not rare
_RARE_SHARE = 0.02  # of the hits of the modes that matter
_MATTERS = 7  # nats of evidence below the best mode's, which is a thousandth of its mass

_SHARE_OF_TIME = 0.4  # which leaves the sampler half, after the polish
_PROBES = 16  # draws of the prior, by which the steps that a path needs are judged
_FREE_SHARE = 0.3  # of the starts draw their initial states from the prior too, in case the data mislead

_LOW_NOISE = -2.0  # in widths of its prior. The tempering raises it as far as the residuals ask.
_NOISE_REACH = 4  # in widths of its prior, over which the noise is then fitted
_NOISE_OPTIONS = 17
_ACCURACY = Accuracy(absolute=1, relative=0.3, share=1)  # enough that a finer solver keeps a point in its basin


class Leads(NamedTuple):
    """What is known before the search. All are θ and the initial states, with NaN for what is to be drawn."""

    template: torch.Tensor  # [coordinates], for most of the starts
    guides: torch.Tensor  # [guides, coordinates], which may be near modes


class _Found(NamedTuple):
    modes: Modes  # of the tempered energy
    hits: torch.Tensor  # [modes], the number of starts that ended at each

    def looks_complete(self, least_hits: float) -> bool:
        """Whether the modes that matter were each met several times, and this often in all."""
        log_evidence = self.modes.log_evidence
        hits = self.hits[log_evidence >= log_evidence.max() - _MATTERS]
        rare_hits = hits[hits < _FEWEST_HITS].clamp(min=1).sum()
        few_are_rare = rare_hits <= _RARE_SHARE * hits.sum()
        return bool(self.modes.energies[0].isfinite() and few_are_rare and hits.sum() >= least_hits)


@contextmanager
def watch(deadline: float) -> Iterator[Callable[[], bool]]:
    """Shows the search's progress. It gives a function to call at each step, which says whether there is time left."""
    began = time.monotonic()
    end = began + _SHARE_OF_TIME * (deadline - began)
    with progress("searching for modes") as bar:

        def goes_on() -> bool:
            bar.update()
            return time.monotonic() < end

        yield goes_on


def search(
    posterior: Posterior[SomeLikelihood], leads: Leads, goes_on: Callable[[], bool], random: Random
) -> tuple[Posterior[SomeLikelihood], torch.Tensor]:
    """Points near distinct modes, [starts, coordinates], best first, and the posterior with their solver."""
    nuisance = leads.template.new_zeros(posterior.likelihood.prior.size)
    nuisance[: posterior.likelihood.noise.size] = _LOW_NOISE
    found = None
    starts_so_far = 0
    for round_ in _ROUNDS:
        guesses = _guesses(posterior, leads.template, round_.starts, random)
        starts_so_far += len(guesses)
        plan = with_enough_steps(round_.plan, posterior, random.normal(len(leads.template), _PROBES))
        plan = with_enough_steps(plan, posterior, leads.guides.nan_to_num(0).T)
        landscape = Landscape.of(posterior, nuisance, plan)
        found = _descend(landscape, guesses, leads.guides, found, goes_on, random)

        best = found.modes.points[:1]
        finer = refine_solver(posterior, landscape.whole.whole_points(best), _ACCURACY)
        if finer.solver.tolerance < posterior.solver.tolerance:
            posterior = finer
            landscape = Landscape.of(posterior, nuisance, plan)
            found = _descend(landscape, guesses[:0], leads.guides, found, goes_on, random)

        is_complete = found.looks_complete(least_hits=round_.least_share * starts_so_far)
        if not goes_on() or (is_complete and landscape.whole.explains_the_data(found.modes.points[0])):
            break
    assert found is not None
    return posterior, _with_fitted_noise(posterior, landscape.whole.whole_points(found.modes.points)).T


def _guesses(posterior: Posterior, template: torch.Tensor, count: int, random: Random) -> torch.Tensor:
    count = min(count, _NUMBERS_IN_HESSIANS // len(template) ** 2)
    is_free = random.uniform(count, 1) < _FREE_SHARE
    return torch.where(is_free, torch.nan, template)


def _descend(
    landscape: Landscape,
    guesses: torch.Tensor,
    guides: torch.Tensor,
    earlier: _Found | None,
    goes_on: Callable[[], bool],
    random: Random,
) -> _Found:
    """From the guesses, the guides and the earlier modes. Only a start from one of the guesses counts as a hit."""
    if earlier is not None:
        guides = torch.cat([guides, earlier.modes.points[:1]])
    starts = torch.cat([landscape.draw_starts(some, random) for some in (landscape.at_every_stage(guides), guesses)])
    points = landscape.through_horizons(starts, goes_on)
    hits = torch.cat([starts.new_zeros(len(starts) - len(guesses)), starts.new_ones(len(guesses))])
    if earlier is not None:
        points = torch.cat([points, earlier.modes.points])
        hits = torch.cat([hits, earlier.hits])
    clusters = cluster(*landscape.to_modes(points, goes_on))
    return _Found(clusters.modes, hits=clusters.members.double() @ hits)


def _with_fitted_noise(posterior: Posterior, points: torch.Tensor) -> torch.Tensor:
    """The points, [coordinates, starts], with each coordinate of the noise at the best of a grid of values."""
    options = torch.linspace(-_NOISE_REACH, _NOISE_REACH, _NOISE_OPTIONS, **like(points))
    for row in range(posterior.layout.noise.start, posterior.layout.noise.stop):
        trials = points[:, None].repeat(1, _NOISE_OPTIONS, 1)
        trials[row] = options[:, None]
        energies = posterior.evaluate(trials.flatten(1)).energy
        points[row] = options[energies.view(_NOISE_OPTIONS, -1).argmin(0)]
    return points
