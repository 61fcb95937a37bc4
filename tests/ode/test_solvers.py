"""RK4 and its error estimate, against the exact solution of a decay."""

import pytest
import torch

from tasep_torch.ode.dynamics import Dynamics
from tasep_torch.ode.solvers import RK4, refinements
from tests.support.odes import decay

TIMES = torch.tensor([0.0, 2.0], dtype=torch.float64)
EXACT = (-TIMES[-1]).exp().item()


def last_state(solver):
    return solver.solve(Dynamics.starting_at(decay, TIMES), TIMES.new_ones(1, 1, 1), TIMES.new_ones(1, 1))[-1]


def test_the_error_has_its_order_and_is_estimated():
    comparisons = refinements(RK4.over(TIMES, 64), lambda solver: RK4.over(TIMES, 2 * solver.steps), last_state)
    comparison = next(comparisons)
    coarse_error = EXACT - comparison.coarse.item()
    fine_error = EXACT - comparison.fine.item()
    # The next term of the error is smaller by about the step, 1/32.
    assert coarse_error / fine_error == pytest.approx(2**RK4.ORDER, rel=1 / 32)
    assert comparison.coarse_error.item() == pytest.approx(coarse_error, rel=1 / 32)
    assert comparison.fine_error.item() == pytest.approx(fine_error, rel=1 / 32)
