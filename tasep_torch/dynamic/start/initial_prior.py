"""The default prior of the initial states, which must not move any θ that the data determine.

A variant that takes over after 630 days, growing by 0.1 a day, had a log-share of −63 on the first. A prior of fixed
width would pull that up, and the growth rate down with it. So each state whose usual prior pulls on θ is *freed*: the
ODE is fitted again with that prior made far looser, and the state's prior is then centred where this fit puts it.

The items cannot see a common level of the scores, so to set that is the prior's own job. Each series has an *anchor*,
the component that leads its first items. The other states are judged by their differences from it, and it is freed
only if it stays far outside the usual range once they have been.

A series gives only a bound for a component that it never shows, and the prior decides the rest of its forecast. So that
prior is centred where the other series put the component, and is wide enough to reach this series' own fit and the
usual centre.

Centres and widths here are of the states, or of their logarithms if the prior is log-normal.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.distributions import LogNormal, Normal

from ...ode.priors import Prior, prior_of
from ...ode.systems import has_positive_states
from ..problem import Problem
from .coupling import Coupling
from .estimate import Estimate

# The usual sds.
_SCORE_WIDTH = 5  # of a state under the link "softmax"
_LOG_ABUNDANCE_WIDTH = 3  # of a state's logarithm under the link "proportional"
_POSITIVE_SCORE_WIDTH = 1.5  # of a state's logarithm, for a ready-made positive system under "softmax"

# The items hardly tell a positive score of 0.1 from one of 0.001, and a loose prior would put its mass on the latter.
# So such a state is freed only if the fit puts it this many widths out.
_REACH_OF_POSITIVE_SCORES = 2

_MOST_PULL = 0.05  # in posterior sds, of all the usual priors together on any combination of θ
_MOST_COUPLING = 0.2  # of one state. Its prior then narrows no sd of θ by more than 2%.

# A component that is never seen has its posterior against a wall, which moves with θ. This many of the wall's sds keep
# the pull of that under `_MOST_PULL`.
_INDUCED_SDS = 20
_DISTANCES = 10  # from the usual centre, in a loose width. The anchor then sets the level by itself.
_LOOSE_ENOUGH = 0.5  # of the width that a fit asks for
_MOST_ROUNDS = 12  # of fitting and loosening. Most fits take one to four.
_BROADENING = 10  # of the usual widths, for a search
_LEAST_COUNT_SEEN = 0.5  # expected, of a component that a series shows
_FIRST_ITEMS = 20  # of a series, enough to show a component that is common among them

_LARGEST_LOGARITHM = 700  # whose exponential, and that of its negative, a float64 holds
_WIDTHS_IN_RANGE = 4  # of a log-normal lie within that
_NEAR_THE_LIMIT = 0.5  # of that logarithm
_BEARABLE_COUPLING = 0.3  # of a prior that can be no wider. It then narrows no sd of θ by more than 5%.


class InitialPrior(NamedTuple):
    """Independent normals or log-normals."""

    centre: torch.Tensor  # [series, states]
    width: torch.Tensor  # [series, states]
    is_logarithmic: bool
    is_of_scores: bool  # whether it is the scores that are normal

    @staticmethod
    def usual(problem: Problem) -> "InitialPrior":
        states = problem.mixture.items.component_count
        zeros = problem.grid.times.new_zeros(problem.grid.series_count, states)
        if problem.logarithmic:
            equal_shares = zeros - math.log(states)
            return InitialPrior(equal_shares, zeros + _LOG_ABUNDANCE_WIDTH, is_logarithmic=True, is_of_scores=True)
        if has_positive_states(problem.dynamics.f):
            return InitialPrior(zeros, zeros + _POSITIVE_SCORE_WIDTH, is_logarithmic=True, is_of_scores=False)
        return InitialPrior(zeros, zeros + _SCORE_WIDTH, is_logarithmic=False, is_of_scores=True)

    def built(self) -> Prior:
        family = LogNormal if self.is_logarithmic else Normal
        return prior_of("initial_prior", family(self.centre, self.width), self.centre.shape, self.centre.device)

    def offsets(self, initial: torch.Tensor) -> torch.Tensor:
        """How far these states, [series, states], lie above the centre."""
        return (initial.log() if self.is_logarithmic else initial) - self.centre

    def is_far(self, offsets: torch.Tensor) -> torch.Tensor:
        """Whether states at these offsets lie outside its usual range."""
        reach = 1 if self.is_of_scores else _REACH_OF_POSITIVE_SCORES
        return offsets.abs() > reach * self.width

    def widened(self, width: torch.Tensor) -> "InitialPrior":
        """To these widths where they are greater, as far as floats allow."""
        if self.is_logarithmic:
            width = width.minimum((_LARGEST_LOGARITHM - self.centre.abs()) / _WIDTHS_IN_RANGE)
        return self._replace(width=self.width.maximum(width))


def with_weak_prior(estimate: Estimate, usual: InitialPrior, goes_on: Callable[[], bool]) -> Estimate:
    """From an estimate under the usual prior, whose points need only be near modes."""
    is_anchor = _anchors(estimate.posterior.likelihood.tally.counts)
    offsets = usual.offsets(estimate.initial)
    is_freed = usual.is_far(offsets) & ~is_anchor
    loose = usual.widened(is_freed * _DISTANCES * offsets.abs())
    for _ in range(_MOST_ROUNDS):
        if is_freed.any():
            estimate = estimate.with_initial_prior(loose.built())
        estimate = estimate.descended(goes_on)
        offsets = usual.offsets(estimate.initial)
        coupling = Coupling.of(estimate, loose.width)
        if usual.is_of_scores:
            coupling = coupling.relative_to(is_anchor & ~is_freed)
        weak_width = _INDUCED_SDS * coupling.to_all.norm(dim=2)
        loose_width = weak_width.maximum(_DISTANCES * offsets.abs())

        # A prior that is far off bends the whole fit, so the subtler pulls are judged only once there is none.
        pulls = usual.is_far(offsets) & ~is_freed & ~is_anchor
        is_loose_enough = (loose.width >= _LOOSE_ENOUGH * loose.widened(is_freed * loose_width).width).all()
        if is_loose_enough and not pulls.any():
            pulls = _pulls(usual, offsets, coupling.to_determined / usual.width[..., None], is_freed)
            if not pulls.any():
                break
            if (pulls & ~is_anchor).any():
                pulls &= ~is_anchor
        if not goes_on():
            break
        is_freed = is_freed | pulls
        loose = loose.widened(is_freed * loose_width)
    weak = usual._replace(centre=usual.centre + is_freed * offsets).widened(is_freed * weak_width)
    lags = _lags_behind_other_series(estimate, usual.centre + offsets) if usual.is_of_scores else 0 * offsets
    if lags.any():
        is_borrowed = lags != 0
        centre = torch.where(is_borrowed, usual.centre + offsets - lags, weak.centre)
        reach = torch.stack([lags.abs(), (centre - usual.centre).abs(), weak_width]).amax(0)
        weak = weak._replace(centre=centre).widened(is_borrowed * reach)
    elif not is_freed.any():
        return estimate
    return estimate.with_initial_prior(weak.built())


def wide_enough_for(problem: Problem, default: Prior, distances: torch.Tensor) -> Prior:
    """The default prior, made weak for other states too, which lie so many of its widths away, [series × states]."""
    usual = InitialPrior.usual(problem)
    at_centre, one_width_above = (usual.offsets(values.view_as(usual.centre)) for values in default.values_at([0, 1]).T)
    width = one_width_above - at_centre
    same = usual._replace(centre=usual.centre + at_centre, width=width)
    return same.widened(_DISTANCES * distances.view_as(width) * width).built()


def broad_prior(estimate: Estimate, usual: InitialPrior) -> Prior:
    """One under which a search can find a late arrival that the usual prior would hide."""
    is_anchor = _anchors(estimate.posterior.likelihood.tally.counts)
    return usual.widened(~is_anchor * _BROADENING * usual.width).built()


def require_room_in_floats(estimate: Estimate) -> None:
    """Refuse a fit under the link "proportional" whose default prior could not be made as wide as θ needs."""
    is_near_limit = estimate.initial.log().abs() > _NEAR_THE_LIMIT * _LARGEST_LOGARITHM
    if not is_near_limit.any():
        return
    width = estimate.posterior.initial_prior.log_scale.view_as(is_near_limit)
    is_coupled = Coupling.of(estimate, width).to_determined.norm(dim=2) > _BEARABLE_COUPLING * width
    if (is_near_limit & is_coupled).any():
        raise ValueError(
            "A component arrives so late that its first abundance may be too small for a float; write f for the "
            'logarithms of the abundances, and pass link="softmax".'
        )


def _pulls(usual: InitialPrior, offsets: torch.Tensor, coupling: torch.Tensor, is_freed: torch.Tensor) -> torch.Tensor:
    """[series, states]: those whose usual prior is far off, or narrows θ, or has a part in moving it.

    The coupling is in usual widths.
    """
    pulls = usual.is_far(offsets)
    if usual.is_of_scores:
        pulls |= coupling.norm(dim=2) > _MOST_COUPLING
        shifts = coupling * (~is_freed * offsets / usual.width)[..., None]
        if shifts.sum((0, 1)).norm() > _MOST_PULL:
            pulls |= shifts.norm(dim=2) > _MOST_PULL / (~is_freed).sum()
    return pulls & ~is_freed


def _lags_behind_other_series(estimate: Estimate, scores: torch.Tensor) -> torch.Tensor:
    """[series, states]: for a component that a series never shows, how far its first score lies from the others' mean.

    Each pair of series is brought to one level by the components that both show. It is zero where nothing can be told.
    """
    is_seen = estimate.posterior.likelihood.tally.counts.sum(0)[..., 0].T >= _LEAST_COUNT_SEEN
    differences = scores[:, None] - scores  # [series, other series, states]
    both_show = is_seen[:, None] & is_seen
    levels = (differences * both_show).sum(2, keepdim=True) / both_show.sum(2, keepdim=True).clamp(min=1)
    is_telling = ~is_seen[:, None] & is_seen & both_show.any(2, keepdim=True)
    return ((differences - levels) * is_telling).sum(1) / is_telling.sum(1).clamp(min=1)


def _anchors(counts: torch.Tensor) -> torch.Tensor:
    """[series, states], from counts [times, states, series, 1]."""
    so_far = counts[..., 0].cumsum(0)
    totals = so_far.sum(1, keepdim=True)
    has_enough = totals >= totals[-1].clamp(max=_FIRST_ITEMS)
    first_counts = so_far.take_along_dim(has_enough.long().argmax(0, keepdim=True), 0)[0].T
    return torch.nn.functional.one_hot(first_counts.argmax(1), first_counts.shape[1]).bool()
