"""EM on histograms in Numba, as `em_rules` lays down. Each lane is one start."""

import numpy as np
import torch

from ...kernels.cpu.elementary import exp64, log64
from ...kernels.cpu.jit import inline, kernel
from ...kernels.cpu.simd import Vector, any_lane, fma, full, repeat, scalars, where
from ...kernels.cpu.threads import run_in_chunks
from .step import FEWEST, Settings

LANES = 8


def climb(state: torch.Tensor, table: torch.Tensor, settings: Settings) -> tuple[torch.Tensor, torch.Tensor]:
    """Move `state`, [sets, starts, 3 species], to its best in place, for a table [sets, bins, (hops, failures, count)].

    Gives the log-likelihood less its binomials, and the steps taken, which pass the limit if it was unfinished.
    """
    sets, starts, width = state.shape
    score, steps = state.new_empty(sets, starts), state.new_empty(sets, starts, dtype=torch.int64)
    arrays = [tensor.numpy() for tensor in (state, table, score, steps)]
    seconds = table.shape[1] * width**2 * 1.5e-8
    run_in_chunks(lambda *span: _climb(*span, settings, *arrays), sets * -(-starts // LANES), seconds)
    return score, steps


@kernel
def _climb(
    start: int,
    stop: int,
    halt: np.ndarray,
    settings: Settings,
    state: np.ndarray,
    table: np.ndarray,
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
    coefficients, weights, outcome = repeat(zero, width), repeat(zero, width // 3), repeat(zero, 2)
    for task in range(start, stop):
        data_set, group = divmod(task, -(-starts // LANES))
        first = group * LANES
        for lane in range(LANES):
            for i in range(width):
                scalars(trial)[i, lane] = scalars(stepped)[i, lane] = state[data_set, min(first + lane, starts - 1), i]
        best, streak, momentum, steps = zero - np.inf, zero, zero, zero
        running = zero == 0
        for step in range(settings.iterations + 1):
            if halt[0]:
                return
            score = _expect(trial, table[data_set], settings.continuous, coefficients, weights, expected)
            better, gains = running & (score > best), (score - best > settings.tolerance) | (zero == step)
            best = where(better, score, best)
            running &= gains | (momentum > 0)
            steps = where(running, steps + 1, steps)
            streak = where(gains & (zero + step >= settings.plain_steps), streak + 1, 0)
            momentum = streak / (streak + 3)
            for i in range(width):
                fitted[i] = where(better, trial[i], fitted[i])
                latest = where(better, max(expected[i], FEWEST), stepped[i])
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
    table: np.ndarray,
    continuous: bool,
    coefficients: np.ndarray,
    weights: np.ndarray,
    expected: np.ndarray,
) -> Vector:
    """The E-step. Fills `expected` with the next state, and gives the log-likelihood of this one."""
    species = len(weights)
    score = particles = zero = full(LANES, 0, np.float64)
    for k in range(species):
        particles += state[k]
    # A species' log-weight is linear in the hops and the failures.
    for k in range(species):
        mix, odds = state[k] / particles, state[2 * species + k] / state[species + k]
        coefficients[k] = log64(mix, mix - 1)
        if continuous:
            coefficients[species + k] = 0 - log64(odds, odds - 1)
            coefficients[2 * species + k] = 0 - 1 / odds
        else:
            coefficients[species + k] = 0 - log64(1 + odds, odds)
            coefficients[2 * species + k] = 0 - log64(1 + 1 / odds, 1 / odds)
    for i in range(len(expected)):
        expected[i] = zero
    for i in range(len(table)):
        hops, failures, count = table[i, 0], table[i, 1], table[i, 2]
        if count == 0:
            continue
        top, total = zero - np.inf, zero
        for k in range(species):
            weights[k] = fma(
                coefficients[2 * species + k], failures, fma(coefficients[species + k], hops, coefficients[k])
            )
            top = max(top, weights[k])
        for k in range(species):
            weights[k] = exp64(weights[k] - top)
            total += weights[k]
        score += (top + log64(total, total - 1)) * count
        share = count / total
        for k in range(species):
            members = weights[k] * share
            expected[k] += members
            expected[species + k] = fma(members, hops, expected[species + k])
            expected[2 * species + k] = fma(members, failures, expected[2 * species + k])
    return score
