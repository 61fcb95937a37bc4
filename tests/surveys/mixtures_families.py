"""Families of random dynamic mixtures that lean towards the edges. Each takes a generator and gives a `Problem`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.oracles import mixture_paths as paths
from tests.oracles.mixture_components import Counts, Gaussians, Species, truths
from tests.oracles.ode_families.pieces import either, log_uniform
from tests.oracles.small_mixtures import Problem
from tests.oracles.small_odes import LAWS, Unknown, truth_of

RATE_SD = 0.2  # of a rate's prior, in usual advantages of a variant over the one before
VAGUENESS = 10  # the sd of a vague prior, in the largest of the means that it replaces
LARGEST_SCORE = 300  # in size, of an abundance whose square must not underflow


class Clock(NamedTuple):
    """In any unit, so that rates run from 1e-6 to 1e3, and often from far beyond zero."""

    span: float
    origin: float

    @classmethod
    def draw(cls, random):
        span = log_uniform(random, 0.1, 1e7)
        return cls(span, origin=span * either(random, 0, 0, 50, 1e4))


def _from_prior(random, law, *arguments):
    return Unknown(LAWS[law](*arguments).rvs(random_state=random), law, arguments)


def _own_times(random, items, span, tied):
    """Sorted, from 0. About the share `tied` of the items have the time of the one before."""
    gaps = random.exponential(size=items - 1) * (random.random(items - 1) > tied)
    return span * np.append(0, gaps.cumsum()) / gaps.sum()


def _one_series(path, starts, times, clock, **fields):
    """Of labelled items, one to a row, unless the fields give other components."""
    ones = np.ones(len(times), int)
    starts = np.array([starts], float)
    shared = {"series": 0 * ones, "components": Counts(ones), "origin": clock.origin}
    return Problem(path=path, starts=starts, times=times, **shared | fields)


def _remarked(problem, remark, **fields):
    return replace(problem, remarks=(*problem.remarks, remark), **fields)


def _with_noise(problem, sigma):
    knowledge = "unknown" if isinstance(sigma, Unknown) else "known"
    return _remarked(problem, f"{knowledge} sigma {truth_of(sigma):.2f}", sigma=sigma)


def _perhaps_vague(random, problem):
    """With the wide prior about 0 that people write for rates, half of the time."""
    if either(random, True, False):
        return problem
    sd = VAGUENESS * max(abs(rate.arguments[0]) for rate in problem.path.theta)
    theta = [Unknown(rate.truth, "Normal", (0.0, sd)) for rate in problem.path.theta]
    return _remarked(problem, "vague", path=problem.path._replace(theta=theta), theta_is_from_prior=False)


def _perhaps_proportional(random, problem):
    if either(random, True, True, False) or abs(problem.starts).max() > LARGEST_SCORE:
        return problem
    return _remarked(problem, "proportional", path=paths.as_abundances(problem.path), options={"link": "proportional"})


def _variants(random, count, series_count=1, lead_in=0.0, deepest=300, steps=(6, 14), sweep=(4, 12), rare=False):
    """Counts of variants that take over in turn, in columns of any order.

    Between two takeovers come `steps` times, and the log odds move by about `sweep`. The first `lead_in` of the span
    passes before any of that. A later series may begin late, end early, or lack a variant.
    """
    clock = Clock.draw(random)
    reign = clock.span * (1 - lead_in) / count
    advantage = random.uniform(*sweep) / reign
    turns = either(random, np.arange(count), random.permutation(count))
    rates = [_from_prior(random, "Normal", advantage * (turn - turns[0]), advantage * RATE_SD) for turn in turns[1:]]
    rates_in_turn = np.append(0, truths(rates))[turns.argsort()]

    grid = np.linspace(lead_in * clock.span, clock.span, count * random.integers(*steps))
    takeovers = grid[0] + reign * (np.arange(1, count) + random.uniform(-0.25, 0.25, (series_count, count - 1)))
    starts = np.pad(-(np.diff(rates_in_turn) * takeovers).cumsum(1), [(0, 0), (1, 0)])[:, turns]
    if rare:
        starts[:, turns == random.integers(1, count - 1)] -= advantage * reign / 2 + random.uniform(1.5, 3)

    times_of_series = [np.union1d(np.linspace(0, grid[0], either(random, 1, 40)), grid)]
    for index in range(1, series_count):
        first = either(random, 0, random.integers(len(grid) // 2))
        last = either(random, len(grid), random.integers(2 * len(grid) // 3, len(grid)))
        times_of_series.append(grid[first : last : either(random, 1, 2)])
        if count > 2 and either(random, True, False):
            starts[index, random.integers(count)] -= advantage * reign * count + 20
    times = np.concatenate(times_of_series)
    series = np.repeat(range(series_count), [len(each) for each in times_of_series])
    usual_depths = [deepest / 3, *(log_uniform(random, deepest / 20, deepest) for _ in range(1, series_count))]
    depths = random.poisson(np.take(usual_depths, series) * random.uniform(0.3, 1.7, len(times)))
    if either(random, True, False):
        depths[times < grid[0]] = 0
    remarks = (f"{count} variants", f"{series_count} series")
    fields = {"series": series, "components": Counts(depths), "origin": clock.origin, "remarks": remarks}
    return Problem(path=paths.growth(rates), starts=starts, times=times, **fields)


def seasons(random):
    clock = Clock.draw(random)
    cycles = either(random, random.uniform(1, 10), random.uniform(10, 60))
    frequency = 2 * np.pi * cycles / clock.span
    count = either(random, 2, 2, 3)
    if count == 2 and either(random, True, False):
        amplitude = _from_prior(random, "LogNormal", 0.3, 0.4)
        path = paths.shifted_wave(amplitude, _from_prior(random, "Normal", 0.0, 0.6), frequency, clock.origin)
    else:
        path = paths.waves([_from_prior(random, "Normal", 0, 1) for _ in range(2 * count - 2)], frequency, clock.origin)
    times = _own_times(random, random.integers(500, 4000), clock.span, tied=either(random, 0, 0.2, 0.6))
    return _one_series(path, random.normal(0, 0.5, count), times, clock, remarks=(f"{cycles:.0f} cycles",))


def takeovers(random):
    problem = _variants(random, count=random.integers(2, 13), series_count=random.integers(1, 5))
    return _perhaps_proportional(random, _perhaps_vague(random, problem))


def late_arrivals(random):
    problem = _variants(random, random.integers(2, 6), random.integers(1, 4), lead_in=random.uniform(0.5, 0.95))
    return _perhaps_proportional(random, _perhaps_vague(random, problem))


def rare_variants(random):
    problem = _variants(random, random.integers(3, 9), random.integers(1, 4), deepest=1000, sweep=(2, 5), rare=True)
    return _perhaps_vague(random, problem)


def fast_and_slow(random):
    """Takeovers within a few times, or so slow that none is ever complete."""
    pace = either(random, {"sweep": (15, 25), "deepest": 1000}, {"sweep": (0.2, 1)})
    return _perhaps_vague(random, _variants(random, random.integers(2, 7), random.integers(1, 3), **pace))


def deaths(random):
    """All begin alike, and all but one die out, long before the end."""
    clock = Clock.draw(random)
    count = random.integers(2, 13)
    usual_rates = [-log_uniform(random, 5, 60) / clock.span for _ in range(count - 1)]
    rates = [_from_prior(random, "Normal", rate, -rate * RATE_SD) for rate in usual_rates]
    times = clock.span * np.linspace(0, 1, 80) ** 2
    depths = Counts(random.poisson(log_uniform(random, 50, 500), len(times)))
    problem = _one_series(paths.growth(rates), random.normal(0, 0.5, count), times, clock, components=depths)
    return _perhaps_proportional(random, _perhaps_vague(random, _remarked(problem, f"{count} variants")))


def levelling_off(random):
    clock = Clock.draw(random)
    usual_rate = random.uniform(20, 80) / clock.span
    rate = _from_prior(random, "Normal", usual_rate, 0.15 * usual_rate)
    path = paths.levelling_off(rate, level=_from_prior(random, "Normal", 0.0, 1.0))
    times = np.linspace(0, clock.span, 150)
    starts = [0, -rate.truth * clock.span * random.uniform(0.4, 0.8)]
    depths = Counts(random.poisson(log_uniform(random, 40, 400), len(times)))
    return _perhaps_proportional(random, _one_series(path, starts, times, clock, components=depths))


def doses(random):
    """Items at their own times, some of which are at a dose."""
    clock = Clock.draw(random)
    times = _own_times(random, random.integers(400, 1500), clock.span, tied=either(random, 0, 0.3))
    count = either(random, 1, 3, 30)
    dose_times = times[len(times) * np.arange(1, count + 1) // (count + 1)]
    amount = random.uniform(1, 3)
    usual_rate = -amount * (count + 1) / clock.span
    rate = _from_prior(random, "Normal", usual_rate, 2 / clock.span)
    options = {"doses": [(clock.origin + time, 1, amount) for time in dose_times]}
    path = paths.dosed(paths.growth([rate]), dose_times, amount)
    return _one_series(path, [0, amount / 2], times, clock, options=options, remarks=(f"{count} doses",))


def switches(random):
    """Items at their own times, with a switch of which the fit may not be told."""
    clock = Clock.draw(random)
    times = _own_times(random, random.integers(400, 1500), clock.span, tied=either(random, 0, 0.3))
    switch = clock.span * random.uniform(0.3, 0.9)
    before = _from_prior(random, "Normal", 5 / switch, 1 / switch)
    after = _from_prior(random, "Normal", -5 / (clock.span - switch), 2 / (clock.span - switch))
    options = either(random, {}, {"switches": [clock.origin + switch]})
    return _one_series(paths.switching(before, after, switch, clock.origin), [0, -3], times, clock, options=options)


def overdispersed(random):
    """Quadrature judges two variants, and coverage alone judges more."""
    if either(random, True, False):
        problem = _variants(random, 2, random.integers(1, 4), deepest=100, steps=(10, 16), sweep=(3, 6))
    else:
        problem = _variants(random, random.integers(3, 9), random.integers(1, 4), deepest=either(random, 100, 2000))
    sigma = either(random, _from_prior(random, "Uniform", 0.05, 1.0), _from_prior(random, "LogNormal", -1.0, 0.5))
    return _with_noise(problem, sigma)


def _unlabelled(random, components, count):
    """A component that is rare at first, or several. Their priors are alike, so only θ's tells their states apart."""
    problem = _variants(random, count, sweep=(2, 6), lead_in=either(random, 0, 0, 0.5))
    items = 300 * count
    shared_times = np.repeat(np.linspace(0, problem.times.max(), 30), items // 30)
    own_times = _own_times(random, items, problem.times.max(), tied=0.1)
    remark, times = either(random, ("shared times", shared_times), ("own times", own_times))
    problem = _remarked(problem, remark, times=times, series=np.zeros(items, int), components=components)
    return either(random, problem, _with_noise(problem, _from_prior(random, "LogNormal", -1.2, 0.5)))


def gaussians(random):
    count = random.integers(2, 5)
    means = random.uniform(3, 4) * (random.permutation(count) - (count - 1) / 2)
    mean = [Unknown(truth, "Normal", (0.0, 5.0)) for truth in means]
    sd = [Unknown(truth, "LogNormal", (0.0, 0.5)) for truth in random.uniform(0.7, 1.2, count)]
    return _unlabelled(random, Gaussians(mean, sd), count)


def species(random):
    count = random.integers(2, 4)
    update = either(random, "parallel", "continuous")
    prior = ("Uniform", (0.0, 1.0)) if update == "parallel" else ("LogNormal", (-0.5, 1.0))
    hop = [Unknown(truth, *prior) for truth in 0.9 * random.uniform(0.5, 0.65) ** random.permutation(count)]
    return _remarked(_unlabelled(random, Species(hop, hops=40, update=update), count), update)


def noisy_items(random):
    """A few items at their own times, some tied, under a σ of up to 3. All is drawn from explicit priors."""
    clock = Clock.draw(random)
    count = either(random, 2, 3)
    items = 400 if count == 2 else 120
    times = _own_times(random, items, clock.span, tied=either(random, 0, 0.2, 0.5))
    path = paths.growth([_from_prior(random, "Normal", 0.0, 4 / clock.span) for _ in range(count - 1)])
    sigma = either(random, random.uniform(0.3, 3), _from_prior(random, "Uniform", 0.1, 3.0))
    starts_sd = 1.5
    starts = np.append(0, random.normal(0, starts_sd, count - 1))
    problem = _one_series(path, starts, times, clock, starts_sd=starts_sd, remarks=(f"{count} components",))
    problem = _with_noise(problem, sigma)
    if either(random, True, False):
        return problem
    mean = [_from_prior(random, "Normal", 2.5 * index, 0.2) for index in range(count)]
    sd = [_from_prior(random, "LogNormal", 0.0, 0.1) for _ in range(count)]
    return _remarked(problem, "unlabelled", components=Gaussians(mean, sd))


FAMILIES = {
    family.__name__: family
    for family in [
        seasons,
        takeovers,
        late_arrivals,
        rare_variants,
        fast_and_slow,
        deaths,
        levelling_off,
        doses,
        switches,
        overdispersed,
        gaussians,
        species,
        noisy_items,
    ]
}
