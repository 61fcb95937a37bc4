"""Infer an ODE from a mixture whose weights it drives. This file reads the arguments, and `inference` fits."""

import math
from dataclasses import replace

import torch
from torch.distributions import Distribution

from ..core.checks import Data
from ..core.devices import Device, choose_device
from ..core.random import Random, choose_seed
from ..ode.dynamics import Dynamics
from ..ode.events import DosesLike
from ..ode.inference.arguments import read_effort, read_prior, read_times
from ..ode.inference.guesses import Guess, read_guess
from ..ode.inference.report import as_fit
from ..ode.priors import PriorLike, limit_unknowns, prior_of
from ..ode.systems import RightHandSide, constant_growth, names_of_states
from .components.base import Family, require_family
from .components.counts import Counts
from .dates import Calendar, Dates, on_clock
from .groups import Grid, number_series
from .inference import infer_mixture
from .links import Link, is_logarithmic
from .mixture import Mixture
from .names import in_order_of, names_of_columns, names_of_components, names_of_series, plain_doses, require_order_of
from .noise import read_noise_prior
from .problem import Problem
from .result import ODEMixtureFit
from .strays import with_finding_on
from .topics.family import Topics
from .topics.inference import infer_topics

_MOST_KEPT_TIMES = 5000  # over 13 years of days. By default a result solves a thousand paths at each.


@torch.inference_mode(False)
@torch.no_grad()
def fit_ode_mixture(
    f: RightHandSide,
    times: Data | Dates,
    data: Data,
    *,
    components: Family,
    prior: PriorLike,
    series: Data | None = None,
    initial_prior: PriorLike | None = None,
    link: Link = "softmax",
    sigma: PriorLike | None = None,
    doses: DosesLike | None = None,
    switches: Data | Dates | None = None,
    guess: Guess | None = None,
    chains: int | None = None,
    extensions: int = 10,
    time_limit: float | None = None,
    seed: int | None = None,
    device: Device = None,
) -> ODEMixtureFit:
    """Draw from the posterior of θ, where dx/dt = f(t, x, θ) drives the weights of a mixture.

    The weights at time t are softmax(y), with y ~ N(x(t), σ²). The components' parameters are inferred too. The draws
    follow the exact posterior, whether the items share their times or each has its own.

    Args:
        f: As for `fit_ode`, with one state for each component.
        times: [rows], in any order: numbers, or dates, for a clock of days since the first.
            Rows of one time and series share their y.
        data: [rows, ...], as the components take it. A DataFrame of counts names them by its columns.
        components: `Counts()`, `Gaussians(k)`, `Topics(k)`, `Species(k, hops)`, or your own `Components`.
        prior: Of θ, as for `fit_ode`. Under `constant_growth`, one distribution may serve every rate.
        series: [rows], names or numbers. Series share θ, and are numbered in the sorted order of their names.
        initial_prior: Of the states at the first time, [states] or [series, states]. Weak if left out.
            A dict goes by the components' names, or else gives them theirs.
        link: "softmax", or "proportional" for weights in proportion to the states, with the noise on their logarithms.
        sigma: The noise's sd: a number or a prior. If left out, LogNormal(−2, 1), or HalfNormal(0.2) where hardly
            any items share a time.
        doses: Amounts that are added to the states, as for `fit_ode`. Their times may be dates.
        switches: The times at which `f` jumps, as for `fit_ode`, or the dates.
        guess: Values of θ to start from, as for `fit_ode`. They are tried once each component has its state.
        chains: A multiple of 32. Chosen for the sampler and the device if left out.
        extensions: How often a run that has not converged is lengthened, by about a third each time. At most 30.
        time_limit: Seconds, after which the fit stops and gives the draws that it has.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        The draws of θ, the initial states, σ and the components, with each row's weights and likeliest component.

    Raises:
        ConvergenceError: If the chains still disagree. Its `fit` holds the draws.
        ValueError: If the data do not suit the components, or for the reasons that `fit_ode` has.

    Example:
        >>> from torch.distributions import Normal
        >>> counts = [[900, 100], [770, 230], [550, 450], [310, 690]]
        >>> fit = tt.fit_ode_mixture(
        ...     tt.constant_growth, [0, 1, 2, 3], counts, components=tt.Counts(), prior=Normal(0, 2), sigma=0.05, seed=0
        ... )
        >>> round(fit.theta.mean().item(), 1)
        1.0
        >>> fit.weights.shape
        torch.Size([4, 2])
    """
    seed = choose_seed(seed)
    device = choose_device(device)
    effort = read_effort(chains, extensions, time_limit)
    require_family(components)
    logarithmic = is_logarithmic(link)
    rows = components.read(data).to(device)
    calendar = Calendar.of("times", times)
    row_times = read_times(on_clock("times", times, calendar), len(rows), "data", device)
    origin = row_times.min()
    grid = Grid.of(row_times - origin, number_series(series, len(rows), device))
    items = components.bind(rows, grid.groups)

    if f is constant_growth and isinstance(prior, Distribution) and not prior.batch_shape + prior.event_shape:
        prior = [prior] * (items.component_count - 1)
    theta_prior, names = read_prior(f, prior, device)
    guesses = read_guess(guess, theta_prior, names)
    state_names = names_of_states(f, items.component_count)
    columns = names_of_columns(data) if isinstance(components, Counts) else None
    require_order_of(f, columns)
    given_names = names_of_components(columns, initial_prior, state_names)
    initial_prior = in_order_of(given_names or state_names, state_names, initial_prior)
    doses = plain_doses(doses, calendar, given_names or ())
    switches = on_clock("switches", switches, calendar)
    dynamics = Dynamics.starting_at(f, row_times).with_events(doses, switches, state_names, grid.series_count)
    noise = read_noise_prior(sigma, items)
    initial_shape = (grid.series_count, items.component_count)
    given_initial = None if initial_prior is None else prior_of("initial_prior", initial_prior, initial_shape, device)
    unknowns = theta_prior.size + noise.size + (given_initial.size if given_initial else math.prod(initial_shape))
    limit_unknowns(unknowns)
    mixture = Mixture.of(items)
    limit_unknowns(unknowns + mixture.prior.size)

    problem = Problem(
        dynamics=replace(dynamics, logarithms_matter=logarithmic),
        theta_prior=theta_prior,
        initial_prior=given_initial,
        noise=noise,
        grid=grid,
        mixture=mixture,
        guesses=guesses,
    )
    random = Random(seed, device)
    topic_report = None
    vocabulary = None
    if isinstance(components, Topics):
        draws, report, topic_report = infer_topics(components, problem, effort, random)
        vocabulary = components.vocabulary or names_of_columns(data)
    else:
        draws, report = infer_mixture(problem, effort, random)
    state_names = given_names or state_names
    series_names = names_of_series(series)
    if report.stray is not None:
        time = float(row_times[report.stray.row])
        when = f"time {time:g}" if calendar is None else calendar.text(time)
        where = "" if series_names is None else f" in {series_names[int(grid.series_of_row[report.stray.row])]}"
        draws = with_finding_on(report.stray, f"{state_names[report.stray.component]} at {when}{where}", draws)
    ode_fit = as_fit(
        draws,
        parameters=names,
        times=origin + (grid.times if len(grid.times) <= _MOST_KEPT_TIMES else report.times),
        data=report.observed_shares,
        series_given=series is not None,
        seed=seed,
    )
    return ODEMixtureFit(
        **vars(replace(ode_fit, states=state_names)),
        series=series_names,
        weights=report.weights,
        probabilities=report.probabilities,
        labels=report.probabilities.argmax(1),
        components=report.components,
        _logarithmic=logarithmic,
        _calendar=calendar,
        _states_are_named=given_names is not None,
        _observed_times=origin + report.times,
        _topics=topic_report,
        _vocabulary=vocabulary,
        _sizes=report.observed_sizes,
    ).checked()
