"""The collapsed Gibbs sampler in Numba, by the updates that `weights` states. Each SIMD lane runs one chain.

Where there are fewer chains than lanes, the spare lanes run *copies* of them. Each copy weighs different species, and
the copies then exchange their weights, so that a few chains still use the whole vector.
"""

from typing import NamedTuple

import numpy as np
import torch

from ...core.random import GIBBS_STREAMS
from ...kernels.cpu.elementary import exp32
from ...kernels.cpu.jit import copy_into, inline, kernel
from ...kernels.cpu.simd import Vector, align_stack, cast, full, gather, repeat, scalars, shuffle, where
from ...kernels.cpu.streams import Stream, next_word, open_stream
from ...kernels.cpu.threads import HALT, run_in_chunks
from ..em.totals import Totals
from .back_ends import NO_LABEL, Arrays, Settings
from .weights import Particle, log_weight, to_uniform, to_uniform_label

LANES = 16  # of float32, in 512 bits

_SECONDS = 1.5e-9  # a rough time to weigh one species for one particle of one chain; it only sizes the chunks


class _Lanes(NamedTuple):
    """What each lane of a vector works on."""

    chains: int  # how many different ones there are
    chain: Vector  # counted from the vector's first
    copy: Vector  # which copy of that chain it is
    data_set: Vector


def sample(arrays: Arrays[torch.Tensor], prior_failures: torch.Tensor, sweeps: range, settings: Settings) -> None:
    """As `back_ends.Kernels.sample`."""
    sets, chains, _, width = arrays.totals.shape
    species = width // 3
    # The kernel numbers the chains through all the data sets.
    views = Arrays(
        particles=arrays.particles.numpy(),
        labels=arrays.labels.flatten(1).numpy(),
        totals=arrays.totals.flatten(0, 1).numpy(),
    )

    def work(first_chain: int, end_chain: int, signals: np.ndarray) -> None:
        _sample(first_chain, end_chain, signals, views, prior_failures.numpy(), sweeps.start, sweeps.stop, settings)

    updates = len(arrays.particles) * (len(sweeps) + 1)
    run_in_chunks(work, sets * chains, updates * species * _SECONDS, LANES)


@kernel
def _sample(
    first_chain: int,
    end_chain: int,
    signals: np.ndarray,
    arrays: Arrays[np.ndarray],
    prior_failures: np.ndarray,
    first_sweep: int,
    end_sweep: int,
    settings: Settings,
) -> None:
    """Run the chains a vector at a time. `totals`, `labels` and `weights` are arrays of vectors."""
    align_stack()
    particles, _, sets = arrays.particles.shape
    all_chains, _, width = arrays.totals.shape
    totals = repeat(full(LANES, 0, np.int64), width)
    labels = repeat(full(LANES, 0, np.int8), particles)
    weights = repeat(full(LANES, 0, np.float32), width // 3)
    for first in range(first_chain, end_chain, LANES):
        lanes = _assign_lanes(first, min(LANES, end_chain - first), all_chains // sets)
        prior = Totals(settings.eta_mix, settings.eta_hop, gather(prior_failures, lanes.data_set))
        for lane in range(LANES):
            chain = first + lane % lanes.chains
            for n in range(particles):
                scalars(labels)[n, lane] = arrays.labels[n, chain]

        stream = _stream_of(settings.seed, lanes.chain + first, first_sweep - 1)
        _first_pass(arrays.particles, lanes, labels, totals, stream)
        for sweep in range(first_sweep, end_sweep):
            if signals[HALT]:
                return
            stream = _stream_of(settings.seed, lanes.chain + first, sweep)
            _sweep(arrays.particles, lanes, labels, totals, prior, weights, stream)
            copy_into(scalars(totals).T[: lanes.chains], arrays.totals[first:, sweep // settings.thinning])
        copy_into(scalars(labels)[:, : lanes.chains], arrays.labels[:, first:])


@inline
def _assign_lanes(first_chain: int, chains: int, chains_in_a_set: int) -> _Lanes:
    zero = full(LANES, 0, np.int32)
    chain = repeat(zero, 1)
    copy = repeat(zero, 1)
    data_set = repeat(zero, 1)
    for lane in range(LANES):
        scalars(chain)[0, lane] = lane % chains
        scalars(copy)[0, lane] = lane // chains
        scalars(data_set)[0, lane] = (first_chain + lane % chains) // chains_in_a_set
    return _Lanes(chains, chain[0], copy[0], data_set[0])


@inline
def _stream_of(seed: np.uint64, chain: Vector, sweep: int) -> Stream:
    """A chain's first pass counts as the sweep before its first."""
    zero = full(LANES, 0, np.int32)
    return open_stream(seed, chain, zero + sweep + 1, zero, GIBBS_STREAMS)


@inline
def _first_pass(particles: np.ndarray, lanes: _Lanes, labels: np.ndarray, totals: np.ndarray, stream: Stream) -> None:
    """Draw the missing labels uniformly, and sum each species' totals."""
    species = len(totals) // 3
    scalars(totals)[:] = 0
    for n in range(len(labels)):
        particle = _particle(particles, n, lanes)
        word, stream = next_word(stream)
        label = cast(labels[n], np.int32)
        label = where(label == NO_LABEL, to_uniform_label(word, species), label)
        labels[n] = _join(totals, label, particle)


@inline
def _sweep(
    particles: np.ndarray,
    lanes: _Lanes,
    labels: np.ndarray,
    totals: np.ndarray,
    prior: Totals,
    weights: np.ndarray,
    stream: Stream,
) -> None:
    """Take each particle out of its species in turn, and draw the one that it joins."""
    for n in range(len(labels)):
        particle = _particle(particles, n, lanes)
        word, stream = next_word(stream)
        _add(totals, cast(labels[n], np.int32), Totals(-1, 0 - particle.hops, 0 - particle.failures))
        _weigh(totals, particle, prior, lanes, weights)
        labels[n] = _join(totals, _draw_label(weights, word), particle)


@inline
def _particle(particles: np.ndarray, n: int, lanes: _Lanes) -> Particle:
    return Particle(hops=gather(particles[n, 0], lanes.data_set), failures=gather(particles[n, 1], lanes.data_set))


@inline
def _join(totals: np.ndarray, label: Vector, particle: Particle) -> Vector:
    """Add a particle to a species, unless it has no trials. Gives the label that it then has."""
    label = where(particle.hops + particle.failures > 0, label, NO_LABEL)
    _add(totals, label, Totals(1, particle.hops, particle.failures))
    return cast(label, np.int8)


@inline
def _add(totals: np.ndarray, label: Vector, amounts: Totals) -> None:
    """Add to the totals of the species that each lane's label names."""
    species = len(totals) // 3
    for k in range(species):
        old = _totals_of(totals, k)
        is_named = label == k
        totals[k] = where(is_named, old.particles + amounts.particles, old.particles)
        totals[species + k] = where(is_named, old.hops + amounts.hops, old.hops)
        totals[2 * species + k] = where(is_named, old.failures + amounts.failures, old.failures)


@inline
def _totals_of(totals: np.ndarray, k: int) -> Totals:
    species = len(totals) // 3
    return Totals(totals[k], totals[species + k], totals[2 * species + k])


@inline
def _weigh(totals: np.ndarray, particle: Particle, prior: Totals, lanes: _Lanes, weights: np.ndarray) -> None:
    """Fill in every species' log-weight. A chain's copies weigh a run of species at once, one each."""
    species = len(weights)
    copies = LANES // lanes.chains
    for first in range(0, species, copies):
        at_once = min(copies, species - first)
        weighed = _totals_of(totals, first)
        for copy in range(1, at_once):
            weighed = _select(lanes.copy == copy, _totals_of(totals, first + copy), weighed)
        by_copy = log_weight(weighed, particle, prior)
        for copy in range(at_once):
            weights[first + copy] = shuffle(by_copy, lanes.chain + copy * lanes.chains)


@inline
def _select(mask: Vector, yes: Totals, no: Totals) -> Totals:
    return Totals(
        particles=where(mask, yes.particles, no.particles),
        hops=where(mask, yes.hops, no.hops),
        failures=where(mask, yes.failures, no.failures),
    )


@inline
def _draw_label(weights: np.ndarray, word: Vector) -> Vector:
    """Draw by these log-weights, which are overwritten by the cumulative weights."""
    largest = weights[0]
    for k in range(1, len(weights)):
        largest = max(largest, weights[k])
    total = full(LANES, 0, np.float32)
    for k in range(len(weights)):
        total += exp32(weights[k] - largest)
        weights[k] = total
    threshold = to_uniform(word) * total
    label = full(LANES, 0, np.int32)
    for k in range(len(weights) - 1):
        label = where(weights[k] < threshold, label + 1, label)
    return label
