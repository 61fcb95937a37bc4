"""The states at time 0."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import tasep_torch as tt

LATTICES = 4000
CHANCE_OF_A_FALSE_ALARM = 1e-7  # for each cell


def start_of(model, **options):
    return tt.evolve(model, 0, seed=0, device="cpu", **options).cells[..., 0, :].numpy()


def assert_chances(marked, chances):
    low, high = binom.interval(1 - CHANCE_OF_A_FALSE_ALARM, len(marked), chances)
    counts = marked.sum(0)
    assert ((low <= counts) & (counts <= high)).all()


def covers(rows, size, ring):
    """How many particles cover each cell."""
    rears = (rows > 0).astype(int) if ring else np.pad(rows > 0, ((0, 0), (0, size))).astype(int)
    return sum(np.roll(rears, shift, 1) for shift in range(size))


def test_a_model_has_its_own_start():
    assert start_of(tt.TASEP(3, 0.5)).tolist() == [[0, 0, 0, 0]]
    assert start_of(tt.TASEP(3, 0.5, update="continuous")).tolist() == [[0, 0, 0]]
    assert start_of(tt.Step(3, particle_size=2)).tolist() == [[0, 1, 0, 1, 0, 0, 0]]
    rings = tt.Ring([5, 7], [2, 3], [0.9, 0.5], species=[1, 0, 1], particle_size=2)
    assert start_of(rings).tolist() == [[[2, 0, 0, 1, 0, 0, 0], [2, 0, 0, 2, 0, 1, 0]]]


def test_a_ring_starts_as_in_simulate():
    ring = tt.Ring(17, 4, [0.9, 0.5, 0.3], species=[2, 0, 0, 1], particle_size=3)
    assert start_of(ring)[0].tolist() == tt.simulate(ring, hops=1, seed=0, device="cpu").diagram()[0].tolist()


def test_a_jam_draws_its_species_from_the_mix():
    rows = start_of(tt.Ring(6, 3, [0.9, 0.5], [0.2, 0.8]), lattices=LATTICES)
    assert_chances(rows == 1, [0.2, 0, 0, 0, 0.2, 0.2])
    assert_chances(rows == 2, [0.8, 0, 0, 0, 0.8, 0.8])


def test_a_changing_mix_starts_with_its_first_row():
    lane = tt.TASEP(4, 0.5, [0.9, 0.5], [[0, 1], [1, 0]], mix_step=5)
    assert (start_of(lane, initial_density=1, lattices=50) == 2).all()


@pytest.mark.parametrize("convert", [list, np.uint8, np.bool_, np.float32, torch.tensor])
def test_a_row_may_be_of_any_type_and_either_width(convert):
    lane = tt.TASEP(3, 0.5)
    assert start_of(lane, initial=convert([1, 0, 1])).tolist() == [[1, 0, 1]]
    assert start_of(lane, initial=convert([1, 0, 0, 1])).tolist() == [[1, 0, 0, 1]]


@given(shape=st.sampled_from([(), (3,), (2, 1), (2, 3), (1, 1, 3), (5, 1, 1), (5, 2, 3)]), seed=st.integers(0, 99))
def test_rows_broadcast_as_in_numpy(shape, seed):
    rows = np.random.default_rng(seed).integers(0, 3, (*shape, 4))
    lanes = tt.TASEP(4, [[0.1], [0.2]], [0.9, 0.5], beta=[0.3, 0.4, 0.5])
    assert np.array_equal(start_of(lanes, initial=rows, lattices=5), np.broadcast_to(rows, (5, 2, 3, 4)))


def test_a_start_replaces_the_particles_of_a_ring():
    ring = tt.Ring(8, 2, [0.9, 0.5], species=[0, 0])
    cells = tt.evolve(ring, 50, initial=[2, 2, 0, 1, 2, 0, 2, 0], lattices=9, seed=0).cells
    assert ((cells == 2).sum(-1) == 4).all()
    assert ((cells == 1).sum(-1) == 1).all()


def test_short_particles_are_drawn_independently_for_each_cell_and_member():
    lanes = tt.TASEP([3, 5], 0.5, [0.9, 0.5], [[0.5, 0.5], [0.1, 0.9]], update="continuous")
    rows = start_of(lanes, initial_density=[[0.4], [0.6]], lattices=LATTICES)
    assert_chances(rows == 2, [[0.2] * 3 + [0] * 2, [0.54] * 5])
    assert_chances((rows[:, 1, 1:] > 0) & (rows[:, 1, :-1] > 0), 0.36)
    assert_chances((rows[:, 0, :3] > 0) & (rows[:, 1, :3] > 0), 0.24)
    assert_chances((rows[::2, 1] > 0) & (rows[1::2, 1] > 0), 0.36)


@given(size=st.integers(1, 4), length=st.integers(4, 14), ring=st.booleans(), seed=st.integers(0, 99))
def test_any_profile_is_drawn_with_its_own_chances_and_no_overlap(size, length, ring, seed):
    generator = np.random.default_rng(seed)
    chances = generator.random((2, length)) * (generator.random(length) < 0.8) + 1e-12 * (seed % 2)
    coverage = sum(np.roll(chances.sum(0), shift) for shift in range(size)).max()
    room = 1 - (size - 1) / length if ring else 1
    chances *= room / max(coverage, 1e-9)
    options = {"hop": [1, 2], "particle_size": size, "update": "continuous"}
    model = tt.Ring(length, 1, **options) if ring else tt.TASEP(length, 1, **options)
    rows = start_of(model, initial_species_density=chances, lattices=LATTICES)
    assert covers(rows, size, ring).max() <= 1
    for species in 0, 1:
        assert_chances(rows == species + 1, np.minimum(chances[species], 1))


def test_long_particles_can_be_packed_nose_to_tail():
    packed = start_of(tt.TASEP(29, 0.5, particle_size=10), initial_density=np.float32(0.1), lattices=LATTICES)
    assert (packed.sum(1) == 3).all()
    assert_chances(packed, 0.1)
    profile = np.roll([1 / 3] * 9 + [0] * 2, 4)
    queue = start_of(tt.Ring(11, 1, particle_size=3), initial_density=profile, lattices=LATTICES)
    assert (queue.sum(1) == 3).all()
    assert covers(queue, 3, ring=True).max() == 1
    assert_chances(queue, profile)


def test_many_species_keep_their_numbers():
    ring = tt.Ring(300, 200, np.linspace(0.5, 1, 200), species=range(200), update="continuous")
    states = tt.evolve(ring, [0, 5], lattices=3, seed=0, device="cpu")
    assert (states.cells.sort().values[..., 100:] == torch.arange(1, 201)).all()
    assert torch.equal(states.species_density[:, 150], (states.cells == 151).double().mean(0))
