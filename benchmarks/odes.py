"""`fit_ode` and `fit_ode_mixture`, beside NumPyro's NUTS on the same models, and on published and everyday models.

The rate is the least bulk effective sample size (ESS) of any unknown, per CPU second, as a mean over three seeds. Each
of our fits runs in a fresh process with the libraries loaded, so its time includes compiling `f`. The problems, their
reference posteriors and the NumPyro models are in ../shared, which a clone lacks. Without it these groups are skipped.
"""

import functools
import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import mean, median
from typing import NamedTuple

from torch.distributions import LogNormal

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_once
from tests.oracles import everyday_problems, reference_problems

from .checks import agree
from .machine import BASELINES, Missing, in_fresh_process, require_gpu, threads
from .table import Note, Row, chosen

SEEDS = [0, 1, 2]

# How far a posterior mean of ours may be from the reference's, in posterior standard deviations.
TOLERANCE = 0.1
TOLERANCE_OF_HARD_PROBLEMS = 0.15  # whose references have few effective samples
TOLERANCE_WITHOUT_SOLVER = 0.35  # gradient matching is an approximation
HARD_PROBLEMS = {"lv3_one_start_sigma0.1", "lv3_gaussians_free_starts"}

# Our rate over NumPyro's.
TARGETS = {
    "lv3_three_starts_sigma0.1": 40,
    "lv3_three_starts_sigma0.01": 75,
    "lv3_one_start_sigma0.1": 400,
    "fitzhugh_nagumo": 400,
    "lynx_hare": 75,
}
TARGETS_OF_MIXTURES = {"uk_variants": 15, "lv3_gaussians": 8, "lv3_gaussians_free_starts": 8}

# In CPU seconds, for the everyday problems.
MOST_SECONDS = 30
MOST_SECONDS_OF_ROBERTSON = 1.5
MOST_MEDIAN_SECONDS = 3


class Fit(NamedTuple):
    seconds: float
    ess: float
    errors: reference_problems.Errors


class Speed(NamedTuple):
    ess_per_s: float
    note: str


def _require_problems():
    if not (reference_problems.FOLDER.exists() and everyday_problems.FOLDER.exists()):
        raise Missing("no reference problems: they are in ../shared, which a clone lacks")


def _file_of(name):
    return f"mixtures/{name}" if name in TARGETS_OF_MIXTURES else name


def _load_libraries(device):
    """Fit an ODE that no benchmark has."""
    data = [2.0, 1.2, 0.7, 0.5]
    tt.fit_ode(lambda t, x, theta: -theta * x**2, range(4), data, prior=LogNormal(0, 1), seed=0, device=device)


def _time_fit(name, seed, device="cpu", compiled=False, **options):
    """One fit, set-up included. A GPU's is timed by the wall clock."""
    source = everyday_problems if name in everyday_problems.names() else reference_problems
    problem = source.load(_file_of(name))
    call = source.fit_mixture if name in TARGETS_OF_MIXTURES else source.fit_ode
    fit = partial(call, problem, seed=seed, device=device, **options)
    with threads(1), tempfile.TemporaryDirectory() as empty_cache:
        os.environ["TRITON_CACHE_DIR"] = empty_cache
        _load_libraries(device)
        if compiled:
            fit()
        seconds, found = time_once(fit, clock=time.process_time if device == "cpu" else time.perf_counter)
    return Fit(seconds, found.summary().ess.min(), source.errors(problem, found))


def _fit_each_seed(name, **options):
    return [in_fresh_process(_time_fit, name, seed, **options) for seed in SEEDS]


def _describe(fits):
    seconds = ", ".join(f"{fit.seconds:.2f}" for fit in fits)
    of_mean = max(fit.errors.of_mean for fit in fits)
    of_sd = max(fit.errors.of_sd for fit in fits)
    return f"{seconds} s, means within {of_mean:.2f} sd, sds {of_sd:.0%}"


def _our_speed(name, tolerance=None, **options):
    tolerance = tolerance or (TOLERANCE_OF_HARD_PROBLEMS if name in HARD_PROBLEMS else TOLERANCE)
    fits = _fit_each_seed(name, **options)
    for fit in fits:
        agree(f"In {name}, our worst error of a mean, in sds,", fit.errors.of_mean, 0, tolerance)
    return Speed(mean(fit.ess / fit.seconds for fit in fits), _describe(fits))


@functools.cache
def _numpyro_speed(name):
    """It runs in a process of its own, since JAX reads its number of threads as it loads."""
    if not importlib.util.find_spec("numpyro"):
        raise Missing("no NumPyro")
    command = [sys.executable, "-B", BASELINES / "numpyro_reference.py", reference_problems.FOLDER, _file_of(name)]
    run = json.loads(subprocess.check_output(command, text=True))

    problem = reference_problems.load(_file_of(name))
    # Of the difference between the two runs' means, in posterior standard deviations.
    standard_error = math.sqrt(1 / run["ess"] + 1 / problem["reference_run"]["min_bulk_ess"])
    for parameter, found in run["means"].items():
        reference = problem["posterior"][parameter]
        tolerance = 4 * standard_error * reference["sd"]
        agree(f"In {name}, NumPyro's mean of {parameter}", found, reference["mean"], tolerance)
    return Speed(run["ess"] / run["seconds"], f"NumPyro ({run['seconds']:.0f} s)")


def _row(job, ours, theirs, target=None):
    return Row(f"{job} ({ours.note})", "ESS/s", ours.ess_per_s, theirs.note, theirs.ess_per_s, target)


def _against_numpyro(targets, only):
    _require_problems()
    for name in chosen(targets, only):
        theirs = _numpyro_speed(name)
        yield _row(name, _our_speed(name), theirs, targets[name])


def odes_on_cpu(only=None):
    yield from _against_numpyro(TARGETS, only)


def mixtures_on_cpu(only=None):
    yield from _against_numpyro(TARGETS_OF_MIXTURES, only)


def odes_without_solver(only=None):
    _require_problems()
    for name in chosen(reference_problems.WELL_IDENTIFIED, only):
        theirs = _numpyro_speed(name)
        ours = _our_speed(name, TOLERANCE_WITHOUT_SOLVER, solver=False)
        yield _row(f"{name}, no solver", ours, theirs, target=None if name == "lynx_hare" else 2)


def odes_on_gpu(only=None):
    require_gpu()
    _require_problems()
    for name in chosen(reference_problems.WELL_IDENTIFIED, only):
        on_cpu = _our_speed(name)._replace(note="ours on one core")
        yield _row(f"{name}, GPU", _our_speed(name, device="cuda"), on_cpu)
        yield _row(f"{name}, GPU, once compiled", _our_speed(name, device="cuda", compiled=True), on_cpu, target=10)


def everyday_odes(only=None):
    """Here the errors are the result, so a fit that is wrong or raises is shown, and does not end the run."""
    _require_problems()
    all_seconds = []
    for name in chosen(everyday_problems.names(), only):
        limit = MOST_SECONDS_OF_ROBERTSON if name == "robertson" else MOST_SECONDS
        try:
            fits = _fit_each_seed(name)
        except (ValueError, tt.ConvergenceError) as error:
            all_seconds.append(math.inf)
            yield Note(name, f"RAISED: {error}", _time_target(math.inf, limit))
            continue
        seconds = mean(fit.seconds for fit in fits)
        all_seconds.append(seconds)
        is_right = all(max(fit.errors) < TOLERANCE_OF_HARD_PROBLEMS for fit in fits)
        yield Note(name, _describe(fits) + ("" if is_right else ", WRONG"), _time_target(seconds, limit))
    if not only:
        middle = median(all_seconds)
        yield Note("the median everyday problem", f"{middle:.2f} s", _time_target(middle, MOST_MEDIAN_SECONDS))


def _time_target(seconds, limit):
    return f"{limit:g} s" if seconds < limit else f"{limit:g} s, missed"
