"""EM on histograms in Numba, by the iterations that `step` states. Each lane of a SIMD vector runs one start."""

from typing import NamedTuple

import numpy as np
import torch

from ...kernels.cpu.elementary import exp64, log64
from ...kernels.cpu.jit import inline, kernel
from ...kernels.cpu.simd import Vector, align_stack, any_lane, fma, full, repeat, scalars, where
from ...kernels.cpu.threads import HALT, run_in_chunks
from .back_ends import Arrays, Settings
from .step import Coefficients, Progress, advance, judge
from .totals import Totals

LANES = 8  # of float64, in 512 bits

# A rough time for a vector of starts to converge, for each bin and each species squared. It only sizes the chunks.
_SECONDS = 1.35e-7


class _Workspace(NamedTuple):
    """Arrays of vectors, which a thread makes once and uses for all its starts.

    The first four hold `Totals`, field after field.
    """

    proposed: np.ndarray  # the mixture that is being scored
    expected: np.ndarray  # what the E-step makes of it
    latest: np.ndarray  # the last of those that was kept
    best: np.ndarray  # the mixture with the highest score so far
    coefficients: Coefficients[np.ndarray]  # each [species]
    weights: np.ndarray  # [species], of one bin


def iterate(arrays: Arrays[torch.Tensor], settings: Settings, continuous: bool) -> None:
    """As `back_ends.Kernels.iterate`."""
    width, sets, starts = arrays.totals.shape
    species = width // 3
    bins = arrays.bins.shape[2]
    views: Arrays[np.ndarray] = Arrays._make(tensor.numpy() for tensor in arrays)

    def work(first_task: int, end_task: int, signals: np.ndarray) -> None:
        _run_tasks(first_task, end_task, signals, views, settings, continuous)

    run_in_chunks(work, sets * _vectors_for(starts), bins * species**2 * _SECONDS)


@inline
def _vectors_for(starts: int) -> int:
    return (starts + LANES - 1) // LANES


@kernel
def _run_tasks(
    first_task: int,
    end_task: int,
    signals: np.ndarray,
    arrays: Arrays[np.ndarray],
    settings: Settings,
    continuous: bool,
) -> None:
    """A task is one vector of starts on one data set."""
    align_stack()
    width, _, starts = arrays.totals.shape
    workspace = _new_workspace(width // 3)
    for task in range(first_task, end_task):
        data_set, vector = divmod(task, _vectors_for(starts))
        first_start = vector * LANES
        _load(arrays.totals[:, data_set, first_start:], workspace)
        progress = _converge(workspace, arrays.bins[:, data_set], settings, continuous, signals)
        if signals[HALT]:
            return
        _store(workspace, progress, arrays, data_set, first_start)


@inline
def _new_workspace(species: int) -> _Workspace:
    zero = full(LANES, 0, np.float64)
    return _Workspace(
        proposed=repeat(zero, 3 * species),
        expected=repeat(zero, 3 * species),
        latest=repeat(zero, 3 * species),
        best=repeat(zero, 3 * species),
        coefficients=Coefficients(repeat(zero, species), repeat(zero, species), repeat(zero, species)),
        weights=repeat(zero, species),
    )


@inline
def _load(totals: np.ndarray, workspace: _Workspace) -> None:
    """The first of these starts, [3 × species, starts], into the lanes. Lanes that are left over copy the last."""
    width, starts = totals.shape
    for i in range(width):
        for lane in range(LANES):
            scalars(workspace.proposed)[i, lane] = totals[i, min(lane, starts - 1)]
        workspace.latest[i] = workspace.proposed[i]


@inline
def _store(
    workspace: _Workspace, progress: Progress, arrays: Arrays[np.ndarray], data_set: int, first_start: int
) -> None:
    width, _, starts = arrays.totals.shape
    best = scalars(workspace.best)
    scores = scalars(repeat(progress.best_score, 1))
    iterations = scalars(repeat(progress.iterations, 1))
    for lane in range(min(LANES, starts - first_start)):
        start = first_start + lane
        arrays.score[data_set, start] = scores[0, lane]
        arrays.iterations[data_set, start] = iterations[0, lane]
        for i in range(width):
            arrays.totals[i, data_set, start] = best[i, lane]


@inline
def _converge(
    workspace: _Workspace, bins: np.ndarray, settings: Settings, continuous: bool, signals: np.ndarray
) -> Progress:
    """Iterate until every lane has converged, or the limit is reached."""
    zero = full(LANES, 0, np.float64)
    every_lane = zero == 0
    progress = Progress(best_score=zero - np.inf, improved=every_lane, running=every_lane, iterations=zero, streak=zero)
    # The first pass only scores the start.
    for _ in range(settings.iterations + 1):
        _set_coefficients(workspace.coefficients, _by_field(workspace.proposed), continuous)
        score = _e_step(workspace, bins)
        progress = judge(progress, score, settings)
        for i in range(len(workspace.proposed)):
            workspace.best[i] = where(progress.improved, workspace.proposed[i], workspace.best[i])
            latest, proposed = advance(progress, workspace.expected[i], workspace.latest[i])
            workspace.latest[i] = latest
            workspace.proposed[i] = proposed
        if signals[HALT] or not any_lane(progress.running):
            break
    return progress


@inline
def _by_field(totals: np.ndarray) -> Totals[np.ndarray]:
    species = len(totals) // 3
    return Totals(totals[:species], totals[species : 2 * species], totals[2 * species :])


@inline
def _set_coefficients(coefficients: Coefficients[np.ndarray], totals: Totals[np.ndarray], continuous: bool) -> None:
    """The M-step."""
    species = len(totals.particles)
    all_particles = full(LANES, 0, np.float64)
    for k in range(species):
        all_particles += totals.particles[k]
    for k in range(species):
        mix = totals.particles[k] / all_particles
        odds = totals.failures[k] / totals.hops[k]
        coefficients.constant[k] = log64(mix, mix - 1)
        if continuous:
            coefficients.per_hop[k] = 0 - log64(odds, odds - 1)
            coefficients.per_failure[k] = 0 - 1 / odds
        else:
            coefficients.per_hop[k] = 0 - log64(1 + odds, odds)
            coefficients.per_failure[k] = 0 - log64(1 + 1 / odds, 1 / odds)


@inline
def _e_step(workspace: _Workspace, bins: np.ndarray) -> Vector:
    """Share the particles among the species, to fill `workspace.expected`. Gives the score of the coefficients."""
    zero = full(LANES, 0, np.float64)
    for i in range(len(workspace.expected)):
        workspace.expected[i] = zero
    expected = _by_field(workspace.expected)
    weights = workspace.weights
    score = zero
    for index in range(bins.shape[1]):
        hops = bins[0, index]
        failures = bins[1, index]
        count = bins[2, index]
        if count == 0:
            continue
        largest, total = _weigh(workspace.coefficients, hops, failures, weights)
        score += (largest + log64(total, total - 1)) * count
        particles_per_weight = count / total
        for k in range(len(weights)):
            members = weights[k] * particles_per_weight
            expected.particles[k] += members
            expected.hops[k] = fma(members, hops, expected.hops[k])
            expected.failures[k] = fma(members, failures, expected.failures[k])
    return score


@inline
def _weigh(
    coefficients: Coefficients[np.ndarray], hops: float, failures: float, weights: np.ndarray
) -> tuple[Vector, Vector]:
    """Fill in each species' weight for one bin, as a share of the largest. Gives the log of that one, and their sum."""
    largest = full(LANES, -np.inf, np.float64)
    for k in range(len(weights)):
        with_hops = fma(coefficients.per_hop[k], hops, coefficients.constant[k])
        weights[k] = fma(coefficients.per_failure[k], failures, with_hops)
        largest = max(largest, weights[k])
    total = full(LANES, 0, np.float64)
    for k in range(len(weights)):
        weights[k] = exp64(weights[k] - largest)
        total += weights[k]
    return largest, total
