"""EM on histograms in Triton, as `em_rules` lays down.

Each thread is one start. Where starts are too few to fill the GPU, each has a whole program instead, whose
threads share out the bins.
"""

import torch
import triton
import triton.language as tl

from ...kernels.gpu.elementary import log1p
from ...kernels.gpu.launch import launch
from . import step as em_rules

LOWEST_LOG_WEIGHT = tl.constexpr(em_rules.LOWEST_LOG_WEIGHT)
FEWEST = tl.constexpr(em_rules.FEWEST)

_STARTS_TO_FILL = 2**14
_WIDE = 256  # bins


def climb(state: torch.Tensor, table: torch.Tensor, settings: em_rules.Settings) -> tuple[torch.Tensor, torch.Tensor]:
    """As `em_cpu.climb`."""
    sets, starts, width = state.shape
    score, steps = state.new_empty(sets, starts), state.new_empty(sets, starts, dtype=torch.int64)
    fits, bins = sets * starts, table.shape[1]
    share_bins = bins > _WIDE and fits < _STARTS_TO_FILL
    threads = 256 if share_bins else 32  # one warp waits for no other to converge
    launch(
        _climb,
        fits if share_bins else triton.cdiv(fits, threads),
        *(state, table, score, steps, state.new_tensor([settings.tolerance])),
        *(fits, starts, bins, settings.iterations, settings.plain_steps),
        SPECIES=width // 3,
        THREADS=threads,
        SHARE_BINS=share_bins,
        CONTINUOUS=settings.continuous,
        num_warps=threads // 32,
    )
    return score, steps


@triton.jit(do_not_specialize=["fits", "starts", "bins", "iterations", "plain_steps"])
def _climb(
    state: tl.tensor,
    table: tl.tensor,
    score_out: tl.tensor,
    steps_out: tl.tensor,
    tolerances: tl.tensor,
    fits: tl.tensor,
    starts: tl.tensor,
    bins: tl.tensor,
    iterations: tl.tensor,
    plain_steps: tl.tensor,
    SPECIES: tl.constexpr,
    THREADS: tl.constexpr,
    SHARE_BINS: tl.constexpr,
    CONTINUOUS: tl.constexpr,
) -> None:
    tolerance = tl.load(tolerances)  # as an argument it would be float32
    FITS: tl.constexpr = 1 if SHARE_BINS else THREADS
    fit = tl.program_id(0).to(tl.int64) * FITS + tl.arange(0, FITS)
    exists = fit < fits
    fit = tl.minimum(fit, fits - 1)
    first_bin = fit // starts * bins
    trial = ()
    for i in tl.static_range(3 * SPECIES):
        trial = trial + (tl.load(state + fit * 3 * SPECIES + i),)
    stepped, running = trial, exists
    streak, steps = tl.zeros([FITS], tl.float64), tl.zeros([FITS], tl.int32)
    best = tl.full([FITS], float("-inf"), tl.float64)
    step = 0
    while (step <= iterations) & (tl.max(running.to(tl.int32)) > 0):
        score, expected = _expect(trial, table + 3 * first_bin, bins, THREADS // FITS, CONTINUOUS)
        better, gains = running & (score > best), (score - best > tolerance) | (steps == 0)
        best = tl.where(better, score, best)
        running &= gains | (streak > 0)
        steps += running.to(tl.int32)
        streak = tl.where(gains & (step >= plain_steps), streak + 1, 0)
        momentum = streak / (streak + 3)
        next_trial, next_stepped = (), ()
        for i in tl.static_range(3 * SPECIES):
            tl.store(state + fit * 3 * SPECIES + i, trial[i], better)
            latest = tl.where(better, tl.maximum(expected[i], FEWEST), stepped[i])
            next_trial = next_trial + (tl.maximum(latest + momentum * (latest - stepped[i]), latest * 0.5),)
            next_stepped = next_stepped + (latest,)
        trial, stepped = next_trial, next_stepped
        step += 1
    tl.store(score_out + fit, best, exists)
    tl.store(steps_out + fit, steps, exists)


@triton.jit
def _expect(
    state: tl.tuple, table: tl.tensor, bins: tl.tensor, BINS: tl.constexpr, CONTINUOUS: tl.constexpr
) -> tl.tuple:
    """The E-step, BINS bins at a time: the log-likelihood of this state, and the next state."""
    SPECIES: tl.constexpr = len(state) // 3
    particles = state[0]
    for k in tl.static_range(1, SPECIES):
        particles += state[k]
    # A species' log-weight is linear in the hops and the failures.
    coefficients = ()
    for k in tl.static_range(SPECIES):
        odds = state[2 * SPECIES + k] / state[SPECIES + k]
        log_mix = tl.log(state[k] / particles)
        if CONTINUOUS:
            coefficients = coefficients + (log_mix, -tl.log(odds), -1 / odds)
        else:
            coefficients = coefficients + (log_mix, -log1p(odds), -log1p(1 / odds))
    score = tl.zeros([BINS * particles.shape[0]], tl.float64)
    expected = (score,) * (3 * SPECIES)
    for first in range(0, bins, BINS):
        at = first + tl.arange(0, BINS)
        hops, failed = tl.load(table + 3 * at, at < bins, 0), tl.load(table + 3 * at + 1, at < bins, 0)
        count, logs = tl.load(table + 3 * at + 2, at < bins, 0), ()
        for k in tl.static_range(SPECIES):
            logs = logs + (coefficients[3 * k] + coefficients[3 * k + 1] * hops + coefficients[3 * k + 2] * failed,)
        top = logs[0]
        for k in tl.static_range(1, SPECIES):
            top = tl.maximum(top, logs[k])
        weights, total = (), tl.zeros_like(top)
        for k in tl.static_range(SPECIES):
            weights = weights + (tl.exp(tl.maximum(logs[k] - top, LOWEST_LOG_WEIGHT)),)
            total += weights[k]
        score += (top + tl.log(total)) * count
        share = count / total
        amounts, added = (share, share * hops, share * failed), ()
        for i in tl.static_range(3 * SPECIES):
            added = added + (expected[i] + weights[i % SPECIES] * amounts[i // SPECIES],)
        expected = added
    if BINS > 1:
        score = tl.sum(score, 0, keep_dims=True)
        expected = [tl.sum(part, 0, keep_dims=True) for part in expected]
    return score, expected
