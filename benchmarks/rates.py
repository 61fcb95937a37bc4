"""`fit_rates` on made-up genes of real lengths, on one thread."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median, time_once

from .checks import at_most
from .machine import threads
from .table import Note

CODONS = 61
RIBOSOME = {"particle_size": 10, "seed": 0, "device": "cpu"}


class Genes(NamedTuple):
    reads: list
    mean_density: np.ndarray
    codons: list


def _genes(count):
    """Lengths and densities are spread about as in yeast. Reads scatter so much that deep genes are impossible."""
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(390), 0.7, count).clip(30, 4900).astype(int)
    mean_density = random.lognormal(np.log(0.012), 0.7, count).clip(0.001, 0.06)
    depths = random.lognormal(np.log(5), 1.5, count)
    waits = random.lognormal(0, 0.5, CODONS)
    codons = [random.integers(CODONS, size=length) for length in lengths]
    reads = [random.poisson(depth * random.exponential(waits[own])) for depth, own in zip(depths, codons, strict=True)]
    return Genes(reads, mean_density, codons)


def rates_of_one_gene():
    for length, size, alpha in (500, 10, 0.02), (5000, 10, 0.02), (1000, 1, 0.1):
        rates = np.random.default_rng(0).lognormal(0, 0.4, length) / alpha
        lane = tt.TASEP(length, 1, site_rates=rates, particle_size=size, update="continuous")
        profile = tt.measure(lane, seed=1, device="cpu").density
        with threads(1):
            seconds, fit = time_median(partial(tt.fit_rates, profile, **RIBOSOME | {"particle_size": size}), repeats=3)
        at_most("The median rate's error", np.median(abs(fit.site_rates.numpy() / rates - 1)), 0.02)
        yield Note(f"fit_rates, a precise profile of {length:,} sites, size {size}", f"{seconds:.2g} s", "2 s")


def rates_of_many_genes(count=1000):
    genes = _genes(count)
    sites = sum(map(len, genes.reads))
    tt.fit_rates([5, 9], mean_density=0.01, **RIBOSOME)  # loads the kernels
    for kind, labels in ("free", None), ("tied", genes.codons):
        call = partial(tt.fit_rates, genes.reads, mean_density=genes.mean_density, labels=labels, **RIBOSOME)
        with threads(1), warnings.catch_warnings(action="ignore", category=tt.FitWarning):
            seconds, fit = time_once(call)
        at_most("The share of searches that did not converge", 1 - fit.has_converged.double().mean().item(), 0.01)
        yield Note(f"fit_rates, {count:,} genes with {sites:,} codons, {kind}", f"{seconds:.0f} s", "600 s")
