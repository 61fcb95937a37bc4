"""`measure`, beside the two usual ways to find a stationary current: random-sequential updates and bit slicing."""

from functools import partial
from typing import NamedTuple

import torch

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median, time_once
from tasep_torch.cli.bench.workloads import ALPHA, HOP, LENGTH, hops_made

from .checks import agree
from .machine import run_native, threads
from .models import hops_per_s
from .simulation import Shape
from .table import Note, Row

CONTINUOUS = [Shape(length=20, particles=1000, lattices=12_800), Shape(length=1000, particles=1000, lattices=256)]
RANDOM_SEQUENTIAL_ATTEMPTS = 2 * 10**8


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
        theirs = run_native("random_sequential.c", length, RANDOM_SEQUENTIAL_ATTEMPTS // length)
        measured = _our_speed(model, precision=2e-4, device="cpu")
        agree("The peer's current", theirs["current"], measured.current, tolerance=0.004)
        with threads(1):
            simulated = hops_per_s(model, shape, "cpu")
        for call, ours in ("simulate", simulated), ("measure", measured.hops_per_s):
            yield Row(f"{call}, continuous, L = {length}", "hops/s", ours, peer, theirs["hops_per_s"], target=10)


def bit_sliced():
    yield _bit_sliced_row("bit_sliced.c", steps=200_000, lattices=1, precision=1e-4, device="cpu")
    if torch.cuda.is_available():
        yield _bit_sliced_row("bit_sliced.cu", steps=20_000, lattices=2**13, precision=1e-3, device="cuda")


def _bit_sliced_row(source, steps, lattices, precision, device):
    theirs = run_native(source, steps)
    ours = _our_speed(tt.TASEP(LENGTH, [ALPHA] * lattices, HOP), precision, device)
    agree("The peer's current", theirs["current"], ours.current, tolerance=0.001)
    return Row(f"measure, L = {LENGTH}, {device}", "hops/s", ours.hops_per_s, source, theirs["hops_per_s"])


def phase_diagram(points=200, length=200, precision=0.01):
    """A grid of entry and exit probabilities, with every thread, checked against the exact currents."""
    hop = 0.75
    beta = torch.linspace(0.005, 1, points, dtype=torch.float64)
    alpha = beta[:, None]
    model = tt.TASEP(length, alpha, hop, beta=beta)
    seconds, stats = time_once(partial(tt.measure, model, precision=precision, seed=0))

    error = stats.current.cpu() - tt.exact.open_current(length, alpha, beta, hop)
    covered = error.abs() < 2 * stats.current_error.cpu()
    agree("The share of currents within two standard errors", covered.double().mean().item(), 0.95, tolerance=0.05)

    where = f"{torch.get_num_threads()} threads" if stats.current.is_cpu else "GPU"
    job = f"{points} × {points} phase diagram, L = {length}, precision {precision:g}, {where}"
    yield Note(job, f"{seconds:.0f} s")
