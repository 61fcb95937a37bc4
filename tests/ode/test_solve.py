import math

import numpy as np
import pytest
import torch
from scipy import integrate, linalg

import tasep_torch as tt


def decay(t, x, theta):
    return -theta * x


def lorenz(t, x, theta):
    u, v, w = x.unbind(-1)
    return torch.stack([10 * (v - u), u * (theta[..., 0] - w) - v, u * v - 8 / 3 * w], -1)


def test_solve_ode_matches_a_matrix_exponential():
    matrix = np.array([[-0.1, 2], [-2, -0.3]])
    times = [5, 1, 2.5, 2.5, 11]
    starts = np.array([[1, 0], [2, 3]])
    path = tt.solve_ode(lambda t, x, theta: x @ x.new_tensor(matrix).T * theta, times, starts, [1.0])
    exact = [[linalg.expm(matrix * (t - min(times))) @ start for t in times] for start in starts]
    np.testing.assert_allclose(path.cpu(), exact, atol=1e-7)


def test_theta_broadcasts_with_the_starts_and_each_series_has_its_doses():
    rates = np.array([0.1, 0.5, 2.0])
    starts = np.array([1.0, 4.0])
    doses = [[(1, 0, 10)], []]
    path = tt.solve_ode(decay, [2, 1], starts[:, None], rates[:, None, None], doses=doses, start_time=0).cpu()
    exact = starts[:, None] * np.exp(-rates[:, None, None] * [2, 1])
    exact[:, 0, 0] += 10 * np.exp(-rates)
    np.testing.assert_allclose(path, exact[..., None], rtol=1e-8)


def test_a_single_time_gives_the_start():
    assert tt.solve_ode(decay, 3, 2.0, 1.0).tolist() == [[2.0]]


def test_the_tolerance_bounds_the_error_after_many_cycles():
    times = np.linspace(0, 3000, 7)
    path = tt.solve_ode(lambda t, x, theta: x.flip(-1) * theta, times, [0, 1], [1, -1]).cpu()
    np.testing.assert_allclose(path, np.stack([np.sin(times), np.cos(times)], 1), rtol=0, atol=1e-8)


def test_a_path_that_blows_up_does_not_lose_the_rest():
    with pytest.warns(RuntimeWarning, match=r"2 of 3 paths failed.*first, \[1\], blows up.* by time 3;") as caught:
        path = tt.solve_ode(lambda t, x, theta: theta * x * x, [0, 0.5, 3], [[0.1], [1], [1.5]], [1]).cpu()
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_allclose(path[..., 0], [[0.1, 1 / 9.5, 1 / 7], [1, 2, math.nan], [1.5, 6, math.nan]], rtol=1e-8)


def test_it_raises_if_every_path_fails():
    with pytest.raises(ValueError, match="The solution blows up"):
        tt.solve_ode(lambda t, x, theta: theta * x * x, [0, 3], [1], [1])


def test_a_chaotic_path_is_given_only_as_far_as_it_can_be_known():
    with pytest.warns(RuntimeWarning, match="too sensitive .* at time 60,"):
        path = tt.solve_ode(lorenz, [0, 5, 60], [1, 1, 20], [[28], [2]]).cpu()
    assert path.isnan().all(-1).tolist() == [[False, False, True], [False] * 3]
    reference = integrate.solve_ivp(
        lambda t, x: lorenz(t, torch.tensor(x), torch.tensor([28])),
        (0, 5),
        [1, 1, 20],
        "DOP853",
        rtol=1e-12,
        atol=1e-12,
    )
    np.testing.assert_allclose(path[0, 1], reference.y[:, -1], atol=2e-7)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"initial": np.ones((2, 1)), "theta": np.ones((3, 1))}, ValueError, "do not broadcast"),
        ({"theta": [math.nan]}, ValueError, "theta holds NaN"),
        ({"times": [[0, 1]]}, ValueError, "times has shape"),
        ({"tolerance": 0}, ValueError, "tolerance is 0"),
        ({"start_time": 0.5}, ValueError, "start_time is 0.5"),
        ({"initial": np.ones((10**6, 1)), "theta": np.ones((10**6, 1, 1))}, MemoryError, "solve fewer paths"),
    ],
)
def test_bad_input_is_refused_before_f_is_called(arguments, error, message):
    with pytest.raises(error, match=message):
        tt.solve_ode(lambda t, x, theta: 1 / 0, **{"times": [0, 1], "initial": [1], "theta": [1]} | arguments)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("paths", [2, 2**14])
def test_f_may_hold_tensors_of_either_device(device, paths):
    matrix = torch.tensor([[0, 1], [-1, 0]], dtype=torch.float64, device=device)
    for f in (lambda t, x, theta: x @ matrix.T, lambda t, x, theta: x @ matrix.T * float(theta.max())):
        path = tt.solve_ode(f, [0, 0.1], [0, 1], np.ones((paths, 1)))
        assert path.is_cuda == torch.cuda.is_available()
        np.testing.assert_allclose(path[-1, -1].cpu(), [math.sin(0.1), math.cos(0.1)], atol=1e-8)
