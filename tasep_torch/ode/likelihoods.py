"""Likelihoods: how the data arise from an ODE's path.

To add one, write a class that meets `Likelihood`, and give it a name in `LIKELIHOODS` and `Noise`, at the end of this
file. `fit_ode(noise=name)` then uses it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias

import torch
from torch.distributions import Distribution, LogNormal, Normal

from .priors import Prior, PriorLike, SinglePrior, noise_prior_of, prior_of

SigmaLike: TypeAlias = PriorLike | Sequence[SinglePrior | None] | None
"""The noise's sd: a number or a prior, or a list with one for each state. None is unknown, with a weak prior."""

# The default priors are meant to be weak: each is several times wider than what the data suggest.
_SPREAD_OVER_NOISE = 10  # the median noise is this many times smaller than the data's spread
_LOG_SD_OF_NOISE = 2
_INITIAL_SPREADS = 5  # the sd of an initial state, in units of the data's spread or of the noise
_LEAST_LOG_SD_OF_INITIAL = 1
_SD_OF_UNSEEN = 3  # of a state with no data: in units of the others' size, or in the logarithm under log-normal noise
_LOG_SD_OF_UNSEEN_ABUNDANCE = 2
_SMALLEST_SPREAD = 1e-300  # for data that are all zero


class Likelihood(Protocol):
    """The probability of the data given a path, written as a sum of squared residuals.

    It may have unknowns of its own, the nuisance parameters. They come as `nuisance`, [size, chains], in the standard
    coordinates of `prior`, so that `prior.values(nuisance)` gives their values.
    """

    times: torch.Tensor  # of the data: sorted, and counted from the first
    prior: Prior  # of all the nuisance parameters. It begins with the parts of `noise`.
    noise: Prior  # of those that set the size of the noise, if any. A fit reports them as `sigma`.

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """[times, columns, series, chains], near zero where the fit is good. For counts, take deviance residuals.

        The path is [times, states, series, chains], and may stop short of the last time. θ is [parameters, chains].
        Of the nuisance parameters, only the noise may affect the residuals. They need not be differentiable by torch.
        """

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """[chains]: minus the log-likelihood, up to a constant.

        It must be a sum of one parabola for each residual, and of a function of the nuisance parameters. The
        Gauss-Newton Hessian and the measure of the solver's error both rely on that.
        """


class NoisyStates:
    """The states themselves, or their logarithms, with normal noise of one sd for each state.

    Attributes:
        values: [times, states, series]: the data, or their logarithms, with NaN where there are none.
        seen: [times, states, series], whether there is a value.
        counts: [states], the number of values.
        spread: [states], the sd of the values, or a positive stand-in where they have none.
    """

    def __init__(self, times: torch.Tensor, data: torch.Tensor, sigma: SigmaLike, *, logarithmic: bool) -> None:
        if logarithmic and (data <= 0).any():
            raise ValueError(
                f"observations holds {float(data[data <= 0][0]):g}, but log-normal noise needs positive data; "
                "pass noise='normal', or mark such values as NaN."
            )
        self.times = times
        self.logarithmic = logarithmic
        self.values = data.log() if logarithmic else data
        self.seen = ~self.values.isnan()
        self.counts = self.seen.sum((0, 2)).double()
        self.spread = _spread_of(self.values)
        self.noise = noise_prior_of(self._with_defaults(sigma), len(self.spread), data.device)
        self.prior = self.noise
        self._has_gaps = not self.seen.all()
        self._gaps_filled = self.values.nan_to_num(0)[..., None]

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        predicted = path.log() if self.logarithmic else path
        residuals = predicted - self._gaps_filled[: len(path)]
        if self._has_gaps:
            return torch.where(self.seen[: len(path), ..., None], residuals, 0)
        return residuals

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        sigma = self.noise.values(nuisance)
        by_state = residuals.square().sum((0, 2)) / (2 * sigma**2) + self.counts[:, None] * sigma.log()
        return by_state.sum(0)

    def initial_prior(self, positive: bool) -> Prior:
        """A weak prior about each series' first value. `positive` says that unseen states are abundances."""
        first_seen = self.seen.long().argmax(0, keepdim=True)
        first_values = self.values.gather(0, first_seen)[0]  # [states, series]
        first_values = torch.where(first_values.isnan(), self.values.nanmean((0, 2))[:, None], first_values)
        typical_noise, _ = self.noise.middle_and_width()
        widths = _INITIAL_SPREADS * torch.maximum(self.spread, typical_noise)

        parts: list[Distribution] = []
        for centres in first_values.T:
            for centre, width in zip(centres, widths, strict=True):
                if centre.isnan():
                    parts.append(self._prior_of_unseen_state(positive))
                elif self.logarithmic:
                    parts.append(LogNormal(centre, width.clamp(min=_LEAST_LOG_SD_OF_INITIAL)))
                else:
                    parts.append(Normal(centre, width))
        return prior_of("initial_prior", parts, None, first_values.device)

    def _prior_of_unseen_state(self, positive: bool) -> Distribution:
        """It takes its scale from the states that are seen."""
        if self.logarithmic:
            return LogNormal(self.values.nanmean(), _SD_OF_UNSEEN)
        size = self.values.square().nanmean().sqrt()
        if positive:
            return LogNormal(size.log(), _LOG_SD_OF_UNSEEN_ABUNDANCE)
        return Normal(torch.zeros_like(size), _SD_OF_UNSEEN * size)

    def _with_defaults(self, sigma: SigmaLike) -> PriorLike:
        """`sigma`, with a weak prior in place of each None."""
        states = len(self.spread)
        if sigma is None:
            return [self._weak_noise_prior(state) for state in range(states)]
        if not isinstance(sigma, Sequence):
            return sigma
        entries: list[Any] = list(sigma)
        for index, entry in enumerate(entries):
            if entry is None:
                entries[index] = self._weak_noise_prior(index % states)  # too long a list is refused later
        return entries

    def _weak_noise_prior(self, state: int) -> SinglePrior:
        spread = self.spread[state]
        if not self.counts[state]:
            return float(spread)  # the noise of a state that is never seen has no bearing, and is not sampled
        return LogNormal(spread.log() - math.log(_SPREAD_OVER_NOISE), _LOG_SD_OF_NOISE)


def _spread_of(values: torch.Tensor) -> torch.Tensor:
    """[states]. A constant state takes its own size, and one that is unseen or zero takes the largest spread."""
    centre = values.nanmean((0, 2), keepdim=True)
    spread = (values - centre).square().nanmean((0, 2)).sqrt()
    spread = torch.where(spread > 0, spread, centre.flatten().abs()).nan_to_num(0)
    return torch.where(spread > 0, spread, spread.max().clamp(min=_SMALLEST_SPREAD))


Noise: TypeAlias = Literal["normal", "lognormal"]

# Each takes the times, the data as [times, states, series] with NaN where there are none, and the user's `sigma`.
LIKELIHOODS: dict[Noise, Callable[[torch.Tensor, torch.Tensor, SigmaLike], Likelihood]] = {
    "normal": partial(NoisyStates, logarithmic=False),
    "lognormal": partial(NoisyStates, logarithmic=True),
}
