"""A path is the same whatever its batch, its threads and its back end."""

import numpy as np
import pytest
import torch

from tasep_torch.ode.events import Dose
from tasep_torch.ode.solving.records import Mode
from tests.support.hard_odes import Problem, absorption, solve


def _dosed_and_forced(t, x, theta):
    forcing = (t % 0.75 < 0.25) * t.sin() * torch.cos(x).exp() * (2 + x.abs()).log()
    return absorption(t, x, theta) + forcing


def test_a_path_does_not_depend_on_its_batch_or_the_threads(set_threads):
    """A few of the paths are stiff, and a few slow, so these are set aside and solved again."""
    problem = Problem(absorption, np.linspace(0, 10, 30), [1, 0], [1])
    rates = np.random.default_rng(0).lognormal(0, 4, (1, 20_000))
    set_threads(3)
    together = solve(problem, tolerance=1e-5, thetas=rates)
    assert together.modes.unique().tolist() == [Mode.EXPLICIT, Mode.STIFF]
    set_threads(1)
    for paths in [slice(5, None, 401), [rates.argmax()], [0]]:
        apart = solve(problem, tolerance=1e-5, thetas=rates[:, paths])
        assert torch.equal(apart.states, together.states[..., paths])
        assert torch.equal(apart.tries, together.tries[..., paths])


def test_elementary_functions_keep_their_edges():
    def f(t, x, theta):
        return torch.cat([theta.exp(), theta.log().clamp(-1e3, 1e3)], -1) + 0 * x

    values = torch.tensor([[0, 1e-300, 1e-9, 1, 7.5, 600]], dtype=torch.float64)
    found = solve(Problem(f, [0, 1], [0, 0], [1]), tolerance=1e-6, thetas=values).states[-1, :, 0]
    torch.testing.assert_close(found, f(0, torch.zeros(6, 2), values.T).T, rtol=1e-12, atol=0)
    outside = solve(Problem(f, [0, 1], [0, 0], [1]), tolerance=1e-6, thetas=[[-1, 710, np.nan]])
    assert outside.blew_up.all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy reports what both branches compute
def test_triton_takes_the_same_steps(with_triton):
    doses = ([Dose(0.5, 1, 1.0)], [])
    problem = Problem(_dosed_and_forced, [0, 0.4, 1], [1e-3, 1], [1], doses=doses)
    rates = [[*np.linspace(0.5, 2, 17), 300]]
    by_triton = with_triton(solve, problem, tolerance=1e-2, thetas=rates)
    by_numba = solve(problem, tolerance=1e-2, thetas=rates)
    assert by_numba.modes.unique().tolist() == [Mode.EXPLICIT, Mode.STIFF]
    assert torch.equal(by_triton.modes.cpu(), by_numba.modes)
    torch.testing.assert_close(by_triton.states.cpu(), by_numba.states, rtol=1e-8, atol=0)
