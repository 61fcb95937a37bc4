"""Exact draws from the stationary state of a homogeneous ring, which has a product form.

A ring's *frontier* is all that its next rows depend on: each particle's latest time, and the last particle's latest
time for each hole. Both lists lead from one earlier hop to the same latest hop, so their increments have equal sums.

By Burke's theorem, a hop of the recursion turns two independent geometric increments into two more of the same laws:
less the one step that every hop takes, a particle's increment has weights (q e^z)^k and a hole's e^(−zk), with
q = 1 − hop. A hop also keeps the difference of the sums. So these laws, given equal sums, are stationary. The tilt z
then cancels, and only sets how often a draw has equal sums.
"""

import math

import numpy as np

from ....kernels.cpu.jit import inline, kernel

_STEPS_IN_A_WAIT = 2**24  # continuous time is drawn as steps this fine, for the slowest particle
_CERTAIN = 70.0  # −ln q of a hop that never fails
_MOST_BISECTIONS = 60  # more than float64 has binary digits
_TILT_TOLERANCE = 0.1  # of the spread of a single increment. A worse tilt costs more rejections, and no accuracy.


def draw_increments(
    random: np.random.Generator, species: np.ndarray, rates: np.ndarray, holes: int, continuous: bool
) -> np.ndarray:
    """[rings, particles + holes], in ticks, for species [rings, particles] and each species' rate for one tick."""
    step = 1 / (rates[species].min() * _STEPS_IN_A_WAIT) if continuous else 1.0
    with np.errstate(divide="ignore"):
        decays = np.minimum(-np.log1p(-np.minimum(rates * step, 1)), _CERTAIN)
    # Each increment belongs to a group: that of its particle's species, or one more group for the holes.
    groups = np.hstack([species, np.full((len(species), holes), len(rates), species.dtype)])
    return _draw(random, groups, decays, continuous) * step


@kernel
def _draw(random: np.random.Generator, groups: np.ndarray, species_decays: np.ndarray, continuous: bool) -> np.ndarray:
    """Draw each group's total, and then split it. An increment's weight falls by e^(−decay) with each step."""
    increments = np.empty(groups.shape)
    for ring in range(len(groups)):
        sizes = np.zeros(len(species_decays) + 1, np.int64)
        for group in groups[ring]:
            sizes[group] += 1
        decays = _tilted_decays(species_decays, sizes)
        totals = _draw_totals(random, sizes, decays).astype(np.float64)
        # Every split of a group's total is equally likely, so the next part of it is beta, or in steps beta-binomial.
        for place, group in enumerate(groups[ring]):
            sizes[group] -= 1
            part = totals[group]
            if part and sizes[group]:
                share = -math.expm1(-random.standard_exponential() / sizes[group])
                part = part * share if continuous else random.binomial(int(part), share)
            totals[group] -= part
            increments[ring, place] = 1 + part
    return increments


@inline
def _tilted_decays(species_decays: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each group's decay, at the tilt where the two sums are equal on average. An empty group's is infinite."""
    hole_group = len(species_decays)
    decays = np.full(hole_group + 1, np.inf)
    low = 0.0
    high = _CERTAIN
    for k in range(hole_group):
        if sizes[k]:
            high = min(high, species_decays[k])
    for _ in range(_MOST_BISECTIONS):
        tilt = (low + high) / 2
        decays[hole_group] = tilt
        excess = sizes[hole_group] / math.expm1(-tilt)  # the particles' mean sum, less the holes'
        for k in range(hole_group):
            if sizes[k]:
                decays[k] = species_decays[k] - tilt
                excess -= sizes[k] / math.expm1(-decays[k])
        if abs(excess) < _TILT_TOLERANCE / math.expm1(decays.min()) + _TILT_TOLERANCE:
            break
        if excess > 0:
            high = tilt
        else:
            low = tilt
    return decays


@inline
def _draw_totals(random: np.random.Generator, sizes: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """Each group's sum of increments, less one step for each, by rejection sampling.

    It draws all the increments but one of the widest law. That one must make the sums equal, and is accepted by its
    weight.
    """
    hole_group = len(sizes) - 1
    widest = decays.argmin()
    totals = np.zeros(len(sizes), np.int64)
    while True:
        excess = 0  # the particles' sum, less the holes'
        for group in range(len(sizes)):
            drawn = sizes[group] - 1 if group == widest else sizes[group]
            if drawn:  # a sum of geometrics is a Poisson with a gamma mean
                totals[group] = random.poisson(random.standard_gamma(drawn) / math.expm1(decays[group]))
            if group == hole_group:
                excess -= sizes[group] + totals[group]
            else:
                excess += sizes[group] + totals[group]
        last = excess if widest == hole_group else -excess
        if last >= 0 and random.standard_exponential() >= last * decays[widest]:
            totals[widest] += last
            return totals
