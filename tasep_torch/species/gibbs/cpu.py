"""The collapsed Gibbs sampler in Numba, with the weights of `gibbs_rules`. Each lane is one chain."""

from typing import TypeAlias

import numpy as np
import torch

from ...core.random import GIBBS_STREAMS
from ...kernels.cpu.elementary import exp32, log32, polynomial
from ...kernels.cpu.jit import copy_into, inline, kernel
from ...kernels.cpu.simd import Vector, cast, full, gather, repeat, scalars, shuffle, sqrt, where
from ...kernels.cpu.streams import next_word, open_stream
from ...kernels.cpu.threads import run_in_chunks
from .weights import STIRLING_REMAINDER, Settings

LANES = 16

Prior: TypeAlias = tuple[float, float, Vector]  # the particles, hops and failures that it adds to each species


def sample(
    counts: torch.Tensor,
    prior_failures: torch.Tensor,
    labels: torch.Tensor,
    totals: torch.Tensor,
    sweeps: range,
    settings: Settings,
) -> None:
    """Run some of the sweeps, changing labels [particles, sets, chains] in place.

    `counts` is [particles, (hops, failures), sets], and `prior_failures` is [sets] in float32. Labels of -1 are first
    dealt at random. A sweep records each species' particles, hops and failures in `totals`, which is
    [sets, chains, records, 3 species].
    """
    sets, chains, _, width = totals.shape
    arrays = [tensor.numpy() for tensor in (counts, prior_failures, labels.flatten(1), totals.flatten(0, 1))]
    seconds = len(counts) * (len(sweeps) + 1) * width * 5e-10
    run_in_chunks(
        lambda *span: _sample(*span, sweeps.start, sweeps.stop, settings, *arrays), sets * chains, seconds, LANES
    )


@kernel
def _sample(
    start: int,
    stop: int,
    halt: np.ndarray,
    first_sweep: int,
    end_sweep: int,
    settings: Settings,
    counts: np.ndarray,
    prior_failures: np.ndarray,
    all_labels: np.ndarray,
    out: np.ndarray,
) -> None:
    (particles, _, sets), species = counts.shape, out.shape[2] // 3
    zero = full(LANES, 0, np.int32)
    totals, roles = repeat(cast(zero, np.int64), 3 * species), repeat(zero, 3)
    labels, weights = repeat(cast(zero, np.int8), particles), repeat(cast(zero, np.float32), species)
    for first in range(start, stop, LANES):
        # Lanes that the chains leave idle run copies of them, and each copy weighs different species.
        lanes = min(LANES, stop - first)
        for lane in range(LANES):
            copy, chain = divmod(lane, lanes)
            data_set = (first + chain) // (len(out) // sets)
            for role, value in enumerate((copy, chain, data_set)):
                scalars(roles)[role, lane] = value
            for n in range(particles):
                scalars(labels)[n, lane] = all_labels[n, first + chain]
        copies, chains, data_sets = roles[0], roles[1], roles[2]
        prior = settings.eta_mix, settings.eta_hop, gather(prior_failures, data_sets)
        scalars(totals)[:] = 0
        # The pass before the first sweep deals and counts the labels.
        for sweep in range(first_sweep - 1, end_sweep):
            if halt[0]:
                return
            stream = open_stream(settings.seed, chains + first, zero + sweep + 1, zero, GIBBS_STREAMS)
            for n in range(particles):
                particle, label = (
                    (gather(counts[n, 0], data_sets), gather(counts[n, 1], data_sets)),
                    cast(labels[n], np.int32),
                )
                word, stream = next_word(stream)
                if sweep < first_sweep:
                    label = where(label < 0, cast(((word >> 8) * species) >> 24, np.int32), label)
                else:
                    _add(totals, label, -1, particle)
                    _weigh(totals, particle, prior, lanes, copies, chains, weights)
                    label = _choose(weights, word)
                label = where(particle[0] + particle[1] > 0, label, -1)
                _add(totals, label, 1, particle)
                labels[n] = cast(label, np.int8)
            if sweep >= first_sweep:
                copy_into(scalars(totals).T[:lanes], out[first:, sweep // settings.thinning])
        copy_into(scalars(labels)[:, :lanes], all_labels[:, first:])


@inline
def _add(totals: np.ndarray, label: Vector, sign: int, particle: tuple[Vector, Vector]) -> None:
    species = len(totals) // 3
    hops, failures = particle if sign > 0 else (0 - particle[0], 0 - particle[1])
    for k in range(species):
        totals[k] = where(label == k, totals[k] + sign, totals[k])
        totals[species + k] = where(label == k, totals[species + k] + hops, totals[species + k])
        totals[2 * species + k] = where(label == k, totals[2 * species + k] + failures, totals[2 * species + k])


@inline
def _weigh(
    totals: np.ndarray,
    particle: tuple[Vector, Vector],
    prior: Prior,
    lanes: int,
    copy: Vector,
    chain: Vector,
    weights: np.ndarray,
) -> None:
    species, copies = len(weights), LANES // lanes
    for first in range(0, species, copies):
        size, hopped, failed = totals[first], totals[species + first], totals[2 * species + first]
        for k in range(first + 1, min(first + copies, species)):
            size = where(copy == k - first, totals[k], size)
            hopped = where(copy == k - first, totals[species + k], hopped)
            failed = where(copy == k - first, totals[2 * species + k], failed)
        weight = log_weight((size, hopped, failed), particle, prior)
        for k in range(min(copies, species - first)):
            weights[first + k] = shuffle(weight, chain + k * lanes)


@inline
def _choose(weights: np.ndarray, word: Vector) -> Vector:
    """Draw by log-weights, which are overwritten."""
    top, total, label = weights[0], full(LANES, 0, np.float32), full(LANES, 0, np.int32)
    for k in range(1, len(weights)):
        top = max(top, weights[k])
    for k in range(len(weights)):
        weights[k] = total = total + exp32(weights[k] - top)
    mark = (cast(cast(word >> 9, np.int32), np.float32) + 0.5) * 2.0**-23 * total
    for k in range(len(weights) - 1):
        label = where(weights[k] < mark, label + 1, label)
    return label


@inline
def log_weight(species: tuple[Vector, Vector, Vector], particle: tuple[Vector, Vector], prior: Prior) -> Vector:
    eta_mix, prior_hops, prior_failures = prior
    n, L, f = cast(species[0], np.float32), cast(particle[0], np.float32), cast(particle[1], np.float32)
    h = cast(species[1], np.float32) + prior_hops
    g = cast(species[2], np.float32) + prior_failures
    H, G, t, x = h + 1, g + 1, h + g, f + L
    per_H, per_G, per_T = 1 / H, 1 / G, 1 / (t + 2)
    per_new_H, per_new_G, per_new_T = 1 / (H + L), 1 / (G + f), 1 / (t + 2 + x)
    d = (G * L - f * H) * per_new_T
    new_p, new_q = (H + L) * per_new_T, (G + f) * per_new_T
    per_L, per_f = 1 / max(L, 1), 1 / max(f, 1)
    fit = (
        H * log32(new_p * (t + 2) * per_H, d * per_H)
        + G * log32(new_q * (t + 2) * per_G, 0 - d * per_G)
        + L * log32(new_p * x * per_L, 0 - d * per_L)
        + f * log32(new_q * x * per_f, d * per_f)
    )
    shift = (h / t) * ((t + x) / (h + L)) * (g / (t + 1) * ((t + x + 1) / (g + f)))
    factor = (n + eta_mix) * (shift * sqrt(H * per_T * G * per_new_H * (t + 2 + x) * per_new_G))
    gained = _remainder(per_new_H) + _remainder(per_new_G) + _remainder(per_T)
    lost = _remainder(per_H) + _remainder(per_G) + _remainder(per_new_T)
    return fit + log32(factor, factor - 1) + (gained - lost)


@inline
def _remainder(inverse: Vector) -> Vector:
    # The floor keeps the square clear of the subnormal numbers, which are slow.
    inverse = max(inverse, 1e-15)
    return inverse * polynomial(inverse * inverse, STIRLING_REMAINDER)
