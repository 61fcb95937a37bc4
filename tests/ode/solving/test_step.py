"""Error control, switches and stiffness, against exact solutions and SciPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from tasep_torch.ode.events import Dose
from tasep_torch.ode.solving.records import Mode
from tests.support.hard_odes import PROBLEMS, ROBERTSON, Problem, absorption, robertson, solve


@pytest.mark.parametrize("name", PROBLEMS)
def test_hard_problems_are_solved_in_few_steps(name):
    problem = PROBLEMS[name]
    allowed = 1e-6 if problem.origin else 1e-8  # an epoch's clock ticks in units of 2e-7 s
    solution = solve(problem, tolerance=1e-10)
    assert solution.states[-1].flatten().tolist() == pytest.approx(problem.exact, rel=allowed, abs=1e-12)
    assert solution.tries < 20_000


@pytest.mark.parametrize("name", [name for name in PROBLEMS if "1e-18" not in name])
def test_a_loose_tolerance_misses_nothing(name):
    problem = PROBLEMS[name]
    solution = solve(problem, tolerance=1e-4)
    assert solution.states[-1].flatten().tolist() == pytest.approx(problem.exact, rel=1e-2, abs=1e-7)
    assert solution.tries < 2000


def test_stiffness_is_met_without_being_told():
    theta = torch.tensor(ROBERTSON.theta, dtype=torch.float64)
    exact = solve_ivp(
        lambda t, x: robertson(t, torch.from_numpy(x), theta).numpy(),
        (0, ROBERTSON.times[-1]),
        ROBERTSON.initial,
        "LSODA",
        ROBERTSON.times,
        rtol=1e-11,
        atol=1e-20,
    )
    solution = solve(ROBERTSON, tolerance=1e-8)
    np.testing.assert_allclose(solution.states[..., 0, 0], exact.y.T, rtol=1e-6)
    assert solution.modes == Mode.STIFF
    assert solution.tries < 2000


def test_a_survey_of_compartments_with_rates_over_nine_decades():
    def flows(t, x, rates):
        matrix = rates.unflatten(-1, (3, 3))
        return (matrix @ x[..., None])[..., 0] - (matrix.sum(-2) + 0.1) * x

    rates = 10 ** np.random.default_rng(0).uniform(-3, 6, (9, 300))
    rates[::4] = 0
    found = solve(Problem(flows, [0, 0.01, 7], [1, 0, 0], [1] * 9), tolerance=1e-7, thetas=rates).states
    for path, matrix in enumerate(rates.T.reshape(-1, 3, 3)):
        generator = matrix - np.diag(matrix.sum(0) + 0.1)
        exact = [expm(time * generator)[:, 0] for time in (0.01, 7)]
        np.testing.assert_allclose(found[1:, :, 0, path], exact, rtol=1e-5, atol=1e-12)


def _scheduled(t, x, theta):
    lag, period, width = theta.unbind(-1)
    return ((t > lag) & ((t - lag) % period <= width)).double()[..., None] + 0 * x


@given(st.floats(0, 50), st.floats(0.5, 60), st.floats(1e-6, 0.9))
def test_every_pulse_of_a_schedule_is_found(lag, period, duty):
    width = duty * period
    whole, part = divmod(50 - lag, period)
    solution = solve(Problem(_scheduled, [0, 50], [0], [lag, period, width]), tolerance=1e-4)
    assert solution.states[-1].item() == pytest.approx(whole * width + min(part, width), abs=1e-8)


def test_units_change_nothing():
    plain = solve(Problem(absorption, [0, 1, 5], [1, 0], [40]), tolerance=1e-5)
    scaled = solve(Problem(absorption, [0, 1, 5], [2.0**-100, 0], [40]), tolerance=1e-5)
    assert torch.equal(scaled.states * 2.0**100, plain.states)


def test_each_series_has_its_own_doses_and_is_seen_before_them():
    doses = ([Dose(0, 0, 1.0), Dose(1, 0, 2.0), Dose(1, 0, 1.0)], [], [Dose(1.5, 0, 5.0), Dose(9, 0, 1.0)])
    found = solve(Problem(lambda t, x, k: -k * x, [2, 0, 1], [0], [1], doses=doses), tolerance=1e-10).states
    exact = [[np.exp(-2) + 3 * np.exp(-1), 0, 5 * np.exp(-0.5)], [0, 0, 0], [np.exp(-1), 0, 0]]
    np.testing.assert_allclose(found[:, 0, :, 0], exact, rtol=1e-9)


@pytest.mark.parametrize(
    ("f", "mode"),
    [
        (lambda t, x, k: k * x * x, Mode.BLEW_UP),
        (lambda t, x, k: 400 * k * x, Mode.BLEW_UP),
        (lambda t, x, k: (1 - k * t).sqrt() - x, Mode.BLEW_UP),
        (lambda t, x, k: k * (1 - 2.0 * (x > 0)), Mode.UNSOLVED),
    ],
    ids=["a pole", "an overflow", "out of the domain", "chattering"],
)
def test_a_path_that_fails_says_why_and_loses_no_other(f, mode):
    solution = solve(Problem(f, [0, 0.5, 3], [1], [1]), tolerance=1e-6, thetas=[[1, 0]])
    assert solution.modes[0, 0] == mode
    assert solution.states[:, 0, 0, 0].isnan().tolist() == [False, False, True]
    assert (solution.states[..., 1:] == 1).all()
