"""`fit_ode` and `fit_ode_mixture` on the reference problems: the least bulk ESS of any unknown, per CPU second."""

import importlib.util
import subprocess
import sys
import time

import torch

from tests.oracles import reference_problems as problems

from .harness import BASELINES, Missing, Row, agree, require_gpu, threads


def require_problems():
    if not problems.FOLDER.exists():
        raise Missing("no reference problems")


def our_run(name, tolerance, clock=time.process_time, **options):
    """ESS and seconds, set-up included, after the means are checked against the reference."""
    problem = problems.load(name)
    fit = problems.fit_mixture if name.startswith("mixtures") else problems.fit_ode
    with threads(1):
        start = clock()
        found = fit(problem, **{"device": "cpu", **options})
        seconds = clock() - start
    mean_error, sd_error = problems.errors(problem, found)
    agree(f"{name}: the error of a mean, in sds", mean_error, 0, tolerance)
    return found.summary().ess.min(), seconds, f"{seconds:.1f} s, means within {mean_error:.2f} sd, sds {sd_error:.0%}"


def numpyro_rate(name):
    if not importlib.util.find_spec("numpyro"):
        raise Missing("no NumPyro")
    command = [sys.executable, "-B", BASELINES / "numpyro_reference.py", problems.FOLDER, name]
    ess, seconds = map(float, subprocess.check_output(command, text=True).split())
    return ess / seconds, f"NumPyro ({seconds:.0f} s)"


def rows(name, *runs):
    theirs, peer = numpyro_rate(name)
    for label, tolerance, target, options in runs:
        ess, seconds, note = our_run(name, tolerance, **options)
        yield Row(f"{name.split('/')[-1]}{label} ({note})", "ESS/s", ess / seconds, peer, theirs, target)


def odes_on_cpu():
    require_problems()
    our_run("lynx_hare", 0.1)  # loads the libraries
    for name in problems.WELL_IDENTIFIED:
        matching = ", no solver", 0.35, None if name == "lynx_hare" else 2, {"solver": False}
        yield from rows(name, ("", 0.1, 10, {}), matching)
    yield from rows("lv3_one_start_sigma0.1", ("", 0.15, 1, {}))


def mixtures_on_cpu():
    require_problems()
    our_run("mixtures/uk_variants", 0.1)  # loads the libraries
    yield from rows("mixtures/uk_variants", ("", 0.1, 15, {}))
    yield from rows("mixtures/lv3_gaussians", ("", 0.1, 8, {}))
    yield from rows("mixtures/lv3_gaussians_free_starts", ("", 0.15, 8, {}))


def odes_on_gpu():
    require_gpu()
    require_problems()

    def clock():
        torch.cuda.synchronize()
        return time.perf_counter()

    our_run("lynx_hare", 0.1, device="cuda")
    for name in problems.WELL_IDENTIFIED:
        (ess, seconds, note), (cpu_ess, cpu_seconds, _) = our_run(name, 0.1, clock, device="cuda"), our_run(name, 0.1)
        yield Row(f"{name}, GPU ({note})", "ESS/s", ess / seconds, "ours on one core", cpu_ess / cpu_seconds, 10)
