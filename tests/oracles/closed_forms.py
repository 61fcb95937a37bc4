"""Exact results for lattices of any length, by the Bethe ansatz and the matrix product.

On the ring and in the open lane alike, the generating function of the current is known in the parametric form
γ = −Σ Z_n Bⁿ/n, λ = −Σ Y_n Bⁿ/n, whose first two terms give the mean and the variance.
"""

import itertools

import numpy as np
from scipy import optimize, signal, stats

from tests.oracles.lattice_case import Truth

_NEGLIGIBLE = 1e-13  # the probability of a ring's counts of species


def _cumulants(z1, y1, z2, y2):
    return y1 / z1, (y1 * z2 - y2 * z1) / z1**3


def ring(lattice):
    """Without site rates. Only the numbers of each species matter, so drawn ones are averaged over those."""
    species, particles = len(lattice.hop), lattice.particles
    if lattice.species is not None:
        counts, chances = np.bincount(lattice.species, minlength=species)[None], np.ones(1)
    else:
        others = np.array(
            [way for way in itertools.product(range(particles + 1), repeat=species - 1) if sum(way) <= particles]
        )
        counts = np.column_stack([others, particles - others.sum(1)]).astype(int)
        chances = stats.multinomial.pmf(counts, particles, lattice.mix) if species > 1 else np.ones(1)
        counts, chances = counts[chances > _NEGLIGIBLE], chances[chances > _NEGLIGIBLE]
    speed, variance = chances @ [_ring_cumulants(np.repeat(lattice.hop, row), lattice) for row in counts]
    crossings = particles / lattice.length
    density = np.outer(chances @ counts / lattice.length, np.ones(lattice.length))
    return Truth(speed * crossings, variance * crossings**2, density)


def _ring_cumulants(hop, lattice):
    """Of one particle's hops. Z_n is the coefficient of u^(n holes) in the n-th power of the gaps' weights."""
    holes = lattice.holes
    if not lattice.continuous and (hop == 1).all():
        return min(holes / len(hop), 1), 0
    # A gap weighs (1 + opening u) / (1 − ratio u).
    ratio = 1 / hop if lattice.continuous else (1 - hop) / hop
    opening = 0 if lattice.continuous else 1

    def excess_holes(u):
        return (ratio * u / (1 - ratio * u) + opening * u / (1 + u)).sum() - holes

    # At the saddle point the weights are probabilities whose sum is likely, so nothing overflows.
    u = optimize.brentq(excess_holes, 0, (1 - 1e-12) / ratio.max(), xtol=1e-300)
    weights = np.eye(1, 2 * holes + 1)[0]
    terms = []
    for power in 1, 2:
        for n, r in enumerate(ratio):
            without = signal.lfilter([(1 - r * u) / (1 + opening * u)], [1, -r * u], weights)
            weights = signal.lfilter([1, opening * u], [1], without)
            if n == len(ratio) - 1:
                terms += [weights[power * holes], u * without[power * holes - 1]]
    return _cumulants(*terms)


def lane(lattice):
    """One species of size 1, without site rates. In parallel time only the current is known."""
    p = lattice.hop[0]
    a, b = p / lattice.alpha - 1, p / lattice.beta - 1
    if not lattice.continuous:
        growth = _walks(a, b, 1 - p, lattice.length)[1]
        return Truth(p / (growth + p))
    current, variance = _lane_cumulants(a, b, lattice.length)  # its γ is twice the current's conjugate
    return Truth(p * current, 2 * p * variance, _lane_profile(a, b, lattice.length)[None])


def _walks(a, b, q, length):
    """The matrix product's vector after each number of sites, scaled, and the last ratio of normalisations."""
    vectors = np.zeros((length + 1, length + 2))
    vectors[0, 0] = 1
    for before, after in itertools.pairwise(vectors):
        after[0] = (a + b + 1 + q) * before[0] + (q - a * b) * before[1]
        after[1:-1] = before[:-2] + (1 + q) * before[1:-1] + q * before[2:]
        growth = after[0]
        after /= growth
    return vectors, growth


def _lane_profile(a, b, length):
    vectors = _walks(a, b, 1, length)[0]
    density = np.empty(length)
    for site in range(length):
        left, right = vectors[site].copy(), vectors[length - 1 - site]
        left[1:] *= 1 - a * b
        full = left @ right + b * left[0] * right[0] + (1 - a * b) * left[0] * right[1] + left[1:-1] @ right[2:]
        empty = left @ right + a * left[0] * right[0] + left[1:] @ right[:-1]
        density[site] = full / (full + empty)
    return density


def _lane_cumulants(a, b, length):
    """Contour integrals around 0, a and b, which must be equal or well apart, and well away from 1/a and 1/b."""
    turn = np.exp(2j * np.pi * (np.arange(8 * length + 1024) + 0.5) / (8 * length + 1024))
    # A pole outside the unit circle counts twice: it is missing, and its mirror image is there in its place.
    circles = [(0, 1, 1)] + [(pole, min(0.02, 1 / length), 2) for pole in {a, b} if pole > 1]
    z = np.concatenate([centre + radius * turn for centre, radius, _ in circles])
    dz = np.concatenate([times * radius * turn / len(turn) for _, radius, times in circles])
    log_f = length * np.log((1 + z) ** 2 / z) + np.log(
        (1 - z**2) ** 2 / ((1 - a * z) * (z - a) * (1 - b * z) * (z - b))
    )
    f = np.exp(log_f - log_f.real.max())
    return _cumulants(*((f**power * dz / kernel).sum().real for power in (1, 2) for kernel in (z, (1 + z) ** 2)))
