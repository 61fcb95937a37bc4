"""Exact stationary states of long lattices with backward hops, overtaking or attachment, in continuous time."""

import decimal
import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from tests.oracles import closed_forms
from tests.oracles.lattice_case import Truth

_DIGITS_PER_SITE = 3  # the matrix product's terms cancel, by a factor that is exponential in the length


def asep_ring(lattice):
    """One species of any size, and two particles or more. Every arrangement is equally likely."""
    forward = lattice.hop[0]
    backward = lattice.back[0] if lattice.back else 0
    particles = lattice.particles
    holes = lattice.holes
    arrangements = math.comb(holes + particles - 1, particles - 1)
    headways = np.zeros(lattice.length)
    for gap in range(holes + 1):
        headways[gap] = math.comb(holes - gap + particles - 2, particles - 2) / arrangements
    density = np.full(lattice.length, particles / lattice.length)
    current = (forward - backward) * (1 - headways[0]) * density[0]
    return Truth(
        current=current,
        variance=_variance_of_all_hops(forward, backward, particles, holes) / lattice.length**2,
        species_density=density[None],
        blocked=density * headways[0],
        headways=headways,
        travel_time=particles / current if current else None,
    )


def _variance_of_all_hops(forward, backward, particles, holes):
    """Derrida and Mallick's, J. Phys. A 30, 1031 (1997)."""
    sites = particles + holes
    if forward == backward:
        return 2 * forward * particles * holes / (sites - 1)
    ratio = min(forward, backward) / max(forward, backward)
    k = np.arange(1, min(particles, holes) + 1)
    binomials = np.cumprod((particles - k + 1) * (holes - k + 1) / (particles + k) / (holes + k))
    terms = k**2 * binomials * (1 + ratio**k) / (1 - ratio**k)
    return abs(forward - backward) * 2 * sites / (sites - 1) * terms.sum()


def independent_cells(lattice):
    """Species that are alike, where attachment and detachment, and a lane's two ends, all favour one density."""
    drift = lattice.hop[0] - (lattice.back[0] if lattice.back else 0)
    rho = lattice.attach / (lattice.attach + lattice.detach[0]) if lattice.attach else lattice.alpha / drift
    length = lattice.length
    current = drift * rho * (1 - rho)
    # Of the pairs of sites that are so far apart, a lane has fewer, and a ring has one more kind: a lone particle.
    gaps = np.arange(length)
    pairs = np.where(gaps < length - 1, 1, 1 / rho) if lattice.is_ring else length - 1 - gaps
    headways = pairs * (1 - rho) ** gaps
    passing = current if lattice.is_ring else (lattice.alpha + length * (lattice.attach or 0)) * (1 - rho)
    return Truth(
        current=current,
        species_density=np.outer(lattice.mix, np.full(length, rho)),
        species_current=np.multiply(lattice.mix, current),
        current_profile=np.full(length, current),
        blocked=rho**2 * (lattice.is_ring | (gaps < length - 1)),
        headways=headways / headways.sum(),
        correlation=rho * (1 - rho) * np.eye(length),
        travel_time=rho * length / passing if passing else None,
    )


def symmetric_lane(lattice):
    """One species whose `back` is its `hop`. The density then obeys a linear equation, also where particles attach."""
    length = lattice.length
    hop = lattice.hop[0]
    gains = np.full(length, lattice.attach or 0.0)
    gains[0] += lattice.alpha
    losses = np.full(length, lattice.detach[0] if lattice.detach else 0.0)
    losses[-1] += lattice.beta
    neighbours = np.r_[1, np.full(length - 2, 2), 1]
    density = linalg.solveh_banded([np.full(length, -hop), hop * neighbours + gains + losses], gains)
    profile = np.append(-hop * np.diff(density), lattice.beta * density[-1])
    return Truth(
        current=profile.mean(),
        species_density=density[None],
        current_profile=profile,
        travel_time=density.sum() / (gains @ (1 - density)),
    )


def asep_lane(lattice):
    """One species with `back` below `hop`, in any phase, by the matrix product of Sasamoto, J. Phys. A 32, 7109."""
    length = lattice.length
    with decimal.localcontext(prec=30 + _DIGITS_PER_SITE * length):
        hop, back, alpha, beta = map(decimal.Decimal, (lattice.hop[0], lattice.back[0], lattice.alpha, lattice.beta))
        powers = np.cumprod([1] + [back / hop] * (length + 1))
        a = (hop - back) / alpha - 1
        b = (hop - back) / beta - 1
        links = (1 - powers[1:]) * (1 - a * b * powers[:-1])

        def particle(vector):
            return (1 + b * powers) * vector + np.append(links * vector[1:], 0)

        def any_site(vector):
            return particle(vector) + (1 + a * powers) * vector + np.append(0, vector[:-1])

        vectors = [np.array([1] + [0] * (length + 1), object)]
        for _ in range(length):
            vectors.append(any_site(vectors[-1]))
        # With this metric the matrix of a site is symmetric, so the same vectors serve on the left.
        metric = np.cumprod(np.append(1, links)) / vectors[-1][0]
        density = [(vectors[site] * metric) @ particle(vectors[length - 1 - site]) for site in range(length)]
        pairs = [
            (vectors[site] * metric) @ particle(particle(vectors[length - 2 - site])) for site in range(length - 1)
        ]
        current = float((hop - back) * vectors[-2][0] / vectors[-1][0])
    density = np.array(density, float)
    blocked = np.array([*pairs, 0], float)
    return Truth(current, species_density=density[None], blocked=blocked, travel_time=density.sum() / current)


def colour_blind_lane(lattice):
    """Species that differ only in whom they overtake, which the occupied cells do not notice."""
    plain = closed_forms.open_lattice(replace(lattice, hop=lattice.hop[:1], mix=(1,), overtake=None))
    return plain._replace(
        species_density=None,
        total_density=plain.density,
        species_current=np.multiply(lattice.mix, plain.current),
        travel_time=plain.density.sum() / plain.current,
    )


def ring_of_classes(lattice):
    """Each species passes all later ones at the rate of a hop, so the first few together see the rest as holes."""
    length = lattice.length
    counts = np.bincount(lattice.species, minlength=len(lattice.hop))
    together = np.cumsum(np.append(0, counts))
    currents = np.diff(lattice.hop[0] * together * (length - together) / length / (length - 1))
    return asep_ring(lattice)._replace(
        species_density=np.outer(counts / length, np.ones(length)), species_current=currents
    )


def ring_with_an_impurity(lattice):
    """The one particle of species 1 has its own hop rate, and is passed at any rate. Mallick, J. Phys. A 29, 5375."""
    hop, own_hop = lattice.hop
    passed = lattice.overtake[0][1]
    others = lattice.particles - 1
    # In the impurity's frame the others are in an open lane, whose words are summed for each number of particles.
    words = np.zeros((lattice.length, others + 1), np.longdouble)  # [power of E, particles]
    words[0, 0] = 1
    for _ in range(lattice.length - 2):
        words = _one_more_site(words, hop / passed)
    left_vector = np.longdouble(hop / own_hop) ** np.arange(lattice.length)
    shorter = left_vector @ words / (left_vector @ _one_more_site(words, hop / passed))[others]
    speed = hop * (shorter[others] - shorter[others - 1])
    overtakes = hop * shorter[others - 1]
    currents = np.array([others * speed / lattice.length + overtakes, speed / lattice.length], float)
    density = np.outer([others, 1], np.ones(lattice.length)) / lattice.length
    return Truth(currents.sum(), species_density=density, species_current=currents)


def _one_more_site(words, mean_exit_time):
    """By D Eᵏ = Eᵏ + … + E + D, in which every term is positive."""
    longer = np.zeros_like(words)
    longer[1:] = words[:-1]
    from_higher_powers = np.cumsum(words[::-1], 0)[::-1]
    from_higher_powers[0] *= mean_exit_time
    longer[:, 1:] += from_higher_powers[:, :-1]
    return longer
