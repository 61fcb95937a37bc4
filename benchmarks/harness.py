"""Timing, building of native baselines, and the table."""

import functools
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

BASELINES = Path(__file__).parent / "baselines"
HEADER = "| Job | Ours | Peer | Peer's rate | Ratio | Target |\n|---|---|---|---|---|---|"


class Missing(Exception):
    """A peer or a device that this machine lacks."""


@dataclass
class Row:
    job: str
    unit: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None

    def __str__(self):
        ratio = self.ours / self.theirs
        target = "" if self.target is None else f"{self.target:g}x" + (", missed" if ratio < self.target else "")
        return (
            f"| {self.job} | {self.ours:.2g} {self.unit} | {self.peer} | {self.theirs:.2g} | {ratio:.1f}x | {target} |"
        )


def timed(call, repeats=5):
    """The median seconds after one warm-up, and the last result."""
    seconds = []
    for _ in range(repeats + 1):
        result = None  # frees the last one
        start = time.perf_counter()
        result = call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    with threadpool_limits(count):
        yield
    torch.set_num_threads(before)


def agree(what, ours, theirs, tolerance):
    if not abs(ours - theirs) <= tolerance:
        raise AssertionError(f"{what}: ours is {ours}, and the peer's {theirs}")


def require_gpu():
    if not torch.cuda.is_available():
        raise Missing("no GPU")


@functools.cache
def _build(source, flags):
    compiler, *options = ("nvcc", "-arch=native") if source.endswith(".cu") else ("cc", "-march=native")
    if not shutil.which(compiler):
        raise Missing(f"no {compiler}")
    folder = tempfile.TemporaryDirectory()
    command = [compiler, "-O3", *options, *flags, BASELINES / source, "-o", Path(folder.name, "baseline"), "-lm"]
    subprocess.run(command, check=True)
    return folder


def run_native(source, *arguments, flags=()):
    """The figures of a C or CUDA baseline's fastest variant. Each line it prints is a name, then keys and values."""
    program = Path(_build(source, flags).name, "baseline")
    lines = subprocess.check_output([program, *map(str, arguments)], text=True).splitlines()
    variants = [dict(zip(words[1::2], map(float, words[2::2]), strict=True)) for words in map(str.split, lines)]
    return max(variants, key=lambda figures: figures["hops_per_s"])
