"""Lattices whose hops are nearly certain."""

import pytest

import tasep_torch as tt
from tests.oracles import closed_forms, master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import assert_within_errors, model_of


def test_nearly_certain_hops_are_seen_to_fail():
    stats = tt.measure(tt.TASEP(20, 1, 1 - 1e-6), seed=12)
    assert 0 < stats.current_error < 0.1 * (0.5 - stats.current)
    assert_within_errors(
        stats, "current", closed_forms.open_lattice(Lattice(20, (1 - 1e-6,), alpha=1, beta=1 - 1e-6)).current
    )


@pytest.mark.parametrize(
    ("alpha", "hop"), [(0.5, (0.99999,)), (0.5, (0.9999,)), (0.99, (1 - 1e-6,)), (0.01, (1, 0.999))]
)
def test_travel_times_allow_for_failures_too_rare_to_see(alpha, hop):
    lattice = Lattice(5, hop, (1 / len(hop),) * len(hop), alpha)
    truth = master_equation.solve(lattice)
    stats = tt.measure(model_of(lattice).replace(length=[5] * 200), precision=0.01, seed=14)
    expected = truth.species_density.sum(1) / truth.current / lattice.mix + 1
    inside = abs(stats.species_travel_time.cpu().numpy() - expected) < 2 * stats.species_travel_time_error.cpu().numpy()
    assert (inside.mean(0) >= 0.9).all()
