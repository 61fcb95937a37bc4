"""The model of `fit_ode`, read from the user's arguments and checked before any ODE is solved."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from ..core.checks import Data
from .dynamics import Dynamics
from .events import DosesLike
from .initial.default import default_initial_prior
from .initial.reading import InitialPriorLike, InitialStates, count_states, read_initial
from .likelihoods import NoisyColumns, NoisyStates
from .observation import Observations, Observe, Observer, probing
from .observation.reading import FEWEST_TIMES, NoiseLike, read_noises
from .observation.sigma import SigmaLike, read_sigma
from .priors import Prior, limit_unknowns
from .systems import has_positive_states, names_of_states

MOST_SERIES = 2000  # a fit keeps a thousand paths of each


class Model(NamedTuple):
    dynamics: Dynamics
    state_names: tuple[str, ...]
    initial_prior: Prior
    observer: Observer
    observations: Observations
    likelihood: NoisyColumns
    states: NoisyStates | None  # the data on single states, if any. They are the likelihood, or else stand in for it.


def read_model(
    dynamics: Dynamics,
    times: torch.Tensor,
    data: torch.Tensor,
    *,
    theta_prior: Prior,
    initial_prior: InitialPriorLike | None,
    observe: Observe | None,
    noise: NoiseLike,
    sigma: SigmaLike,
    doses: DosesLike | None,
    switches: Data | None,
) -> Model:
    """The data are [series, times, columns], and they and their times are in the user's order."""
    series, _, columns = data.shape
    observer = Observer(observe, times, dynamics.origin)
    typical_theta = theta_prior.values_at([0])[:, 0]
    state_count = count_states(dynamics, initial_prior, typical_theta, columns, has_observe=observe is not None)
    initial = None
    if initial_prior is None:
        limit_unknowns(theta_prior.size + series * state_count)
    else:
        initial = read_initial(dynamics.f, initial_prior, (series, state_count), typical_theta)
    if series > MOST_SERIES:
        raise ValueError(f"observations has {series:,} series; pass at most {MOST_SERIES:,}, by averaging like ones.")

    noises = read_noises(noise, data)
    sigma_prior, scales = read_sigma(sigma, data, noises)
    observations = Observations.of(data, noises, scales)
    rows = observer.by_row(data)
    if initial is None:
        typical_sigma = sigma_prior.values_at([0])[:, 0] * (1 if scales is None else scales.amax((0, 1)))
        lead = (float(times.min()) - dynamics.origin) / float(times.max() - times.min())
        prior = default_initial_prior(rows, noises, typical_sigma, lead, positive=has_positive_states(dynamics.f))
        initial = InitialStates(prior, functions={}, names=names_of_states(dynamics.f, state_count))
    limit_unknowns(theta_prior.size + initial.prior.size + sigma_prior.size)
    dynamics = dynamics.with_events(doses, switches, initial.names, series)
    dynamics = replace(dynamics, initial_functions=initial.functions)

    picked = _probe(observer, observations, dynamics, theta_prior, initial.prior)
    states = _noisy_states(observer, observations, picked, initial, sigma_prior)
    if states is not None and states.noise is sigma_prior:  # they are no stand-in
        return Model(dynamics, initial.names, initial.prior, observer, observations, likelihood=states, states=states)
    scales_by_row = None if scales is None else observer.by_row(scales)
    likelihood = NoisyColumns(observer, rows, noises, sigma_prior, scales_by_row)
    return Model(dynamics, initial.names, initial.prior, observer, observations, likelihood, states)


def _probe(
    observer: Observer, observations: Observations, dynamics: Dynamics, theta_prior: Prior, initial_prior: Prior
) -> dict[int, int]:
    """Check the observer, and find the column of each state that has one."""
    data = observations.data
    points = probing.trial_points(theta_prior.size + initial_prior.size, data.device)
    theta = theta_prior.values(points[: theta_prior.size])
    by_series = initial_prior.values(points[theta_prior.size :]).unflatten(0, (len(data), -1)).transpose(0, 1)
    initial = dynamics.completed(by_series, theta)
    if observer.observe is not None:
        probing.check_observe(observer, observer.by_row(data), initial[:, 0, 0], theta[:, 0])
    paths = probing.made_up_paths(observer, initial)
    predicted = observer.columns(paths, theta)
    probing.require_possible_start(observer, observations, predicted)
    return probing.states_picked(paths, predicted)


def _noisy_states(
    observer: Observer, observations: Observations, picked: dict[int, int], initial: InitialStates, sigma: Prior
) -> NoisyStates | None:
    """The data as gradient matching reads them.

    Unless they are just what it can fit, noise of unknown size stands in. That only starts the search.
    """
    rows = observer.by_row(observations.data)
    values = rows.new_full((len(rows), len(initial.names), rows.shape[2]), math.nan)
    values[:, list(picked)] = rows[:, list(picked.values())]
    if (~values.isnan()).any(2).any(1).sum() < FEWEST_TIMES:
        return None

    kinds = {observations.noise_names[column] for column in picked.values()}
    middle, width = initial.prior.middle_and_width()
    has_no_logarithm = bool(((width == 0) & (middle <= 0)).any())
    logarithmic = kinds == {"lognormal"} and not has_no_logarithm
    is_exact = observer.observe is None and observations.scales is None and (logarithmic or kinds == {"normal"})
    return NoisyStates(observer.times, values, sigma if is_exact else None, logarithmic=logarithmic)
