"""`solve_ode` on batches of θ, beside torchdiffeq and Diffrax, in float64 and at one checked accuracy."""

import importlib.util
from functools import partial

import torch
import torchdiffeq

import tasep_torch as tt

from .baselines import diffrax_solves
from .machine import in_fresh_process, require_gpu, threads
from .ode_systems import SYSTEMS, best_rate, peaks
from .table import Note, Row, chosen


def _our_rate(name, device):
    system = SYSTEMS[name]

    def solve(theta, tolerance):
        return tt.solve_ode(system.f, system.times, system.initial, theta, tolerance=tolerance, device=device)

    return best_rate(name, device, solve, partial(torch.tensor, device=device))


def _torchdiffeq_rate(name, device):
    """Dormand-Prince, with one step size for the whole batch."""
    system = SYSTEMS[name]
    to_device = partial(torch.tensor, dtype=torch.float64, device=device)
    times, initial, scales = map(to_device, [system.times, system.initial, peaks(name)])

    @torch.no_grad()
    def solve(theta, tolerance):
        starts = initial.repeat(len(theta), 1)
        f = partial(system.f, theta=theta)
        try:
            return torchdiffeq.odeint(f, starts, times, rtol=tolerance, atol=tolerance * scales).transpose(0, 1)
        except AssertionError:  # at too loose a tolerance a path diverges, and the step underflows
            return starts.new_full((len(theta), len(times), len(initial)), torch.nan)

    return best_rate(name, device, solve, to_device)


def _row(job, ours, peer, theirs):
    return Row(f"{job} ({ours})", "solves/s", ours.solves_per_s, f"{peer} ({theirs})", theirs.solves_per_s)


def _solves(device, only):
    for name in chosen(SYSTEMS, only):
        job = f"solve_ode, {name}, {device}"
        with threads(1):
            ours = _our_rate(name, device)
            if not SYSTEMS[name].is_stiff:  # torchdiffeq has no adaptive stiff method of its own
                yield _row(job, ours, "torchdiffeq", _torchdiffeq_rate(name, device))
        if importlib.util.find_spec("diffrax"):
            yield _row(job, ours, "Diffrax", in_fresh_process(diffrax_solves.rate, name, device))
        else:
            yield Note(f"{job} ({ours})", f"{ours.solves_per_s:.2g} solves/s; no Diffrax")


def solves_on_cpu(only=None):
    yield from _solves("cpu", only)


def solves_on_gpu(only=None):
    require_gpu()
    yield from _solves("cuda", only)
