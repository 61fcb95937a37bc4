"""EM on histograms in Triton, by the iterations that `step` states.

Each thread runs one start, and keeps its totals in registers, as a tuple. Where the starts are too few to fill the GPU
and the histograms are wide, each start has a whole program instead, whose threads share out the bins.
"""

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

_THREADS_SHARING_BINS = 256  # with fewer bins than these, sharing them would leave threads idle
_STARTS_TO_FILL_A_GPU = 2**14


def iterate(arrays: Arrays[torch.Tensor], settings: Settings, continuous: bool) -> None:
    """As `back_ends.Kernels.iterate`."""
    sets, starts, width = arrays.totals.shape
    bins = arrays.bins.shape[1]
    all_starts = sets * starts
    share_bins = bins > _THREADS_SHARING_BINS and all_starts < _STARTS_TO_FILL_A_GPU
    # A program of one warp waits for no other's starts to converge.
    threads = _THREADS_SHARING_BINS if share_bins else WARP
    starts_in_a_program = 1 if share_bins else threads
    launch(
        _converge,
        triton.cdiv(all_starts, starts_in_a_program),
        arrays.totals.new_tensor([settings.tolerance]),  # a plain number would arrive as float32
        arrays,
        all_starts=all_starts,
        starts=starts,
        bins=bins,
        iterations=settings.iterations,
        plain_iterations=settings.plain_iterations,
        SPECIES=width // 3,
        STARTS_AT_ONCE=starts_in_a_program,
        BINS_AT_ONCE=threads // starts_in_a_program,
        CONTINUOUS=continuous,
        num_warps=threads // WARP,
    )


# Triton compiles anew for an integer that is 1 or a multiple of 16. That can be turned off only outside a tuple.
@triton.jit(do_not_specialize=["all_starts", "starts", "bins", "iterations", "plain_iterations"])
def _converge(
    tolerance_at: tl.tensor,
    arrays: Arrays,
    all_starts: tl.tensor,
    starts: tl.tensor,
    bins: tl.tensor,
    iterations: tl.tensor,
    plain_iterations: tl.tensor,
    SPECIES: tl.constexpr,
    STARTS_AT_ONCE: tl.constexpr,
    BINS_AT_ONCE: tl.constexpr,
    CONTINUOUS: tl.constexpr,
) -> None:
    """Iterate until every start of this program has converged, or the limit is reached."""
    settings = Settings(iterations, plain_iterations, tolerance=tl.load(tolerance_at))
    start = tl.program_id(0).to(tl.int64) * STARTS_AT_ONCE + tl.arange(0, STARTS_AT_ONCE)
    exists = start < all_starts
    start = tl.minimum(start, all_starts - 1)
    data_set = start // starts
    bins_at = arrays.bins + 3 * (data_set * bins)
    totals_at = arrays.totals + start * 3 * SPECIES

    proposed = ()
    for i in tl.static_range(3 * SPECIES):
        proposed += (tl.load(totals_at + i),)
    latest = proposed
    progress = Progress(
        best_score=tl.full([STARTS_AT_ONCE], float("-inf"), tl.float64),
        improved=exists,
        running=exists,
        iterations=tl.zeros([STARTS_AT_ONCE], tl.int32),
        streak=tl.zeros([STARTS_AT_ONCE], tl.float64),
    )
    # The first pass only scores the start.
    passes = 0
    while (passes <= iterations) & _any(progress.running):
        coefficients = _coefficients(proposed, CONTINUOUS)
        score, expected = _e_step(coefficients, bins_at, bins, BINS_AT_ONCE)
        progress = judge(progress, score, settings)
        # A tuple cannot be changed in place, so the next ones are built beside it.
        next_latest = ()
        next_proposed = ()
        for i in tl.static_range(3 * SPECIES):
            tl.store(totals_at + i, proposed[i], progress.improved)
            one_latest, one_proposed = advance(progress, expected[i], latest[i])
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
def _coefficients(totals: tl.tuple, CONTINUOUS: tl.constexpr) -> Coefficients:
    """The M-step, from `Totals` that lie field after field. Each coefficient is a tuple over the species."""
    SPECIES: tl.constexpr = len(totals) // 3
    all_particles = totals[0]
    for k in tl.static_range(1, SPECIES):
        all_particles += totals[k]
    constant = ()
    per_hop = ()
    per_failure = ()
    for k in tl.static_range(SPECIES):
        species = Totals(totals[k], totals[SPECIES + k], totals[2 * SPECIES + k])
        odds = species.failures / species.hops
        constant += (tl.log(species.particles / all_particles),)
        if CONTINUOUS:
            per_hop += (-tl.log(odds),)
            per_failure += (-1 / odds,)
        else:
            per_hop += (-log1p(odds),)
            per_failure += (-log1p(1 / odds),)
    return Coefficients(constant, per_hop, per_failure)


@triton.jit
def _e_step(coefficients: Coefficients, bins_at: tl.tensor, bins: tl.tensor, BINS_AT_ONCE: tl.constexpr) -> tl.tuple:
    """Share the particles among the species. Gives the score of the coefficients, and the expected totals."""
    SPECIES: tl.constexpr = len(coefficients.constant)
    zero = tl.zeros([BINS_AT_ONCE * bins_at.shape[0]], tl.float64)
    score = zero
    expected = (zero,) * (3 * SPECIES)
    for first in range(0, bins, BINS_AT_ONCE):
        index = first + tl.arange(0, BINS_AT_ONCE)
        exists = index < bins
        hops = tl.load(bins_at + 3 * index, exists, 0)
        failures = tl.load(bins_at + 3 * index + 1, exists, 0)
        count = tl.load(bins_at + 3 * index + 2, exists, 0)
        log_weights = _log_weights(coefficients, hops, failures)
        largest = _largest(log_weights)
        weights, total = _relative_weights(log_weights, largest)
        score += (largest + tl.log(total)) * count
        particles_per_weight = count / total
        per_weight = Totals(particles_per_weight, particles_per_weight * hops, particles_per_weight * failures)
        expected = _add_weighted(expected, weights, per_weight)
    if BINS_AT_ONCE > 1:
        score = tl.sum(score, 0, keep_dims=True)
        expected = [tl.sum(by_thread, 0, keep_dims=True) for by_thread in expected]
    return score, expected


@triton.jit
def _log_weights(coefficients: Coefficients, hops: tl.tensor, failures: tl.tensor) -> tl.tuple:
    """Of each species, for one bin."""
    log_weights = ()
    for k in tl.static_range(len(coefficients.constant)):
        with_hops = coefficients.constant[k] + coefficients.per_hop[k] * hops
        log_weights += (with_hops + coefficients.per_failure[k] * failures,)
    return log_weights


@triton.jit
def _largest(log_weights: tl.tuple) -> tl.tensor:
    largest = log_weights[0]
    for k in tl.static_range(1, len(log_weights)):
        largest = tl.maximum(largest, log_weights[k])
    return largest


@triton.jit
def _relative_weights(log_weights: tl.tuple, largest: tl.tensor) -> tl.tuple:
    """Each weight as a share of the largest, and their sum."""
    weights = ()
    total = tl.zeros_like(largest)
    for k in tl.static_range(len(log_weights)):
        weights += (tl.exp(tl.maximum(log_weights[k] - largest, _LOWEST_LOG_WEIGHT)),)
        total += weights[k]
    return weights, total


@triton.jit
def _add_weighted(totals: tl.tuple, weights: tl.tuple, amounts: Totals) -> tl.tuple:
    """The totals, after each species has gained these amounts times its weight."""
    SPECIES: tl.constexpr = len(weights)
    added = ()
    for field in tl.static_range(3):
        for k in tl.static_range(SPECIES):
            added += (totals[field * SPECIES + k] + weights[k] * amounts[field],)
    return added
