"""`fit_gibbs`, beside the same collapsed Gibbs sampler in a Numba loop.

Both sides start from random labels, and make the same number of sweeps under the same priors.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import traffic

from .baselines.numba_gibbs import numba_gibbs
from .checks import accuracies, agree
from .machine import require_gpu, threads
from .table import Row


class Case(NamedTuple):
    length: int
    particles: int
    sets: int = 1
    species: int = 5
    chains: int = 4
    sweeps: int = 100
    eta_mix: float = 0.01
    target: float | None = None

    def __str__(self):
        data = f"{self.sets:,} × (L = {self.length}, N = {self.particles:,})"
        return f"Gibbs, K = {self.species}, chains = {self.chains:,}, {data}"


ON_A_CPU = [
    Case(length=20, particles=100, sets=1, target=5),
    Case(length=20, particles=100, sets=1000, target=5),
    Case(length=1000, particles=2000, sets=1, target=5),
    Case(length=1000, particles=2000, sets=64, target=5),
]
OTHER_SHAPES = [
    Case(length=20, particles=2000, chains=1, sweeps=200, eta_mix=1, target=2),
    Case(length=20, particles=100, chains=100_000, sweeps=10, eta_mix=1, target=2),
    Case(length=20, particles=2000, species=1, sweeps=200, eta_mix=1, target=2),
    Case(length=20, particles=2000, species=16, eta_mix=1, target=2),
]
ON_A_GPU = [Case(length=20, particles=100, sets=2**17), Case(length=1000, particles=2000, sets=2**15)]

# The peer runs one chain after another, so a few give its rate. They hold this many labels in all.
LABELS_FOR_PEER = 20_000
STANDARD_ERRORS = 5  # more than the usual four, since the error is estimated from as few as ten chains


def gibbs_on_cpu():
    for case in ON_A_CPU:
        yield _row(case, "cpu", repeats=5)


def gibbs_other_shapes():
    """One chain or very many, and one species or many."""
    for case in OTHER_SHAPES:
        yield _row(case, "cpu", repeats=1)


def gibbs_on_gpu():
    require_gpu()
    for case in ON_A_GPU:
        yield _row(case, "cuda", repeats=5)


def _row(case, device, repeats):
    run = traffic(case.length, case.particles, case.sets, device)
    our_call = partial(
        tt.fit_gibbs,
        run.trials,
        case.length,
        case.species,
        eta_mix=case.eta_mix,
        start="random",
        chains=case.chains,
        sweeps=case.sweeps,
        seed=0,
        device=device,
    )
    # The peer takes the data sets in turn, and comes round again if there are few.
    their_chains = LABELS_FOR_PEER // case.particles
    set_of_chain = np.arange(their_chains) % case.sets
    their_trials = run.trials[set_of_chain].cpu().numpy()
    their_call = partial(numba_gibbs, their_trials, case.length, case.species, float(case.eta_mix), case.sweeps)

    with threads(1):
        our_seconds, fit = time_median(our_call, repeats)
        their_seconds, their_labels = time_median(their_call, repeats=3)

    # Our chains on the same data sets, and no more of them on each than the peer has in all.
    our_labels = fit.last_labels[:their_chains, :their_chains]
    our_species = run.species[:their_chains, None].expand_as(our_labels)
    _check_accuracies(
        ours=accuracies(our_labels.flatten(0, 1), our_species.flatten(0, 1)),
        theirs=accuracies(their_labels, run.species[set_of_chain]),
    )

    updates_in_a_chain = case.particles * case.sweeps
    ours = case.sets * case.chains * updates_in_a_chain / our_seconds
    theirs = their_chains * updates_in_a_chain / their_seconds
    where = "one core" if device == "cpu" else "GPU"
    return Row(f"{case}, {where}", "updates/s", ours, "Numba, the same model", theirs, case.target)


def _check_accuracies(ours, theirs):
    """The last labels of both sides' chains have one distribution, so their mean accuracies differ only by chance."""
    standard_error = theirs.std(ddof=1) * math.sqrt(1 / len(ours) + 1 / len(theirs))
    one_label = 1 / LABELS_FOR_PEER  # for where every chain of the peer's gives the same answer
    agree("The peer's accuracy", theirs.mean(), ours.mean(), STANDARD_ERRORS * (standard_error + one_label))
