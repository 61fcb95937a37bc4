"""Likelihoods: what inference asks of the data, and the one that `fit_ode` makes from an `observation` model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch

from .observation import Noise, Observer
from .observation.record import NOISES
from .observation.sigma import SigmaLike, read_sigma, spread_of
from .observation.terms import Term, sum_by_column, term_for
from .priors import Prior


class Likelihood(Protocol):
    """The probability of the data given a path, written as a sum of squared residuals.

    It may have unknowns of its own, the nuisance parameters. They come as `nuisance`, [size, chains], in the standard
    coordinates of `prior`, so that `prior.values(nuisance)` gives their values.
    """

    times: torch.Tensor  # of the data: sorted, and counted from the origin
    prior: Prior  # of all the nuisance parameters. It begins with the parts of `noise`.
    noise: Prior  # of those that set the size of the noise, if any. A fit reports them as `sigma`.

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """[times, columns, series, chains], near zero where the fit is good.

        The path is [times, states, series, chains], and may stop short of the last time. θ is [parameters, chains].
        Of the nuisance parameters, only the noise may affect the residuals. They need not be differentiable by torch.
        """

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """[chains]: minus the log-likelihood, up to a constant.

        It must be a sum of one parabola for each residual, and of a function of the nuisance parameters. The
        Gauss-Newton Hessian and the measure of the solver's error both rely on that.
        """

    def energy_of(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        """The energy of a whole path's residuals. Samplers ask only for this, which may be had more quickly."""
        return self.energy(self.residuals(path, theta, nuisance), nuisance)


class _Group(NamedTuple):
    """The columns that have data, and one kind of noise."""

    columns: slice | list[int]
    term: Term


class NoisyColumns(Likelihood):
    """Independent noise about what an observer predicts. Its nuisance parameters are the columns' sigmas."""

    def __init__(
        self, observer: Observer, data: torch.Tensor, noises: Sequence[Noise], sigma: Prior, scales: torch.Tensor | None
    ) -> None:
        """The data and their scales are [rows, columns, series]."""
        self.observer = observer
        self.times = observer.times
        self.noise = sigma
        self.prior = sigma
        self._groups = []
        typical_sigma, sigma_width = sigma.middle_and_width()
        has_data = (~data.isnan()).any(2).any(0).tolist()
        for noise in {id(noise): noise for noise in noises}.values():
            columns = [column for column, own in enumerate(noises) if own is noise and has_data[column]]
            if columns:
                term = term_for(
                    noise,
                    data=data[:, columns],
                    scales=None if scales is None else scales[:, columns],
                    sigma=typical_sigma[columns, None, None],
                    sigma_varies=bool(sigma_width[columns].any()),
                )
                self._groups.append(_Group(_as_view_if_possible(columns), term))

    def residuals(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        predicted = self.observer.columns(self._made_whole(path), theta)
        sigma = self._sigma(nuisance)
        residuals = torch.zeros_like(predicted)
        for columns, term in self._groups:
            residuals[:, columns] = term.residuals(predicted[:, columns], sigma[columns])
        return residuals[: len(path)]

    def energy(self, residuals: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        squares = sum_by_column(residuals.square())
        sigma = self._sigma(nuisance)
        first, *others = (term.energy(squares[columns], sigma[columns]) for columns, term in self._groups)
        return sum(others, start=first)

    def energy_of(self, path: torch.Tensor, theta: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
        predicted = self.observer.columns(path, theta)
        sigma = self._sigma(nuisance)
        first, *others = (term.energy_of(predicted[:, columns], sigma[columns]) for columns, term in self._groups)
        return sum(others, start=first)

    def _made_whole(self, path: torch.Tensor) -> torch.Tensor:
        """A path that stops short is held at its last state, since `observe` may need every time."""
        rows_left = len(self.times) - len(path)
        return torch.cat([path, path[-1:].expand(rows_left, -1, -1, -1)]) if rows_left else path

    def _sigma(self, nuisance: torch.Tensor) -> torch.Tensor:
        return self.noise.values(nuisance)[:, None]


class NoisyStates(NoisyColumns):
    """The states themselves, or their logarithms, with normal noise of one sd for each. Gradient matching needs this.

    Attributes:
        values: [times, states, series]: the data, or their logarithms, with NaN where there are none.
        seen: [times, states, series], whether there is a value.
        counts: [states], the number of values.
        spread: [states], the sd of the values, or a positive stand-in where they have none.
    """

    def __init__(self, times: torch.Tensor, data: torch.Tensor, sigma: SigmaLike | Prior, *, logarithmic: bool) -> None:
        """The times rise from zero, and the data are [times, states, series]."""
        noises = [NOISES["lognormal" if logarithmic else "normal"]] * data.shape[1]
        prior = sigma if isinstance(sigma, Prior) else read_sigma(sigma, data.permute(2, 0, 1), noises).prior
        super().__init__(Observer(None, times, origin=float(times[0])), data, noises, prior, scales=None)
        self.logarithmic = logarithmic
        self.values = data.log() if logarithmic else data
        self.seen = ~self.values.isnan()
        self.counts = self.seen.sum((0, 2)).double()
        self.spread = spread_of(self.values)


def _as_view_if_possible(columns: list[int]) -> slice | list[int]:
    """A slice takes neighbouring columns without a copy."""
    are_neighbours = columns[-1] - columns[0] == len(columns) - 1
    return slice(columns[0], columns[-1] + 1) if are_neighbours else columns
