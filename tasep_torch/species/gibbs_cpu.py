"""The collapsed Gibbs sampler in Numba, with the weights of `gibbs_rules`. Each lane is one chain."""

import numpy as np
import torch

from ..cpu.elementary import exp32, log32, polynomial
from ..cpu.jit import copy_into, inline, kernel
from ..cpu.streams import next_word, open_stream
from ..cpu.threads import run_in_chunks
from ..cpu.vectors import Vector, cast, full, gather, repeat, scalars, shuffle, sqrt, where
from ..seeds import GIBBS_STREAMS
from .gibbs_rules import STIRLING_REMAINDER, Settings

LANES = 16


def sample(
    failures: torch.Tensor,
    labels: torch.Tensor,
    sizes: torch.Tensor,
    sums: torch.Tensor,
    sweeps: range,
    settings: Settings,
) -> None:
    """Run some of the sweeps on failures [particles, sets], changing labels [particles, sets, chains] in place.

    Labels of -1 are first dealt at random. Each sweep records each species' particles and failures in `sizes`
    and `sums`, [sets, chains, all sweeps, species].
    """
    sets, chains, _, species = sizes.shape
    arrays = [tensor.numpy() for tensor in (failures, labels.flatten(1), sizes.flatten(0, 1), sums.flatten(0, 1))]
    seconds = len(failures) * (len(sweeps) + 1) * species * 1.5e-9
    run_in_chunks(
        lambda *span: _sample(*span, sweeps.start, sweeps.stop, settings, *arrays), sets * chains, seconds, LANES
    )


@kernel
def _sample(
    start: int,
    stop: int,
    first_sweep: int,
    end_sweep: int,
    settings: Settings,
    failures: np.ndarray,
    all_labels: np.ndarray,
    sizes_out: np.ndarray,
    sums_out: np.ndarray,
) -> None:
    (particles, sets), species = failures.shape, sizes_out.shape[2]
    zero = full(LANES, 0, np.int32)
    sizes, sums = repeat(zero, species), repeat(cast(zero, np.int64), species)
    labels, weights = repeat(cast(zero, np.int8), particles), repeat(cast(zero, np.float32), species)
    roles = repeat(zero, 3)
    for first in range(start, stop, LANES):
        # Lanes that the chains leave idle run copies of them, and each copy weighs different species.
        lanes = min(LANES, stop - first)
        for lane in range(LANES):
            copy, chain = divmod(lane, lanes)
            data_set = (first + chain) // (len(sizes_out) // sets)
            for role, value in enumerate((copy, chain, data_set)):
                scalars(roles)[role, lane] = value
            for n in range(particles):
                scalars(labels)[n, lane] = all_labels[n, first + chain]
        copies, chains, data_sets = roles[0], roles[1], roles[2]
        scalars(sizes)[:], scalars(sums)[:] = 0, 0
        # The pass before the first sweep deals and counts the labels.
        for sweep in range(first_sweep - 1, end_sweep):
            stream = open_stream(settings.seed, chains + first, zero + sweep + 1, zero, GIBBS_STREAMS)
            for n in range(particles):
                failed, label = gather(failures[n], data_sets), cast(labels[n], np.int32)
                word, stream = next_word(stream)
                if sweep < first_sweep:
                    label = where(label < 0, cast(((word >> 8) * species) >> 24, np.int32), label)
                else:
                    _add(sizes, sums, label, -1, 0 - failed)
                    _weigh(sizes, sums, failed, settings, lanes, copies, chains, weights)
                    label = _choose(weights, word)
                _add(sizes, sums, label, 1, failed)
                labels[n] = cast(label, np.int8)
            if sweep >= first_sweep:
                copy_into(scalars(sizes).T[:lanes], sizes_out[first:, sweep])
                copy_into(scalars(sums).T[:lanes], sums_out[first:, sweep])
        copy_into(scalars(labels)[:, :lanes], all_labels[:, first:])


@inline
def _add(sizes: np.ndarray, sums: np.ndarray, label: Vector, particles: int, failures: Vector) -> None:
    for k in range(len(sizes)):
        sizes[k] = where(label == k, sizes[k] + particles, sizes[k])
        sums[k] = where(label == k, sums[k] + failures, sums[k])


@inline
def _weigh(
    sizes: np.ndarray,
    sums: np.ndarray,
    failures: Vector,
    settings: Settings,
    lanes: int,
    copy: Vector,
    chain: Vector,
    weights: np.ndarray,
) -> None:
    copies = LANES // lanes
    for first in range(0, len(sizes), copies):
        size, total, count = sizes[first], sums[first], min(copies, len(sizes) - first)
        for k in range(1, count):
            size, total = where(copy == k, sizes[first + k], size), where(copy == k, sums[first + k], total)
        weight = log_weight(size, total, failures, settings)
        for k in range(count):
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
def log_weight(size: Vector, failure_sum: Vector, failures: Vector, settings: Settings) -> Vector:
    n, f, L = cast(size, np.float32), cast(failures, np.float32), np.float32(settings.hops)
    h, g = n * L + settings.eta_hop, cast(failure_sum, np.float32) + settings.eta_hop
    H, G, t, x = h + 1, g + 1, h + g, f + L
    per_H, per_G, per_T = 1 / H, 1 / G, 1 / (t + 2)
    per_new_H, per_new_G, per_new_T = 1 / (H + L), 1 / (G + f), 1 / (t + 2 + x)
    d = (G * L - f * H) * per_new_T
    new_p, new_q = (H + L) * per_new_T, (G + f) * per_new_T
    per_f = 1 / max(f, 1)
    fit = (
        H * log32(new_p * (t + 2) * per_H, d * per_H)
        + G * log32(new_q * (t + 2) * per_G, 0 - d * per_G)
        + L * log32(new_p * x * (1 / L), d * (-1 / L))
        + f * log32(new_q * x * per_f, d * per_f)
    )
    shift = (h / t) * ((t + x) / (h + L)) * (g / (t + 1) * ((t + x + 1) / (g + f)))
    factor = (n + settings.eta_mix) * (shift * sqrt(H * per_T * G * per_new_H * (t + 2 + x) * per_new_G))
    gained = _remainder(per_new_H) + _remainder(per_new_G) + _remainder(per_T)
    lost = _remainder(per_H) + _remainder(per_G) + _remainder(per_new_T)
    return fit + log32(factor, factor - 1) + (gained - lost)


@inline
def _remainder(inverse: Vector) -> Vector:
    # The floor keeps the square clear of the subnormal numbers, which are slow.
    inverse = max(inverse, 1e-15)
    return inverse * polynomial(inverse * inverse, STIRLING_REMAINDER)
