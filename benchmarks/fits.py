"""What the benchmarks of `fit_ode` and `fit_ode_mixture` share: timing a fit, checking it, and NumPyro's rate.

The rate is the least bulk effective sample size (ESS) of any unknown, per CPU second, as a mean over three seeds. Each
of our fits runs in a fresh process with the libraries loaded, so its time includes compiling `f`.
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
from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import NamedTuple

from tasep_torch.cli.bench.timing import time_once
from tests.oracles import everyday_problems, reference_problems

from .checks import agree
from .machine import BASELINES, Missing, in_fresh_process, threads
from .table import Row

SEEDS = [0, 1, 2]

# How far a posterior mean of ours may be from the reference's, in posterior standard deviations.
TOLERANCE = 0.1
TOLERANCE_OF_HARD_PROBLEMS = 0.15  # whose references have few effective samples


class Job(NamedTuple):
    """A fit to time. It is sent to a fresh process, so it holds no lambdas."""

    name: str
    fit: Callable  # from `seed`, `device` and other options
    errors: Callable  # of a fit, from the reference posterior
    load_libraries: Callable  # on a device, by fitting something else


class Fit(NamedTuple):
    seconds: float
    ess: float
    errors: reference_problems.Errors


class Speed(NamedTuple):
    ess_per_s: float
    note: str


def require_problems():
    if not (reference_problems.FOLDER.exists() and everyday_problems.FOLDER.exists()):
        raise Missing("no reference problems: they are in ../shared, which a clone lacks")


def _time_fit(job, seed, device="cpu", compiled=False, **options):
    """One fit, set-up included. A GPU's is timed by the wall clock."""
    fit = partial(job.fit, seed=seed, device=device, **options)
    with threads(1), tempfile.TemporaryDirectory() as empty_cache:
        os.environ["TRITON_CACHE_DIR"] = empty_cache
        job.load_libraries(device)
        if compiled:
            fit()
        seconds, found = time_once(fit, clock=time.process_time if device == "cpu" else time.perf_counter)
    return Fit(seconds, found.summary().ess.min(), job.errors(found))


def fit_each_seed(job, **options):
    return [in_fresh_process(_time_fit, job, seed, **options) for seed in SEEDS]


def checked_fits(job, tolerance, tolerance_of_sds=math.inf, **options):
    fits = fit_each_seed(job, **options)
    for fit in fits:
        agree(f"In {job.name}, our worst error of a mean, in sds,", fit.errors.of_mean, 0, tolerance)
        agree(f"In {job.name}, our worst relative error of an sd", fit.errors.of_sd, 0, tolerance_of_sds)
    return fits


def describe(fits):
    seconds = ", ".join(f"{fit.seconds:.2f}" for fit in fits)
    of_mean = max(fit.errors.of_mean for fit in fits)
    of_sd = max(fit.errors.of_sd for fit in fits)
    return f"{seconds} s, means within {of_mean:.2f} sd, sds {of_sd:.0%}"


def speed_of(fits):
    return Speed(mean(fit.ess / fit.seconds for fit in fits), describe(fits))


def numpyro_speed(name, arguments, posterior, reference_ess):
    """Run a baseline, and check its means. It has a process of its own, since JAX reads its threads as it loads."""
    if not importlib.util.find_spec("numpyro"):
        raise Missing("no NumPyro")
    run = json.loads(subprocess.check_output([sys.executable, "-B", *arguments], text=True))

    # Of the difference between the two runs' means, in posterior standard deviations.
    standard_error = math.sqrt(1 / run["ess"] + 1 / reference_ess)
    for parameter, found in run["means"].items():
        reference = posterior[parameter]
        tolerance = 4 * standard_error * reference["sd"]
        agree(f"In {name}, NumPyro's mean of {parameter}", found, reference["mean"], tolerance)
    return Speed(run["ess"] / run["seconds"], f"NumPyro ({run['seconds']:.0f} s)")


@functools.cache
def numpyro_speed_on_reference(name):
    problem = reference_problems.load(name)
    arguments = [BASELINES / "numpyro_reference.py", reference_problems.FOLDER, name]
    return numpyro_speed(name, arguments, problem["posterior"], problem["reference_run"]["min_bulk_ess"])


def speed_row(job, ours, theirs, target=None):
    return Row(f"{job} ({ours.note})", "ESS/s", ours.ess_per_s, theirs.note, theirs.ess_per_s, target)


def time_target(seconds, limit):
    return f"{limit:g} s" if seconds < limit else f"{limit:g} s, missed"
