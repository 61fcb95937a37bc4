import math

import numpy as np
import pytest
import torch
from scipy import integrate, interpolate

import tasep_torch as tt
from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.solving.records import Mode
from tasep_torch.ode.solving.solver import Solver


def hidden(f):
    """The same f, which cannot be traced."""

    def through_numpy(t, x, theta):
        return f(t, torch.from_numpy(x.numpy()), theta)

    return through_numpy


def solve(f, times, start, thetas, tolerance):
    """States [times, states, paths], modes and tries."""
    times, start, thetas = (torch.tensor(np.array(values), dtype=torch.float64) for values in (times, start, thetas))
    solver = Solver.of(Dynamics(hidden(f), origin=0.0, switches=[]), times, start, thetas[0], tolerance)
    assert solver.obstacle
    solution = solver.solve(start[:, None, None].expand(-1, 1, len(thetas)), thetas.T)
    return solution.states[:, :, 0], solution.modes[0], solution.tries[0]


def infused(start, end, time, rate):
    return (math.exp(-rate * (time - end)) - math.exp(-rate * (time - start))) / rate


def test_a_few_wild_paths_are_solved_without_setting_the_step_for_all():
    frequencies = np.r_[np.linspace(0.9, 1.1, 98), 30, 50]
    times = np.linspace(0, 5, 11)
    states, _, tries = solve(lambda t, x, k: x.flip(-1) * k, times, [0, 1], frequencies[:, None] * [1, -1], 1e-6)
    # Each radian adds at most one step's error.
    assert (abs(states[:, 0].numpy() - np.sin(times[:, None] * frequencies)) < 5e-6 * frequencies).all()
    assert tries[:98].max() < tries[98:].min() / 10


def test_stiffness_is_met_without_being_told():
    def robertson(t, x, k):
        slow = k[..., 0] * x[..., 0]
        fast = k[..., 1] * x[..., 1] ** 2
        back = k[..., 2] * x[..., 1] * x[..., 2]
        return torch.stack([back - slow, slow - fast - back, fast], -1)

    times = [0, 1e-3, 1, 1e4]
    rates = np.array([[0.04, 3e7, 1e4], [0.1, 1e7, 2e4]])
    states, _, _ = solve(robertson, times, [1, 0, 0], rates, 1e-6)
    reference = integrate.solve_ivp(
        lambda t, x: robertson(t, torch.tensor(x), torch.tensor(rates[1])),
        (0, 1e4),
        [1, 0, 0],
        "LSODA",
        times,
        rtol=1e-9,
        atol=1e-14,
    )
    np.testing.assert_allclose(states[..., 1], reference.y.T, rtol=1e-5)


@pytest.mark.parametrize(
    ("f", "exact", "mode"),
    [
        (lambda t, x, k: k * x * x, lambda t, k: 1 / (1 - k * t), Mode.BLEW_UP),
        (lambda t, x, k: -k * x.sqrt(), lambda t, k: (1 - k * t / 2) ** 2, Mode.BLEW_UP),
        (lambda t, x, k: k * (1 - 2.0 * (x > 0)), lambda t, k: 1 - k * t, Mode.UNSOLVED),
    ],
    ids=["explodes", "leaves the domain", "slides along a jump"],
)
def test_a_failure_gets_its_true_mode_and_spares_the_others(f, exact, mode):
    states, modes, _ = solve(f, [0, 0.5, 3], [1], [[0.1], [1]], 1e-5)
    assert modes[0] <= Mode.STIFF
    assert modes[1] == mode
    np.testing.assert_allclose(states[1:, 0], [[exact(0.5, 0.1), exact(0.5, 1)], [exact(3, 0.1), math.nan]], rtol=1e-4)


def test_a_stiff_path_crosses_a_jump_in_the_state():
    def filling(t, x, k):
        return torch.stack([k[..., 0] * (x[..., 0] < 1), 1e5 * (x[..., 0] - x[..., 1])], -1)

    states, _, _ = solve(filling, [0, 3], [0, 0], [[1], [0.7]], 1e-6)
    np.testing.assert_allclose(states[-1], 1, rtol=1e-5)


def test_jumps_are_found_with_a_warning_that_brief_ones_cannot_be():
    def daily(t, x, k):
        return (200 if float(t) % 24 < 0.5 else 0) - k * x

    with pytest.warns(RuntimeWarning, match="not compiled, because it turns a tensor.* 0.072 .*switches=") as caught:
        path = tt.solve_ode(hidden(daily), [0, 72], [0], [0.04])
    assert [warning.filename for warning in caught] == [__file__]
    assert float(path[-1]) == pytest.approx(200 * sum(infused(day, day + 0.5, 72, 0.04) for day in (0, 24, 48)), 1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", [0.04, 1e4])
def test_doses_and_given_switches_are_stepped_to(rate):
    def brief(t, x, k):
        return torch.stack([(1e5 if 1031 < float(t) <= 1031.001 else 0) - k[..., 0] * x[..., 0], x[..., 0]], -1)

    doses = [[(1010, 0, 7)], []]
    path = tt.solve_ode(hidden(brief), [1000, 1072], [[0, 0]] * 2, [rate], doses=doses, switches=[1031, 1031.001]).cpu()
    np.testing.assert_allclose(path[:, -1, 0] + rate * path[:, -1, 1], [107, 100], rtol=1e-8)


def test_a_narrow_smooth_pulse_is_not_stepped_over():
    path = tt.solve_ode(
        hidden(lambda t, x, k: torch.exp(-((t - 30) ** 2) / 0.01) + 0 * x), [0, 72], [1], [0], switches=[]
    )
    assert float(path[-1]) == pytest.approx(1 + math.sqrt(0.01 * math.pi), 1e-8)


def test_f_is_never_asked_for_a_time_outside_the_span():
    spline = interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 8, 27], extrapolate=False)
    path = tt.solve_ode(hidden(lambda t, x, k: float(spline(float(t))) + 0 * x), [0, 3], [0], [0], switches=[])
    assert float(path[-1]) == pytest.approx(81 / 4, 1e-8)


@pytest.mark.filterwarnings("error")
def test_an_f_that_ignores_the_time_gets_no_warning():
    path = tt.solve_ode(hidden(lambda t, x, k: -k * x), [0, 1], [1], [2])
    assert float(path[-1]) == pytest.approx(math.exp(-2), 1e-8)
