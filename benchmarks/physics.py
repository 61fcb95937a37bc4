"""The models beyond the paper's, and `measure`."""

import socket
import subprocess
import sys
import time

import numpy as np
import torch

import tasep_torch as tt
from tasep_torch import exact
from tasep_torch.lattice.last_passage.stationary.replicas import REPLICAS

from .harness import Row, agree, require_gpu, run_native, threads, timed

HOP = [0.9, 0.6]


def models(length, lattices):
    random, continuous = np.random.default_rng(0), {"update": "continuous"}
    rates = random.uniform(0.5, 1, length)
    return {
        "continuous time": tt.TASEP(length, 0.8, HOP, **continuous),
        "exit rate": tt.TASEP(length, 0.8, HOP, beta=0.3),
        "site rates": tt.TASEP(length, 0.8, HOP, site_rates=rates),
        "ribosomes": tt.TASEP(length, 0.1, beta=1, site_rates=rates, particle_size=10, **continuous),
        "own parameters": tt.TASEP(
            length, random.uniform(0.1, 1, lattices), HOP, beta=random.uniform(0.1, 1, lattices)
        ),
        "own lengths": tt.TASEP(random.integers(length // 2, 3 * length // 2 + 1, lattices), 0.8, HOP),
        "changing mix": tt.TASEP(length, 0.8, HOP, random.dirichlet([1, 1], 500), mix_step=3),
        "16 species": tt.TASEP(length, 0.8, np.linspace(0.4, 0.9, 16)),
        "step": tt.Step(length, HOP),
        "ring": tt.Ring(length, length // 2, HOP),
        "ring, continuous": tt.Ring(length, length // 2, HOP, **continuous),
        "ring, site rates": tt.Ring(length, length // 2, HOP, site_rates=rates),
    }


def rate_of(model, rows, lattices, device):
    is_ring = isinstance(model, tt.Ring)
    size = {"hops": 2 * rows} if is_ring else {"particles": rows}
    seconds, _ = timed(lambda: tt.simulate(model, **size, lattices=lattices, seed=0, device=device), 3)
    return rows * lattices * np.mean(model.length) / seconds


def against_the_papers(shapes, device):
    for length, rows, lattices in shapes:
        with threads(1):
            papers = rate_of(tt.TASEP(length, 0.8, HOP), rows, lattices, device)
            for name, model in models(length, lattices).items():
                rate = rate_of(model, rows, lattices, device)
                yield Row(f"{name}, L = {length}, {device}", "hops/s", rate, "the paper's model", papers, 0.5)


def models_on_cpu():
    return against_the_papers([(20, 100, 30_000), (1000, 1000, 256)], "cpu")


def models_on_gpu():
    require_gpu()
    return against_the_papers([(20, 100, 2**20), (1000, 2000, 2**15)], "cuda")


def measured(model, device="cpu", **options):
    """Hops per second, burn-in included and its twins not."""
    with threads(1):
        seconds, stats = timed(lambda: tt.measure(model, seed=0, device=device, **options), 3)
    return float((stats.rows + stats.burn_in).sum()) * REPLICAS * model.length / seconds, stats


def continuous_time():
    for length in 20, 1000:
        model = tt.TASEP(length, 1, update="continuous")
        peer = run_native("random_sequential.c", length, 2 * 10**8 // length)
        rate, stats = measured(model, precision=2e-4)
        agree("the current", stats.current.item(), peer["current"], 0.004)
        with threads(1):
            simulated = rate_of(model, 1000, 256_000 // length, "cpu")
        for job, ours in ("simulate", simulated), ("measure", rate):
            yield Row(f"{job}, continuous, L = {length}", "hops/s", ours, "C random-sequential", peer["hops_per_s"], 10)


def bit_sliced():
    runs = [("bit_sliced.c", 200_000, 1, "cpu")] + [
        ("bit_sliced.cu", 20_000, 2**13, "cuda")
    ] * torch.cuda.is_available()
    for source, steps, members, device in runs:
        peer = run_native(source, steps)
        rate, stats = measured(tt.TASEP(20, [0.8] * members, HOP), device, precision=1e-4 if members == 1 else 1e-3)
        agree("the current", stats.current.mean().item(), peer["current"], 0.001)
        yield Row(f"measure, L = 20, {device}", "hops/s", rate, source, peer["hops_per_s"])


def phase_diagram(precision=0.01):
    rates = torch.linspace(0.005, 1, 200, dtype=torch.float64)
    start = time.perf_counter()
    stats = tt.measure(tt.TASEP(200, rates[:, None], 0.75, beta=rates), precision=precision, seed=0)
    seconds = time.perf_counter() - start
    scores = (stats.current.cpu() - exact.open_current(200, rates[:, None], rates, 0.75)) / stats.current_error.cpu()
    agree("the share within two errors", (scores.abs() < 2).double().mean().item(), 0.95, 0.05)
    where = f"{torch.get_num_threads()} threads" if stats.current.is_cpu else "GPU"
    yield f"| 200 × 200 phase diagram, L = 200, precision {precision:g}, {where} | {seconds:.0f} s | | | | |"


def two_ranks():
    rates = []
    for ranks in 1, 2:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        launcher = [
            "-m",
            "torch.distributed.run",
            f"--nproc-per-node={ranks}",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        printed = subprocess.check_output(
            [sys.executable, *launcher, "-m", __name__], text=True, stderr=subprocess.DEVNULL
        )
        rates.append(1 / float(printed.split()[-1]))
    yield Row("measure 400 lattices of L = 200, two ranks", "runs/s", rates[1], "one rank", rates[0])


if __name__ == "__main__":
    device = "cuda" if torch.cuda.device_count() > 1 else "cpu"
    with threads(1):
        taken, _ = timed(
            lambda: tt.measure(tt.TASEP(200, np.linspace(0.1, 1, 400), HOP), precision=3e-3, seed=0, device=device), 1
        )
    if torch.distributed.get_rank() == 0:
        print(taken)
