"""`simulate` on every other kind of model, beside its own speed on the paper's."""

from functools import partial

import numpy as np

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import ALPHA, HOP

from .machine import require_gpu, threads
from .simulation import Shape
from .table import Row

ON_A_CPU = [Shape(length=20, particles=100, lattices=30_000), Shape(length=1000, particles=1000, lattices=256)]
ON_A_GPU = [Shape(length=20, particles=100, lattices=2**20), Shape(length=1000, particles=2000, lattices=2**15)]


def _other_models(length, lattices):
    random = np.random.default_rng(0)
    site_rates = random.uniform(0.5, 1, length)
    alphas = random.uniform(0.1, 1, lattices)
    betas = random.uniform(0.1, 1, lattices)
    lengths = random.integers(length // 2, 3 * length // 2 + 1, lattices)
    changing_mix = random.dirichlet([1, 1], 500)
    half_full = length // 2
    return {
        "continuous time": tt.TASEP(length, ALPHA, HOP, update="continuous"),
        "exit rate": tt.TASEP(length, ALPHA, HOP, beta=0.3),
        "site rates": tt.TASEP(length, ALPHA, HOP, site_rates=site_rates),
        "ribosomes": tt.TASEP(length, alpha=0.1, beta=1, site_rates=site_rates, particle_size=10, update="continuous"),
        "own parameters": tt.TASEP(length, alphas, HOP, beta=betas),
        "own lengths": tt.TASEP(lengths, ALPHA, HOP),
        "changing mix": tt.TASEP(length, ALPHA, HOP, changing_mix, mix_step=3),
        "16 species": tt.TASEP(length, ALPHA, np.linspace(0.4, 0.9, 16)),
        "step": tt.Step(length, HOP),
        "ring": tt.Ring(length, half_full, HOP),
        "ring, continuous": tt.Ring(length, half_full, HOP, update="continuous"),
        "ring, site rates": tt.Ring(length, half_full, HOP, site_rates=site_rates),
    }


def hops_per_s(model, shape, device):
    """The rate of `simulate` over about as many hops as the shape has."""
    simulate = partial(tt.simulate, model, lattices=shape.lattices, seed=0, device=device)
    if isinstance(model, tt.Ring):
        # The rings are half full, so this many hops of each particle are as much work as an open lattice's.
        call = partial(simulate, hops=2 * shape.particles)
    else:
        call = partial(simulate, particles=shape.particles)
    seconds = time_median(call, repeats=3).seconds
    return shape.particles * shape.lattices * np.mean(model.length) / seconds


def _rows(shapes, device):
    for shape in shapes:
        with threads(1):
            papers = hops_per_s(tt.TASEP(shape.length, ALPHA, HOP), shape, device)
            for name, model in _other_models(shape.length, shape.lattices).items():
                job = f"{name}, L = {shape.length}, {device}"
                yield Row(job, "hops/s", hops_per_s(model, shape, device), "the paper's model", papers, target=0.5)


def models_on_cpu():
    yield from _rows(ON_A_CPU, "cpu")


def models_on_gpu():
    require_gpu()
    yield from _rows(ON_A_GPU, "cuda")
