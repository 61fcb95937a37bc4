"""Random lattices that lean towards the edges, for the surveys of `evolve` and of the moves."""

from dataclasses import replace

import numpy as np

from tests.oracles.lattice_case import Lattice

MOVES = "overtake", "back", "attach", "detach"


def seed(random):
    return int(random.integers(2**63))


def between(random, low, high):
    """A whole number, even on a logarithmic scale."""
    return round(np.exp(random.uniform(np.log(low), np.log(high))))


def nested(array):
    """As tuples of plain numbers."""
    return tuple(map(nested, array)) if np.ndim(array) else np.asarray(array).item()


def probabilities(random, shape=()):
    """Ordinary, certain, with few binary digits, nearly certain, or tiny."""
    kinds = [
        random.uniform(0.1, 1, shape),
        np.ones(shape),
        random.integers(1, 8, shape) / 8,
        1 - 10 ** random.uniform(-4, -1, shape),
        10 ** random.uniform(-4, -1, shape),
    ]
    return np.choose(random.choice(len(kinds), shape, p=[0.5, 0.15, 0.15, 0.1, 0.1]), kinds)


def rates(random, shape=()):
    """Ordinary, equal, slow or fast."""
    kinds = [
        random.uniform(0.1, 1.5, shape),
        np.ones(shape),
        10 ** random.uniform(-2.5, -1, shape),
        10 ** random.uniform(0.3, 1.3, shape),
    ]
    return np.choose(random.choice(len(kinds), shape, p=[0.65, 0.15, 0.12, 0.08]), kinds)


def ordinary(random, shape=()):
    return random.uniform(0.2, 1, shape)


def shares(random, species):
    """The last may be rare."""
    mix = random.dirichlet(np.full(species, 2))
    if random.random() < 0.2:
        mix[-1] = 10 ** random.uniform(-3, -1.5)
    return nested(mix / mix.sum())


def some_moves(random):
    """Any of the 15 combinations."""
    chosen = random.integers(1, 2 ** len(MOVES))
    return [move for place, move in enumerate(MOVES) if chosen >> place & 1]


def small_shape(random, fewest_species=1):
    """A length, a size and a number of species, whose states number about a thousand at most."""
    species = int(random.integers(fewest_species, 4))
    size = int(random.choice([1, 1, 1, 2, 2, 3]))
    longest = {1: (8, 6, 5), 2: (11, 8, 7), 3: (13, 11, 9)}[size][species - 1]
    return int(random.integers(size, longest + 1)), size, species


def small_lattice(random, continuous, moves=(), is_ring=None):
    length, size, species = small_shape(random, fewest_species=2 if "overtake" in moves else 1)
    is_ring = random.random() < 0.45 if is_ring is None else is_ring
    draw = rates if continuous else probabilities
    lattice = Lattice(length, mix=shares(random, species), size=size, continuous=continuous)
    lattice = with_rates(random, lattice, draw, is_ring, moves)
    return with_particles(random, lattice) if is_ring else lattice


def with_rates(random, lattice, draw, is_ring, moves=()):
    """New rates of every kind from `draw`, for a lattice that keeps its shape and its mix."""
    species = len(lattice.mix)

    def some_zeros(shape):
        return nested(draw(random, shape) * (random.random(shape) < 0.8))

    def sometimes(chance, shape):
        return nested(draw(random, shape)) if random.random() < chance else None

    new = {
        "hop": nested(draw(random, species)),
        "site_rates": sometimes(0.25, lattice.length),
        "species_site_rates": sometimes(0.15, (species, lattice.length)),
        "overtake": some_zeros((species, species)) if "overtake" in moves else None,
        "back": some_zeros(species) if "back" in moves else None,
        "attach": nested(draw(random) * 0.3) if "attach" in moves else None,
        "detach": nested(0.3 * np.array(some_zeros(species))) if "detach" in moves else None,
    }
    if "back" in moves and random.random() < 0.2:
        new["back"] = new["hop"]
    if not is_ring:
        new["alpha"] = nested(draw(random) * (random.random() < 0.95))
        new["beta"] = some_zeros(()) if random.random() < 0.4 else None
        new["species_beta"] = sometimes(0.4, species) if new["beta"] is None else None
    return replace(lattice, **new)


def with_particles(random, ring):
    """Often as many as fit, and often of given species."""
    room = ring.length // ring.size
    particles = room if random.random() < 0.15 else int(random.integers(1, max(room, 2)))
    species = nested(random.integers(len(ring.hop), size=particles)) if random.random() < 0.6 else None
    if species is not None and ring.attach is None:  # such a model takes no mix, and so has an equal one
        ring = replace(ring, mix=(1 / len(ring.hop),) * len(ring.hop))
    return replace(ring, particles=particles, species=species)


def random_row(random, lattice):
    """Of cells, at any density, with 0 for an empty one and else the species + 1."""
    row = np.zeros(lattice.length, int)
    density = random.choice([0.2, 0.5, 0.8, 1], p=[0.2, 0.4, 0.3, 0.1])
    site = 0
    while site < lattice.length - (lattice.size - 1) * lattice.is_ring:
        if random.random() < density:
            row[site] = random.integers(len(lattice.hop)) + 1
        site += lattice.size if row[site] else 1
    return np.roll(row, random.integers(lattice.length)) if lattice.is_ring else row
