"""`fit_ode`, beside NumPyro's NUTS on the same models, and on published and everyday models.

`fits` says how a fit is timed. The problems, their reference posteriors and the NumPyro models are in ../shared, which
a clone lacks. Without it these groups are skipped.
"""

import math
from functools import partial
from statistics import mean, median

from torch.distributions import LogNormal

import tasep_torch as tt
from tests.oracles import everyday_problems, reference_problems

from .fits import (
    TOLERANCE,
    TOLERANCE_OF_HARD_PROBLEMS,
    Job,
    checked_fits,
    describe,
    fit_each_seed,
    numpyro_speed_on_reference,
    require_problems,
    speed_of,
    speed_row,
    time_target,
)
from .machine import require_gpu
from .table import Note, chosen

TOLERANCE_WITHOUT_SOLVER = 0.35  # of a mean, in sds, since gradient matching is an approximation
HARD_PROBLEMS = {"lv3_one_start_sigma0.1"}

# Our rate over NumPyro's.
TARGETS = {
    "lv3_three_starts_sigma0.1": 40,
    "lv3_three_starts_sigma0.01": 75,
    "lv3_one_start_sigma0.1": 400,
    "fitzhugh_nagumo": 400,
    "lynx_hare": 75,
}

# In CPU seconds, for the everyday problems.
MOST_SECONDS = 30
MOST_SECONDS_OF_ROBERTSON = 1.5
MOST_MEDIAN_SECONDS = 3


def _load_libraries(device):
    """Fit an ODE that no benchmark has."""
    data = [2.0, 1.2, 0.7, 0.5]
    tt.fit_ode(lambda t, x, theta: -theta * x**2, range(4), data, prior=LogNormal(0, 1), seed=0, device=device)


def _job(name):
    source = everyday_problems if name in everyday_problems.names() else reference_problems
    problem = source.load(name)
    return Job(name, partial(source.fit_ode, problem), partial(source.errors, problem), _load_libraries)


def _our_speed(name, tolerance=None, **options):
    tolerance = tolerance or (TOLERANCE_OF_HARD_PROBLEMS if name in HARD_PROBLEMS else TOLERANCE)
    return speed_of(checked_fits(_job(name), tolerance, **options))


def odes_on_cpu(only=None):
    require_problems()
    for name in chosen(TARGETS, only):
        theirs = numpyro_speed_on_reference(name)
        yield speed_row(name, _our_speed(name), theirs, TARGETS[name])


def odes_without_solver(only=None):
    require_problems()
    for name in chosen(reference_problems.WELL_IDENTIFIED, only):
        theirs = numpyro_speed_on_reference(name)
        ours = _our_speed(name, TOLERANCE_WITHOUT_SOLVER, solver=False)
        yield speed_row(f"{name}, no solver", ours, theirs, target=None if name == "lynx_hare" else 2)


def odes_on_gpu(only=None):
    require_gpu()
    require_problems()
    for name in chosen(reference_problems.WELL_IDENTIFIED, only):
        on_cpu = _our_speed(name)._replace(note="ours on one core")
        yield speed_row(f"{name}, GPU", _our_speed(name, device="cuda"), on_cpu)
        yield speed_row(
            f"{name}, GPU, once compiled", _our_speed(name, device="cuda", compiled=True), on_cpu, target=10
        )


def everyday_odes(only=None):
    """Here the errors are the result, so a fit that is wrong or raises is shown, and does not end the run."""
    require_problems()
    all_seconds = []
    for name in chosen(everyday_problems.names(), only):
        limit = MOST_SECONDS_OF_ROBERTSON if name == "robertson" else MOST_SECONDS
        try:
            fits = fit_each_seed(_job(name))
        except (ValueError, tt.ConvergenceError) as error:
            all_seconds.append(math.inf)
            yield Note(name, f"RAISED: {error}", time_target(math.inf, limit))
            continue
        seconds = mean(fit.seconds for fit in fits)
        all_seconds.append(seconds)
        is_right = all(max(fit.errors) < TOLERANCE_OF_HARD_PROBLEMS for fit in fits)
        yield Note(name, describe(fits) + ("" if is_right else ", WRONG"), time_target(seconds, limit))
    if not only:
        middle = median(all_seconds)
        yield Note("the median everyday problem", f"{middle:.2f} s", time_target(middle, MOST_MEDIAN_SECONDS))
