"""`evolve`, beside C programs that are each written for one model. Both sides do the same lattices and times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import process_time

import numpy as np

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import ALPHA, HOP, LENGTH

from .checks import STANDARD_ERRORS, agree
from .machine import require_gpu, threads, time_native
from .table import Row

LATTICES_FOR_SCATTER = 64  # an untimed run of these gives the error, which a job of one lattice could not

# Langmuir kinetics with a shock inside the lane. A particle attaches or detaches about once on its way through.
LANGMUIR_ALPHA = 0.2
LANGMUIR_BETA = 0.6
ATTACH_TIMES_LENGTH = 0.9
DETACH_TIMES_LENGTH = 0.3

SLOW_HOP = 0.6
OVERTAKE = 0.3


@dataclass(frozen=True)
class Job:
    """Some lattices of one model, and the peer's arguments for the same work."""

    name: str
    model: tt.TASEP | tt.Ring
    time: int
    lattices: int  # of the whole batch
    peer: str
    arguments: tuple
    stops: int = 1
    initial: Sequence[int] | None = None

    def __str__(self):
        return f"{self.name}, {self.lattices:,} × (L = {self.model.length:,}, time {self.time:,})"


def _bit_sliced(time, lattices, stops=1, peer="bit_sliced.c"):
    return Job("parallel", tt.TASEP(LENGTH, ALPHA, HOP), time, lattices, peer, (time, lattices), stops)


def _cell_sweep(length, time, lattices, stops=1):
    model = tt.TASEP(length, ALPHA, HOP)
    return Job("parallel", model, time, lattices, "cell_sweep.c", (length, time, lattices, stops), stops)


def _random_sequential(length, time, lattices, stops=1):
    model = tt.TASEP(length, alpha=1, update="continuous")
    return Job("continuous", model, time, lattices, "random_sequential.c", (length, time, lattices), stops)


def _langmuir(length, time, lattices):
    attach = ATTACH_TIMES_LENGTH / length
    detach = DETACH_TIMES_LENGTH / length
    model = tt.TASEP(length, LANGMUIR_ALPHA, beta=LANGMUIR_BETA, attach=attach, detach=detach, update="continuous")
    arguments = length, time, lattices, LANGMUIR_ALPHA, LANGMUIR_BETA, attach, detach
    return Job("Langmuir", model, time, lattices, "langmuir.c", arguments)


def _overtaking(length, time, lattices):
    model = tt.Ring(length, length // 2, [1, SLOW_HOP], overtake=[[0, OVERTAKE], [0, 0]], update="continuous")
    arguments = length, time, lattices, SLOW_HOP, OVERTAKE
    return Job("overtaking", model, time, lattices, "overtaking.c", arguments, initial=[1, 0, 2, 0] * (length // 4))


def evolving():
    """Many lattices for a long time, which is what the targets are for."""
    yield _row(_bit_sliced(time=50_000, lattices=4096), target=2)
    for length, lattices in (20, 2560), (1000, 64):
        yield _row(_random_sequential(length, time=4000, lattices=lattices), target=1.3)
        yield _row(_langmuir(length, time=4000, lattices=lattices), target=1)
        yield _row(_overtaking(length, time=4000, lattices=lattices), target=1)


def evolving_awkward_shapes():
    """One long lattice, a few, short times, many stops, means alone, and a batch."""
    yield _row(_cell_sweep(length=10_000, time=40_000, lattices=1))
    yield _row(_random_sequential(length=5000, time=10_000, lattices=1))
    yield _row(_cell_sweep(length=1000, time=50_000, lattices=7))
    yield _row(_random_sequential(length=1000, time=10_000, lattices=7))
    yield _row(_cell_sweep(length=1000, time=4000, lattices=512))

    short_times = [_bit_sliced(time=40, lattices=2**20), _random_sequential(length=20, time=40, lattices=2**17)]
    many_stops = [
        _cell_sweep(length=1000, time=2000, lattices=512, stops=200),
        _random_sequential(length=200, time=1000, lattices=512, stops=500),
    ]
    for job in short_times + many_stops:
        yield _row(job)
        yield _row(job, keep_cells=False)

    yield _row(_cell_sweep(length=1000, time=2000, lattices=2**10), members=2**7)
    yield _row(_bit_sliced(time=2000, lattices=2**15), members=2**10)
    yield _row(_random_sequential(length=20, time=500, lattices=2**13), members=2**10)


def evolving_on_gpu():
    require_gpu()
    job = _bit_sliced(time=20_000, lattices=2**24, peer="bit_sliced.cu")
    seconds, states = time_median(partial(_evolve, job, job.lattices, "cuda", keep_cells=False), repeats=3)
    theirs = time_native(job.peer, *job.arguments)
    _check(job, states, theirs)
    hops_per_s = states.mean_crossings.item() * job.lattices * LENGTH / seconds
    yield Row(f"evolve, {job}, GPU", "hops/s", hops_per_s, job.peer, theirs["hops_per_s"], target=2)

    # These have no peer for a GPU, so one core of C does a small part of the job.
    yield _row_on_gpu(_cell_sweep(length=1000, time=4000, lattices=512), lattices=2**18)
    for length, lattices in (20, 2560), (1000, 64):
        yield _row_on_gpu(_random_sequential(length, time=4000, lattices=lattices), lattices=2**17)
        yield _row_on_gpu(_langmuir(length, time=4000, lattices=lattices), lattices=2**17)


def _row_on_gpu(job, lattices):
    seconds, states = time_median(partial(_evolve, job, lattices, "cuda", keep_cells=False), repeats=3)
    theirs = time_native(job.peer, *job.arguments)
    _check(job, states, theirs)
    work = int(job.model.length) * job.time  # of one lattice
    name = f"evolve, {replace(job, lattices=lattices)}, GPU"
    their_rate = job.lattices * work / theirs["seconds"]
    return Row(name, "cells × time/s", lattices * work / seconds, f"{job.peer}, one core", their_rate)


def _row(job, target=None, keep_cells=True, members=1):
    with threads(1):
        call = partial(_evolve, job, job.lattices, "cpu", keep_cells, members)
        seconds, states = time_median(call, repeats=3, clock=process_time)  # the peers count CPU time too
        theirs = time_native(job.peer, *job.arguments)
        _check(job, states, theirs)

    name = f"evolve, {job}"
    if job.stops > 1:
        name += f", {job.stops} stops"
    if not keep_cells:
        name += ", means alone"
    if members > 1:
        name += f", as a batch of {members:,}"
    work = job.lattices * int(job.model.length) * job.time
    return Row(name, "cells × time/s", work / seconds, job.peer, work / theirs["seconds"], target)


def _evolve(job, lattices, device, keep_cells=True, members=1, seed=0):
    """A batch's members are all alike, so that the peer's answer can check it."""
    model = job.model if members == 1 else job.model.replace(alpha=np.full(members, job.model.alpha))
    times = np.arange(1, job.stops + 1) * job.time // job.stops
    return tt.evolve(
        model, times, initial=job.initial, lattices=lattices // members, keep_cells=keep_cells, seed=seed, device=device
    )


def _check(job, states, theirs):
    """At the last stop: the crossings of the last bond, and the particles in the lane if the peer counts them."""
    length = int(job.model.length)
    sample = _evolve(job, LATTICES_FOR_SCATTER, "cpu", seed=1)
    our_means = {"crossings": states.mean_crossings[..., -1], "particles": states.density[..., -1, :length].sum(-1)}
    of_each_lattice = {"crossings": sample.crossings[:, -1], "particles": (sample.cells[:, -1, :length] > 0).sum(-1)}

    for name in our_means.keys() & theirs.keys():
        ours = our_means[name].mean().item()
        error_of_difference = of_each_lattice[name].double().std().item() * np.sqrt(2 / job.lattices)
        tolerance = STANDARD_ERRORS * error_of_difference + _bias_of_fixed_tries(job) * ours
        agree(f"The mean of the {name} in {job.peer}", theirs[name], ours, tolerance)


def _bias_of_fixed_tries(job):
    """A share. In continuous time the peers make the mean number of tries, where a Poisson number would be exact."""
    return 1 / (job.time * job.model.length) if job.model.continuous else 0
