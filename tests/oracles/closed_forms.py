"""Exact results for lattices of any length, by the Bethe ansatz and the matrix product.

On the ring and on the open lattice alike, the generating function of the current is known in the parametric form
γ = −Σ Z_n Bⁿ/n, λ = −Σ Y_n Bⁿ/n, whose first two terms give the mean and the variance.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, signal, stats

from tests.oracles.lattice_case import Truth

_NEGLIGIBLE = 1e-13  # the probability of a ring's counts of species
_LARGEST_RADIUS = 0.02  # of a contour around a pole, which must hold no other


class _Term(NamedTuple):
    z: float
    y: float


def _cumulants(first, second):
    """The mean and the variance, from the series' first two terms."""
    return first.y / first.z, (first.y * second.z - second.y * first.z) / first.z**3


def ring(lattice):
    """Without site rates. Only the numbers of each species matter, so drawn ones are averaged over those."""
    counts, chances = _counts_of_species(lattice)
    speed, variance = chances @ [_ring_cumulants(np.repeat(lattice.hop, row), lattice) for row in counts]
    crossings = lattice.particles / lattice.length
    density = np.outer(chances @ counts / lattice.length, np.ones(lattice.length))
    return Truth(speed * crossings, variance * crossings**2, density)


def _counts_of_species(lattice):
    """[ways, species], and each way's probability."""
    species = len(lattice.hop)
    particles = lattice.particles
    if lattice.species is not None:
        return np.bincount(lattice.species, minlength=species)[None], np.ones(1)
    if species == 1:
        return np.array([[particles]]), np.ones(1)
    but_last = itertools.product(range(particles + 1), repeat=species - 1)
    counts = np.array([(*way, particles - sum(way)) for way in but_last if sum(way) <= particles])
    chances = stats.multinomial.pmf(counts, particles, lattice.mix)
    matters = chances > _NEGLIGIBLE
    return counts[matters], chances[matters]


def _ring_cumulants(hop, lattice):
    """Of one particle's hops. Z_n is the coefficient of u^(n holes) in the n-th power of the gaps' weights."""
    holes = lattice.holes
    if not lattice.continuous and (hop == 1).all():
        return min(holes / len(hop), 1), 0
    # A gap weighs (1 + opening u) / (1 − ratio u).
    ratios = 1 / hop if lattice.continuous else (1 - hop) / hop
    opening = 0 if lattice.continuous else 1

    def excess_holes(u):
        return (ratios * u / (1 - ratios * u) + opening * u / (1 + u)).sum() - holes

    # At the saddle point the weights are probabilities whose sum is likely, so nothing overflows.
    u = optimize.brentq(excess_holes, 0, (1 - 1e-12) / ratios.max(), xtol=1e-300)
    series = np.eye(1, 2 * holes + 1)[0]
    terms = []
    for power in 1, 2:
        for ratio in ratios:
            without_opening = signal.lfilter([(1 - ratio * u) / (1 + opening * u)], [1, -ratio * u], series)
            series = signal.lfilter([1, opening * u], [1], without_opening)
        terms.append(_Term(z=series[power * holes], y=u * without_opening[power * holes - 1]))
    return _cumulants(*terms)


def open_lattice(lattice):
    """An open lattice with one species of size 1, and no site rates. In parallel time only the current is known."""
    p = lattice.hop[0]
    a = p / lattice.alpha - 1
    b = p / lattice.beta - 1
    if not lattice.continuous:
        _, growth = _matrix_product(a, b, 1 - p, lattice.length)
        return Truth(p / (growth + p))
    current, variance = _open_cumulants(a, b, lattice.length)  # its γ is twice the current's conjugate
    return Truth(p * current, 2 * p * variance, _open_profile(a, b, lattice.length)[None])


def _matrix_product(a, b, q, length):
    """The matrix product's vector after each number of sites, scaled, and the last ratio of normalisations."""
    vectors = np.zeros((length + 1, length + 2))
    vectors[0, 0] = 1
    for before, after in itertools.pairwise(vectors):
        after[0] = (a + b + 1 + q) * before[0] + (q - a * b) * before[1]
        after[1:-1] = before[:-2] + (1 + q) * before[1:-1] + q * before[2:]
        growth = after[0]
        after /= growth
    return vectors, growth


def _open_profile(a, b, length):
    vectors, _ = _matrix_product(a, b, 1, length)
    density = np.empty(length)
    for site in range(length):
        left = vectors[site].copy()
        left[1:] *= 1 - a * b
        right = vectors[length - 1 - site]
        full = left @ right + b * left[0] * right[0] + (1 - a * b) * left[0] * right[1] + left[1:-1] @ right[2:]
        empty = left @ right + a * left[0] * right[0] + left[1:] @ right[:-1]
        density[site] = full / (full + empty)
    return density


def _open_cumulants(a, b, length):
    """Contour integrals around 0, a and b, which must be equal or well apart, and well away from 1/a and 1/b."""
    z, dz = _contour({a, b}, length)
    boundaries = (1 - z**2) ** 2 / ((1 - a * z) * (z - a) * (1 - b * z) * (z - b))
    log_f = length * np.log((1 + z) ** 2 / z) + np.log(boundaries)
    f = np.exp(log_f - log_f.real.max())

    def term(power):
        return _Term(z=(f**power * dz / z).sum().real, y=(f**power * dz / (1 + z) ** 2).sum().real)

    return _cumulants(term(1), term(2))


def _contour(poles, length):
    """Points and their weights, for the trapezoidal rule on the unit circle and around the poles outside it."""
    count = 8 * length + 1024
    circle = np.exp(2j * np.pi * (np.arange(count) + 0.5) / count)
    points = [circle]
    weights = [circle / count]
    radius = min(_LARGEST_RADIUS, 1 / length)
    for pole in poles:
        if pole > 1:  # it counts twice: it is missing, and its mirror image is there in its place
            points.append(pole + radius * circle)
            weights.append(2 * radius * circle / count)
    return np.concatenate(points), np.concatenate(weights)
