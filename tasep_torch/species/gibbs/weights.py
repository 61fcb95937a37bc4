"""The weights by which the collapsed Gibbs sampler draws a label, in a form that float32 can evaluate.

Take a particle of L hops and f failures out of its species. Species k then has n particles, and with its
prior h = Σ hops + η hops and g = Σ failures + η failures. The particle joins it with the weight

    (n + η_mix) B(h + L, g + f) / B(h, g)

As differences of ln Γ, this cancels to nothing in a large species. So it is rewritten in two steps. First, with
t = h + g, the beta function is shifted to the arguments H = h + 1 and G = g + 1, which are at least 1:

    B(h, g) = B(H, G) t (t + 1) / (h g)

Then Stirling's series stands for each ln Γ. With T = H + G, and r for the remainder of that series,

    ln B(H, G) = H ln(H / T) + G ln(G / T) + ln √(2π T / (H G)) + r(H) + r(G) − r(T)

The first two terms are the large ones. Up to a term that all species share, their change as the particle joins is the
log-likelihood ratio of one hop probability for both (H, G) and (L, f), against one for each:

    H ln(1 + d/H) + G ln(1 − d/G) + L ln(1 − d/L) + f ln(1 + d/f),      d = (L G − f H) / (T + L + f)

Its terms are only as large as d, the particle's surplus of hops, however large the species.

Continuous time needs no other weights. Counted in fine ticks, a gamma time is a negative binomial count of failures,
and a beta prior with very many failures is a gamma prior. So the prior's failures are given for each data set.

Both kernels use the functions here, which keep to the rules of `kernels.gpu.translate`.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.cpu.elementary import log32, polynomial
from ...kernels.cpu.jit import inline
from ...kernels.cpu.simd import Vector, cast, sqrt
from ..em.totals import Totals

# z r(z) in powers of 1 / z², highest first: a minimax fit for z ≥ 1, good to 5e-8.
_STIRLING_REMAINDER = (6.6164495e-05, -0.00027573694, 0.0007036458, -0.0027653873, 0.08333282)

_SMALLEST_INVERSE = 1e-15  # whose square is a normal float32, and whose remainder is far below any weight's precision


class Particle(NamedTuple):
    """The one whose label is being drawn."""

    hops: Vector
    failures: Vector


class _Beta(NamedTuple):
    """The arguments of B(H, G) and their sum, with their inverses, since division is slow."""

    H: Vector
    G: Vector
    T: Vector
    per_H: Vector
    per_G: Vector
    per_T: Vector


@inline
def log_weight(species: Totals, particle: Particle, prior: Totals) -> Vector:
    """The logarithm of the weight with which a particle joins a species, up to a term that all species share.

    Args:
        species: Its totals without the particle, as integers.
        particle: Its hops and failures, as integers.
        prior: What the priors add to every species' totals. Its `particles` are η_mix.
    """
    n = cast(species.particles, np.float32)
    h = cast(species.hops, np.float32) + prior.hops
    g = cast(species.failures, np.float32) + prior.failures
    L = cast(particle.hops, np.float32)
    f = cast(particle.failures, np.float32)
    before = _beta(h + 1, g + 1, h + g + 2)
    after = _beta(before.H + L, before.G + f, before.T + (L + f))

    large_terms = _log_likelihood_ratio(before, after, L, f)
    root = sqrt(before.H * before.per_T * before.G * after.per_H * after.T * after.per_G)
    factor = (n + prior.particles) * (_shift(h, g, L, f) * root)
    gained = _remainder(after.per_H) + _remainder(after.per_G) + _remainder(before.per_T)
    lost = _remainder(before.per_H) + _remainder(before.per_G) + _remainder(after.per_T)
    return large_terms + log32(factor, factor - 1) + (gained - lost)


@inline
def _beta(H: Vector, G: Vector, T: Vector) -> _Beta:
    return _Beta(H, G, T, per_H=divide(1, H), per_G=divide(1, G), per_T=divide(1, T))


@inline
def _log_likelihood_ratio(before: _Beta, after: _Beta, L: Vector, f: Vector) -> Vector:
    """Each logarithm is given both its argument and that less 1, so that it keeps its digits near 0 and near 1."""
    d = (before.G * L - f * before.H) * after.per_T
    p = after.H * after.per_T  # the hop probability of the species and the particle together
    q = after.G * after.per_T
    trials = L + f
    # Where L or f is 0 so is its term, and any finite logarithm serves.
    per_L = divide(1, max(L, 1.0))
    per_f = divide(1, max(f, 1.0))
    return (
        before.H * log32(p * before.T * before.per_H, d * before.per_H)
        + before.G * log32(q * before.T * before.per_G, (0 - d) * before.per_G)
        + L * log32(p * trials * per_L, (0 - d) * per_L)
        + f * log32(q * trials * per_f, d * per_f)
    )


@inline
def _shift(h: Vector, g: Vector, L: Vector, f: Vector) -> Vector:
    """The factor that shifting both beta functions leaves, as ratios that cannot overflow."""
    t = h + g
    t_after = t + (L + f)
    of_hops = divide(h, t) * divide(t_after, h + L)
    of_failures = divide(g, t + 1) * divide(t_after + 1, g + f)
    return of_hops * of_failures


@inline
def _remainder(inverse: Vector) -> Vector:
    """r(z), which is ln Γ(z) less Stirling's formula, from 1 / z."""
    inverse = avoid_subnormal_square(inverse)
    return inverse * polynomial(inverse * inverse, _STIRLING_REMAINDER)


@inline
def divide(numerator: Vector, denominator: Vector) -> Vector:
    """For denominators far from both ends of float32, which the limits on the priors and the ticks ensure."""
    return numerator / denominator


@inline
def avoid_subnormal_square(inverse: Vector) -> Vector:
    """Subnormal numbers are slow on a CPU."""
    return max(inverse, _SMALLEST_INVERSE)


@inline
def to_uniform(word: Vector) -> Vector:
    """A float32 in (0, 1), from the top 23 bits of a random word."""
    top_bits = cast(word >> 9, np.int32)
    return (cast(top_bits, np.float32) + 0.5) * 2.0**-23


@inline
def to_uniform_label(word: Vector, species: int) -> Vector:
    """Any species with equal chances, from the top 24 bits of a random word."""
    return cast(((word >> 8) * species) >> 24, np.int32)
