"""What `observe` is given, and where its rows go."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tasep_torch.ode.observation import Observer
from tests.support.odes import model_of

THETA = torch.tensor([[2.0, 3.0]], dtype=torch.float64)


def path_of(observer):
    """x = t², on the package's clock."""
    return observer.times.square()[:, None, None, None].repeat(1, 1, 1, THETA.shape[1])


def plain_difference(t, x, theta):
    return theta * x.diff(dim=-2)


def padded_difference(t, x, theta):
    return theta * x.diff(dim=-2, prepend=x[..., :1, :])


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.sampled_from([plain_difference, padded_difference]))
def test_incidence_is_since_the_time_before_whatever_the_order_and_the_repeats(days, observe):
    observer = Observer(observe, 1900 + torch.tensor(days, dtype=torch.float64), origin=1900)
    before = [max((other for other in days if other < day), default=0) for day in days]
    expected = np.outer(THETA, np.square(days) - np.square(before))
    np.testing.assert_array_equal(observer.predict(path_of(observer), THETA)[:, 0, :, 0], expected)


def test_observe_gets_the_users_clock_and_may_leave_out_a_single_column():
    observer = Observer(lambda t, x, theta: t + 0 * x[..., 0], torch.tensor([7.0, 5.0, 6.0]).double(), origin=5)
    assert observer.predict(path_of(observer), THETA)[0, 0, :, 0].tolist() == [7, 5, 6]


def test_a_comparison_cannot_hide_an_unsolved_path():
    observer = Observer(lambda t, x, theta: x > 1, torch.arange(3).double(), origin=0)
    path = path_of(observer)
    path[2, ..., 1] = np.nan
    np.testing.assert_array_equal(observer.columns(path, THETA)[2].flatten(), [1, np.nan])


def test_a_path_that_stops_short_has_the_residuals_of_its_rows():
    options = {"observe": plain_difference, "start_time": 0, "initial_prior": 0, "noise": "poisson"}
    model = model_of([1, 2, 2, 3, 4], [2, 5, 7, 9, 15], **options)
    path = path_of(model.observer)
    whole, short = (model.likelihood.residuals(some, THETA, path.new_zeros(0, 2)) for some in (path, path[:3]))
    assert torch.equal(short, whole[:3])


def test_columns_that_repeat_a_state_go_to_gradient_matching():
    data = np.arange(1, 13).reshape(4, 3)
    options = {"initial_prior": [1, 1, 1], "start_time": -1}

    def observe(t, x, theta):
        return torch.stack([x[..., 0] + x[..., 1], x[..., 2], x[..., 1].abs()], -1)

    states = model_of(range(4), data, observe=observe, **options).states
    assert states.times.tolist() == [0, 1, 2, 3, 4]
    assert states.counts.tolist() == [0, 0, 4]
    assert states.values[1:, 2, 0].tolist() == pytest.approx(data[:, 1])
    assert model_of(range(4), data, observe=lambda t, x, theta: 2 * x, **options).states is None
