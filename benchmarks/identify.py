"""`identify`, beside the usual way to count clusters: Gaussian mixtures of each size, compared by their BIC.

The two do different work. We find the posterior of the number of negative binomial species.
"""

from functools import partial

import numpy as np

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import HOP, LENGTH, traffic

from .baselines.gaussian_mixtures import scikit_learn_by_bic
from .checks import at_least, equally_accurate
from .machine import threads
from .table import Row

SETS_FOR_PEER = 20  # it fits one data set after another, so the first few give its rate


def identify_on_cpu():
    yield _row(particles=150, sets=1000)
    yield _row(particles=10**6, sets=1)


def _row(particles, sets):
    run = traffic(LENGTH, particles, sets, "cpu")
    first_sets = run.trials[:SETS_FOR_PEER].double().numpy()
    with threads(1):
        our_seconds, found = time_median(partial(tt.identify, run.trials, LENGTH, seed=0, device="cpu"), repeats=3)
        their_seconds, mixtures = time_median(partial(scikit_learn_by_bic, first_sets), repeats=1)

    our_share = np.mean(found.species_count.numpy() == len(HOP))
    at_least("The share of data sets in which we count two species", our_share, 0.9)

    # Trials are skewed, and BIC may spend several Gaussians on one species. So the peer's count is shown, and what is
    # required of it is that its clusters tell the species apart.
    their_share = np.mean([mixture.n_components == len(HOP) for mixture in mixtures])
    labels = [mixture.predict(trials[:, None]) for mixture, trials in zip(mixtures, first_sets, strict=True)]
    equally_accurate(found.labels, np.stack(labels), run.species, tolerance=0.05)

    job = f"identify, {sets:,} × (N = {particles:,}), count right in {our_share:.0%}"
    peer = f"scikit-learn, Gaussians by BIC, count right in {their_share:.0%}"
    return Row(job, "sets/s", sets / our_seconds, peer, len(first_sets) / their_seconds, target=10)
