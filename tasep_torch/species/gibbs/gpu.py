"""The collapsed Gibbs sampler in Triton, with the weights of `gibbs_rules`. Each thread is one chain."""

import torch
import triton
import triton.language as tl

from ...core import random as seeds
from ...kernels.gpu.elementary import log32, polynomial
from ...kernels.gpu.launch import launch
from ...kernels.gpu.streams import next_word, open_stream
from . import weights as gibbs_rules

GIBBS_STREAMS = tl.constexpr(seeds.GIBBS_STREAMS)
STIRLING_REMAINDER = tl.constexpr(gibbs_rules.STIRLING_REMAINDER)

_THREADS = 64


def sample(
    counts: torch.Tensor,
    prior_failures: torch.Tensor,
    labels: torch.Tensor,
    totals: torch.Tensor,
    sweeps: range,
    settings: gibbs_rules.Settings,
) -> None:
    """As `gibbs_cpu.sample`."""
    sets, chains, records, width = totals.shape
    launch(
        _sample,
        triton.cdiv(sets * chains, _THREADS),
        *(counts, prior_failures, labels, totals),
        *(sets, chains, len(counts), sweeps.start, sweeps.stop, records, settings.thinning),
        *(settings.eta_mix, settings.eta_hop, int(settings.seed)),
        SPECIES=width // 3,
        THREADS=_THREADS,
        num_warps=_THREADS // 32,
    )


@triton.jit(
    do_not_specialize=["sets", "chains", "particles", "first_sweep", "end_sweep", "records", "thinning", "seed"]
)
def _sample(
    counts: tl.tensor,
    prior_failures: tl.tensor,
    labels: tl.tensor,
    out: tl.tensor,
    sets: tl.int64,
    chains: tl.tensor,
    particles: tl.tensor,
    first_sweep: tl.tensor,
    end_sweep: tl.tensor,
    records: tl.tensor,
    thinning: tl.tensor,
    eta_mix: tl.tensor,
    eta_hop: tl.tensor,
    seed: tl.uint64,
    SPECIES: tl.constexpr,
    THREADS: tl.constexpr,
) -> None:
    chain = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    exists = chain < sets * chains
    prior = eta_mix, eta_hop, tl.load(prior_failures + chain // chains, exists, 1)
    totals = (tl.zeros([THREADS], tl.int32),) * SPECIES + (tl.zeros([THREADS], tl.int64),) * (2 * SPECIES)
    # The pass before the first sweep deals and counts the labels.
    for sweep in range(first_sweep - 1, end_sweep):
        stream = open_stream(seed, chain, sweep + 1, 0, GIBBS_STREAMS)
        counts_at, label_at = counts + chain // chains, labels + chain
        for _ in range(particles):
            hops, failed = tl.load(counts_at, exists, 0), tl.load(counts_at + sets, exists, 0)
            label = tl.load(label_at, exists, -1).to(tl.int32)
            word, stream = next_word(stream)
            if sweep < first_sweep:
                label = tl.where(label < 0, (((word >> 8) * SPECIES) >> 24).to(tl.int32), label)
            else:
                totals = _add(totals, label, (-1, -hops, -failed))
                weights = ()
                for k in tl.static_range(SPECIES):
                    species = totals[k], totals[SPECIES + k], totals[2 * SPECIES + k]
                    weights = weights + (log_weight(species, hops, failed, prior),)
                label = _choose(weights, word)
            label = tl.where(hops + failed > 0, label, -1)
            totals = _add(totals, label, (1, hops, failed))
            tl.store(label_at, label, exists)
            counts_at += 2 * sets
            label_at += sets * chains
        if sweep >= first_sweep:
            record = chain.to(tl.int64) * records + sweep // thinning
            for i in tl.static_range(3 * SPECIES):
                tl.store(out + record * 3 * SPECIES + i, totals[i], exists)


@triton.jit
def _add(totals: tl.tuple, label: tl.tensor, amounts: tl.tuple) -> tl.tuple:
    SPECIES: tl.constexpr = len(totals) // 3
    added = ()
    for i in tl.static_range(3 * SPECIES):
        added = added + (tl.where(label == i % SPECIES, totals[i] + amounts[i // SPECIES], totals[i]),)
    return added


@triton.jit
def _choose(weights: tl.tuple, word: tl.tensor) -> tl.tensor:
    """Draw by log-weights."""
    top, total, label = weights[0], tl.zeros(word.shape, tl.float32), tl.zeros(word.shape, tl.int32)
    for k in tl.static_range(1, len(weights)):
        top = tl.maximum(top, weights[k])
    running = ()
    for k in tl.static_range(len(weights)):
        total += tl.exp(weights[k] - top)
        running = running + (total,)
    mark = ((word >> 9).to(tl.float32) + 0.5) * 2.0**-23 * total
    for k in tl.static_range(len(weights) - 1):
        label += (running[k] < mark).to(tl.int32)
    return label


@triton.jit
def log_weight(species: tl.tuple, hops: tl.tensor, failures: tl.tensor, prior: tl.tuple) -> tl.tensor:
    eta_mix, prior_hops, prior_failures = prior
    n, L, f = species[0].to(tl.float32), hops.to(tl.float32), failures.to(tl.float32)
    h = species[1].to(tl.float32) + prior_hops
    g = species[2].to(tl.float32) + prior_failures
    H, G, t, x = h + 1, g + 1, h + g, f + L
    per_H, per_G, per_T = 1 / H, 1 / G, 1 / (t + 2)
    per_new_H, per_new_G, per_new_T = 1 / (H + L), 1 / (G + f), 1 / (t + 2 + x)
    d = (G * L - f * H) * per_new_T
    new_p, new_q = (H + L) * per_new_T, (G + f) * per_new_T
    per_L, per_f = 1 / tl.maximum(L, 1.0), 1 / tl.maximum(f, 1.0)
    fit = (
        H * log32(new_p * (t + 2) * per_H, d * per_H)
        + G * log32(new_q * (t + 2) * per_G, -d * per_G)
        + L * log32(new_p * x * per_L, -d * per_L)
        + f * log32(new_q * x * per_f, d * per_f)
    )
    shift = (h / t) * ((t + x) / (h + L)) * (g / (t + 1) * ((t + x + 1) / (g + f)))
    factor = (n + eta_mix) * (shift * tl.sqrt(H * per_T * G * per_new_H * (t + 2 + x) * per_new_G))
    gained = _remainder(per_new_H) + _remainder(per_new_G) + _remainder(per_T)
    lost = _remainder(per_H) + _remainder(per_G) + _remainder(per_new_T)
    return fit + log32(factor, factor - 1) + (gained - lost)


@triton.jit
def _remainder(inverse: tl.tensor) -> tl.tensor:
    return inverse * polynomial(inverse * inverse, STIRLING_REMAINDER)
