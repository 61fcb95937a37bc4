"""`fit_ode_mixture`, beside NumPyro's NUTS on the same models, and with ten times the items.

`fits` says how a fit is timed. The problems of `mixtures_on_cpu` are in ../shared, which a clone lacks.
"""

from functools import partial
from itertools import product
from statistics import mean

import numpy as np
from torch.distributions import Normal

import tasep_torch as tt
from tests.oracles import reference_problems, twelve_variants

from .checks import agree
from .fits import (
    TOLERANCE,
    TOLERANCE_OF_HARD_PROBLEMS,
    Job,
    checked_fits,
    describe,
    numpyro_speed,
    numpyro_speed_on_reference,
    require_problems,
    speed_of,
    speed_row,
    time_target,
)
from .scaling import growth
from .table import Note, chosen

TOLERANCE_OF_SDS = 0.1  # as a share of the reference's
HARD_PROBLEMS = {"lv3_gaussians_free_starts"}

# Our rate over NumPyro's. Those of the counts and the free starts are what version 0.1.0 reached.
TARGETS = {"uk_variants": 39, "lv3_gaussians": 55, "lv3_gaussians_free_starts": 22}
TARGET_OF_VARIANTS = 30
MOST_SECONDS_OF_VARIANTS = 20  # of CPU

# Two components, of which the second takes over: each family, with its true parameters.
FAMILIES = {
    "counts": (tt.Counts(1), None),
    "Gaussians": (tt.Gaussians(2), {"mean": [0, 3], "sd": [1, 1]}),
    "species": (tt.Species(2, hops=20), {"hop": [0.8, 0.5]}),
}
RATE = 0.4
SHARED_TIMES = 20
ITEMS = {"shared": 100_000, "own": 10_000}  # at such times, before they grow tenfold


def _load_libraries(device):
    """Fit counts and unlabelled items under an ODE that no benchmark has."""
    times = np.repeat(range(4), 25)
    labels = (np.arange(100) % 25 < 5 * (1 + times)).astype(int)
    points = np.random.default_rng(0).normal(6 * labels)
    fit = partial(tt.fit_ode_mixture, lambda t, x, theta: tt.constant_growth(t, x, 2 * theta), times)
    fit(np.eye(2)[labels], components=tt.Counts(), prior=Normal(0.5, 0.1), seed=0, device=device)
    fit(points, components=tt.Gaussians(2), prior=Normal(0.5, 0.1), seed=0, device=device)


def mixtures_on_cpu(only=None):
    require_problems()
    for name in chosen(TARGETS, only):
        theirs = numpyro_speed_on_reference(f"mixtures/{name}")
        problem = reference_problems.load(f"mixtures/{name}")
        fit = partial(reference_problems.fit_mixture, problem)
        job = Job(name, fit, partial(reference_problems.errors, problem), _load_libraries)
        tolerance = TOLERANCE_OF_HARD_PROBLEMS if name in HARD_PROBLEMS else TOLERANCE
        yield speed_row(name, speed_of(checked_fits(job, tolerance, TOLERANCE_OF_SDS)), theirs, TARGETS[name])


def _fit_variants(name, explicit_priors):
    fit = partial(twelve_variants.fit, twelve_variants.simulate(), explicit_priors)
    return checked_fits(Job(name, fit, twelve_variants.errors, _load_libraries), TOLERANCE, TOLERANCE_OF_SDS)


def mixtures_of_twelve_variants(only=None):
    """Both sets of priors are too weak to matter, so one reference posterior checks both fits."""
    for name in chosen(["twelve_variants_default_priors"], only):
        fits = _fit_variants(name, explicit_priors=False)
        yield Note(name, describe(fits), time_target(mean(fit.seconds for fit in fits), MOST_SECONDS_OF_VARIANTS))
    for name in chosen(["twelve_variants"], only):
        baseline = ["-m", "benchmarks.baselines.numpyro_variants"]
        theirs = numpyro_speed(name, baseline, twelve_variants.POSTERIOR, twelve_variants.REFERENCE_ESS)
        yield speed_row(name, speed_of(_fit_variants(name, explicit_priors=True)), theirs, TARGET_OF_VARIANTS)


def _fit_takeover(family, kind_of_times, factor):
    """The call to time, which also checks the rate."""
    components, parameters = FAMILIES[family]
    items = ITEMS[kind_of_times] * factor
    distinct_times = SHARED_TIMES if kind_of_times == "shared" else items
    times = np.linspace(0, 10, distinct_times).repeat(items // distinct_times)
    shared = {"components": components, "seed": 0, "device": "cpu"}
    sample = tt.draw_ode_mixture(tt.constant_growth, times, [0, -2], [RATE], parameters=parameters, sigma=0.1, **shared)

    def fit_and_check():
        # This prior of the rate also tells the two components apart.
        rates = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, prior=Normal(0.5, 0.2), **shared).theta
        agree(f"The rate of {items:,} {family}", rates.mean().item(), RATE, tolerance=4 * rates.std().item())

    return fit_and_check


def mixtures_with_ten_times_the_items(only=None):
    jobs = {f"{family}_at_{kind}_times": (family, kind) for family, kind in product(FAMILIES, ITEMS)}
    for name in chosen(jobs, only):
        family, kind_of_times = jobs[name]
        prepare = partial(_fit_takeover, family, kind_of_times)
        warm_up = prepare(1)
        warm_up()  # loading its kernels would flatter the ratio
        yield growth(f"{name}, {ITEMS[kind_of_times]:,} items", prepare, most_ratio=10)
