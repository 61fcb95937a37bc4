"""How long the package takes to start, and how time and memory grow with the size of a job. These have no peers."""

import subprocess
import sys
from functools import partial

import numpy as np
import torch
from torch.distributions import LogNormal

import tasep_torch as tt
from tasep_torch.cli.bench.timing import peak_memory, time_median, time_once
from tasep_torch.cli.bench.workloads import ALPHA, HOP, LENGTH, traffic

from .machine import threads
from .table import Note


def start_up():
    importing = "import tasep_torch as tt"
    simulating = "tt.simulate(tt.TASEP(37, 0.8, 0.5), 10, device='cpu')"
    yield Note("`import tasep_torch`, after torch", f"{_seconds_in_a_fresh_process(importing):.3f} s")
    first_call = _seconds_in_a_fresh_process(f"{importing}; {simulating}")
    yield Note("the same, and a first `simulate` from the cache", f"{first_call:.2f} s")

    asking_for_help = partial(subprocess.check_output, [sys.executable, "-m", "tasep_torch", "--help"])
    yield Note("`tasep-torch --help`", f"{time_median(asking_for_help).seconds:.2f} s")

    trials = traffic(LENGTH, particles=100, lattices=1, device="cpu").trials
    small_calls = {
        "simulate": partial(tt.simulate, tt.TASEP(LENGTH, ALPHA, HOP), particles=100),
        "fit_em": partial(tt.fit_em, trials, LENGTH, species=2),
    }
    for name, call in small_calls.items():
        milliseconds = 1e3 * time_median(call, repeats=200).seconds
        yield Note(f"a repeated `{name}` of 100 particles", f"{milliseconds:.2f} ms")


def _seconds_in_a_fresh_process(code):
    """The least of three, with torch loaded. The process reads the clock itself, so that nothing of ours is loaded."""
    script = f"import time, torch\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def _simulate(lattices):
    return partial(traffic, LENGTH, particles=100, lattices=lattices, device="cpu")


def _fit_species(fit, particles, **options):
    trials = traffic(LENGTH, particles, lattices=1, device="cpu").trials
    return partial(fit, trials, LENGTH, seed=0, device="cpu", **options)


def _fit_competition(times, series):
    """Three competing species, whose series take three starting points in turn."""
    system = tt.competitive_lotka_volterra(3)
    theta = [1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5]
    prior = LogNormal(torch.tensor([0.0] * 3 + [1.0] * 3 + [-0.5] * 6), 1)
    starts = np.tile([[0.5, 0.3, 0.2], [0.3, 4, 0.5], [1, 0.3, 5]], (series // 3, 1))
    sigma = 0.1
    grid = np.linspace(0, 20, times)
    states = tt.solve_ode(system, grid, starts, theta, device="cpu").numpy()
    observed = states + np.random.default_rng(0).normal(0, sigma, states.shape)
    return partial(tt.fit_ode, system, grid, observed, prior=prior, sigma=sigma, seed=0, device="cpu")


# From a factor on the size, each of these makes its input and returns the call to time.
QUICK_JOBS = {
    "simulate, 20,000 lattices": lambda factor: _simulate(20_000 * factor),
    "EM, a million particles": lambda factor: _fit_species(tt.fit_em, 10**6 * factor, species=2),
    "Gibbs, 10,000 particles": lambda factor: _fit_species(tt.fit_gibbs, 10**4 * factor, species=2, sweeps=100),
    "identify, a million particles": lambda factor: _fit_species(tt.identify, 10**6 * factor),
}
SLOW_JOBS = {
    "fit_ode, 41 times": lambda factor: _fit_competition(times=41 * factor, series=3),
    "fit_ode, 3 series": lambda factor: _fit_competition(times=41, series=3 * factor),
}


def ten_times_the_size():
    for name, prepare in QUICK_JOBS.items():
        warm_up = prepare(1)
        warm_up()  # loading its kernels would take longer than the job
        yield growth(name, prepare)
    for name, prepare in SLOW_JOBS.items():
        yield growth(name, prepare)


def growth(name, prepare, most_ratio=None):
    """A job's time and memory, and those at ten times its size. `most_ratio` is the target for the two times."""
    seconds = []
    figures = []
    for factor in 1, 10:
        timed_call = partial(time_once, prepare(factor))
        with threads(1):
            peak = peak_memory(timed_call, torch.device("cpu"))
        seconds.append(peak.answer.seconds)
        figures.append(f"{peak.answer.seconds:.3g} s, {peak.bytes / 2**20:.0f} MiB")
    ratio = seconds[1] / seconds[0]
    target = ""
    if most_ratio is not None:
        target = f"{most_ratio:g}x, missed" if ratio > most_ratio else f"{most_ratio:g}x"
    return Note(f"{name}, and ten times that", f"{'; '.join(figures)}; {ratio:.1f}x the time", target)
