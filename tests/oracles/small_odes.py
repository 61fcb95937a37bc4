"""A small ODE problem with a closed-form path: its priors, its simulated data, and its posterior by quadrature.

Nothing here uses the package.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import special, stats

from tests.oracles.adaptive_quadrature import posterior_moments

# SciPy's twin of each torch distribution, from torch's arguments.
LAWS = {
    "Normal": stats.norm,
    "LogNormal": lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "HalfCauchy": lambda scale: stats.halfcauchy(scale=scale),
    "HalfNormal": lambda scale: stats.halfnorm(scale=scale),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
}
COUNTS = ("poisson", "negative_binomial")


@dataclass(frozen=True)
class Unknown:
    """A true value, and its prior as a torch distribution's name and arguments."""

    truth: float
    law: str
    arguments: tuple[float, ...]

    def __str__(self):
        return f"{self.law}({', '.join(f'{argument:.3g}' for argument in self.arguments)})"

    @cached_property
    def _law(self):
        return LAWS[self.law](*self.arguments)

    @property
    def true_score(self):
        return special.ndtri(self._law.cdf(self.truth))

    def value_at(self, score):
        return self._law.ppf(special.ndtr(score))

    def unconstrained(self, value):
        """The logit on an interval, and the logarithm of a positive value."""
        if self.law == "Normal":
            return value
        if self.law == "Uniform":
            return special.logit(self._law.cdf(value))
        return np.log(value)

    def unconstrained_at(self, score):
        return self.unconstrained(self.value_at(score))

    def prior(self, unit=1.0):
        """The torch distribution of the value times `unit`."""
        arguments = torch.tensor(self.arguments, dtype=torch.float64)
        if self.law == "LogNormal":
            arguments[0] += np.log(unit)
        elif self.law == "Exponential":
            arguments /= unit
        else:
            arguments *= unit
        return getattr(torch.distributions, self.law)(*arguments)


class Noise(NamedTuple):
    """Of one column. `sigma` is a number, an `Unknown`, an array with one for each time, or None for Poisson counts."""

    kind: str
    sigma: float | Unknown | np.ndarray | None = None

    def draw(self, random, mean):
        sigma = truth_of(self.sigma)
        if self.kind == "normal":
            return random.normal(mean, sigma)
        if self.kind == "lognormal":
            return mean * np.exp(sigma * random.normal(size=len(mean)))
        if self.kind == "negative_binomial":
            mean = mean * random.gamma(1 / sigma, sigma, len(mean))
        return random.poisson(mean).astype(float)

    def log_density(self, data, mean, sigma):
        """Of each point, up to a constant."""
        if self.kind == "normal":
            return -(((data - mean) / sigma) ** 2) / 2 - np.log(sigma)
        if self.kind == "lognormal":
            return -(((np.log(data) - np.log(mean)) / sigma) ** 2) / 2 - np.log(sigma)
        if self.kind == "poisson":
            return special.xlogy(data, mean) - mean
        size = 1 / sigma
        ways = -special.betaln(size, data + 1) - np.log(size + data)
        return ways + special.xlogy(data, mean * sigma) - (size + data) * np.log1p(mean * sigma)


class Dose(NamedTuple):
    time: float
    state: int
    amount: float


@dataclass(frozen=True, kw_only=True)
class Problem:
    """An ODE that starts at time 0, and how it is observed."""

    f: Callable  # in torch, as a user would write it
    solution: Callable  # in NumPy: from the times, and θ and the initial states by name, to a list of columns
    times: np.ndarray
    theta: dict[str, float | Unknown]
    initial: dict[str, float | Unknown | Callable]
    noise: list[Noise | None]  # for each column, with None for one that is never seen
    doses: Sequence[Dose] = ()
    switches: Sequence[float] = ()  # the times at which the true `f` changes abruptly
    tell_switches: bool = False
    observe: Callable | None = None
    first_cells: list[int] | None = None  # of the quadrature, where the likelihood has many narrow peaks
    remark: str = ""

    @property
    def _inputs(self):
        return {name: entry for name, entry in (self.theta | self.initial).items() if not callable(entry)}

    @property
    def sigmas(self):
        return {f"sigma{column}": noise and noise.sigma for column, noise in enumerate(self.noise)}

    @cached_property
    def unknowns(self):
        return {name: entry for name, entry in (self._inputs | self.sigmas).items() if isinstance(entry, Unknown)}

    def true_columns(self):
        return self.solution(self.times, **{name: truth_of(entry) for name, entry in self._inputs.items()})

    def draw_data(self, random):
        """[times, columns]. A mean of NaN says that the column has no value at that time."""
        data = np.full((len(self.times), len(self.noise)), np.nan)
        for column, (noise, mean) in enumerate(zip(self.noise, self.true_columns(), strict=True)):
            if noise:
                data[:, column] = np.where(np.isnan(mean), np.nan, noise.draw(random, np.nan_to_num(mean)))
        return data

    def log_likelihood(self, data, values):
        """From the unknowns' values by name, in arrays that broadcast together."""
        known = self._inputs | self.sigmas
        entries = known | {name: value[..., None] for name, value in values.items()}
        total = 0.0
        with np.errstate(all="ignore"):  # a path that overflows has a likelihood of zero
            means = self.solution(self.times, **{name: entries[name] for name in self._inputs})
            for noise, column, mean, sigma in zip(self.noise, data.T, means, self.sigmas, strict=True):
                if noise:
                    total = total + noise.log_density(column, mean, entries[sigma]).sum(-1, where=~np.isnan(column))
        return np.where(np.isnan(total), -np.inf, total)

    def posterior(self, data):
        """The moments of the unknowns on their unconstrained scales."""

        def log_likelihood(scores):
            pairs = zip(self.unknowns.items(), scores, strict=True)
            return self.log_likelihood(data, {name: unknown.value_at(score) for (name, unknown), score in pairs})

        quantities = [unknown.unconstrained_at for unknown in self.unknowns.values()]
        anchor = [unknown.true_score for unknown in self.unknowns.values()]
        return posterior_moments(log_likelihood, quantities, anchor, self.first_cells)


def truth_of(entry):
    return entry.truth if isinstance(entry, Unknown) else entry
