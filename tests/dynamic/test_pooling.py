"""Grids, windows and the pooling of lone items, against plain loops over the rows."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.dynamic.groups import Grid
from tasep_torch.dynamic.pooling import MOST_SHARED_TIMES, Pooling
from tasep_torch.dynamic.windows import Windows

SEEDS = st.integers(0, 2**32)


def draw_rows(seed):
    """The times, series and sizes of some rows. Their times are uneven, and some are tied."""
    random = np.random.default_rng(seed)
    count = random.choice([1, 3, 40, 300])
    times = random.exponential(3, count)
    is_tied = random.random(count) < random.choice([0, 0.2, 1])
    times[is_tied] = times[is_tied].round()
    series = random.integers(random.integers(1, 4), size=count)
    sizes = random.choice([0.0, 1.0, 5.0], count, p=[0.05, 0.9, 0.05])
    return torch.from_numpy(times), torch.from_numpy(series), torch.from_numpy(sizes)


def pooling_of(times, series, sizes):
    grid = Grid.of(times, series)
    return Pooling.of(grid, tt.Counts().bind(torch.stack([sizes, 0 * sizes], 1), grid.groups))


def are_together(labels):
    return labels[:, None] == labels


@given(SEEDS)
def test_a_grid_keeps_each_rows_time_and_series(seed):
    times, series, sizes = draw_rows(seed)
    kept = sizes == 1
    grid = Grid.of(times, series).for_rows(kept)
    assert torch.equal(grid.times, times[kept].unique())
    assert torch.equal(grid.times[grid.time_of_row], times[kept])
    numbers = grid.by_time(torch.arange(grid.groups.count))
    assert torch.equal(numbers[grid.time_of_row, series[kept]], grid.groups.of_row)


@given(SEEDS, st.integers(1, 60))
def test_windows_have_the_mean_times_of_their_items(seed, count):
    times, series, sizes = draw_rows(seed)
    windows = Windows.of(Grid.of(times, series), sizes, count)
    assert windows.count <= count + 2
    assert (windows.means.diff() > 0).all()
    assert windows.means[[0, -1]].tolist() == [times.min(), times.max()]
    for window, mean in enumerate(windows.means):
        rows = windows.pooled.time_of_row == window
        assert (sizes[rows] @ (times[rows] - mean)).item() == pytest.approx(0, abs=1e-6)


@given(SEEDS)
def test_each_chosen_window_is_cut_in_two_until_it_has_one_time(seed):
    times, series, sizes = draw_rows(seed)
    windows = Windows.of(Grid.of(times, series), sizes, 4)
    random = np.random.default_rng(seed)
    while not windows.are_single_times:
        is_chosen = torch.from_numpy(random.random(windows.count) < 0.7)
        has_several_times = windows.of_time.bincount() > 1
        finer = windows.halved(is_chosen)
        assert torch.equal(windows.sum_times(finer.opens_window.long()), 1 + (is_chosen & has_several_times))
        windows = finer
    assert torch.equal(windows.means, times.unique())


@given(SEEDS)
def test_items_share_their_noise_just_if_they_share_a_time_and_a_series(seed):
    times, series, sizes = draw_rows(seed)
    pooling = pooling_of(times, series, sizes)
    groups = pooling.true_groups.of_row
    seen = sizes > 0
    assert torch.equal(are_together(groups[seen]), are_together(times[seen]) & are_together(series[seen]))
    assert torch.equal(groups >= pooling.shared_count, pooling.is_lone)
    assert (sizes[pooling.is_lone] <= 1).all()


@given(SEEDS)
def test_a_cubic_path_reaches_each_row_at_its_own_time_and_in_its_own_series(seed):
    def cubic(times, series):
        return (times - series) ** 3

    times, series, sizes = draw_rows(seed)
    pooling = pooling_of(times, series, sizes)
    on_grid = cubic(pooling.grid.times[:, None], torch.arange(pooling.grid.series_count))
    in_groups = pooling.in_true_groups(on_grid.view(-1, 1))
    np.testing.assert_allclose(in_groups[pooling.true_groups.of_row, 0], cubic(times, series), atol=1e-6)


@pytest.mark.parametrize(("size", "is_refused"), [(1.0, False), (2.0, True)])
def test_only_times_that_items_share_are_limited(size, is_refused):
    times = torch.arange(MOST_SHARED_TIMES + 1.0, dtype=torch.float64)
    rows = (times, torch.zeros_like(times, dtype=torch.int64), torch.full_like(times, size))
    if is_refused:
        with pytest.raises(ValueError, match="round them to fewer"):
            pooling_of(*rows)
    else:
        assert len(pooling_of(*rows).grid.times) < 100
