"""A model in the form that the kernels read, and the constants that make their results equal.

The kernels do not step cells through time. With T[n, j] the step at which particle n reaches cell j, and
G(p) a geometric wait of at least one step,

    T[n, 0] = T[n-1, 1] + G(alpha)
    T[n, j] = max(T[n, j-1], T[n-1, j+1]) + G(hop of n)

A particle's hops are cut into blocks. Each (lattice, particle, block) has a random stream of its own, so
blocks can be drawn in any order, on any device. A stream's first two words choose the species and the
entry wait, in block 0, and are skipped in other blocks. Each later word makes one hop's wait:

    G(p) = floor(1 + scale * log2(u)),    scale = 1 / log2(1 - p),    u = (word // 2 + 1/2) / 2^31
"""

import math
from typing import NamedTuple

import numpy as np

from .models import TASEP

BLOCK = 32

# log2(1 + f) / f on [-1/2, 0], highest power first: a minimax fit with a relative error of 1.7e-7.
# Hardware logarithms differ between devices, and fused multiply-adds do not. In float32 it is exactly 2 at
# -1/2, so that log2(1) is 0 and no wait falls below 1.
LOG2_SERIES = (-1.7569338, -1.6377335, -1.1824509, 0.039379396, -0.3952444, 0.4785907, -0.72140545, 1.4426948)

_LOWEST_LOG2 = -32.01  # of u, with room for rounding


class Rules(NamedTuple):
    length: int
    seed: np.uint64
    entry_scale: np.float32
    hop_scales: np.ndarray  # float32, one for each species
    # The lowest word // 2 of each species, padded to a power of two for a binary search.
    thresholds: np.ndarray  # uint32


def prepare(model: TASEP, seed: int) -> Rules:
    species = len(model.hop)
    thresholds = np.full(1 << (species - 1).bit_length(), 2**31, np.uint32)
    thresholds[:species] = np.rint(np.cumsum((0, *model.mix[:-1])) * 2**31)
    hop_scales = np.array([_scale(hop) for hop in model.hop], np.float32)
    return Rules(model.length, np.uint64(seed), np.float32(_scale(model.alpha)), hop_scales, thresholds)


def latest_exit(model: TASEP, particles: int) -> float:
    """A time that no run can pass: the longest wait, at each link of the longest chain of waits."""
    longest_wait = 1 + _LOWEST_LOG2 * _scale(min(model.alpha, *model.hop))
    return (model.length + 2 * particles) * longest_wait


def _scale(probability: float) -> float:
    return 0.0 if probability == 1 else math.log(2) / math.log1p(-probability)
