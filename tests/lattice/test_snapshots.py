"""Diagrams in continuous time, and entry times in both kinds."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.lattice.diagrams.snapshots import arrival_rows
from tests.support.tolerances import assert_mean

LENGTH = 12
LANES = {
    "free": {"alpha": 0.1},
    "crowded": {"alpha": 50},  # whose first cell is seldom seen empty
    "jammed": {"alpha": 1, "beta": 0.05},
    "of long particles": {"alpha": 1, "particle_size": 3},
}


def run_of(particles=300, update="continuous", **options):
    return tt.simulate(tt.TASEP(LENGTH, hop=[1.0, 0.4], update=update, **options), particles, seed=0, device="cpu")


def gillespie_ring(rng, cells, interval, rows):
    """A plain simulation at rate 1. Gives its snapshots, and the hops and free time of all but the last cell."""
    occupied = rng.random(cells) < 0.5
    diagram = [occupied.copy()]
    hops = free_time = 0
    for _ in range(rows - 1):
        left = interval
        while left > 0:
            free = np.flatnonzero(occupied & ~np.roll(occupied, -1))
            wait = rng.exponential(1 / len(free))
            free_time += min(wait, left) * (free < cells - 1).sum()
            left -= wait
            if left > 0:
                cell = rng.choice(free)
                occupied[[cell, (cell + 1) % cells]] = False, True
                hops += cell < cells - 1
        diagram.append(occupied.copy())
    return np.array(diagram), hops, free_time


@pytest.mark.parametrize("interval", [0.3, 0.02])
@pytest.mark.parametrize("lane", LANES)
def test_free_times_are_the_runs_to_a_row_a_hop_and_have_no_bias(lane, interval):
    run = run_of(**LANES[lane])
    occupied = run.diagram(interval=interval) > 0
    errors = tt.count_trials(occupied, update="continuous", interval=interval) - run.trials[0]
    assert errors.abs().max() < LENGTH * interval
    assert errors.std() < interval * np.sqrt(LENGTH / 4)  # the rounding of one wait has a variance of at most a quarter
    assert_mean(errors, 0)


@pytest.mark.parametrize("lane", LANES)
def test_a_particle_enters_in_the_first_row_that_shows_it(lane):
    run = run_of(**LANES[lane])
    found = tt.entry_times(run.diagram(interval=0.25), update="continuous", interval=0.25)
    assert torch.equal(found, (run.entry_time[0] * 4).ceil() / 4)


@pytest.mark.parametrize("size", [1, 3])
def test_entry_times_in_parallel_time_are_the_runs(size):
    run = run_of(update="parallel", alpha=1, particle_size=size)
    diagram = run.diagram()
    assert torch.equal(tt.entry_times(diagram), run.entry_time[0].double())

    first_row = 100
    later = run.entry_time[0, run.exit_time[0] > first_row].double() - first_row
    expected = later.where(later > 0, torch.nan)
    torch.testing.assert_close(tt.entry_times(diagram[first_row:]), expected, equal_nan=True)


@pytest.mark.parametrize(("update", "interval"), [("parallel", 1), ("continuous", 0.3)])
def test_a_changing_mix_is_that_of_the_entry_time_even_in_a_jam(update, interval):
    mix = [[1, 0], [0, 1]] * 20  # it switches while each particle is still in the lane
    run = run_of(50, update, alpha=1, beta=0.05, mix=mix, mix_step=60)
    times = tt.entry_times(run.diagram(interval=interval) > 0, update=update, interval=interval)
    earliest = times - interval if update == "continuous" else times
    is_clear = earliest // 60 == times // 60
    assert torch.equal((times // 60 % 2)[is_clear], run.species[0, is_clear].double())


def test_a_window_counts_the_hops_and_the_free_time_that_it_shows():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(30):
        diagram, hops, free_time = gillespie_ring(rng, 24, interval=0.05, rows=100)
        counted = tt.count_hops(diagram, particle_size=1, update="continuous", interval=0.05)
        assert counted.hops.sum() == hops
        errors.append(counted.trials.sum().item() - free_time)
    assert_mean(errors, 0)


def test_a_slow_exit_is_left_out_of_the_hops():
    run = run_of(**LANES["jammed"])
    hops, trials = tt.count_hops(run.diagram(interval=0.2), update="continuous", interval=0.2)
    assert (hops == LENGTH - 1).all()
    assert_mean(trials / hops * torch.tensor([1.0, 0.4])[run.species[0].long()], 1)


def test_sparse_traffic_is_not_taken_for_long_particles():
    diagram = np.zeros((40, 6), bool)
    for row in range(24):
        diagram[1 + row, row // 4] = diagram[13 + row, row // 4] = True
    assert tt.count_trials(diagram, update="continuous", interval=0.5).tolist() == [12, 12]


@given(st.lists(st.lists(st.booleans(), min_size=5, max_size=5), min_size=1, max_size=6))
def test_any_rows_are_explained_by_hops_in_order(rows):
    arrivals = arrival_rows(np.array(rows))
    for number, row in enumerate(rows):
        is_in_cell = (arrivals[:, :-1] <= number) & (number < arrivals[:, 1:])
        assert is_in_cell.sum(0).tolist() == row
    assert (np.diff(arrivals, axis=0) >= 0).all()


def test_an_empty_lane_has_no_particles():
    for read in (tt.count_trials, tt.entry_times):
        assert read(np.zeros((5, 4)), update="continuous").tolist() == []


@pytest.mark.parametrize("read", [tt.count_trials, tt.count_hops, tt.entry_times])
def test_bad_input_is_refused(read):
    fine = run_of(40, alpha=1).diagram(interval=0.1) > 0
    for diagram, options, message in [
        (fine[::10], {}, "too far apart"),
        (fine[::1000], {}, "too far apart"),
        (fine.flip(1), {}, "moves to higher columns"),
        (fine, {"particle_size": 2}, "1 cells apart.*particle_size=2"),
        (fine.repeat_interleave(2, 1), {}, "marks 2 cells at a time"),
        (fine, {"interval": 0}, "interval is 0"),
        (fine, {"update": "random"}, "update is 'random'"),
        (fine, {"update": "parallel", "interval": 0.1}, "each row must be one step"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(diagram, **{"update": "continuous", **options})


def test_part_of_a_run_and_a_ring_are_refused_where_they_cannot_be_counted():
    diagram = run_of(40, alpha=1).diagram(interval=0.1)
    with pytest.raises(ValueError, match=r"mid-traffic.*count_hops"):
        tt.count_trials(diagram[:1000], update="continuous")
    with pytest.raises(ValueError, match="leave ring out"):
        tt.count_hops(diagram, ring=True, update="continuous")
