"""EM on histograms in Triton, by the iterations that `step` states.

Tensors have the axes [bins, species, starts]. The species are padded to a power of two, so that a search through many
numbers of species compiles few kernels. A start has one thread, or several that share out its species. Where the starts
are too few to fill the GPU and the histograms are wide, each has a whole program, whose threads share out the bins too.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ...kernels.gpu.elementary import log1p
from ...kernels.gpu.launch import WARP, launch
from ...kernels.gpu.translate import to_triton
from . import step
from .back_ends import Arrays, Settings
from .step import Coefficients, Progress
from .totals import Totals

judge = to_triton(step.judge)
advance = to_triton(step.advance)

# Below the largest log-weight of a bin. The CPU's `exp64` stops there too, so an empty species' total stays above 0.
_LOWEST_LOG_WEIGHT = tl.constexpr(-600.0)

_SPECIES_IN_A_THREAD = 4  # more would not fit in its registers
_THREADS_SHARING_BINS = 256  # with fewer bins than these, sharing them would leave threads idle
_STARTS_TO_FILL_A_GPU = 2**14


class _Bins(NamedTuple):
    """Where each start's histogram begins."""

    hops_at: tl.tensor
    failures_at: tl.tensor
    counts_at: tl.tensor


def iterate(arrays: Arrays[torch.Tensor], settings: Settings, continuous: bool) -> None:
    """As `back_ends.Kernels.iterate`."""
    width, sets, starts = arrays.totals.shape
    species = width // 3
    bins = arrays.bins.shape[2]
    padded_species = max(triton.next_power_of_2(species), 2)
    threads_sharing_species = triton.cdiv(padded_species, _SPECIES_IN_A_THREAD)
    share_bins = bins > _THREADS_SHARING_BINS and sets * starts < _STARTS_TO_FILL_A_GPU
    # A program of one warp waits for no other's starts to converge.
    threads = _THREADS_SHARING_BINS if share_bins else WARP
    starts_in_a_program = 1 if share_bins else threads // threads_sharing_species
    launch(
        _converge,
        triton.cdiv(sets * starts, starts_in_a_program),
        arrays.totals.new_full((1,), settings.tolerance),  # a plain number would arrive as float32
        arrays,
        sets=sets,
        starts=starts,
        species=species,
        bins=bins,
        iterations=settings.iterations,
        plain_iterations=settings.plain_iterations,
        PADDED_SPECIES=padded_species,
        STARTS_AT_ONCE=starts_in_a_program,
        BINS_AT_ONCE=threads // (starts_in_a_program * threads_sharing_species),
        CONTINUOUS=continuous,
        num_warps=threads // WARP,
    )


# Triton compiles anew for an integer that is 1 or a multiple of 16. That can be turned off only outside a tuple.
@triton.jit(do_not_specialize=["sets", "starts", "species", "bins", "iterations", "plain_iterations"])
def _converge(
    tolerance_at: tl.tensor,
    arrays: Arrays,
    sets: tl.int64,
    starts: tl.tensor,
    species: tl.tensor,
    bins: tl.tensor,
    iterations: tl.tensor,
    plain_iterations: tl.tensor,
    PADDED_SPECIES: tl.constexpr,
    STARTS_AT_ONCE: tl.constexpr,
    BINS_AT_ONCE: tl.constexpr,
    CONTINUOUS: tl.constexpr,
) -> None:
    """Iterate until every start of this program has converged, or the limit is reached."""
    settings = Settings(iterations, plain_iterations, tolerance=tl.load(tolerance_at))
    all_starts = sets.to(tl.int64) * starts
    start = tl.program_id(0).to(tl.int64) * STARTS_AT_ONCE + tl.arange(0, STARTS_AT_ONCE)[None, None, :]
    exists = start < all_starts
    k = tl.arange(0, PADDED_SPECIES)[None, :, None]
    is_species = k < species

    hops_at = arrays.bins + tl.minimum(start // starts, sets - 1) * bins
    all_bins = sets.to(tl.int64) * bins
    histogram = _Bins(hops_at, failures_at=hops_at + all_bins, counts_at=hops_at + 2 * all_bins)
    used_bins = _without_padding(histogram, bins, BINS_AT_ONCE)

    totals_at = ()
    proposed = ()
    for field in tl.static_range(3):
        totals_at += (arrays.totals + (field * species + k) * all_starts + start,)
        proposed += (tl.load(totals_at[field], exists & is_species, 1),)
    latest = proposed
    progress = Progress(
        best_score=tl.full(start.shape, float("-inf"), tl.float64),
        improved=exists,
        running=exists,
        iterations=tl.zeros(start.shape, tl.int32),
        streak=tl.zeros(start.shape, tl.float64),
    )
    # The first pass only scores the start.
    passes = 0
    while (passes <= iterations) & _any(progress.running):
        coefficients = _coefficients(Totals(proposed[0], proposed[1], proposed[2]), is_species, CONTINUOUS)
        score, expected = _e_step(coefficients, histogram, used_bins, BINS_AT_ONCE)
        progress = judge(progress, score, settings)
        # A tuple cannot be changed in place, so the next ones are built beside it.
        next_latest = ()
        next_proposed = ()
        for field in tl.static_range(3):
            tl.store(totals_at[field], proposed[field], progress.improved & is_species)
            one_latest, one_proposed = advance(progress, expected[field], latest[field])
            next_latest += (one_latest,)
            next_proposed += (one_proposed,)
        latest = next_latest
        proposed = next_proposed
        passes += 1
    tl.store(arrays.score + start, progress.best_score, exists)
    tl.store(arrays.iterations + start, progress.iterations, exists)


@triton.jit
def _any(mask: tl.tensor) -> tl.tensor:
    return tl.max(mask.to(tl.int32)) > 0


@triton.jit
def _without_padding(histogram: _Bins, bins: tl.tensor, BINS_AT_ONCE: tl.constexpr) -> tl.tensor:
    """How many bins this program's histograms have, up to the last that holds a particle."""
    ends = tl.zeros([BINS_AT_ONCE, 1, histogram.counts_at.shape[2]], tl.int32)
    for first in range(0, bins, BINS_AT_ONCE):
        index = first + tl.arange(0, BINS_AT_ONCE)[:, None, None]
        count = tl.load(histogram.counts_at + index, index < bins, 0)
        ends = tl.where(count > 0, index + 1, ends)
    return tl.max(ends)


@triton.jit
def _coefficients(totals: Totals, is_species: tl.tensor, CONTINUOUS: tl.constexpr) -> Coefficients:
    """The M-step. The padding gets no share."""
    all_particles = tl.sum(tl.where(is_species, totals.particles, 0), 1, keep_dims=True)
    constant = tl.where(is_species, tl.log(totals.particles / all_particles), float("-inf"))
    odds = totals.failures / totals.hops
    if CONTINUOUS:
        per_hop = -tl.log(odds)
        per_failure = -1 / odds
    else:
        per_hop = -log1p(odds)
        per_failure = -log1p(1 / odds)
    return Coefficients(constant, per_hop, per_failure)


@triton.jit
def _e_step(coefficients: Coefficients, histogram: _Bins, bins: tl.tensor, BINS_AT_ONCE: tl.constexpr) -> tl.tuple:
    """Share the particles among the species. Gives the score of the coefficients, and the expected totals."""
    SPECIES: tl.constexpr = coefficients.constant.shape[1]
    STARTS: tl.constexpr = coefficients.constant.shape[2]
    score = tl.zeros([BINS_AT_ONCE, 1, STARTS], tl.float64)
    zero = tl.zeros([BINS_AT_ONCE, SPECIES, STARTS], tl.float64)
    expected = Totals(zero, zero, zero)
    for first in range(0, bins, BINS_AT_ONCE):
        index = first + tl.arange(0, BINS_AT_ONCE)[:, None, None]
        exists = index < bins
        hops = tl.load(histogram.hops_at + index, exists, 0)
        failures = tl.load(histogram.failures_at + index, exists, 0)
        count = tl.load(histogram.counts_at + index, exists, 0)
        log_weights = coefficients.constant + coefficients.per_hop * hops + coefficients.per_failure * failures
        largest, weights = _relative_weights(log_weights)
        total = tl.sum(weights, 1, keep_dims=True)
        score += (largest + tl.log(total)) * count
        members = weights * (count / total)
        expected = Totals(
            particles=expected.particles + members,
            hops=expected.hops + members * hops,
            failures=expected.failures + members * failures,
        )
    return tl.sum(score, 0, keep_dims=True), [tl.sum(by_bin, 0, keep_dims=True) for by_bin in expected]


@triton.jit
def _relative_weights(log_weights: tl.tensor) -> tl.tuple:
    """The log of each bin's largest weight, and each species' weight as a share of that."""
    largest = tl.max(log_weights, 1, keep_dims=True)
    if log_weights.shape[1] == 2:
        # One of the two shares is 1, which spares an exponential.
        smaller = _exp(tl.min(log_weights, 1, keep_dims=True) - largest)
        weights = tl.where(log_weights == largest, 1, smaller)
    else:
        weights = _exp(log_weights - largest)
    return largest, weights


@triton.jit
def _exp(log_weight: tl.tensor) -> tl.tensor:
    return tl.exp(tl.where(log_weight > _LOWEST_LOG_WEIGHT, log_weight, _LOWEST_LOG_WEIGHT))
