"""The means, the step, and what a seed repeats."""

import dataclasses
import statistics
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson

import tasep_torch as tt
from tasep_torch.core.distributed import Ranks
from tasep_torch.lattice.evolving import evolve as evolving
from tasep_torch.lattice.evolving import window
from tasep_torch.lattice.evolving.chunks import chunks_of
from tasep_torch.lattice.evolving.sums import CrossingSums
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import follow
from tests.support.lattices import assert_within_errors, model_of
from tests.support.tolerances import assert_mean

OPTIONS = {"seed": 0, "device": "cpu"}
NEVER = 1e-15
LANE = tt.TASEP(12, 0.6, [0.9, 0.6])
JOBS = {
    "lanes": (LANE.replace(length=[5, 12]), {}),
    "drawn": (LANE.replace(alpha=[0.3, 0.6], update="continuous"), {"initial_density": 0.4}),
    "long": (tt.Ring(13, 2, [0.9, 0.6], particle_size=[1, 3]), {"initial_density": 0.2}),
    "step": (tt.Step(4, [0.9, 0.6], particle_size=2), {}),
}
each_update = pytest.mark.parametrize("update", ["parallel", "continuous"])


def tensors_of(states):
    values = [getattr(states, field.name) for field in dataclasses.fields(states)]
    return [value for value in values if isinstance(value, torch.Tensor)]


def assert_same_mean(first, second):
    """Of two independent samples [lattices, ...]."""
    first, second = first.double(), second.double()
    error = (first.var(0) / len(first) + second.var(0) / len(second)).sqrt()
    assert ((first.mean(0) - second.mean(0)).abs() <= 4.5 * error).all()


@given(species=st.sampled_from([1, 2, 3, 20]), lattices=st.integers(2, 400), seed=st.integers(0, 99))
def test_the_means_are_those_of_the_cells(species, lattices, seed):
    lanes = tt.TASEP(4, [0.3, 2], np.linspace(0.5, 1, species), update="continuous")
    states = tt.evolve(lanes, [1, 1, 6], initial_density=0.9, lattices=lattices, seed=seed, device="cpu")
    by_species = states.cells[..., None, :] == torch.arange(1, species + 1)[:, None]
    for name, sample in (
        ("density", states.cells > 0),
        ("species_density", by_species),
        ("mean_crossings", states.crossings),
    ):
        error = sample.double().std(0) / lattices**0.5
        torch.testing.assert_close(getattr(states, name), sample.double().mean(0), rtol=1e-14, atol=0)
        torch.testing.assert_close(getattr(states, f"{name}_error"), error.clamp(min=1 / lattices), rtol=1e-12, atol=0)
    assert torch.equal(states.cells[:, :, 0], states.cells[:, :, 1])


def test_only_what_is_certain_has_no_error():
    fixed = tt.evolve(LANE.replace(length=[5, 12]), [0, 1], lattices=10, **OPTIONS)
    assert not fixed.density_error[:, 0].any()
    assert not fixed.mean_crossings_error[:, 0].any()
    assert fixed.density_error[0, 1, 1:].tolist() == pytest.approx([0.1] * 5 + [0] * 7)
    drawn = tt.evolve(LANE.replace(length=2), 0, initial_density=[0, 1e-6, 1], lattices=10, **OPTIONS)
    assert (drawn.density_error[0] > 0).tolist() == [False, True, False]
    assert (drawn.species_density_error[0] > 0).tolist() == [[False, True, True]] * 2
    alone = tt.evolve(LANE, 5, **OPTIONS)
    assert alone.density_error.isnan().all()
    assert alone.mean_crossings_error.isnan().all()


@given(st.lists(st.integers(-(10**13), 10**13), min_size=2, max_size=9), st.sampled_from([0, 10**13]), st.booleans())
def test_huge_crossings_neither_overflow_nor_cancel(values, offset, nearly_equal):
    crossings = [offset + (value % 7 if nearly_equal else value) for value in values]
    sums = CrossingSums(
        SimpleNamespace(window=SimpleNamespace(model=LANE), times=np.ones(1), lattices=len(values)), "cpu"
    )
    for value in crossings:
        sums.add(slice(0, 1), torch.tensor([[[value]]]))
    expected = max(statistics.stdev(crossings) / len(values) ** 0.5, 1 / len(values))
    assert sums.means(Ranks()).error.item() == pytest.approx(expected, rel=1e-14)


@given(sizes=st.lists(st.integers(1, 9), min_size=1, max_size=5), lattices=st.integers(1, 30), most=st.integers(1, 70))
def test_chunks_hold_each_block_once(sizes, lattices, most):
    found = []
    for chunk in chunks_of(np.array(sizes), lattices, most):
        assert chunk.size <= max(most, *sizes)
        blocks = chunk.blocks(np.array(sizes), keys=np.arange(len(sizes)))
        found += zip(blocks.members, blocks.indices, blocks.counts, strict=True)
    expected = []
    for member, size in enumerate(sizes):
        expected += [(member, first // size, min(size, lattices - first)) for first in range(0, lattices, size)]
    assert found == expected


@pytest.mark.parametrize("name", JOBS)
def test_chunks_and_threads_change_no_bit(name, monkeypatch, set_threads):
    model, start = JOBS[name]

    def run(lattices=2500, **options):
        return tt.evolve(model, [0, 3, 10], lattices=lattices, **start, **options, **OPTIONS)

    whole = run()
    fewer = run(1100)
    assert torch.equal(fewer.cells, whole.cells[:1100])
    assert torch.equal(fewer.crossings, whole.crossings[:1100])
    monkeypatch.setattr(evolving, "_CHUNK_BYTES_PER_THREAD", 1)
    for threads in 1, 2:
        set_threads(threads)
        assert all(map(torch.equal, tensors_of(run()), tensors_of(whole)))
    means = run(keep_cells=False)
    assert means.cells is None
    assert means.crossings is None
    assert all(map(torch.equal, tensors_of(means)[1:], tensors_of(whole)[3:]))


def test_the_means_alone_take_memory_that_does_not_grow(monkeypatch, set_threads):
    monkeypatch.setattr(evolving, "_CHUNK_BYTES_PER_THREAD", 2**20)
    set_threads(1)

    def peak_bytes(lattices):
        """Python's and NumPy's, which include the starts that the engine is given and all that is kept."""
        tracemalloc.start()
        tt.evolve(LANE, [1, 2], initial_density=0.5, lattices=lattices, keep_cells=False, **OPTIONS)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peak_bytes(10**4)  # loads the kernels
    assert peak_bytes(4 * 10**5) < 1.5 * peak_bytes(10**4)


def test_many_threads_take_no_more_memory_than_there_is(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    for free, blocks in (2**50, 64), (2**33, 2), (2**30, 1):
        monkeypatch.setattr(evolving, "free_memory", lambda _, free=free: free)
        assert evolving._blocks_at_once(2**30, 0, torch.device("cpu")) == blocks


@each_update
def test_continuing_with_the_same_seed_draws_fresh_noise(update):
    ring = tt.Ring(50, 1, 0.5, update=update)
    first = tt.evolve(ring, 10, lattices=4000, **OPTIONS).cells[:, -1]
    second = tt.evolve(ring, 10, initial=first, **OPTIONS).cells[:, -1]
    hops = first.argmax(1), (second.argmax(1) - first.argmax(1)) % 50
    assert abs(np.corrcoef(*hops)[0, 1]) < 4 / 4000**0.5
    assert_same_mean(*hops)


def test_equal_starts_give_equal_states_however_they_are_written():
    row = [2, 0, 1] + [0] * 10
    cells = tt.evolve(LANE, 9, initial=row, lattices=7, **OPTIONS).cells
    assert torch.equal(tt.evolve(LANE, 9, initial=[row] * 7, **OPTIONS).cells, cells)
    assert torch.equal(tt.evolve(LANE, 9, initial=row[:-1], lattices=7, **OPTIONS).cells, cells[..., :-1])
    assert not torch.equal(tt.evolve(LANE, 9, initial=row, lattices=7, seed=1, device="cpu").cells, cells)


def test_equal_members_are_independent():
    cells = tt.evolve(LANE.replace(alpha=[0.6, 0.6]), 20, lattices=(5, 2), **OPTIONS).cells
    assert not torch.equal(cells[:, 0], cells[:, 1])


@each_update
def test_crossings_are_the_particles_that_left_the_cells_up_to_the_bond(update):
    lanes = tt.TASEP([6, 9], 0, 0.6, update=update)
    row = [1, 1, 0, 1, 1, 0, 0, 0, 0]
    for bond, ends in (None, [5, 8]), (3, [3, 3]), ([0, 7], [0, 7]):
        states = tt.evolve(lanes, [4, 12], initial=row, bond=bond, lattices=50, **OPTIONS)
        for member, end in enumerate(ends):
            still_there = states.cells[:, member, :, : end + 1].sum(-1)
            assert torch.equal(states.crossings[:, member], sum(row[: end + 1]) - still_there)
        assert not states.cells[:, 0, :, 6:].any()


def test_every_step_makes_a_diagram_whose_trials_can_be_counted():
    lane = tt.TASEP(30, 0.4, 0.6)
    hops, trials = tt.count_hops(tt.evolve(lane, range(3000), **OPTIONS).cells[0])
    assert len(trials) > 300
    assert_mean(trials - hops / 0.6, 0)
    lone = tt.evolve(lane.replace(alpha=0), range(200), initial=[1] + [0] * 30, **OPTIONS)
    assert tt.count_trials(lone.cells[0]).tolist() == [int((lone.crossings == 0).sum())]


@each_update
@pytest.mark.parametrize("size", [1, 2])
def test_a_step_agrees_with_simulate(update, size):
    step = tt.Step(6, [0.9, 0.5], [0.3, 0.7], site_rates=[0.4, 1, 0.7, 1, 1, 1], particle_size=size, update=update)
    times = torch.tensor([6, 14])
    crossings = tt.evolve(step, times, bond=1, lattices=4000, **OPTIONS).crossings
    for n in range(3):
        # Particle n starts n sizes behind site 0, and so crosses the bond from site 1 with this hop.
        hops = n * size + 2
        run = tt.simulate(step.replace(length=hops, site_rates=step.site_rates[:hops]), n + 1, 4000, **OPTIONS)
        assert_same_mean(crossings > n, run.exit_time[:, -1:] <= times)


def test_the_leader_of_a_step_runs_free():
    states = tt.evolve(tt.Step(8, update="continuous"), 3, bond=5, lattices=4000, **OPTIONS)
    chance = poisson.sf(5, 3)
    assert abs((states.crossings > 0).double().mean() - chance) < 4 * np.sqrt(chance * (1 - chance) / 4000)
    assert states.sites.tolist() == list(range(-8, 9))


@given(size=st.integers(1, 4), length=st.integers(1, 6), steps=st.integers(0, 60), seed=st.integers(0, 99))
def test_the_fastest_step_does_not_feel_the_ends_of_its_lane(size, length, steps, seed):
    step = tt.Step(length, particle_size=size)
    row = tt.evolve(step, 0, initial_density=0.9 / size, seed=seed, device="cpu").cells[0, 0]
    options = {"times": range(steps + 1), "initial": row, "bond": -length, **OPTIONS}
    states = tt.evolve(step, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(window, "_margin_of", lambda *_: 300)
        wider = tt.evolve(step, **options)
    assert torch.equal(states.cells, wider.cells)
    assert torch.equal(states.crossings, wider.crossings)


def test_a_step_of_long_particles_can_be_continued():
    step = tt.Step(20, particle_size=3)
    whole = tt.evolve(step, [3, 40], **OPTIONS).cells
    assert torch.equal(tt.evolve(step, 37, initial=whole[:, 0], **OPTIONS).cells[:, 0], whole[:, 1])


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(5, (0.8, NEVER), (1, NEVER), alpha=0.5),
        Lattice(5, (0.8, 0.5), (1, NEVER), alpha=0.5, site_rates=(1, 1, NEVER, 1, 1), continuous=True),
        Lattice(5, (1, NEVER), (0.5, 0.5), particles=2, back=(0, 1), overtake=((0, 0.5), (0, 0)), continuous=True),
    ],
    ids=["obstacle", "red light", "two directions"],
)
def test_a_tiny_number_stands_for_never(lattice):
    row = [1, 0, 0, 2, 0]
    states = tt.evolve(model_of(lattice), [1, 6], initial=row, lattices=20_000, **OPTIONS)
    assert_within_errors(states, "species_density", follow(lattice, [1, 6], initial=row).species_density)


def test_booleans_cannot_tell_species_apart():
    with pytest.raises(ValueError, match="booleans, and hop has 2 species"):
        tt.evolve(LANE, 1, initial=np.ones(12, bool))
