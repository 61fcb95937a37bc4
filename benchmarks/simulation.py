"""`simulate` on the paper's two species."""

import torch

import tasep_torch as tt

from .baselines import torch_sweep
from .harness import Row, agree, require_gpu, run_native, threads, timed


def traffic(length, particles, lattices, device):
    return tt.simulate(tt.TASEP(length, 0.8, [0.9, 0.6]), particles, lattices, seed=0, device=device)


def our_rate(length, particles, lattices, device):
    seconds, run = timed(lambda: traffic(length, particles, lattices, device))
    return length * particles * lattices / seconds, run.exit_time[:, -1].double().mean().item()


def simulate_on_cpu():
    for length, particles, lattices in (20, 100, 50_000), (1000, 2000, 512):
        job = f"simulate {lattices:,} × (L = {length}, N = {particles})"
        with threads(1):
            rate, steps = our_rate(length, particles, lattices, "cpu")
        with threads(2):
            double, _ = our_rate(length, particles, lattices, "cpu")
        sweep = run_native("site_sweep.c", length, particles, lattices // 8)
        agree("the last exit", steps, sweep["mean_steps"], 0.01 * steps)
        yield Row(f"{job}, one core", "hops/s", rate, "C sweep", sweep["hops_per_s"], 4)
        yield Row(f"{job}, two threads", "hops/s", double, "ours on one", rate)


def simulate_on_gpu():
    require_gpu()
    compiled = torch.compile(torch_sweep.step, dynamic=False)
    # The torch sweep gets enough lattices to fill the GPU, and no more, since it is slow.
    for shape, for_torch in ((20, 100, 2**21), 2**20), ((1000, 2000, 2**17), 2**12), ((1000, 2000, 2**10), 2**10):
        length, particles, lattices = shape
        job = f"simulate {lattices:,} × (L = {length}, N = {particles}), GPU"
        rate, steps = our_rate(*shape, "cuda")
        sweep = run_native("site_sweep.cu", *shape, flags=(f"-DLENGTH={length}",))
        agree("the last exit", steps, sweep["mean_steps"], 0.01 * steps)
        yield Row(job, "hops/s", rate, "CUDA C sweep", sweep["hops_per_s"], 3)
        yield Row(job, "hops/s", rate, "torch.compile", torch_rate(compiled, length, particles, for_torch, steps), 50)


def torch_rate(step, length, particles, lattices, expected_steps, device="cuda"):
    seconds, (_, exit_time) = timed(lambda: torch_sweep.sweep(step, length, particles, lattices, device), 1)
    agree("the last exit", expected_steps, exit_time[:, -1].double().mean().item(), 0.01 * expected_steps)
    return length * particles * lattices / seconds


def awkward_shapes():
    for shape in (100_000, 300, 1), (20, 400_000, 1), (1000, 2000, 7), (3, 1000, 3000), (20, 2, 90_000):
        job = "simulate {2:,} × (L = {0:,}, N = {1:,})".format(*shape)
        with threads(1):
            rate, steps = our_rate(*shape, "cpu")
        sweep = run_native("site_sweep.c", *shape, flags=("-DBY_PARTICLE",))
        agree("the last exit", steps, sweep["mean_steps"], 0.02 * steps)
        yield Row(f"{job}, one core", "hops/s", rate, "C sweep", sweep["hops_per_s"], 2)
        if torch.cuda.is_available():
            yield Row(f"{job}, GPU", "hops/s", our_rate(*shape, "cuda")[0], "C sweep", sweep["hops_per_s"])


def torch_on_cpu():
    with threads(1):
        rate, steps = our_rate(20, 100, 2000, "cpu")
        for name, step in (
            ("plain torch", torch_sweep.step),
            ("torch.compile", torch.compile(torch_sweep.step, dynamic=False)),
        ):
            yield Row(
                "simulate 2,000 × (L = 20, N = 100), one core",
                "hops/s",
                rate,
                name,
                torch_rate(step, 20, 100, 2000, steps, "cpu"),
            )
