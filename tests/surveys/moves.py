"""Do `measure`'s error bars hold with overtaking, backward hops and attachment?

Run `python -m tests.surveys.moves`. Small lattices are judged by the master equation. Long ones, on which a burn-in can
fail, are judged by exact formulas and by a plain stepper.
"""

from dataclasses import replace

import numpy as np

from tests.oracles import forms_with_moves as exact
from tests.oracles import master_equation, plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.surveys import random_lattices as draw
from tests.surveys.measurements import Case, by_last_passage, measured
from tests.surveys.scores import Survey


def _continuous(length, *arguments, **options):
    return Lattice(length, *arguments, **options, continuous=True)


def _length(random, longest):
    return draw.between(random, max(longest / 10, 10), max(longest, 12))


def _back(random):
    """For a hop rate of 1: symmetric, nearly so, or biased either way."""
    return float(random.choice([1, 0.97, random.uniform(0, 0.9), random.uniform(0, 0.9), random.uniform(1.1, 3)]))


def small(random, longest):
    return Case(draw.small_lattice(random, True, draw.some_moves(random)), master_equation.solve)


def _small_with_ordinary_rates(random, moves, is_ring):
    lattice = draw.small_lattice(random, True, moves, is_ring)
    lattice = draw.with_rates(random, lattice, draw.ordinary, is_ring, moves)
    return lattice if is_ring else replace(lattice, alpha=lattice.alpha or 1, beta=lattice.beta or None)


def reverse_bias(random, longest):
    """A lane's current is then exponentially small."""
    lane = _small_with_ordinary_rates(random, ["back"], is_ring=False)
    return Case(replace(lane, back=draw.nested(np.multiply(lane.hop, random.uniform(1, 2)))), master_equation.solve)


def full_ring(random, longest):
    ring = _small_with_ordinary_rates(random, ["overtake"], is_ring=True)
    particles = max(ring.length // ring.size, 2)
    species = draw.nested(random.integers(len(ring.hop), size=particles)) if random.random() < 0.6 else None
    ring = replace(ring, length=particles * ring.size, particles=particles, species=species)
    return Case(replace(ring, site_rates=None, species_site_rates=None), master_equation.solve)


def rare_slow_species(random, longest):
    share, rate = 10 ** random.uniform(-3, -1.5, 2)
    lane = _continuous(int(random.integers(3, 7)), (1, rate), (1 - share, share), alpha=random.uniform(0.2, 1))
    moves = [{"overtake": ((0, rate), (0, 0))}, {"back": (0.3, 0)}, {"detach": (0.05, rate)}, {"attach": 0.05}]
    return Case(replace(lane, **random.choice(moves)), master_equation.solve)


def slow_attachment(random, longest):
    ring = _small_with_ordinary_rates(random, draw.some_moves(random), is_ring=True)
    slow = 10 ** random.uniform(-3.5, -2)
    detach = draw.nested(slow * random.uniform(0.3, 3, len(ring.hop)))
    return Case(replace(ring, attach=slow, detach=detach), master_equation.solve)


def abc_ring(random, longest):
    """Evans and others' three species, which would each rather pass the next."""
    q = random.uniform(0.1, 1)
    species = draw.nested(random.permutation(np.repeat(range(3), random.integers(1, 4, 3))))
    overtake = (0, q, 1), (1, 0, q), (q, 1, 0)
    ring = _continuous(len(species), (1, 1, 1), particles=len(species), species=species, overtake=overtake)
    return Case(ring, master_equation.solve)


def ahr_ring(random, longest):
    """Arndt, Heinzel and Rittenberg's charges. Species 0 is the positive, species 1 a vacancy, a hole the negative."""
    q, speed = random.uniform(0.3, 2, 2)
    positives, vacancies, negatives = random.integers(1, 4, 3).tolist()
    species = draw.nested(random.permutation([0] * positives + [1] * vacancies))
    moves = {"back": (1, 0), "overtake": ((0, speed), (0, 0))}
    ring = _continuous(len(species) + negatives, (q, speed), particles=len(species), species=species, **moves)
    return Case(ring, master_equation.solve)


def dilute_drop_off(random, longest):
    """Ribosomes that seldom start, and seldom fall off."""
    size = int(random.choice([3, 10]))
    length = int(random.integers(size + 1, 3 * size + 4))
    gene = _continuous(length, alpha=10 ** random.uniform(-3, -1.5), size=size)
    rates = draw.nested(random.uniform(0.2, 1, length))
    return Case(replace(gene, site_rates=rates, detach=(10 ** random.uniform(-4, -2),)), master_equation.solve)


def moves_against_last_passage(random, longest):
    """A backward hop that is too rare to matter hands the lattice to the cell moves."""
    length = _length(random, longest / 4)
    species = int(random.integers(1, 4))
    lattice = _continuous(length, mix=draw.shares(random, species), size=int(random.choice([1, 1, 3])))
    lattice = draw.with_rates(random, lattice, draw.ordinary, is_ring=random.random() < 0.4)
    if lattice.is_ring:
        order = draw.nested(random.integers(species, size=random.integers(1, length // lattice.size)))
        lattice = replace(lattice, particles=len(order), species=order)
    else:
        lattice = replace(lattice, alpha=lattice.alpha or 1, beta=lattice.beta or None)
    truth = by_last_passage(lattice, 1e-3, draw.seed(random))
    return Case(replace(lattice, back=(1e-9,) * species), lambda _: truth, wants_pairs=False)


def asep_ring(random, longest):
    length = _length(random, longest)
    size = int(random.choice([1, 1, 3]))
    particles = max(round(length / size * random.choice([0.05, 0.5, 0.9, random.uniform(0.1, 0.9)])), 2)
    particles = min(particles, (length - 1) // size)
    return Case(_continuous(length, particles=particles, size=size, back=(_back(random),)), exact.asep_ring)


def asep_lane(random, longest):
    """In any phase, and often on the line where a shock wanders, or on that where the cells are independent."""
    back = random.uniform(0.05, 0.7)
    low, high = random.choice([0.1, 0.2, 0.3, 0.4, 0.6, 0.9], 2)
    line = random.choice(["shock", "independent", "none"], p=[0.25, 0.25, 0.5])
    high = {"shock": low, "independent": 1 - low, "none": high}[line]
    length = _length(random, longest / (4 if high == low < 0.5 else 2))
    lane = _continuous(length, alpha=low * (1 - back), beta=high * (1 - back), back=(back,))
    return Case(lane, exact.independent_cells if line == "independent" else exact.asep_lane)


def symmetric_lane(random, longest):
    """Its current is small beside its noise, so a fine precision would take long."""
    length = _length(random, longest / 4)
    alpha, beta = 10 ** random.uniform(-1.5, 0.3, 2)
    attach, detach = 10 ** random.uniform(-0.5, 1.5, 2) / length**2
    moves = random.choice([{}, {"detach": (detach,)}, {"attach": attach, "detach": (detach,)}])
    return Case(_continuous(length, alpha=alpha, beta=beta, back=(1,), **moves), exact.symmetric_lane, 0.01)


def langmuir(random, longest):
    """On a ring from any filling, or in a lane whose ends favour the same density."""
    length = _length(random, longest)
    density = float(random.choice([0.5, 0.05, random.uniform(0.1, 0.9)]))
    turnover = 10 ** random.uniform(-1, 1.5) / length
    species = int(random.integers(1, 3))
    moves = {"attach": turnover * density, "detach": (turnover * (1 - density),) * species}
    ends = {"particles": int(random.integers(length + 1))}
    if random.random() < 0.5:
        ends = {"alpha": density, "beta": 1 - density}
    lattice = _continuous(length, (1,) * species, draw.shares(random, species), **moves, **ends)
    return Case(lattice, exact.independent_cells)


def classes_on_a_ring(random, longest):
    """They start sorted, or shuffled. The later classes are often few."""
    length = _length(random, longest / 2)
    classes = int(random.integers(2, 4))
    counts = [draw.between(random, 1, length / 4) for _ in range(classes)]
    counts[0] = round(length * random.uniform(0.1, 0.4))
    species = np.repeat(range(classes), counts)
    species = random.permutation(species) if random.random() < 0.5 else species
    overtake = draw.nested(np.triu(np.ones((classes, classes)), 1))
    ring = _continuous(length, (1,) * classes, particles=len(species), species=draw.nested(species), overtake=overtake)
    return Case(ring, exact.ring_of_classes)


def impurity_on_a_ring(random, longest):
    """A slow one that is hard to pass gathers a queue."""
    length = _length(random, longest / 2)
    own_hop, passed = random.uniform(0.1, 1.3, 2)
    others = round(length * random.uniform(0.15, 0.85))
    species = tuple(random.permutation([1] + [0] * others).tolist())
    ring = _continuous(length, (1, own_hop), particles=others + 1, species=species, overtake=((0, passed), (0, 0)))
    return Case(ring, exact.ring_with_an_impurity)


def overtaking_in_a_lane(random, longest):
    alpha, beta = random.choice([0.1, 0.2, 0.3, 0.4, 0.65, 1], 2)
    length = _length(random, longest / (4 if alpha == beta < 0.5 else 2))
    overtake = (0, random.uniform(0.2, 2)), (random.choice([0, 0.3]), 0)
    lane = _continuous(length, (1, 1), draw.shares(random, 2), alpha=alpha, beta=beta, overtake=overtake)
    return Case(lane, exact.colour_blind_lane)


def _stepped(random, lattice, batch_time):
    return Case(lattice, lambda lattice: plain_stepper.run(lattice, round(batch_time), draw.seed(random)))


def drop_off(random, longest):
    """Ribosomes on a gene."""
    length = _length(random, longest / 3)
    rates = draw.nested(random.uniform(0.4, 1, length))
    gene = _continuous(length, alpha=10 ** random.uniform(-1.7, 0), site_rates=rates, size=int(random.choice([3, 10])))
    return _stepped(random, replace(gene, detach=(random.uniform(0.3, 1) / length,)), batch_time=5 * length)


def langmuir_shock(random, longest):
    """Attachment pins it inside the lane."""
    length = _length(random, longest / 3)
    alpha, beta = random.uniform(0.1, 0.3, 2)
    attach, detach = random.uniform(0.2, 0.5, 2) / length
    lane = _continuous(length, alpha=alpha, beta=beta, attach=attach, detach=(detach,))
    return _stepped(random, lane, batch_time=8 * length)


KINDS = (
    [small] * 8
    + [reverse_bias, full_ring, rare_slow_species, slow_attachment, abc_ring, ahr_ring, dilute_drop_off]
    + [asep_ring, asep_lane, symmetric_lane, langmuir, classes_on_a_ring, impurity_on_a_ring, overtaking_in_a_lane]
    + [drop_off, langmuir_shock, moves_against_last_passage]
)
SURVEY = Survey([measured(kind) for kind in KINDS], __doc__, usual_count=630, usual_longest=300)

if __name__ == "__main__":
    SURVEY.run_from_the_command_line()
