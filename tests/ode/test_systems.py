import pydoc

import numpy as np
import pytest
import torch
from scipy import integrate

import tasep_torch as tt


@pytest.mark.parametrize("species", [1, 2, 5])
def test_competition_of_any_size(species):
    random = np.random.default_rng(species)
    rate, capacity, start = random.uniform(0.5, 2, (3, species))
    rivalry = np.where(np.eye(species), 1, random.uniform(0, 1, (species, species)))
    exact = integrate.solve_ivp(
        lambda t, x: rate * x * (1 - rivalry @ x / capacity), (0, 5), start, rtol=1e-10, atol=1e-12
    )
    theta = np.concatenate([rate, capacity, rivalry[~np.eye(species, dtype=bool)]])
    np.testing.assert_allclose(
        tt.solve_ode(tt.competitive_lotka_volterra(species), [0, 5], start, theta)[1].cpu(), exact.y[:, -1], rtol=1e-7
    )


@pytest.mark.parametrize(
    ("system", "equation", "states", "parameters"),
    [
        (tt.predator_prey, "d prey/dt", "`prey`, `predators`", "`alpha`, `beta`, `gamma`, `delta`"),
        (tt.fitzhugh_nagumo, "dV/dt", "`V`, `R`", "`a`, `b`, `c`"),
        (tt.competitive_lotka_volterra(3), "dx_i/dt", "`x1`, `x2`", "`r1`, `r2`, ..., then `eta1`"),
        (tt.constant_growth, "dx_k/dt", "The first is the reference", "the rates of the later states"),
    ],
)
def test_help_shows_the_equations_and_the_orders(system, equation, states, parameters):
    shown = pydoc.render_doc(system, renderer=pydoc.plaintext)
    for words in (equation, states, parameters):
        assert words in shown
        assert words in system.__doc__


def test_the_slopes_are_those_of_the_printed_equations():
    time = torch.tensor(0.0)
    x = torch.tensor([2.0, 3.0])
    slopes = tt.predator_prey(time, x, torch.tensor([5.0, 7, 11, 13]))
    assert slopes.tolist() == pytest.approx([(5 - 7 * 3) * 2, (13 * 2 - 11) * 3])
    slopes = tt.fitzhugh_nagumo(time, x, torch.tensor([5.0, 7, 11]))
    assert slopes.tolist() == pytest.approx([11 * (2 - 2**3 / 3 + 3), -(2 - 5 + 7 * 3) / 11])
