"""Baseline: the collapsed Gibbs sampler for our negative binomial mixture, as a scalar Numba loop.

With the shares and hop probabilities integrated out, a species of n particles that made h hops in x trials gives the
joint probability the factor Γ(n + η) B(h + 1, x − h + 1). A particle joins a species with the weight by which that
factor grows.

The loop allocates nothing. Each species' present factor is cached, and the terms that depend only on n are tabulated,
which leaves two calls of lgamma and one of exp for each species in an update.
"""

# ruff: noqa: NPY002  # Numba compiles these generators inline

import math

import numba
import numpy as np


@numba.njit
def numba_gibbs(trials, hops, species, eta_mix, sweeps):
    """The last labels of one chain on each row of trials [chains, particles], under a uniform prior on each hop."""
    np.random.seed(0)
    chains, particles = trials.shape
    size_terms = np.empty(particles + 1)
    for size in range(particles + 1):
        size_terms[size] = math.lgamma(size + eta_mix) + math.lgamma(hops * size + 1)

    labels = np.random.randint(0, species, (chains, particles))
    for chain in range(chains):
        _run_chain(labels[chain], trials[chain], hops, species, size_terms, sweeps)
    return labels


@numba.njit
def _run_chain(labels, trials, hops, species, size_terms, sweeps):
    sizes = np.zeros(species, np.int64)
    totals = np.zeros(species, np.int64)  # of trials
    for particle, label in enumerate(labels):
        sizes[label] += 1
        totals[label] += trials[particle]

    # The logarithm of each species' factor, as it is and as it would be with the particle in it.
    present = np.array([_log_factor(sizes[k], totals[k], hops, size_terms) for k in range(species)])
    joined = np.empty(species)
    scratch = np.empty(species)

    for _ in range(sweeps):
        for particle, own_trials in enumerate(trials):
            old = labels[particle]
            sizes[old] -= 1
            totals[old] -= own_trials
            for k in range(species):
                if k == old:
                    joined[k] = present[k]
                    present[k] = _log_factor(sizes[k], totals[k], hops, size_terms)
                else:
                    joined[k] = _log_factor(sizes[k] + 1, totals[k] + own_trials, hops, size_terms)

            new = _draw_label(joined, present, scratch)
            labels[particle] = new
            sizes[new] += 1
            totals[new] += own_trials
            present[new] = joined[new]


@numba.njit(inline="always")
def _log_factor(size, total, hops, size_terms):
    return size_terms[size] + math.lgamma(total - hops * size + 1) - math.lgamma(total + 2)


@numba.njit(inline="always")
def _draw_label(joined, present, running_weight):
    """Species k, with a probability in proportion to exp(joined[k] − present[k])."""
    species = len(joined)
    highest = -math.inf
    for k in range(species):
        highest = max(highest, joined[k] - present[k])
    total = 0.0
    for k in range(species):
        total += math.exp(joined[k] - present[k] - highest)
        running_weight[k] = total

    threshold = np.random.random() * total
    label = 0
    while running_weight[label] < threshold:
        label += 1
    return label
