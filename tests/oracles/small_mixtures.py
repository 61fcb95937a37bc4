"""A small dynamic mixture with a closed-form path: its simulated data, its call, and its exact posterior.

Where a fit is left to its default prior of the initial states, the exact posterior has a flat one. With σ near 0 and
scores that are linear in θ, that posterior is a Bayesian multinomial logistic regression.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from tests.oracles import noise_quadrature
from tests.oracles.importance_sampling import importance_sample, laplace
from tests.oracles.mixture_components import Counts, Gaussians, Species, truths
from tests.oracles.small_odes import Unknown, truth_of

NEAR_ZERO = 1e-3  # a σ that a thousand items at a time cannot tell from none
ABSENT = -1e6  # the start of a component that a series never shows, to which a flat prior takes it

ESS = 8000
ESS_WITH_QUADRATURE = 2000  # where each draw costs hundreds of times as much


class Marginal(NamedTuple):
    """Of one unknown, on its unconstrained scale."""

    mean: float
    sd: float
    maximum: float  # its value where the joint density is highest
    sd_at_maximum: float  # by the curvature there: a regression's standard error


class Posterior(NamedTuple):
    marginals: dict[str, Marginal]
    ess: float


class Path(NamedTuple):
    """An ODE, with its solution."""

    f: Callable
    theta: list[Unknown]
    # From θ [parameters, points], the starts [components, groups, points] and the times [groups, 1].
    scores: Callable


@dataclass(frozen=True, kw_only=True)
class Problem:
    path: Path
    starts: np.ndarray  # [series, components], the true scores at time 0
    times: np.ndarray  # [rows], the first of which is 0
    series: np.ndarray  # [rows]
    components: Counts | Gaussians | Species
    sigma: float | Unknown = NEAR_ZERO
    # The sd of a normal prior about 0, for a single series whose first score is known. If None, the fit's default.
    starts_sd: float | None = None
    origin: float = 0.0  # of the fit's clock
    options: dict = field(default_factory=dict)  # further arguments of the fit
    theta_is_from_prior: bool = True
    remarks: tuple[str, ...] = ()

    @cached_property
    def unknowns(self):
        """By name, all but the starts."""
        unknowns = _by_index("theta", self.path.theta)
        for name, entries in self.components.parameters.items():
            unknowns |= _by_index(name, entries)
        if isinstance(self.sigma, Unknown):
            unknowns["sigma"] = self.sigma
        return unknowns

    def draw_data(self, random):
        scores = self._scores(truths(self.path.theta)[:, None], self.starts[..., None])[..., 0]
        weights = special.softmax(random.normal(scores, truth_of(self.sigma)), 0)
        return self.components.draw(random, weights.T[self._groups.of_row])

    def arguments(self, data):
        """Of `fit_ode_mixture`."""
        arguments = {
            "f": self.path.f,
            "times": self.origin + self.times,
            "data": data,
            "components": self.components.for_fit(),
            "prior": [unknown.prior() for unknown in self.path.theta],
            "sigma": self.sigma.prior() if isinstance(self.sigma, Unknown) else self.sigma,
        }
        if len(self.starts) > 1:
            arguments["series"] = self.series
        if self.starts_sd:
            later_start = Unknown(0.0, "Normal", (0.0, self.starts_sd)).prior()
            arguments["initial_prior"] = [0.0] + [later_start] * (self.starts.size - 1)
        return arguments | self.options

    def draws_by_name(self, fit):
        """A fit's draws of the unknowns."""
        draws = {"sigma": fit.sigma.flatten().cpu().numpy()}
        for name, values in {"theta": fit.theta, **fit.components}.items():
            draws |= _by_index(name, values.flatten(0, 1).T.cpu().numpy())
        return draws

    def posterior(self, data):
        """None where quadrature over the noise would cost too much.

        The coordinates are the unknowns' normal scores under their priors, and then the free starts.
        """
        items = data.sum() if isinstance(self.components, Counts) else len(data)
        if self._is_noisy and not noise_quadrature.is_affordable(self.starts.shape[1], items):
            return None
        starts, is_free = self._starts_given(data)
        log_density = partial(self._log_density, data=data, fixed_starts=starts, is_free=is_free)
        truth = np.array([*(unknown.true_score for unknown in self.unknowns.values()), *starts[is_free]])
        mode = laplace(log_density, truth)
        sample = importance_sample(log_density, mode, ESS_WITH_QUADRATURE if self._is_noisy else ESS)

        marginals = {}
        for index, (name, unknown) in enumerate(self.unknowns.items()):
            with np.errstate(all="ignore"):
                mean, sd = sample.mean_and_sd(unknown.unconstrained_at(sample.points[index]))
            width = np.linalg.norm(mode.axes[index])
            below, maximum, above = unknown.unconstrained_at(mode.centre[index] + width * np.array([-1, 0, 1]))
            marginals[name] = Marginal(mean, sd, maximum, sd_at_maximum=(above - below) / 2)
        return Posterior(marginals, sample.ess)

    @property
    def _is_noisy(self):
        return self.sigma != NEAR_ZERO

    @cached_property
    def _groups(self):
        (times, series), of_row = np.unique([self.times, self.series], axis=1, return_inverse=True)
        return _Groups(times, series.astype(int), of_row)

    def _scores(self, theta, starts):
        """[components, groups, points], for starts [series, components, points]."""
        return self.path.scores(theta, starts.swapaxes(0, 1)[:, self._groups.series], self._groups.times[:, None])

    def _starts_given(self, data):
        """The starts, and which of them are free. One in each series is held, since only differences count."""
        seen = np.ones_like(self.starts)
        if isinstance(self.components, Counts) and not self.starts_sd:
            seen = np.eye(len(self.starts))[:, self.series] @ data
        is_free = seen > 0
        is_free[np.arange(len(seen)), seen.argmax(1)] = False
        return np.where(seen > 0, self.starts, ABSENT), is_free

    def _log_density(self, points, data, fixed_starts, is_free):
        normal_scores, free_starts = np.split(points, [len(self.unknowns)])
        log_prior = -(normal_scores**2).sum(0) / 2
        if self.starts_sd:
            log_prior -= ((free_starts / self.starts_sd) ** 2).sum(0) / 2

        unknowns = zip(self.unknowns.items(), normal_scores, strict=True)
        values = {name: unknown.value_at(score) for (name, unknown), score in unknowns}
        parameters = {name: _stacked(name, values) for name in self.components.parameters}
        evidence = self.components.evidence(data, self._groups.of_row, parameters)
        starts = np.repeat(fixed_starts[..., None], points.shape[1], -1)
        starts[is_free] = free_starts
        scores = self._scores(_stacked("theta", values), starts)
        if not self._is_noisy:
            return log_prior + noise_quadrature.log_likelihood_without_noise(scores, evidence)
        sigma = np.broadcast_to(values.get("sigma", self.sigma), log_prior.shape)
        return log_prior + noise_quadrature.log_likelihood(scores, sigma, evidence)


class _Groups(NamedTuple):
    """Rows of one time and series, which share their noise."""

    times: np.ndarray
    series: np.ndarray
    of_row: np.ndarray


def _by_index(name, entries):
    return {f"{name}[{index}]": entry for index, entry in enumerate(entries)}


def _stacked(name, values):
    return np.array([value for full_name, value in values.items() if full_name.startswith(f"{name}[")])
