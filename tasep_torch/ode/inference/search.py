"""The search of `fit_ode`: rounds of descents, each more thorough, until no mode that matters is likely to be left.

A round starts from new draws of the prior, from the leads, and from the modes so far, so that none of those is lost.
The search ends once many starts agree on the modes that matter, and the best of them explains the data.

Points here are θ and the initial states alone, [starts, their coordinates], with NaN for what is yet to be drawn.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from ...core.devices import like
from ...core.random import Random
from .accuracy import Accuracy, refine_solver
from .aliases import near_aliases
from .descent import QUICK, Landscape, Plan, with_enough_steps
from .multistart import Clusters, Modes, cluster
from .posterior import Posterior, SomeLikelihood
from .swaps import swapped


class _Round(NamedTuple):
    starts: int  # from the prior
    hops: int  # more starts from the best point, and as many shuffles of it
    plan: Plan


_ROUNDS = (
    _Round(starts=48, hops=0, plan=QUICK),
    _Round(starts=192, hops=32, plan=Plan(growth=1.6, most_steps=4000)),
    _Round(starts=768, hops=128, plan=Plan(growth=1.25, most_steps=16_000)),
)
# A large or a dear problem gets fewer starts, to bound the memory and the time.
_NUMBERS_IN_HESSIANS = 2**24
_STEPS_OF_ALL_STARTS = 2**25

_FREE_SHARE = 0.3  # of the starts ignore the template, in case the data mislead
_REDRAWN_IN_A_HOP = 1.5  # coordinates, on average
_PROBES = 16  # draws of the prior, by which the steps that a path needs are judged

_MATTERS = 7  # nats of evidence below the best mode's, which is a thousandth of its mass
# The hits of the modes that matter must add up to these. Where there is a second mode, there is often a third.
_HITS_FOR_ONE_MODE = 20
_HITS_FOR_EACH_OTHER = 40
# As Good and Turing showed, about as many starts end at rare modes as would end at modes that have not been met.
_FEWEST_HITS = 3  # of a mode that is not rare
_RARE_SHARE = 0.02  # of the hits of the modes that matter

# In widths of the noise's prior.
_LOW_NOISE = -2.0  # where it is held. The tempering raises it as far as the residuals ask.
_NOISE_REACH = 4  # over which it is fitted in the end
_NOISE_OPTIONS = 17

_ACCURACY = Accuracy(absolute=1, relative=0.3, share=1)  # enough that a finer solver keeps a point in its basin


class Leads(NamedTuple):
    """What is known before the search."""

    template: torch.Tensor  # [coordinates], for most of the starts
    matched: torch.Tensor  # [1 or 0, coordinates], the mode of gradient matching
    guessed: torch.Tensor  # [guesses, coordinates], from the user


class _Found(NamedTuple):
    modes: Modes  # of the tempered energy
    hits: torch.Tensor  # [modes], the number of starts from the prior that ended at each

    @staticmethod
    def nothing(example: torch.Tensor) -> "_Found":
        size = len(example)
        return _Found(Modes(example.new_zeros(0, size), example.new_zeros(0, size, size), example[:0]), example[:0])

    @staticmethod
    def of(clusters: Clusters, hits: torch.Tensor) -> "_Found":
        """From the hits of each point that was clustered."""
        return _Found(clusters.modes, hits=clusters.members.double() @ hits)

    @property
    def hits_that_matter(self) -> torch.Tensor:
        log_evidence = self.modes.log_evidence
        return self.hits[log_evidence > log_evidence.max() - _MATTERS]

    @property
    def has_rare_modes(self) -> bool:
        """Whether more than a few of the hits that matter are of rare modes. One that was only led to counts as one."""
        hits = self.hits_that_matter
        return bool(hits[hits < _FEWEST_HITS].clamp(min=1).sum() > _RARE_SHARE * hits.sum())

    def looks_complete(self) -> bool:
        hits = self.hits_that_matter
        least_hits = _HITS_FOR_ONE_MODE + _HITS_FOR_EACH_OTHER * max(len(hits) - 1, 0)
        return not self.has_rare_modes and bool(hits.sum() >= least_hits)


def search(
    posterior: Posterior[SomeLikelihood],
    leads: Leads,
    goes_on: Callable[[], bool],
    random: Random,
    affordable_starts: int = _ROUNDS[-1].starts,
) -> tuple[Posterior[SomeLikelihood], torch.Tensor]:
    """Whole points near distinct modes, [starts, coordinates], best first, and the posterior with their solver.

    A round that would take more than the `affordable_starts` from the prior takes that many, and is the last.
    """
    nuisance = leads.template.new_zeros(posterior.likelihood.prior.size)
    nuisance[: posterior.likelihood.noise.size] = _LOW_NOISE
    found = _Found.nothing(leads.template)
    is_unexplained = False
    for round_ in _rounds_within(affordable_starts):
        best = found.modes.points[:1]
        plan = with_enough_steps(round_.plan, posterior, leads.guessed.nan_to_num(0).T)
        plan = with_enough_steps(plan, posterior, best.T)
        if is_unexplained:  # the true path may be one of those that take many steps
            plan = with_enough_steps(plan, posterior, random.normal(len(leads.template), _PROBES))
        landscape = Landscape.of(posterior, nuisance, plan)
        led, fresh = _starts(round_._replace(plan=plan), landscape, leads, best, random)
        found = _descend(landscape, led, fresh, found, goes_on, random)

        best = found.modes.points[:1]
        finer = refine_solver(posterior, landscape.whole.whole_points(best), _ACCURACY)
        if finer.solver.tolerance < posterior.solver.tolerance:
            posterior = finer
            landscape = Landscape.of(posterior, nuisance, plan)
            found = _descend(landscape, landscape.at_every_stage(best), fresh[:0], found, goes_on, random)

        is_unexplained = not landscape.whole.explains_the_data(found.modes.points[0])
        if not goes_on() or (found.looks_complete() and not is_unexplained):
            break

    if goes_on() and len(aliases := near_aliases(landscape.whole, found.modes.points[0])):
        points = landscape.through_horizons(aliases, goes_on, in_turn=False)
        found = _settle(landscape, points, points.new_zeros(len(points)), found, goes_on)
    if goes_on() and len(points := swapped(landscape.whole, found.modes.points[0])):
        found = _settle(landscape, points, points.new_zeros(len(points)), found, goes_on)
    return posterior, _with_fitted_noise(posterior, landscape.whole.whole_points(found.modes.points)).T


def _rounds_within(starts: int) -> Iterator[_Round]:
    for round_ in _ROUNDS:
        if round_.starts >= starts:
            yield round_._replace(starts=starts, hops=round_.hops * starts // round_.starts)
            return
        yield round_


def _starts(
    round_: _Round, landscape: Landscape, leads: Leads, best: torch.Tensor, random: Random
) -> tuple[torch.Tensor, torch.Tensor]:
    """Those that are led by what is known, and the fresh ones."""
    most_starts = min(_NUMBERS_IN_HESSIANS // len(leads.template) ** 2, _STEPS_OF_ALL_STARTS // round_.plan.most_steps)
    hops = min(round_.hops, most_starts // 4)
    theta = landscape.whole.posterior.layout.theta
    followed = landscape.at_every_stage(torch.cat([leads.matched, leads.guessed, best]))
    led = torch.cat([followed, _hops(best, hops, random), _shuffles(best, theta, hops, random)])
    is_free = random.uniform(min(round_.starts, most_starts), 1) < _FREE_SHARE
    return led, torch.where(is_free, torch.nan, leads.template)


def _hops(best: torch.Tensor, count: int, random: Random) -> torch.Tensor:
    """A mode often has a neighbour or a mirror image that differs from it only in a frequency, or a sign."""
    copies = best.repeat(count, 1)
    is_redrawn = random.uniform(*copies.shape) < _REDRAWN_IN_A_HOP / copies.shape[1]
    return copies.masked_fill(is_redrawn, torch.nan)


def _shuffles(best: torch.Tensor, theta: slice, count: int, random: Random) -> torch.Tensor:
    """Parameters borrow each other's coordinates, since a prior that is far off for one is often so for its like."""
    copies = best.repeat(count, 1)
    own = copies[:, theta]
    lenders = random.choice(torch.ones_like(own), own.shape[1])
    borrows = random.uniform(*own.shape) < random.uniform(len(own), 1)
    copies[:, theta] = torch.where(borrows, own.gather(1, lenders) + random.normal(*own.shape), own)
    return copies


def _descend(
    landscape: Landscape,
    led: torch.Tensor,
    fresh: torch.Tensor,
    earlier: _Found,
    goes_on: Callable[[], bool],
    random: Random,
) -> _Found:
    """Only the fresh starts count as hits."""
    starts = torch.cat([landscape.draw_starts(led, random), landscape.draw_starts(fresh, random)])
    hits = torch.cat([led.new_zeros(len(led)), fresh.new_ones(len(fresh))])
    return _settle(landscape, landscape.through_horizons(starts, goes_on), hits, earlier, goes_on)


def _settle(
    landscape: Landscape, points: torch.Tensor, hits: torch.Tensor, earlier: _Found, goes_on: Callable[[], bool]
) -> _Found:
    """The modes that these points and the earlier ones lead to, when all the data are fitted."""
    clusters = cluster(*landscape.to_modes(torch.cat([points, earlier.modes.points]), goes_on))
    found = _Found.of(clusters, torch.cat([hits, earlier.hits]))
    if not found.has_rare_modes:
        return found
    # Starts that stopped at different places on one bent ridge pass for rare modes, until they go on.
    return _Found.of(cluster(*landscape.along_ridges(found.modes.points, goes_on)), found.hits)


def _with_fitted_noise(posterior: Posterior, points: torch.Tensor) -> torch.Tensor:
    """Whole points, [coordinates, starts], with each coordinate of the noise at the best of a grid of values."""
    options = torch.linspace(-_NOISE_REACH, _NOISE_REACH, _NOISE_OPTIONS, **like(points))
    for row in range(posterior.layout.noise.start, posterior.layout.noise.stop):
        trials = points[:, None].repeat(1, _NOISE_OPTIONS, 1)
        trials[row] = options[:, None]
        energies = posterior.evaluate(trials.flatten(1)).energy
        points[row] = options[energies.view(_NOISE_OPTIONS, -1).argmin(0)]
    return points
