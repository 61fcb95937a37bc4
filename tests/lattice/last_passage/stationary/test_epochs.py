"""A run stops with error bars that hold the truth as often as they claim."""

import pytest

import tasep_torch as tt
from tasep_torch import exact
from tests.oracles import closed_forms, master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import model_of, slow_bond
from tests.support.tolerances import assert_mean


@pytest.mark.parametrize(
    ("model", "variance"),
    [
        (tt.Ring(10, [5] * 40, update="continuous"), exact.ring_current_variance(10, 5)),
        (tt.Ring(60, [20] * 40, update="continuous"), exact.ring_current_variance(60, 20)),
        (tt.TASEP(1, [0.5] * 40, 2, update="continuous"), (1 / 0.5**2 + 1 / 2**2) / 2.5**3),  # a renewal process
    ],
)
def test_the_variance_of_the_current(model, variance):
    assert_mean(tt.measure(model, seed=6).current_variance, variance)


@pytest.mark.parametrize(
    ("lattice", "oracle"),
    [
        (Lattice(24, alpha=0.2, beta=0.7, continuous=True), closed_forms.open_lattice),
        (Lattice(24, alpha=0.7, beta=0.2, continuous=True), closed_forms.open_lattice),
        (Lattice(24, alpha=1, beta=1, continuous=True), closed_forms.open_lattice),
        (Lattice(24, alpha=0.2, beta=0.2, continuous=True), closed_forms.open_lattice),
        (Lattice(24, (0.75,), alpha=0.2, beta=0.2), closed_forms.open_lattice),
        (Lattice(6, (1, 0.002), (0.999, 0.001), alpha=1, size=6, continuous=True), master_equation.solve),
        (Lattice(24, (0.75,), particles=12), closed_forms.ring),
        (Lattice(100, (0.9,), particles=5), closed_forms.ring),
        (Lattice(100, (0.99,), particles=20), closed_forms.ring),
        (Lattice(10, (0.9,), particles=5, site_rates=slow_bond(10, 0.3)), master_equation.solve),
        (Lattice(20, (0.9,), particles=2, site_rates=slow_bond(20, 0.5)), master_equation.solve),
    ],
)
def test_error_bars_are_honest(lattice, oracle):
    truth = oracle(lattice)
    runs = model_of(lattice).replace(particle_size=[lattice.size] * 300)
    stats = tt.measure(runs, precision=0.01, seed=0)
    for name, expected in ("current", truth.current), ("current_variance", truth.variance):
        if expected is not None:
            scores = (getattr(stats, name) - expected) / getattr(stats, f"{name}_error")
            assert (scores.abs() < 2).double().mean() >= 0.9
            assert 0.8 < scores.square().mean().sqrt() < 1.25
    assert (stats.current_variance > 0).all()
