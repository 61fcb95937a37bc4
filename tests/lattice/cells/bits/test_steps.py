"""The cell bits in Numba, against the master equation and the plain rules, in every layout of a tape."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tasep_torch as tt
from tasep_torch.lattice.cells.bits.coins import DIGITS, FIRST_DIGITS
from tasep_torch.lattice.cells.bits.cpu.teams import Teams
from tasep_torch.lattice.cells.bits.stepper import CellBits
from tasep_torch.lattice.cells.bits.tables import tables_of
from tasep_torch.lattice.cells.bits.tape import BITS, LANES, STEPS_BETWEEN_LOOKS, Tape
from tasep_torch.lattice.cells.records import REPLICAS, Legs, Records
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import follow
from tests.support.cells import SEED, blocks_of, random_cells
from tests.support.lattices import RATES, SEVEN_SITES, model_of
from tests.support.tolerances import assert_mean

CPU = torch.device("cpu")
ONLY_MEMBER = np.arange(1)
LAYOUTS = [1, 2, 4, 8, 16, 32]  # the bits of a word that a lattice takes
CHANCE_OF_A_FALSE_ALARM = 1e-8  # for each state and time
HOP = (0.9, 0.6)

# With their starts.
SMALL = {
    "two species": (Lattice(4, HOP, (0.3, 0.7), alpha=0.8), [2, 0, 1, 1, 0]),
    "exits by species": (Lattice(3, (1, 0.75, 0.3), (0.2, 0.3, 0.5), alpha=0.7, species_beta=(0.4, 1, 0.5)), [0] * 4),
    "long particles": (Lattice(7, (0.8,), alpha=0.9, site_rates=tuple(SEVEN_SITES), size=3), [0] * 8),
    "ring": (Lattice(7, HOP, (0.5, 0.5), particles=2, size=2), [1, 0, 0, 0, 0, 2, 0]),
}


def run(model, bits, blocks, cells, times, has_tallies=False):
    (stepper,) = CellBits(model, SEED, CPU).steppers(ONLY_MEMBER, np.array([bits]))
    records = Records.of(cells.clone(), len(times), keeps_cells=True)
    if has_tallies:
        stays = records.crossings.new_zeros(len(blocks.sets), model.species_count + 1, model.longest_length, REPLICAS)
        records = records._replace(stays=stays, moves=stays.new_zeros(len(cells), model.species_count))
    stops = np.arange(len(times))
    stepper.run(blocks, Legs(stepper.updates_in(np.diff(times, prepend=0), blocks), stops * 0, stops, 0), records)
    return records


def full_blocks(model, bits, lattices):
    size = LANES * BITS // bits
    return blocks_of(model, ONLY_MEMBER, [size] * (lattices // size))


@pytest.mark.parametrize("bits", [1, 4, 32])
@pytest.mark.parametrize("name", SMALL)
def test_every_state_has_the_chance_of_the_master_equation(name, bits):
    lattice, start = SMALL[name]
    model = model_of(lattice)
    lattices = 2**16
    times = [1, 4, 15]
    cells = torch.tensor(start, dtype=torch.int8).repeat(lattices, 1)
    records = run(model, bits, full_blocks(model, bits, lattices), cells, times)
    truth = follow(lattice, times, initial=start)

    place_values = (model.species_count + 1) ** np.arange(len(start))
    states = truth.cells @ place_values
    for stop, chances in enumerate(truth.probabilities):
        counts = np.bincount(records.snapshots[:, stop].numpy() @ place_values, minlength=states.max() + 1)[states]
        fewest, most = stats.binom.interval(1 - CHANCE_OF_A_FALSE_ALARM, lattices, chances.clip(0, 1))
        assert counts.sum() == lattices
        assert ((fewest <= counts) & (counts <= most)).all()
    assert_mean(records.crossings[:, -1], truth.mean_crossings[-1])


def is_blocked(sites, size, is_ring):
    """For sites [..., length]."""
    ahead = np.roll(sites, -size, -1)
    if not is_ring:
        ahead[..., -size:] = 0
    return (sites > 0) & (ahead > 0)


@given(
    length=st.integers(2, 1200),
    size=st.sampled_from([1, 2, 7, 45]),
    species=st.integers(1, 5),
    bits=st.sampled_from(LAYOUTS),
    is_ring=st.booleans(),
)
def test_certain_hops_and_their_tallies_follow_the_plain_rules(length, size, species, bits, is_ring):
    size = min(size, length - 1)
    options = {"hop": [1] * species, "particle_size": size}
    model = tt.Ring(length, 1, **options) if is_ring else tt.TASEP(length, 0, **options)
    blocks = blocks_of(model, ONLY_MEMBER, [37 if bits < BITS else 5])
    start = random_cells(model, ONLY_MEMBER, blocks, np.int8)
    steps = 9
    records = run(model, bits, blocks, start, np.arange(steps) + 1, has_tallies=True)

    sites = start.numpy()[:, :length]
    kinds = np.arange(1, species + 1)
    last_hops = np.zeros((len(sites), species), int)
    stays = np.zeros((len(sites), species + 1, length), int)
    for step in range(steps):
        blocked = is_blocked(sites, size, is_ring)
        if (step + 1) % STEPS_BETWEEN_LOOKS == 0:
            stays += np.concatenate([sites[:, None] == kinds[:, None], blocked[:, None]], 1)
        hopping = sites * ~blocked
        last_hops += hopping[:, -1:] == kinds
        cells = np.pad(sites - hopping, [(0, 0), (0, 1)]) + np.pad(hopping, [(0, 0), (1, 0)])
        if is_ring:
            cells[:, 0] += cells[:, -1]
        sites = cells[:, :length]
        assert np.array_equal(records.snapshots[:, step], cells[:, : start.shape[1]])
        assert np.array_equal(records.crossings[:, step], last_hops.sum(1))

    by_lane = np.zeros((REPLICAS, species + 1, length), int)
    np.add.at(by_lane, np.arange(len(sites)) // (BITS // bits), stays)
    assert np.array_equal(records.stays[0].permute(2, 0, 1), by_lane)
    assert np.array_equal(records.moves, last_hops)
    assert torch.equal(records.cells, records.snapshots[:, -1])


def test_a_hop_that_only_a_long_race_can_allow_has_its_chance():
    chance = 0.7 * 2.0**-FIRST_DIGITS
    model = tt.Ring(30, 1, chance)
    lattices, steps = 4096, 20_000
    cells = torch.zeros(lattices, 30, dtype=torch.int8)
    cells[:, 0] = 1
    records = run(model, 1, full_blocks(model, 1, lattices), cells, [steps])
    assert_mean(records.cells.argmax(1), steps * chance)


@given(st.lists(st.sampled_from([1, 0.5, 0.75, 0.9, 2.0**-20]), min_size=1, max_size=9), st.sampled_from(LAYOUTS))
def test_the_digits_that_a_race_reads_add_up_to_the_chances(chances, bits):
    length = len(chances) + 1
    model = tt.Ring(length, 1, site_rates=[*chances, 0.6])
    tape = Tape.of(length, 1, bits, is_ring=True)
    tables = tables_of(model, ONLY_MEMBER, tape)
    for site, chance in enumerate(chances):
        bit, word = divmod(site, tape.words)
        count = tables.digit_counts[0, word // 2]
        digits = tables.digits[0, word // 2, 0, : count + 1, word % 2] >> bit & 1
        chances_of_ending = 0.5 ** np.minimum(np.arange(1, count + 2), count)
        assert abs(digits @ chances_of_ending - chance) <= 0.5 ** (DIGITS + 1)


BATCHES = {
    "entries and exits": tt.TASEP(20, np.linspace(0.1, 1, 40), HOP, beta=np.linspace(1, 0.025, 40)),
    "hops": tt.TASEP(150, 0.8, np.random.default_rng(0).choice([1, 0.5, 0.9, 0.37], (30, 3)), particle_size=2),
    "site rates": tt.Ring(40, 9, HOP, site_rates=RATES[:280].reshape(7, 40)),
}


@pytest.mark.parametrize("lattices", [1, 33])
@pytest.mark.parametrize("name", BATCHES)
def test_blocks_that_share_a_vector_run_as_they_would_alone(name, lattices, monkeypatch):
    def evolve():
        return tt.evolve(BATCHES[name], [30, 400], lattices=lattices, seed=SEED, device="cpu")

    teams = []
    fewest = Teams.fewest
    monkeypatch.setattr(Teams, "fewest", lambda *arguments: teams.append(fewest(*arguments)) or teams[-1])
    together = evolve()
    assert np.diff(teams[0].starts).max() > 1
    monkeypatch.setattr(Teams, "fewest", lambda tape, tables, blocks, legs: Teams.one_for_each(blocks))
    alone = evolve()
    assert torch.equal(together.cells, alone.cells)
    assert torch.equal(together.crossings, alone.crossings)
