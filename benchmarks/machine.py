"""What a benchmark needs from the machine: threads, a fresh process, a GPU, or a compiler for a baseline."""

import functools
import multiprocessing
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

BASELINES = Path(__file__).parent / "baselines"


class Missing(Exception):
    """A peer, a device or an input that this machine lacks. Its group is shown as skipped."""


@contextmanager
def threads(count):
    """Limit torch, and with it our kernels, and the BLAS and OpenMP pools that the peers use."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def in_fresh_process(function, *arguments, **options):
    """The result of a call in a process that has loaded and compiled nothing yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def require_gpu():
    if not torch.cuda.is_available():
        raise Missing("no GPU")


def run_native(source, *arguments, flags=()):
    """Build and run a C or CUDA baseline, and return the figures of its fastest variant by name.

    A baseline times itself, and prints a line for each variant: "variant hops_per_s 1e9 current 0.25".
    """
    variants = [_figures(line) for line in _printed(source, arguments, flags).splitlines()]
    return max(variants, key=lambda figures: figures["hops_per_s"])


def time_native(source, *arguments, repeats=3):
    """The figures of the median run of a baseline that has one variant, and prints its "seconds"."""
    runs = [_figures(_printed(source, arguments, flags=())) for _ in range(repeats)]
    runs.sort(key=lambda figures: figures["seconds"])
    return runs[repeats // 2]


def _printed(source, arguments, flags):
    program = Path(_build(source, flags).name, "baseline")
    return subprocess.check_output([program, *map(str, arguments)], text=True)


def _figures(line):
    _variant, *words = line.split()
    names = words[0::2]
    values = words[1::2]
    return {name: float(value) for name, value in zip(names, values, strict=True)}


@functools.cache
def _build(source, flags):
    """A temporary folder that holds the program. The cache keeps it until the run ends."""
    is_cuda = source.endswith(".cu")
    compiler = "nvcc" if is_cuda else "cc"
    for_this_machine = "-arch=native" if is_cuda else "-march=native"
    if not shutil.which(compiler):
        raise Missing(f"no {compiler}")
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "baseline")
    subprocess.run([compiler, "-O3", for_this_machine, *flags, BASELINES / source, "-o", program, "-lm"], check=True)
    return folder
