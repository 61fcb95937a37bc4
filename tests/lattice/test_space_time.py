"""Space-time diagrams, replayed from a run's seed."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tests.support.lattices import PAPER, any_model, plain_models, seeds, simulate_rows


@given(plain_models, st.integers(1, 30), st.integers(0, 39), seeds)
def test_the_diagram_tells_the_same_story_as_the_run(model, particles, lattice, seed):
    run = tt.simulate(model, particles, 40, seed=seed, device="cpu")
    diagram = run.diagram(lattice)
    assert diagram.shape == (run.exit_time[lattice, -1] + 1, model.length + 1)
    assert not diagram[[0, -1]].any()
    entries = ((diagram[1:, 0] > 0) & (diagram[:-1, 0] == 0)).nonzero()[:, 0] + 1
    exits = diagram[:, -1].nonzero()[:, 0] + 1
    assert entries.tolist() == run.entry_time[lattice].tolist()
    assert exits.tolist() == run.exit_time[lattice].tolist()
    assert (diagram[entries, 0] - 1).tolist() == run.species[lattice].tolist()
    assert (diagram[exits - 1, -1] - 1).tolist() == run.species[lattice].tolist()
    assert tt.count_trials(diagram > 0).tolist() == run.trials[lattice].tolist()


@given(any_model(), st.integers(1, 40), seeds)
def test_particles_exclude_one_another_and_keep_their_order(model, rows, seed):
    run = simulate_rows(model, rows, 2, seed=seed, device="cpu")
    diagram = run.diagram(1).numpy()
    species = "".join(map(str, run.species[1].numpy() + 1))
    is_open = isinstance(model, tt.TASEP)
    orders = species * 2 if isinstance(model, tt.Ring) else species  # on a ring any particle may be the foremost
    assert diagram.min() >= 0
    assert (run.exit_time.diff() > 0).all()
    for row in diagram:
        (sites,) = np.nonzero(row[: model.length] if is_open else row)
        seen = "".join(map(str, row[sites[::-1]]))
        assert seen in orders
        assert (np.diff(sites) >= model.particle_size).all()
        assert is_open or len(seen) == len(species)


def test_a_diagram_holds_many_species():
    run = tt.simulate(tt.TASEP(3, 1, [1.0] * 500), 200, seed=0)
    assert run.diagram(-1).max() == run.species.max() + 1 > 256


def test_a_diagram_can_show_other_labels():
    run = tt.simulate(PAPER, 30, 2, seed=0)
    true = run.diagram(1)
    assert torch.equal(run.diagram(1, labels=1 - run.species[1]), torch.where(true > 0, 3 - true, 0))


def test_bad_diagram_requests_are_refused():
    run = tt.simulate(tt.TASEP(20, 0.8, 1e-12), 10, 3, seed=0)
    with pytest.raises(MemoryError, match=r"diagram.*GiB"):
        run.diagram(0)
    with pytest.raises(ValueError, match="lattice is 3"):
        run.diagram(3)
    with pytest.raises(ValueError, match="labels must be 10 integers"):
        run.diagram(0, labels=run.species)


def test_the_labels_of_a_smaller_ring_may_be_padded():
    run = tt.simulate(tt.Ring(10, [5, 3], [0.9, 0.5]), hops=4, seed=0)
    assert torch.equal(run.diagram(1, labels=run.species[1]), run.diagram(1))
    with pytest.raises(ValueError, match="negative value"):
        run.diagram(0, labels=run.species[1])
