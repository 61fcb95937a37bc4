"""`fit_ode` and `fit_ode_mixture`, beside NumPyro's NUTS on the same models.

The rate is the least bulk effective sample size (ESS) of any unknown, per CPU second. The problems, their reference
posteriors and the NumPyro models are in ../shared/ode, which a clone lacks. Without it these groups are skipped.
"""

import importlib.util
import json
import math
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

from tasep_torch.cli.bench.timing import time_once
from tests.oracles import reference_problems as problems

from .checks import agree
from .machine import BASELINES, Missing, require_gpu, threads
from .table import Row

# How far a posterior mean of ours may be from the reference's, in posterior standard deviations.
TOLERANCE = 0.1
TOLERANCE_OF_HARD_PROBLEMS = 0.15  # whose runs give few effective samples
TOLERANCE_WITHOUT_SOLVER = 0.35  # gradient matching is an approximation


class Speed(NamedTuple):
    ess_per_s: float
    note: str


def _require_problems():
    if not problems.FOLDER.exists():
        raise Missing("no reference problems: they are in ../shared/ode, which a clone lacks")


def _our_speed(name, tolerance=TOLERANCE, device="cpu", **options):
    """One fit, set-up included. A GPU's is timed by the wall clock."""
    problem = problems.load(name)
    fit = problems.fit_mixture if name.startswith("mixtures") else problems.fit_ode
    clock = time.process_time if device == "cpu" else time.perf_counter
    with threads(1):
        seconds, found = time_once(partial(fit, problem, device=device, **options), clock=clock)
    mean_error, sd_error = problems.errors(problem, found)
    agree(f"In {name}, our worst error of a mean, in sds,", mean_error, 0, tolerance)
    note = f"{seconds:.1f} s, means within {mean_error:.2f} sd, sds {sd_error:.0%}"
    return Speed(found.summary().ess.min() / seconds, note)


def _numpyro_speed(name):
    """It runs in a process of its own, since JAX reads its number of threads as it loads."""
    if not importlib.util.find_spec("numpyro"):
        raise Missing("no NumPyro")
    command = [sys.executable, "-B", BASELINES / "numpyro_reference.py", problems.FOLDER, name]
    run = json.loads(subprocess.check_output(command, text=True))

    problem = problems.load(name)
    # Of the difference between the two runs' means, in posterior standard deviations.
    standard_error = math.sqrt(1 / run["ess"] + 1 / problem["reference_run"]["min_bulk_ess"])
    for parameter, mean in run["means"].items():
        reference = problem["posterior"][parameter]
        tolerance = 4 * standard_error * reference["sd"]
        agree(f"In {name}, NumPyro's mean of {parameter}", mean, reference["mean"], tolerance)
    return Speed(run["ess"] / run["seconds"], f"NumPyro ({run['seconds']:.0f} s)")


def _row(job, ours, theirs, target):
    return Row(f"{job} ({ours.note})", "ESS/s", ours.ess_per_s, theirs.note, theirs.ess_per_s, target)


def _against_numpyro(name, target, tolerance=TOLERANCE):
    theirs = _numpyro_speed(name)
    return _row(name.removeprefix("mixtures/"), _our_speed(name, tolerance), theirs, target)


def odes_on_cpu():
    _require_problems()
    _our_speed("lynx_hare")  # loads the libraries
    for name in problems.WELL_IDENTIFIED:
        theirs = _numpyro_speed(name)
        yield _row(name, _our_speed(name), theirs, target=10)
        without_solver = _our_speed(name, TOLERANCE_WITHOUT_SOLVER, solver=False)
        yield _row(f"{name}, no solver", without_solver, theirs, target=None if name == "lynx_hare" else 2)
    yield _against_numpyro("lv3_one_start_sigma0.1", target=1, tolerance=TOLERANCE_OF_HARD_PROBLEMS)


def mixtures_on_cpu():
    _require_problems()
    _our_speed("mixtures/uk_variants")  # loads the libraries
    yield _against_numpyro("mixtures/uk_variants", target=15)
    yield _against_numpyro("mixtures/lv3_gaussians", target=8)
    yield _against_numpyro("mixtures/lv3_gaussians_free_starts", target=8, tolerance=TOLERANCE_OF_HARD_PROBLEMS)


def odes_on_gpu():
    require_gpu()
    _require_problems()
    _our_speed("lynx_hare", device="cuda")  # loads the libraries
    for name in problems.WELL_IDENTIFIED:
        on_gpu = _our_speed(name, device="cuda")
        on_cpu = _our_speed(name)
        yield _row(f"{name}, GPU", on_gpu, on_cpu._replace(note="ours on one core"), target=10)
