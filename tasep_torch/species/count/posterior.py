"""The posterior of a mixture with any number of species, which the reversible-jump chain samples. It runs in Numba.

The labels are summed out, so a mixture is just its species' shares and log-odds. The shares have a Dirichlet(eta_mix)
prior, and each species has the law's conjugate prior. The density is taken in the log-odds and in the log-ratios of the
shares. In those coordinates both priors are plain powers, and a split has the Jacobian 1.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.cpu.elementary import exp64, log64
from ...kernels.cpu.jit import inline
from ...kernels.cpu.simd import arange, fma, full, gather, repeat, scalars

LANES = 16  # bins in one SIMD vector

# A mixture is an array of these records. The last three fields follow from the first two, and `set_species` keeps them.
SPECIES = np.dtype(
    [
        ("share", np.float64),
        ("log_odds", np.float64),
        ("log_share", np.float64),
        ("per_hop", np.float64),  # the log-likelihood of one hop
        ("per_failure", np.float64),  # and of one failure
    ]
)


class Model(NamedTuple):
    """The law and the priors."""

    continuous: bool
    eta_mix: float
    eta_hop: float
    log_prior_constant: float  # of one species' log-odds


class Bins(NamedTuple):
    """A histogram's arrays: [sets, bins] of floats, or one data set's as [vectors] of SIMD vectors."""

    hops: np.ndarray
    failures: np.ndarray
    counts: np.ndarray


@inline
def set_species(mixture: np.ndarray, index: int, share: float, log_odds: float, continuous: bool) -> None:
    if continuous:
        per_failure = -math.exp(-log_odds)
        per_hop = -log_odds
    else:
        per_failure = min(log_odds, 0) - math.log1p(math.exp(-abs(log_odds)))
        per_hop = per_failure - log_odds
    species = mixture[index]
    species.share = share
    species.log_odds = log_odds
    species.log_share = math.log(share)
    species.per_hop = per_hop
    species.per_failure = per_failure


@inline
def new_vectors(count: int) -> np.ndarray:
    return repeat(full(LANES, 0, np.float64), count)


@inline
def as_vectors(batch: Bins, data_set: int) -> Bins:
    """One data set's bins, less the vectors that hold no particle. The batch's width is a multiple of `LANES`."""
    width = batch.counts.shape[1]
    hops = new_vectors(width // LANES)
    failures = new_vectors(width // LANES)
    counts = new_vectors(width // LANES)
    used = 0
    for first in range(0, width, LANES):
        if batch.counts[data_set, first : first + LANES].any():
            lanes = arange(LANES, np.int64) + first
            hops[used] = gather(batch.hops[data_set], lanes)
            failures[used] = gather(batch.failures[data_set], lanes)
            counts[used] = gather(batch.counts[data_set], lanes)
            used += 1
    return Bins(hops[:used], failures[:used], counts[:used])


@inline
def log_posterior(mixture: np.ndarray, count: int, bins: Bins, model: Model, scratch: np.ndarray) -> float:
    """Of the first `count` species, less the priors' normalising constants. `scratch` has a vector for each species."""
    total = _log_likelihood(mixture, count, bins, scratch)
    for k in range(count):
        species = mixture[k]
        total += model.eta_mix * species.log_share + model.eta_hop * (species.per_hop + species.per_failure)
    return total


@inline
def _log_likelihood(mixture: np.ndarray, count: int, bins: Bins, log_weights: np.ndarray) -> float:
    """Σ over the bins of particles × ln Σ over the species of share × likelihood, by log-sum-exp."""
    zero = full(LANES, 0, np.float64)
    total = zero
    for vector in range(len(bins.counts)):
        highest = zero - np.inf
        for k in range(count):
            species = mixture[k]
            with_hops = fma(bins.hops[vector], species.per_hop, species.log_share)
            log_weights[k] = fma(bins.failures[vector], species.per_failure, with_hops)
            highest = max(highest, log_weights[k])
        weight = zero
        for k in range(count):
            weight += exp64(log_weights[k] - highest)
        total = fma(highest + log64(weight, weight - 1), bins.counts[vector], total)
    log_weights[0] = total  # lanes can be summed only from memory
    return scalars(log_weights)[0].sum()


@inline
def log_prior_ratios(model: Model, most: int) -> np.ndarray:
    """At each count, what one more species adds to the normalising constants that `log_posterior` leaves out."""
    ratios = np.full(most + 1, model.log_prior_constant - math.lgamma(model.eta_mix))
    for count in range(1, most + 1):
        ratios[count] += math.lgamma((count + 1) * model.eta_mix) - math.lgamma(count * model.eta_mix)
    return ratios
