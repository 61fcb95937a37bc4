import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tests.oracles import species as oracle


def picture(rows):
    return np.array([[cell == "x" for cell in row] for row in rows.split()])


QUEUE = picture(".... x... .x.. xx.. x.x. x..x .x.. ..x. ...x ....")


@pytest.mark.parametrize(
    "form",
    [np.array, np.ndarray.tolist, torch.tensor, np.asfortranarray, lambda x: x * 2.0, lambda x: x.astype(">u2")],
)
def test_blocked_steps_are_not_trials(form):
    assert tt.count_trials(form(QUEUE)).tolist() == [4, 4]


def test_the_empty_rows_at_each_end_are_optional():
    assert tt.count_trials(QUEUE[1:-1]).tolist() == [4, 4]


def test_an_empty_lane_has_no_particles():
    assert tt.count_trials(np.zeros((5, 4))).tolist() == []


@pytest.mark.parametrize(
    ("diagram", "message"),
    [
        (picture("..... x.... ..x.. ...x. ....x"), "jumps from cell 0 to 2 between rows 1 and 2"),
        (picture("..... x.... .x... xx... .xx.."), "jumps from cell 0 to 2 between rows 3 and 4"),
        (picture("..... x.... .x... ..... ....."), "vanishes from cell 1 between rows 2 and 3"),
        (picture("..... x.... .x... ..x.. .x..."), "moves back from cell 2 to 1"),
        (picture("..... x.... .x... x.... .x..."), "moves back from cell 1 to 0"),
        (picture("..... ..x.. ...x. ....x ....."), "appears in cell 2"),
        (QUEUE[3:], "mid-traffic.*count_hops"),
        (QUEUE[:5], "mid-traffic.*count_hops"),
        (QUEUE.T, "one row for each step"),
        (QUEUE[:, ::-1], "moving to higher columns"),
        (QUEUE[0], "has shape"),
        (QUEUE[:0], "has shape"),
        (np.where(QUEUE, 1, np.nan), "NaN"),
        (QUEUE - 1.0, "negative"),
    ],
)
def test_impossible_diagrams_are_refused(diagram, message):
    with pytest.raises(ValueError, match=f"diagram.*{message}"):
        tt.count_trials(diagram)


def assert_counts(counted, expected):
    assert [counts.tolist() for counts in counted] == [counts.tolist() for counts in expected]


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 20), st.floats(0.2, 1), st.integers(0, 2**32))
def test_long_particles_have_the_trials_of_their_run(length, size, particles, hop, seed):
    size = min(size, length)
    run = tt.simulate(tt.TASEP(length, 0.8, [hop, 0.5], particle_size=size), particles, seed=seed)
    assert torch.equal(tt.count_trials(run.diagram() > 0, particle_size=size), run.trials[0].long())


@pytest.mark.parametrize("size", [2, 3, 10])
def test_a_diagram_shows_the_size_of_its_particles(size):
    run = tt.simulate(tt.TASEP(60, 0.8, 0.7, particle_size=size), 100, seed=0)
    assert torch.equal(tt.count_trials(run.diagram() > 0), run.trials[0].long())


@given(st.floats(0.02, 1), st.floats(0.3, 1), st.integers(1, 12), st.integers(0, 2**32))
def test_sparse_or_certain_traffic_is_not_taken_for_long_particles(alpha, hop, particles, seed):
    run = tt.simulate(tt.TASEP(15, alpha, hop), particles, seed=seed)
    assert torch.equal(tt.count_trials(run.diagram() > 0), run.trials[0].long())


@given(st.integers(1, 4), st.integers(1, 9), st.integers(1, 12), st.integers(1, 40), st.integers(0, 2**32))
def test_rings_are_counted_as_the_stepper_does(size, particles, holes, steps, seed):
    random = np.random.default_rng(seed)
    ring = oracle.step_ring(random, size * particles + holes, random.uniform(0.2, 1, particles), size, steps)
    backwards = np.roll(ring.occupant[0, ::-1], 1)
    expected = [counts[backwards[backwards >= 0]] for counts in oracle.true_counts(ring)]
    for diagram in ring.occupant >= 0, oracle.covered_cells(ring):
        assert_counts(tt.count_hops(diagram, particle_size=size, ring=True), expected)


@given(st.integers(1, 4), st.integers(0, 5), st.integers(0, 5), st.integers(0, 20), st.integers(0, 2**32))
def test_windows_are_counted_as_the_stepper_does(size, first_cell, cut, first_row, seed):
    lane = oracle.step_lane(np.random.default_rng(seed), 24, 0.8, np.full(20, 0.5), size)
    window = slice(first_row, -10), slice(first_cell, 25 - cut)
    for diagram in lane.occupant >= 0, oracle.covered_cells(lane):
        counted = tt.count_hops(diagram[window], particle_size=size, ring=False)
        assert any(np.array_equal(counted, expected) for expected in oracle.possible_counts(lane, *window))


def test_a_window_does_not_count_steps_that_are_blocked_from_outside_it():
    assert tt.count_hops(picture("..x..x..x. " * 20), particle_size=3, ring=False).trials.tolist() == [0, 0, 0]
    run = tt.simulate(tt.TASEP(300, 0.9, 0.8, beta=0.05, particle_size=3), 400, seed=0)
    diagram = run.diagram() > 0
    windows = [tt.count_hops(diagram[first : first + 50, 100:140], particle_size=3) for first in range(1000, 8000, 50)]
    hops, trials = (sum(counts.sum().item() for counts in field) for field in zip(*windows, strict=True))
    assert abs(hops - 0.8 * trials) < 4 * (0.16 * trials) ** 0.5


@pytest.mark.parametrize("hop", [0.7, 0.99, 1])
def test_a_whole_lane_of_long_particles_is_counted_to_its_exit(hop):
    run = tt.simulate(tt.TASEP(40, 0.8, hop, particle_size=4), 100, seed=0)
    assert torch.equal(tt.count_hops(run.diagram() > 0, particle_size=4).trials, run.trials[0].long())


def test_a_window_that_opens_on_a_solid_jam_says_so():
    with pytest.raises(ValueError, match="starts with a full row"):
        tt.count_hops(picture("xxxxxxx xxxxxx. xxxx.xx"), particle_size=3, ring=False)


@pytest.mark.parametrize("size", [1, 3])
def test_a_diagram_shows_that_it_is_a_ring(size):
    run = tt.simulate(tt.Ring(90, 20, [0.9, 0.5], particle_size=size), hops=200, seed=0)
    diagram = run.diagram() > 0
    hops, trials = tt.count_hops(diagram)
    # The diagram ends when the first particle has made its hops, and the others have still to finish theirs.
    assert (hops[0], trials[0]) == (200, run.trials[0, 0])
    assert (trials - hops <= run.trials[0] - 200).all()
    assert len(tt.count_hops(diagram[50:]).hops) == 20
    assert len(tt.count_hops(diagram, ring=False).hops) > 20
    with pytest.raises(ValueError, match=r"ring.*count_hops"):
        tt.count_trials(diagram)
    found = tt.identify_tracks(diagram, species=2, seed=0)
    assert torch.equal(found.labels, run.species[0].long().cpu())
    number, step, cell = found._points.long()
    assert torch.equal(run.diagram(labels=torch.arange(20)).cpu()[step, cell].long(), number + 1)


def test_a_diagram_that_marks_every_cell_needs_no_option():
    lane = oracle.step_lane(np.random.default_rng(0), 30, 0.8, np.full(30, 0.7), 3)
    assert tt.count_trials(oracle.covered_cells(lane)).tolist() == oracle.true_counts(lane)[1].tolist()


@pytest.mark.parametrize("interval", [1, 0.1, 0.001])
def test_a_continuous_run_is_refused(interval):
    run = tt.simulate(tt.TASEP(10, 0.5, update="continuous"), 10, seed=0)
    with pytest.raises(ValueError, match='update="continuous"'):
        tt.count_trials(run.diagram(interval=interval))


@pytest.mark.parametrize(
    ("diagram", "options", "message"),
    [
        (QUEUE, {"particle_size": 2}, "1 cells apart.*particle_size=2"),
        (picture("x.x.. .x.x."), {"particle_size": 2}, "hops from cell 0, though with particle_size=2"),
        (QUEUE, {"ring": True}, "last cell does not lead to the first between rows 0 and 1"),
        (QUEUE, {"particle_size": 0}, "particle_size is 0"),
    ],
)
def test_options_that_the_diagram_contradicts_are_refused(diagram, options, message):
    with pytest.raises(ValueError, match=message):
        tt.count_hops(diagram, **options)
