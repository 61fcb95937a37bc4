"""Do `measure`'s error bars hold, on random lattices that lean towards the edges?

Run `python -m tests.surveys.lattices`. Each kind draws a lattice, and names an oracle that can solve it.
"""

from dataclasses import replace

import numpy as np

from tests.oracles import closed_forms, master_equation, plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.surveys.measurements import Case, by_last_passage, measured
from tests.surveys.random_lattices import between, nested, ordinary, seed, small_lattice, small_shape, with_rates
from tests.surveys.scores import Survey

_FINE = 1e-4  # a precision


def _random_lattice(random, length, most_species, largest=4):
    """A lattice with hops, shares, a size and an update."""
    continuous = random.random() < 0.4
    species = random.integers(1, most_species + 1)
    hop = random.uniform(0.1, 1, species)
    if continuous:
        hop *= 10 ** random.uniform(-2, 2)
    elif random.random() < 0.4:
        is_certain = species > 1 and random.random() >= 0.5
        hop[0] = 1 if is_certain else 1 - 10 ** random.uniform(-4, -1)
    mix = random.dirichlet(np.full(species, 2))
    if species > 1 and random.random() < 0.4:
        mix[-1] = 10 ** random.uniform(-3, -1.5)
    size = int(random.integers(2, largest + 1)) if random.random() < 0.25 else 1
    return Lattice(length, tuple(hop), tuple(mix / mix.sum()), size=min(size, length - 1), continuous=continuous)


def _filled(random, lattice, most=np.inf):
    """Half filled, sparse, nearly full, or anything."""
    length = lattice.length
    size = lattice.size
    room = (length - 1) // size
    half = length // (size + 1) + random.integers(-1, 2)
    few = between(random, 1, max(room / 20, 1))
    particles = random.choice([half, few, room + 1 - few, random.integers(1, room + 1)], p=[0.35, 0.35, 0.1, 0.2])
    return replace(lattice, particles=int(np.clip(particles, 1, min(room, most))))


def _with_given_species(random, lattice):
    """Among which the last, which may be rare, is present."""
    species = random.choice(len(lattice.hop), lattice.particles, p=lattice.mix)
    species[random.integers(lattice.particles)] = len(lattice.hop) - 1
    return replace(lattice, species=tuple(species))


def _with_sites(random, lattice):
    """One slow bond, or a rate for each site."""
    rates = random.uniform(0.3, 1, lattice.length) if random.random() < 0.4 else np.ones(lattice.length)
    rates[random.integers(lattice.length)] = 10 ** random.uniform(-1.5, -0.1)
    return replace(lattice, site_rates=tuple(rates))


def _opened(random, lattice):
    """With an entrance, and often an exit rate."""
    highest = max(lattice.hop) if lattice.continuous else 1
    alpha, beta = np.minimum(10 ** random.uniform(-1.5, 0.2, 2), 1) * highest
    return replace(lattice, alpha=alpha, beta=beta if random.random() < 0.7 else None)


def homogeneous_ring(random, longest):
    lattice = _filled(random, _random_lattice(random, between(random, longest / 100, longest) + 3, 3, largest=10))
    return Case(_with_given_species(random, lattice), closed_forms.ring)


def drawn_ring(random, longest):
    lattice = _random_lattice(random, between(random, 5, longest / 2), 3)
    return Case(_filled(random, lattice, most=12 if len(lattice.hop) == 3 else 150), closed_forms.ring)


def small_ring_with_sites(random, longest):
    lattice = _filled(random, _with_sites(random, _random_lattice(random, int(random.integers(4, 12)), 2)))
    drawn = lattice.particles <= 4 and random.random() < 0.5
    return Case(lattice if drawn else _with_given_species(random, lattice), master_equation.solve)


def sparse_ring_with_sites(random, longest):
    particles = int(random.integers(1, 3))
    length = between(random, 40, 100) if particles == 2 else between(random, 40, longest)
    lattice = replace(_with_sites(random, _random_lattice(random, length, 2)), particles=particles)
    return Case(_with_given_species(random, lattice), master_equation.solve)


def queue_on_a_ring(random, longest):
    """Behind a slow bond, which also keeps the correlations short enough for the stepper."""
    continuous = random.random() < 0.3
    length = between(random, longest / 100, longest / (25 if continuous else 5)) + 10
    size = int(random.choice([1, 1, 3]))
    rates = np.ones(length)
    rates[random.integers(length)] = random.uniform(0.1, 0.3)
    is_half_filled = random.random() < 0.6
    particles = length // (size + 1) if is_half_filled else round(length / (size + 1) * random.uniform(0.8, 1.1))
    hop = random.uniform(0.8, 1)
    lattice = Lattice(length, (hop,), particles=particles, site_rates=tuple(rates), size=size, continuous=continuous)
    return Case(lattice, lambda lattice: plain_stepper.run(lattice, 8 * length, random.integers(2**32)))


def small_open_lattice(random, longest):
    lattice = _opened(random, _random_lattice(random, int(random.integers(2, 7)), 2))
    return Case(_with_sites(random, lattice) if random.random() < 0.5 else lattice, master_equation.solve)


def plain_open_lattice(random, longest):
    """In any phase, and often on the line where a shock wanders, which takes the square of the length."""
    alpha, beta = random.choice([0.05, 0.1, 0.2, 0.3, 0.4, 0.65, 0.85, 1], 2)
    beta = alpha if random.random() < 0.25 else beta
    length = between(random, 8, longest / 20 if alpha == beta else longest / 2)
    continuous = random.random() < 0.75
    hop = 1.0 if continuous else random.choice([0.5, 0.9, 0.999])
    return Case(Lattice(length, (hop,), alpha=alpha, beta=beta, continuous=continuous), closed_forms.open_lattice)


def crowded_open_lattice(random, longest):
    """Several species, long particles and site rates together."""
    length = between(random, 10, max(longest / 100, 10))
    mix = random.dirichlet([2, 2])
    sites = tuple(random.uniform(0.5, 1, length))
    lattice = Lattice(length, (1, random.uniform(0.4, 0.9)), tuple(mix), random.uniform(0.1, 1), site_rates=sites)
    lattice = replace(lattice, size=int(random.choice([1, 3, 10])), continuous=random.random() < 0.5)
    return Case(lattice, lambda lattice: plain_stepper.run(lattice, 200 * length, random.integers(2**32)))


def long_parallel_lane(random, longest):
    """With one slow end, so that it forgets its start soon enough for the stepper."""
    length = between(random, 10, max(longest / 25, 10))
    species = int(random.integers(1, 4))
    hop = nested(random.choice([1, 0.75, random.uniform(0.7, 1)], species))
    lattice = Lattice(length, hop, nested(random.dirichlet([2] * species)), size=int(random.choice([1, 1, 1, 3])))
    is_dense = random.random() < 0.5
    slow_end = random.uniform(0.1, 0.3) / lattice.size
    lattice = replace(lattice, alpha=0.9 if is_dense else slow_end, beta=slow_end if is_dense else None)
    if random.random() < 0.3:
        lattice = replace(lattice, site_rates=nested(random.uniform(0.8, 1, length)))
    return Case(lattice, lambda lattice: plain_stepper.run(lattice, 50 * length, random.integers(2**32)), 3 * _FINE)


def fine_parallel_lane(random, longest):
    """To a precision for which `measure` steps bits. It is small, or has one species and is in any phase."""
    if random.random() < 0.5:
        return Case(small_lattice(random, continuous=False, is_ring=False), master_equation.solve, _FINE)
    alpha, beta = random.choice([0.05, 0.2, 0.3, 0.5, 0.65, 1], 2)
    length = between(random, 8, longest / 50 if alpha == beta else longest / 10)
    lattice = Lattice(length, (random.choice([0.5, 0.75, 0.9, 0.999]),), alpha=alpha, beta=beta)
    return Case(lattice, closed_forms.open_lattice, _FINE)


def _bits_lane(random, length, size, species):
    """As near to the edges as the cell bits go: a slow species of 1%, and hops that are certain or nearly so."""
    hop = random.choice([1, 0.95, 0.5, *random.uniform(0.3, 0.95, 3)], species)
    hop[-1] = min(hop[-1], 0.95)
    mix = random.dirichlet(np.full(species, 4))
    if species > 1 and random.random() < 0.4:
        mix *= 0.989 / mix[:-1].sum()
        mix[-1] = 0.011
        hop[-1] = 10 ** random.uniform(-1.7, -0.5)
    alpha, beta = random.choice([0.03, 0.1, 0.3, 0.5, 0.8, 0.999, 1], 2, replace=False)
    lane = Lattice(length, nested(hop), nested(mix), alpha, beta if random.random() < 0.7 else None, size=size)
    return replace(lane, site_rates=nested(random.uniform(0.4, 0.95, length))) if random.random() < 0.3 else lane


def small_lane_by_bits(random, longest):
    length, size, species = small_shape(random)
    lane = _bits_lane(random, max(length, 2), size, species)
    return Case(lane, master_equation.solve, _FINE * 10 ** random.uniform(-0.2, 0.8))


def bits_against_last_passage(random, longest):
    length = between(random, 10, max(longest / 10, 10))
    lane = _bits_lane(random, length, int(random.choice([1, 1, 1, 2, 3, 10])), int(random.integers(1, 5)))
    precision = _FINE * 10 ** random.uniform(0.4, 0.8)
    return Case(lane, lambda lane: by_last_passage(lane, precision, seed(random)), precision, wants_pairs=False)


def long_lane_by_bits(random, longest):
    """To so rough a precision that burn-in is most of the cost, and control variates are left out."""
    length = between(random, max(longest / 6, 10), max(longest / 3, 10))
    species = int(random.integers(1, 3))
    hop = nested(random.choice([0.5, 0.75, 0.875, 0.95], species))
    alpha, beta = random.choice([0.2, 0.35, 0.5, 0.8, 1], 2, replace=False)
    lane = Lattice(length, hop, nested(random.dirichlet([4] * species)), alpha, beta)
    return Case(lane, lambda lane: by_last_passage(lane, 2e-3, seed(random)), 0.01, wants_pairs=False)


def pairs_in_parallel_time(random, longest):
    lattice = small_lattice(random, continuous=False)
    if random.random() < 0.7:
        lattice = with_rates(random, lattice, ordinary, lattice.is_ring)
    return Case(lattice, master_equation.solve, wants_pairs=True)


def rates_by_species(random, longest):
    lattice = small_lattice(random, continuous=random.random() < 0.5)
    factors = nested(random.uniform(0.2, 1, (len(lattice.hop), lattice.length)))
    return Case(replace(lattice, species_site_rates=factors), master_equation.solve)


KINDS = (
    [homogeneous_ring] * 5
    + [drawn_ring, small_ring_with_sites, sparse_ring_with_sites, queue_on_a_ring]
    + [small_open_lattice, plain_open_lattice] * 3
    + [crowded_open_lattice, long_parallel_lane, fine_parallel_lane, rates_by_species, pairs_in_parallel_time]
    + [small_lane_by_bits, small_lane_by_bits, bits_against_last_passage, long_lane_by_bits, long_lane_by_bits]
)
SURVEY = Survey([measured(kind) for kind in KINDS], __doc__, usual_count=1000, usual_longest=5000)

if __name__ == "__main__":
    SURVEY.run_from_the_command_line()
