"""A reversible-jump chain over the number of species, on a histogram, in Numba. Each lane is one bin.

A species is its share w and its log-odds of failure z. A split keeps the share and the mean odds, so the likelihood
changes only at second order, and the proposal can be scaled to that. The shares u and 1 − u and the gap r = z₂ − z₁ are
drawn at several scales, which covers both twins and a few strays. A merge undoes a split.

In continuous time z is the log of the mean wait, and the same moves serve.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from ...kernels.cpu.elementary import exp64, log64
from ...kernels.cpu.jit import inline, kernel
from ...kernels.cpu.simd import arange, fma, full, gather, repeat, scalars
from ...kernels.cpu.threads import run_in_chunks
from ..histogram import Histogram

LANES = 16

_BURN_IN = 0.1

# The chance of each move. Detailed balance needs the same figures where a move is chosen and where it is weighed.
_MOVE_ODDS = 0.2
_MOVE_SHARES = 0.1
_SPLIT = 0.3
_MERGE = 1 - _MOVE_ODDS - _MOVE_SHARES - _SPLIT
_WIDE = 0.3  # the chance that a split draws its shares, or its gap, at the wider of two scales
_WIDE_GAP = 3  # times the usual scale


class _Setting(NamedTuple):
    eta_mix: float
    eta_hop: float
    continuous: bool
    particles: float
    hops: float  # their mean
    constants: np.ndarray  # how the priors' log normalisers change with a species more than each count


def count_probabilities(
    data: Histogram, mix: torch.Tensor, log_odds: torch.Tensor, priors: tuple[float, float], steps: int, seed: int
) -> torch.Tensor:
    """[sets, most species], for `binned` data, from starts [sets, most species] whose unused shares are 0."""
    rows = torch.stack([data.hops, data.failures, data.counts], 1).double().cpu()
    table = torch.nn.functional.pad(rows, (0, -rows.shape[-1] % LANES)).numpy()
    # Every data set uses the same random numbers, so that its result does not depend on its place in the batch.
    random = np.random.default_rng(seed)
    draws = np.column_stack(
        [random.random((steps, 4)), random.standard_normal((steps, 2)), -random.standard_exponential(steps)]
    )
    visits, starts = np.zeros(mix.shape), torch.stack([mix, log_odds], 1).cpu().numpy()
    seconds = steps * table.shape[-1] * 4e-9
    model = *priors, data.law.continuous, data.law.log_prior_constant(priors[1])
    run_in_chunks(lambda *span: _walk(*span, table, starts, *model, draws, visits), len(table), seconds)
    return torch.from_numpy(visits / visits.sum(1, keepdims=True)).to(mix.device)


@kernel
def _walk(
    start: int,
    stop: int,
    halt: np.ndarray,
    tables: np.ndarray,
    starts: np.ndarray,
    eta_mix: float,
    eta_hop: float,
    continuous: bool,
    log_prior_constant: float,
    draws: np.ndarray,
    visits: np.ndarray,
) -> None:
    most = starts.shape[2]
    # Rows of a state: w, z, ln w, and the log-likelihood of one hop and of one failure.
    state, moved = np.zeros((5, most + 1)), np.zeros((5, most + 1))
    bins, work = (
        repeat(full(LANES, 0, np.float64), tables[0].size // LANES),
        repeat(full(LANES, 0, np.float64), most + 1),
    )
    constants = np.full(most + 1, log_prior_constant - math.lgamma(eta_mix))
    for count in range(1, most + 1):
        constants[count] += math.lgamma((count + 1) * eta_mix) - math.lgamma(count * eta_mix)
    for data_set in range(start, stop):
        table, used = tables[data_set], 0
        for first in range(0, table.shape[1], LANES):
            if table[2, first : first + LANES].any():
                for row in range(3):
                    bins[used + row] = gather(table[row], arange(LANES, np.int64) + first)
                used += 3
        particles = table[2].sum()
        mean_hops = (table[0] * table[2]).sum() / particles
        setting = _Setting(eta_mix, eta_hop, continuous, particles, mean_hops, constants)
        count = (starts[data_set, 0] > 0).sum()
        for k in range(count):
            _put(state, k, starts[data_set, 0, k], starts[data_set, 1, k], setting)
        level = _log_posterior(state, count, bins[:used], work, setting)
        for step in range(len(draws)):
            if halt[0]:
                return
            for row in range(5):
                for k in range(count):
                    moved[row, k] = state[row, k]
            new_count, log_ratio = _propose(moved, count, most, draws[step], setting)
            chance = 0.0
            if log_ratio > -np.inf:
                new_level = _log_posterior(moved, new_count, bins[:used], work, setting)
                log_ratio += new_level - level
                chance = math.exp(min(log_ratio, 0)) if new_count != count and log_ratio > -np.inf else 0.0
            if step > _BURN_IN * len(draws):  # the chance of a jump is a better count than whether it was made
                visits[data_set, count - 1] += 1 - chance
                visits[data_set, new_count - 1] += chance
            if draws[step, 6] < log_ratio:
                state, moved, count, level = moved, state, new_count, new_level


@inline
def _put(state: np.ndarray, k: int, share: float, z: float, setting: _Setting) -> None:
    if setting.continuous:
        per_failure = -math.exp(-z)
        per_hop = -z
    else:
        per_failure = min(z, 0) - math.log1p(math.exp(-abs(z)))
        per_hop = per_failure - z
    state[0, k] = share
    state[1, k] = z
    state[2, k] = math.log(share)
    state[3, k] = per_hop
    state[4, k] = per_failure


@inline
def _log_posterior(state: np.ndarray, count: int, bins: np.ndarray, work: np.ndarray, setting: _Setting) -> float:
    """A density in the z and the log-ratios of the shares, less the Dirichlet's constant."""
    zero = total = full(LANES, 0, np.float64)
    for first in range(0, len(bins), 3):
        top, summed = zero - np.inf, zero
        for k in range(count):
            work[k] = fma(bins[first + 1], state[4, k], fma(bins[first], state[3, k], state[2, k]))
            top = max(top, work[k])
        for k in range(count):
            summed += exp64(work[k] - top)
        total = fma(top + log64(summed, summed - 1), bins[first + 2], total)
    work[0] = total
    level = scalars(work)[0].sum()
    for k in range(count):
        level += setting.eta_mix * state[2, k] + setting.eta_hop * (state[3, k] + state[4, k])
    return level


@inline
def _propose(state: np.ndarray, count: int, most: int, draw: np.ndarray, setting: _Setting) -> tuple[int, float]:
    """Change the state. Gives its number of species, and the part of the log ratio that is not `_log_posterior`."""
    kind, k = draw[0], int(draw[1] * count)
    other = (k + 1 + int(draw[2] * (count - 1))) % count
    w, z = state[0, k], state[1, k]
    if kind < _MOVE_ODDS:
        step = 4.5 * draw[3] * draw[4] * _drift(w, z, setting)
        _put(state, k, w, z + step, setting)
        return count, _hastings(draw[4], _drift(w, z, setting) / _drift(w, z + step, setting))
    if _MOVE_ODDS + _MOVE_SHARES <= kind < 1 - _MERGE:
        if count == most:
            return count, -np.inf
        t = draw[4] * _share_scales(w, setting)[int(draw[2] < _WIDE)]
        r = draw[5] * _gap_scale(w, z, t, setting) * (_WIDE_GAP if draw[3] < _WIDE else 1)
        u, v = 1 / (1 + math.exp(-t)), 1 / (1 + math.exp(t))
        low = z - math.log(u + v * math.exp(r))
        _put(state, k, w * u, low, setting)
        _put(state, count, w * v, low + r, setting)
        return count + 1, _split_ratio(count, w, z, t, r, setting)
    if count == 1:
        return count, -np.inf
    both, t = w + state[0, other], state[2, k] - state[2, other]
    if kind < _MOVE_ODDS + _MOVE_SHARES:
        before = _wander(both, t, setting)
        t += 4 * draw[3] * draw[4] * before
        _put(state, k, both / (1 + math.exp(-t)), z, setting)
        _put(state, other, both / (1 + math.exp(t)), state[1, other], setting)
        return count, _hastings(draw[4], before / _wander(both, t, setting))
    r = state[1, other] - z
    merged = z + math.log((w + state[0, other] * math.exp(r)) / both)
    _put(state, k, both, merged, setting)
    for row in range(5):
        state[row, other] = state[row, count - 1]
    return count - 1, -_split_ratio(count - 1, both, merged, t, r, setting)


@inline
def _hastings(normal: float, shrink: float) -> float:
    """For a normal step whose scale at the start is `shrink` times that at the end."""
    return math.log(shrink) + normal**2 / 2 * (1 - shrink**2)


@inline
def _drift(w: float, z: float, setting: _Setting) -> float:
    """The posterior sd of a z."""
    return _spread(z, setting) / math.sqrt(1 + w * setting.particles)


@inline
def _wander(w: float, t: float, setting: _Setting) -> float:
    """The posterior sd of the log-ratio of two shares that add up to w."""
    return min(2 * math.cosh(t / 2) / math.sqrt(1 + w * setting.particles), 1.5)


@inline
def _spread(z: float, setting: _Setting) -> float:
    """Of one particle's estimate of z."""
    variance_of_a_hop = 1.0 if setting.continuous else 1 + math.exp(-z)
    return min(math.sqrt(variance_of_a_hop / (setting.hops + 0.1)), 100)


@inline
def _share_scales(w: float, setting: _Setting) -> tuple[float, float]:
    return 1.7, 2 + 0.6 * math.log1p(w * setting.particles)


@inline
def _gap_scale(w: float, z: float, t: float, setting: _Setting) -> float:
    """The data hide a gap whose variance is about 1 / √n of a particle's."""
    return min(2 * math.cosh(t / 2) * _spread(z, setting) / math.sqrt(math.sqrt(1 + w * setting.particles)), 2.5)


@inline
def _split_ratio(count: int, w: float, z: float, t: float, r: float, setting: _Setting) -> float:
    """For a split of one of `count` species: the priors' constants, over the proposal, with merges the likelier."""
    near, far = _share_scales(w, setting)
    gap = _gap_scale(w, z, t, setting)
    proposal = _two_normals(t, near, far) * _two_normals(r, gap, _WIDE_GAP * gap) * _SPLIT / _MERGE
    return setting.constants[count] - math.log(proposal)


@inline
def _two_normals(x: float, usual: float, rare: float) -> float:
    return (
        (1 - _WIDE) * math.exp(-((x / usual) ** 2) / 2) / usual + _WIDE * math.exp(-((x / rare) ** 2) / 2) / rare
    ) / math.sqrt(2 * math.pi)
