"""EM on histograms in Numba, as `em_rules` lays down. Each lane is one start."""

import numpy as np
import torch

from ..cpu.elementary import exp64, log64
from ..cpu.jit import inline, kernel
from ..cpu.threads import run_in_chunks
from ..cpu.vectors import Vector, any_lane, full, repeat, scalars, where
from .em_rules import FEWEST_FAILURES, Settings

LANES = 8


def climb(
    state: torch.Tensor, failures: torch.Tensor, counts: torch.Tensor, settings: Settings
) -> tuple[torch.Tensor, torch.Tensor]:
    """Move `state`, [sets, starts, 2 species], to its best in place.

    Gives the log-likelihood less its binomials, and the steps taken, which pass the limit if it was unfinished.
    """
    sets, starts, width = state.shape
    score, steps = state.new_empty(sets, starts), state.new_empty(sets, starts, dtype=torch.int64)
    arrays = [tensor.numpy() for tensor in (state, failures, counts, score, steps)]
    seconds = counts.shape[1] * width**2 * 3e-8
    run_in_chunks(lambda *span: _climb(*span, settings, *arrays), sets * -(-starts // LANES), seconds)
    return score, steps


@kernel
def _climb(
    start: int,
    stop: int,
    settings: Settings,
    state: np.ndarray,
    failures: np.ndarray,
    counts: np.ndarray,
    score_out: np.ndarray,
    steps_out: np.ndarray,
) -> None:
    _, starts, width = state.shape
    zero = full(LANES, 0, np.float64)
    trial, expected, stepped, fitted = (
        repeat(zero, width),
        repeat(zero, width),
        repeat(zero, width),
        repeat(zero, width),
    )
    lines, weights, outcome = repeat(zero, width), repeat(zero, width // 2), repeat(zero, 2)
    for task in range(start, stop):
        data_set, group = divmod(task, -(-starts // LANES))
        first = group * LANES
        for lane in range(LANES):
            for i in range(width):
                scalars(trial)[i, lane] = state[data_set, min(first + lane, starts - 1), i]
        best, streak, momentum, steps = zero - np.inf, zero, zero, zero
        running = zero == 0
        for step in range(settings.iterations + 1):
            score = _expect(trial, failures[data_set], counts[data_set], settings.hops, lines, weights, expected)
            better, gains = running & (score > best), (score - best > settings.tolerance) | (zero == step)
            best = where(better, score, best)
            running &= gains | (momentum > 0)
            steps = where(running, steps + 1, steps)
            streak = where(gains & (zero + step >= settings.plain_steps), streak + 1, 0)
            momentum = streak / (streak + 3)
            for i in range(width):
                fitted[i] = where(better, trial[i], fitted[i])
                latest = where(better, max(expected[i], FEWEST_FAILURES), stepped[i])
                trial[i] = max(latest + momentum * (latest - stepped[i]), latest * 0.5)
                stepped[i] = latest
            if not any_lane(running):
                break
        outcome[0], outcome[1] = best, steps
        for lane in range(min(LANES, starts - first)):
            score_out[data_set, first + lane] = scalars(outcome)[0, lane]
            steps_out[data_set, first + lane] = scalars(outcome)[1, lane]
            for i in range(width):
                state[data_set, first + lane, i] = scalars(fitted)[i, lane]


@inline
def _expect(
    state: np.ndarray,
    failures: np.ndarray,
    counts: np.ndarray,
    hops: int,
    lines: np.ndarray,
    weights: np.ndarray,
    expected: np.ndarray,
) -> Vector:
    """The E-step. Fills `expected` with the next state, and gives the log-likelihood of this one."""
    species = len(weights)
    score = particles = zero = full(LANES, 0, np.float64)
    for k in range(species):
        particles += state[k]
    # A species' log-weight is a line in the failures: intercepts first, then slopes.
    for k in range(species):
        mix, odds = state[k] / particles, state[species + k] / (state[k] * hops)
        lines[k] = log64(mix, mix - 1) - hops * log64(1 + odds, odds)
        lines[species + k] = 0 - log64(1 + 1 / odds, 1 / odds)
        expected[k] = expected[species + k] = zero
    for i in range(len(counts)):
        if counts[i] == 0:
            break
        top, total = zero - np.inf, zero
        for k in range(species):
            weights[k] = lines[k] + lines[species + k] * failures[i]
            top = max(top, weights[k])
        for k in range(species):
            weights[k] = exp64(weights[k] - top)
            total += weights[k]
        score += (top + log64(total, total - 1)) * counts[i]
        share = counts[i] / total
        for k in range(species):
            expected[k] += weights[k] * share
            expected[species + k] += weights[k] * share * failures[i]
    return score
