"""The collapsed Gibbs sampler in Triton, by the updates that `weights` states.

Each thread runs one chain, and keeps its totals in registers, as a tuple that holds `Totals` field after field. A
chain of many species runs in several threads, as *copies*. Each copy keeps and weighs every so many species, and the
copies then exchange their weights.
"""

import torch
import triton
import triton.language as tl

from ...core import random
from ...kernels.gpu.launch import WARP, launch
from ...kernels.gpu.streams import next_word, open_stream
from ...kernels.gpu.translate import to_triton
from ..em.totals import Totals
from . import back_ends, weights
from .back_ends import Arrays, Settings
from .weights import Particle

_IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)  # and so cannot run assembly


@triton.jit
def _unchanged(inverse: tl.tensor) -> tl.tensor:
    """Subnormal numbers cost a GPU nothing."""
    return inverse


@triton.jit
def _divide(numerator: tl.tensor, denominator: tl.tensor) -> tl.tensor:
    """Triton's own division spends most of its instructions on rescaling extreme denominators."""
    if _IS_INTERPRETED:
        inverse = 1 / denominator
    else:
        inverse = tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [denominator], tl.float32, True, 1)
    return numerator * inverse


log_weight = to_triton(weights.log_weight, divide=_divide, avoid_subnormal_square=_unchanged)
to_uniform = to_triton(weights.to_uniform)
to_uniform_label = to_triton(weights.to_uniform_label)

_GIBBS_STREAMS = tl.constexpr(random.GIBBS_STREAMS)
_NO_LABEL = tl.constexpr(back_ends.NO_LABEL)

_THREADS = WARP  # in a program; those of one warp exchange numbers without going through memory
_SPECIES_IN_A_THREAD = 8  # more would not fit in its registers, and would be slow to compile


def sample(arrays: Arrays[torch.Tensor], prior_failures: torch.Tensor, sweeps: range, settings: Settings) -> None:
    """As `back_ends.Kernels.sample`."""
    sets, chains, records, width = arrays.totals.shape
    species = width // 3
    copies = triton.next_power_of_2(triton.cdiv(species, _SPECIES_IN_A_THREAD))
    launch(
        _sample,
        triton.cdiv(sets * chains * copies, _THREADS),
        prior_failures,
        arrays,
        sets=sets,
        chains=chains,
        particles=len(arrays.particles),
        records=records,
        first_sweep=sweeps.start,
        end_sweep=sweeps.stop,
        thinning=settings.thinning,
        eta_mix=settings.eta_mix,
        eta_hop=settings.eta_hop,
        seed=int(settings.seed),
        SPECIES=species,
        COPIES=copies,
        THREADS=_THREADS,
        num_warps=_THREADS // WARP,
    )


# Triton compiles anew for an integer that is 1 or a multiple of 16. That can be turned off only outside a tuple.
@triton.jit(
    do_not_specialize=["sets", "chains", "particles", "records", "first_sweep", "end_sweep", "thinning", "seed"]
)
def _sample(
    prior_failures: tl.tensor,
    arrays: Arrays,
    sets: tl.int64,
    chains: tl.tensor,
    particles: tl.tensor,
    records: tl.tensor,
    first_sweep: tl.tensor,
    end_sweep: tl.tensor,
    thinning: tl.tensor,
    eta_mix: tl.tensor,
    eta_hop: tl.tensor,
    seed: tl.uint64,
    SPECIES: tl.constexpr,
    COPIES: tl.constexpr,
    THREADS: tl.constexpr,
) -> None:
    thread = tl.arange(0, THREADS)
    chain = tl.program_id(0) * (THREADS // COPIES) + thread // COPIES  # numbered through all the data sets
    exists = chain < sets * chains
    data_set = chain // chains
    prior = Totals(eta_mix, eta_hop, tl.load(prior_failures + data_set, exists, 1))
    own_species = ()
    for first in tl.static_range(0, SPECIES, COPIES):
        own_species += (first + thread % COPIES,)
    no_particles = (tl.zeros([THREADS], tl.int32),) * len(own_species)
    no_hops_or_failures = (tl.zeros([THREADS], tl.int64),) * (2 * len(own_species))
    totals = no_particles + no_hops_or_failures
    # The first pass counts as the sweep before the first, so that the loop over the particles is compiled once.
    for sweep in range(first_sweep - 1, end_sweep):
        stream = open_stream(seed, chain, sweep + 1, 0, _GIBBS_STREAMS)
        particle_at = arrays.particles + data_set
        label_at = arrays.labels + chain
        for _ in range(particles):
            particle = Particle(hops=tl.load(particle_at, exists, 0), failures=tl.load(particle_at + sets, exists, 0))
            label = tl.load(label_at, exists, _NO_LABEL).to(tl.int32)
            word, stream = next_word(stream)
            if sweep < first_sweep:
                label = tl.where(label < 0, to_uniform_label(word, SPECIES), label)
            else:
                totals = _add(totals, own_species, label, Totals(-1, -particle.hops, -particle.failures))
                log_weights = _exchange(_weigh(totals, particle, prior), SPECIES, COPIES)
                label = _draw_label(log_weights, word)
            has_trials = particle.hops + particle.failures > 0
            label = tl.where(has_trials, label, _NO_LABEL)
            totals = _add(totals, own_species, label, Totals(1, particle.hops, particle.failures))
            tl.store(label_at, label, exists)  # by every copy, so that none need wait for another's
            particle_at += 2 * sets
            label_at += sets * chains
        if sweep >= first_sweep:
            record = chain.to(tl.int64) * records + sweep // thinning
            _store(arrays.totals + record * 3 * SPECIES, totals, own_species, exists, SPECIES)


@triton.jit
def _add(totals: tl.tuple, own_species: tl.tuple, label: tl.tensor, amounts: Totals) -> tl.tuple:
    """The totals, with these amounts added to the species that each thread's label names, if it keeps that one."""
    added = ()
    for field in tl.static_range(3):
        for i in tl.static_range(len(own_species)):
            old = totals[field * len(own_species) + i]
            added += (tl.where(label == own_species[i], old + amounts[field], old),)
    return added


@triton.jit
def _store(
    record_at: tl.tensor, totals: tl.tuple, own_species: tl.tuple, exists: tl.tensor, SPECIES: tl.constexpr
) -> None:
    for field in tl.static_range(3):
        for i in tl.static_range(len(own_species)):
            k = own_species[i]
            tl.store(record_at + field * SPECIES + k, totals[field * len(own_species) + i], exists & (k < SPECIES))


@triton.jit
def _weigh(totals: tl.tuple, particle: Particle, prior: Totals) -> tl.tuple:
    """The log-weights of the species that have these totals."""
    SPECIES: tl.constexpr = len(totals) // 3
    log_weights = ()
    for k in tl.static_range(SPECIES):
        species = Totals(totals[k], totals[SPECIES + k], totals[2 * SPECIES + k])
        log_weights += (log_weight(species, particle, prior),)
    return log_weights


@triton.jit
def _exchange(own: tl.tuple, SPECIES: tl.constexpr, COPIES: tl.constexpr) -> tl.tuple:
    """Every species' log-weight, from those that each copy of a chain has worked out."""
    if COPIES == 1:
        log_weights = own
    else:
        first_copy = tl.arange(0, own[0].shape[0]) // COPIES * COPIES
        log_weights = ()
        for k in tl.static_range(SPECIES):
            log_weights += (tl.gather(own[k // COPIES], first_copy + k % COPIES, 0),)
    return log_weights


@triton.jit
def _draw_label(log_weights: tl.tuple, word: tl.tensor) -> tl.tensor:
    largest = log_weights[0]
    for k in tl.static_range(1, len(log_weights)):
        largest = tl.maximum(largest, log_weights[k])
    total = tl.zeros(word.shape, tl.float32)
    cumulative = ()
    for k in tl.static_range(len(log_weights)):
        total += tl.exp(log_weights[k] - largest)
        cumulative += (total,)
    threshold = to_uniform(word) * total
    label = tl.zeros(word.shape, tl.int32)
    for k in tl.static_range(len(log_weights) - 1):
        label = tl.where(cumulative[k] < threshold, label + 1, label)
    return label
