"""The cell moves in Numba, against the master equation."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import tasep_torch as tt
from tasep_torch.lattice.cells.moves.attempts import ATTACH, BOND, DETACH, ENTRY, EXIT, WIDEST_TILE
from tasep_torch.lattice.cells.moves.tables import Schedule, tables_of
from tasep_torch.lattice.cells.records import CERTAIN
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import follow
from tests.support.lattices import CONTINUOUS, RATES, model_of

LATTICES = 2**14
CHANCE_OF_A_FALSE_ALARM = 1e-9  # for each count
MOST_ERRORS = 5.5  # of a mean, since there are hundreds

MOVES = {"overtake": ((0, 0.8), (0.25, 0)), "back": (0.4, 1.1), "attach": 0.3, "detach": (0.1, 0.35)}
COMBINATIONS = [names for count in range(len(MOVES) + 1) for names in itertools.combinations(MOVES, count)]
TWO_SPECIES = Lattice(4, (1.0, 0.6), (0.3, 0.7), continuous=True)
ENDS = {"lane": {"alpha": 0.9, "species_beta": (0.5, 1.3)}, "ring": {"particles": 1}}

# With their starts.
SHAPES = {
    "short": (TWO_SPECIES, [1, 2, 0, 1]),
    "site rates": (replace(TWO_SPECIES, site_rates=(1, 0.2, 2.5, 0.7)), [1, 2, 0, 1]),
    "long": (replace(TWO_SPECIES, length=5, size=2), [0, 1, 0, 2, 0]),
    "long, with site rates": (
        replace(TWO_SPECIES, length=8, size=3, site_rates=(1, 0.2, 2.5, 0.7, 0.4, 0.3, 1.5, 1)),
        [0, 0, 0, 1, 0, 0, 2, 0],
    ),
}


def assert_right_law(lattice, start, times=(0.4, 3), bond=None):
    options = {"initial": start, "bond": bond}
    states = tt.evolve(model_of(lattice), times, **options, lattices=LATTICES, seed=0, device="cpu")
    truth = follow(lattice, times, **options)
    weights = np.random.default_rng(0).integers(2**56, size=len(start))  # so that each state has a number of its own
    for stop, chances in enumerate(truth.probabilities):
        counts = dict(zip(*np.unique(states.cells[:, stop].numpy() @ weights, return_counts=True), strict=True))
        found = np.array([counts.get(state, 0) for state in truth.cells @ weights])
        fewest, most = stats.binom.interval(1 - CHANCE_OF_A_FALSE_ALARM, LATTICES, chances.clip(0, 1))
        assert found.sum() == LATTICES
        assert ((fewest <= found) & (found <= most)).all()
    error = np.sqrt(truth.crossings_variance / LATTICES)
    assert (abs(states.mean_crossings.numpy() - truth.mean_crossings) <= MOST_ERRORS * error + 1e-12).all()


@pytest.mark.parametrize("ends", ENDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_combination_of_moves(shape, ends):
    lattice, start = SHAPES[shape]
    for number, names in enumerate(COMBINATIONS):
        moves = {name: MOVES[name] for name in names}
        assert_right_law(replace(lattice, **ENDS[ends], **moves), start, bond=number % lattice.length)


@pytest.mark.parametrize("ends", ENDS)
@pytest.mark.parametrize(("length", "size"), [(1, 1), (2, 1), (3, 1), (2, 2), (3, 2), (3, 3)])
def test_the_shortest_lattices(length, size, ends):
    lattice = replace(TWO_SPECIES, length=length, size=size, **ENDS[ends], **MOVES)
    start = [2] + [0] * (length - 1)
    assert_right_law(lattice, start)
    assert_right_law(replace(lattice, back=None), start)


@pytest.mark.parametrize("ends", ENDS)
@pytest.mark.parametrize("species", [1, 3, 4])
def test_any_number_of_species(species, ends):
    rates = np.random.default_rng(species).uniform(0.1, 1, (3 + species, species))
    moves = {"back": rates[1], "detach": rates[2], "overtake": rates[3:], "attach": 0.3}
    lattice = Lattice(3, rates[0], rates[1] / rates[1].sum(), continuous=True, **moves)
    assert_right_law(replace(lattice, **ENDS[ends] | {"species_beta": None}), [1, species, 0])


@pytest.mark.parametrize("ends", ENDS)
def test_particles_that_are_longer_than_a_tile(ends):
    length = 2 * WIDEST_TILE + 7
    rates = {"site_rates": tuple(RATES[:length]), "attach": 0.01, "detach": (0.03,), "species_beta": None}
    lattice = Lattice(length, size=WIDEST_TILE + 2, continuous=True, **ENDS[ends] | rates)
    assert_right_law(lattice, [0] * (length - 3) + [1, 0, 0], times=(5, 40))


@pytest.mark.parametrize("size", [1, 2])
def test_very_unequal_rates(size):
    moves = {"overtake": ((0, 0.05), (30, 0)), "attach": 0.02, "detach": (10, 0.01)}
    assert_right_law(replace(TWO_SPECIES, hop=(40, 0.1), size=size, alpha=100, beta=0.2, **moves), [2, 0, 1, 0])


@pytest.mark.parametrize("size", [1, 10])
def test_the_limits_hold_rates_too_small_to_be_sampled(size):
    length = 1000
    rates = {"beta": 1e5, "attach": 1e-12, "detach": 1e-9, "site_rates": RATES[:length] ** 8}
    model = tt.TASEP(length, alpha=1e-7, particle_size=size, **rates, **CONTINUOUS)
    schedule = Schedule(model, np.arange(1))
    tables = tables_of(model, np.arange(1), schedule)
    lattice = tables.lattices
    widths = np.diff(np.concatenate([[0], *lattice[:BOND], [CERTAIN]]))
    attempts = schedule.rate[0] * widths / CERTAIN
    chances = tables.limits[0, :, 1 << tables.symbol_bits] / CERTAIN  # of a particle behind a hole
    on_a_site = 2**32 // length / 2**32
    in_a_slot = 2**32 // int(lattice.slots[0]) / 2**32
    slots_of_bonds = np.bincount(tables.slot_tiles[0]).repeat(size)[: length - 1]

    found = attempts[:BOND] * chances[:BOND] * on_a_site
    found[[ENTRY, EXIT]] *= length
    np.testing.assert_allclose(found[[ENTRY, ATTACH, EXIT, DETACH]], [1e-7, 1e-12, 1e5, 1e-9], rtol=1e-3)
    hops = attempts[BOND] * in_a_slot * slots_of_bonds * chances[BOND:]
    np.testing.assert_allclose(hops, rates["site_rates"][:-1], rtol=0, atol=1 / CERTAIN)
