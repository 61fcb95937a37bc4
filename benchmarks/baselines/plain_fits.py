"""Baselines: the paper's two methods, written plainly."""

import math

import numba
import numpy as np
import torch


def torch_em(trials, hops, iterations=100):
    """Two species from one start, over particles, on a batch [sets, particles]. Gives the labels."""
    trials = trials.T.float()[..., None]
    hop, mix = trials.new_tensor([0.8, 0.5]), trials.new_tensor([0.5, 0.5])
    for _ in range(iterations):
        shares = (mix.log() + hops * hop.log() + (trials - hops) * torch.log1p(-hop)).softmax(-1)
        sizes = shares.sum(0)
        hop, mix = hops * sizes / (shares * trials).sum(0), sizes / len(trials)
    return shares.argmax(-1).T


@numba.njit
def _log_joint(size, total, hops, eta_mix):
    beta = math.lgamma(hops * size + 1) + math.lgamma(total - hops * size + 1) - math.lgamma(total + 2)
    return math.lgamma(size + eta_mix) + beta


@numba.njit
def numba_gibbs(trials, hops, species, eta_mix, sweeps):
    """One chain on one data set, with η_p = 1. Gives the last labels."""
    labels = np.random.randint(0, species, len(trials))  # noqa: NPY002
    sizes, totals, weights = np.zeros(species), np.zeros(species), np.empty(species)
    for n, x in enumerate(trials):
        sizes[labels[n]] += 1
        totals[labels[n]] += x
    for _ in range(sweeps):
        for n, x in enumerate(trials):
            sizes[labels[n]] -= 1
            totals[labels[n]] -= x
            for k in range(species):
                joined = _log_joint(sizes[k] + 1, totals[k] + x, hops, eta_mix)
                weights[k] = joined - _log_joint(sizes[k], totals[k], hops, eta_mix)
            running = np.cumsum(np.exp(weights - weights.max()))
            labels[n] = np.searchsorted(running, np.random.random() * running[-1])  # noqa: NPY002
            sizes[labels[n]] += 1
            totals[labels[n]] += x
    return labels
