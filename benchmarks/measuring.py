"""`measure`, beside the two usual ways to find a stationary current: random-sequential updates and bit slicing."""

import math
import statistics
from functools import partial
from time import process_time
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import chi2

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median, time_once
from tasep_torch.cli.bench.workloads import ALPHA, HOP, LENGTH, hops_made

from .checks import STANDARD_ERRORS, agree, at_most
from .machine import run_native, threads, time_native
from .models import hops_per_s
from .simulation import Shape
from .table import Note, Row

CONTINUOUS = [Shape(length=20, particles=1000, lattices=12_800), Shape(length=1000, particles=1000, lattices=256)]
RANDOM_SEQUENTIAL_ATTEMPTS = 2 * 10**8

ERROR = 2e-5
REFERENCE_PRECISION = 1e-4  # of the current that turns an absolute error into a share
SLACK_OF_THE_GOAL = STANDARD_ERRORS * REFERENCE_PRECISION
FALSE_ALARMS = 1e-4  # the chance that true error bars fail their check

LATTICES_IN_A_VECTOR = 512
BIT_SLICED_STEPS = 10_000
BIT_SLICED_LATTICES = 1000 * LATTICES_IN_A_VECTOR
EXITS_LOST_TO_AN_EMPTY_START = LENGTH / 2  # a bound: fewer particles than this are still in the lane at the end


class Speed(NamedTuple):
    hops_per_s: float
    current: float


def _our_speed(model, precision, device):
    with threads(1):
        seconds, stats = time_median(partial(tt.measure, model, precision=precision, seed=0, device=device), repeats=3)
    return Speed(hops_made(stats) / seconds, stats.current.mean().item())


def continuous_time():
    """One species with every rate 1."""
    peer = "C random-sequential"
    for shape in CONTINUOUS:
        length = shape.length
        model = tt.TASEP(length, alpha=1, update="continuous")
        theirs = run_native("random_sequential.c", length, RANDOM_SEQUENTIAL_ATTEMPTS // length, 1)
        measured = _our_speed(model, precision=2e-4, device="cpu")
        agree("The peer's current", theirs["current"], measured.current, tolerance=0.004)
        with threads(1):
            simulated = hops_per_s(model, shape, "cpu")
        for call, ours in ("simulate", simulated), ("measure", measured.hops_per_s):
            yield Row(f"{call}, continuous, L = {length}", "hops/s", ours, peer, theirs["hops_per_s"], target=10)


def bit_sliced():
    """The time to reach an error in the current of the paper's model. We keep the profile, and pay for our burn-in."""
    model = tt.TASEP(LENGTH, ALPHA, HOP)
    with threads(1):
        reference = tt.measure(model, precision=REFERENCE_PRECISION, seed=0, device="cpu")
        as_a_share = _measure_for_each_seed(model, ERROR, seeds=12)
        absolute = _measure_for_each_seed(model, ERROR / reference.current.item(), seeds=60)
    current = statistics.fmean(run.answer.current.item() for run in as_a_share)
    variance = statistics.fmean(run.answer.current_variance.item() for run in as_a_share + absolute)
    their_steps_per_s = _checked_steps_per_s(current, variance)

    for name, runs, error in ("absolute", absolute, ERROR), ("relative", as_a_share, ERROR * current):
        _check_errors([run.answer for run in runs], error)
        our_seconds = statistics.median(run.seconds for run in runs)
        their_seconds = variance / error**2 / their_steps_per_s
        job = f"measure, L = {LENGTH}, to the {name} error {ERROR:g}"
        yield Row(job, "runs/s", 1 / our_seconds, "bit_sliced.c", 1 / their_seconds, target=2)


def _measure_for_each_seed(model, precision, seeds):
    measure = partial(tt.measure, model, precision=precision, device="cpu")
    measure(seed=seeds)  # loads the kernels that this precision needs
    return [time_once(partial(measure, seed=seed), clock=process_time) for seed in range(seeds)]


def _checked_steps_per_s(current, variance):
    """The peer's steps of one lattice in a second. Its current and the scatter of its lattices must be ours."""
    theirs = time_native("bit_sliced.c", BIT_SLICED_STEPS, BIT_SLICED_LATTICES, repeats=1)
    their_current = theirs["crossings"] / BIT_SLICED_STEPS
    agree("The peer's current", their_current, current, tolerance=EXITS_LOST_TO_AN_EMPTY_START / BIT_SLICED_STEPS)
    vectors = BIT_SLICED_LATTICES // LATTICES_IN_A_VECTOR
    tolerance = STANDARD_ERRORS * variance * math.sqrt(2 / vectors)
    agree("The variance of the peer's current", theirs["variance"] / BIT_SLICED_STEPS, variance, tolerance)
    return BIT_SLICED_STEPS * BIT_SLICED_LATTICES / theirs["seconds"]


def _check_errors(measurements, goal):
    """Every run claims to have reached the goal, and the seeds scatter no more than their claims allow."""
    currents = np.array([stats.current.item() for stats in measurements])
    errors = np.array([stats.current_error.item() for stats in measurements])
    at_most("The largest error that is claimed", errors.max(), goal * (1 + SLACK_OF_THE_GOAL))
    degrees = len(currents) - 1
    most_scatter = math.sqrt(np.mean(errors**2) * chi2.isf(FALSE_ALARMS, degrees) / degrees)
    at_most("The scatter of the current over seeds", currents.std(ddof=1), most_scatter)


def gradients():
    """The time of `measure` and `backward()` together, over that of `measure` alone, on one thread."""
    rates = torch.rand(1000, generator=torch.Generator().manual_seed(0), dtype=torch.float64) + 0.5
    models = {
        "a lane of 20 sites and two species": tt.TASEP(20, 0.8, [0.9, 0.6], update="continuous"),
        "a gene of 300 codons": tt.TASEP(300, 0.05, particle_size=10, update="continuous"),
        "100 genes of 300 codons": tt.TASEP([300] * 100, 0.05, particle_size=10, update="continuous"),
        "a lane of 1,000 sites": tt.TASEP(1000, 0.1, update="continuous"),
        "a ring of 100 sites": tt.Ring(100, 30, update="continuous"),
    }
    for name, model in models.items():
        own_rates = rates[: model.longest_length]
        precision = 1e-2 if model.batch else 1e-3
        with threads(1):
            forward, _ = time_median(partial(_squared_profile, model, own_rates, precision), repeats=3)
            both, sensitivities = time_median(partial(_gradient, model, own_rates, precision), repeats=3)
        at_most("The count of gradients that are not finite", (~sensitivities.isfinite()).sum().item(), 0)
        yield Note(f"Forward and backward, {name}", f"{both / forward:.1f} times the forward's {forward:.2g} s", "4")


def _squared_profile(model, rates, precision):
    return tt.measure(model.replace(site_rates=rates), precision=precision, seed=0, device="cpu").density.square().sum()


def _gradient(model, rates, precision):
    rates = rates.clone().requires_grad_()
    return torch.autograd.grad(_squared_profile(model, rates, precision), rates)[0]


def phase_diagram(points=200, length=200, precision=0.01):
    """A grid of entry and exit probabilities, with every thread, checked against the exact currents."""
    hop = 0.75
    beta = torch.linspace(0.005, 1, points, dtype=torch.float64)
    alpha = beta[:, None]
    model = tt.TASEP(length, alpha, hop, beta=beta)
    tt.measure(model.replace(alpha=alpha[::20], beta=beta[::20]), precision=precision, seed=0)  # loads the kernels
    seconds, stats = time_once(partial(tt.measure, model, precision=precision, seed=0))

    error = stats.current.cpu() - tt.exact.open_current(length, alpha, beta, hop)
    covered = error.abs() < 2 * stats.current_error.cpu()
    agree("The share of currents within two standard errors", covered.double().mean().item(), 0.95, tolerance=0.05)

    where = f"{torch.get_num_threads()} threads" if stats.current.is_cpu else "GPU"
    job = f"{points} × {points} phase diagram, L = {length}, precision {precision:g}, {where}"
    yield Note(job, f"{seconds:.0f} s")
