"""`measure` shared by two processes under torchrun, beside one. Each process runs this module as its program."""

import socket
import subprocess
import sys
from functools import partial

import numpy as np
import torch

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import HOP

from .machine import threads
from .table import Row

LENGTH = 200
THIS_MACHINE = "127.0.0.1"


def two_ranks(lattices=400):
    one = _seconds(ranks=1, lattices=lattices)
    two = _seconds(ranks=2, lattices=lattices)
    yield Row(f"measure {lattices} lattices of L = {LENGTH}, two ranks", "runs/s", 1 / two, "one rank", 1 / one)


def _seconds(ranks, lattices):
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    options = [f"--nproc-per-node={ranks}", f"--master-addr={THIS_MACHINE}", f"--master-port={_unused_port()}"]
    program = ["-m", __name__, str(lattices)]
    printed = subprocess.check_output(torchrun + options + program, text=True, stderr=subprocess.DEVNULL)
    return float(printed.split()[-1])


def _unused_port():
    with socket.socket() as probe:
        probe.bind((THIS_MACHINE, 0))
        return probe.getsockname()[1]


def _run_as_a_rank(lattices):
    device = "cuda" if torch.cuda.device_count() > 1 else "cpu"
    model = tt.TASEP(LENGTH, alpha=np.linspace(0.1, 1, lattices), hop=HOP)
    with threads(1):
        seconds = time_median(partial(tt.measure, model, precision=3e-3, seed=0, device=device), repeats=1).seconds
    if torch.distributed.get_rank() == 0:
        print(seconds)


if __name__ == "__main__":
    _run_as_a_rank(lattices=int(sys.argv[1]))
