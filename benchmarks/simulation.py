"""`simulate` on the paper's two species, beside programs that sweep over the lattice at every time step."""

from typing import NamedTuple

import torch

from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import traffic

from .baselines import torch_sweep
from .checks import agree
from .machine import require_gpu, run_native, threads
from .table import Row


class Shape(NamedTuple):
    length: int
    particles: int
    lattices: int

    @property
    def hops(self):
        return self.length * self.particles * self.lattices

    def __str__(self):
        return f"{self.lattices:,} × (L = {self.length:,}, N = {self.particles:,})"


class Speed(NamedTuple):
    hops_per_s: float
    last_exit: float  # the time at which a lattice's last particle leaves, as a mean over lattices


SHORT = Shape(length=20, particles=100, lattices=50_000)
LONG = Shape(length=1000, particles=2000, lattices=512)
AWKWARD = [
    Shape(length=100_000, particles=300, lattices=1),
    Shape(length=20, particles=400_000, lattices=1),
    Shape(length=1000, particles=2000, lattices=7),
    Shape(length=3, particles=1000, lattices=3000),
    Shape(length=20, particles=2, lattices=90_000),
]
FOR_TORCH_ON_A_CPU = Shape(length=20, particles=100, lattices=2000)
# Each shape, and the lattices for the torch sweep: enough to fill the GPU and no more, since it is slow.
ON_A_GPU = {
    Shape(length=20, particles=100, lattices=2**21): 2**20,
    Shape(length=1000, particles=2000, lattices=2**17): 2**12,
    Shape(length=1000, particles=2000, lattices=2**10): 2**10,
}

# By what share two simulators' mean last exits may differ. They draw different random numbers.
TOLERANCE = 0.01
TOLERANCE_OF_AWKWARD_SHAPES = 0.02  # some have only one lattice to average over


def our_speed(shape, device):
    seconds, run = time_median(lambda: traffic(shape.length, shape.particles, shape.lattices, device))
    return Speed(shape.hops / seconds, _last_exit(run.exit_time))


def _native_speed(source, shape, flags=()):
    figures = run_native(source, shape.length, shape.particles, shape.lattices, flags=flags)
    return Speed(figures["hops_per_s"], figures["mean_steps"])


def _torch_speed(step, shape, device):
    seconds, swept = time_median(
        lambda: torch_sweep.sweep(step, shape.length, shape.particles, shape.lattices, device), repeats=1
    )
    return Speed(shape.hops / seconds, _last_exit(swept.exit_time))


def _last_exit(exit_time):
    return exit_time[:, -1].double().mean().item()


def _checked_row(job, ours, peer, theirs, target=None, tolerance=TOLERANCE):
    agree(f"The last exit in {peer}", theirs.last_exit, ours.last_exit, tolerance * ours.last_exit)
    return Row(f"simulate {job}", "hops/s", ours.hops_per_s, peer, theirs.hops_per_s, target)


def simulate_on_cpu():
    for shape in SHORT, LONG:
        with threads(1):
            one_thread = our_speed(shape, "cpu")
        with threads(2):
            two_threads = our_speed(shape, "cpu")
        # The sweep takes one lattice after another, so fewer of them give the same rate sooner.
        sweep = _native_speed("site_sweep.c", shape._replace(lattices=shape.lattices // 8))
        yield _checked_row(f"{shape}, one core", one_thread, "C sweep", sweep, target=4)
        yield _checked_row(f"{shape}, two threads", two_threads, "ours on one", one_thread, tolerance=0)


def simulate_on_gpu():
    require_gpu()
    compiled_step = torch.compile(torch_sweep.step, dynamic=False)
    for shape, lattices_for_torch in ON_A_GPU.items():
        ours = our_speed(shape, "cuda")
        sweep = _native_speed("site_sweep.cu", shape, flags=(f"-DLENGTH={shape.length}",))
        yield _checked_row(f"{shape}, GPU", ours, "CUDA C sweep", sweep, target=3)
        compiled = _torch_speed(compiled_step, shape._replace(lattices=lattices_for_torch), "cuda")
        yield _checked_row(f"{shape}, GPU", ours, "torch.compile", compiled, target=50)


def awkward_shapes():
    """Few lattices, very short ones, or very few particles."""
    tolerance = TOLERANCE_OF_AWKWARD_SHAPES
    for shape in AWKWARD:
        with threads(1):
            ours = our_speed(shape, "cpu")
        sweep = _native_speed("site_sweep.c", shape, flags=("-DBY_PARTICLE",))
        yield _checked_row(f"{shape}, one core", ours, "C sweep", sweep, target=2, tolerance=tolerance)
        if torch.cuda.is_available():
            yield _checked_row(f"{shape}, GPU", our_speed(shape, "cuda"), "C sweep", sweep, tolerance=tolerance)


def torch_on_cpu():
    shape = FOR_TORCH_ON_A_CPU
    steps = {"plain torch": torch_sweep.step, "torch.compile": torch.compile(torch_sweep.step, dynamic=False)}
    with threads(1):
        ours = our_speed(shape, "cpu")
        for peer, step in steps.items():
            yield _checked_row(f"{shape}, one core", ours, peer, _torch_speed(step, shape, "cpu"))
