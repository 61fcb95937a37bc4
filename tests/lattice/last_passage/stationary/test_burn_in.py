"""Lattices that are slow to forget their start, and each way in which burn-in ends."""

import math

import numpy as np
import pytest

import tasep_torch as tt
from tasep_torch.lattice.last_passage.stationary.product_form import draw_increments
from tests.oracles import closed_forms, master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import SEVEN_SITES, assert_within_errors, model_of
from tests.support.tolerances import assert_mean


@pytest.mark.parametrize(
    ("ring", "current"),
    [
        (Lattice(1000, (0.99,), particles=500), 0.45025),
        (Lattice(1000, (0.5,), particles=500), 0.14657),
        (Lattice(1000, particles=500, continuous=True), 0.25025),
        (Lattice(1001, particles=500, continuous=True), 0.25025),
        (Lattice(5000, (0.9,), particles=2500), 0.34193),
        (Lattice(1200, (0.9,), particles=300, size=3), 0.17113),
        (Lattice(1000, (1, 0.99), particles=500, species=(0,) * 499 + (1,)), 0.495),
        (Lattice(1000, (0.9,), particles=10), 0.0089918),
        (Lattice(300, (0.75,), particles=10), 0.0248052),
        (Lattice(3000, particles=2, continuous=True), 0.00066644),
        (Lattice(1000, (0.99999,), particles=990), 0.0099999),
        (Lattice(100, (0.9, 0.1), (0.999, 0.001), particles=10), 0.08824),
        (Lattice(100, (0.9, 0.1), (0.5, 0.5), particles=10), 0.0096),
        (Lattice(100, (0.9, 0.6), (0.9, 0.1), particles=10), 0.0700),
        (Lattice(60, (0.9, 0.5), (0.99, 0.01), particles=5), 0.0728),
    ],
)
def test_rings_match_the_bethe_ansatz(ring, current):
    truth = closed_forms.ring(ring)
    assert truth.current == pytest.approx(current, rel=1e-2 if len(ring.mix) > 1 else 1e-4)
    stats = tt.measure(model_of(ring), seed=0)
    assert stats.burn_in == 0
    assert stats.current_error <= 1e-3 * stats.current
    assert_within_errors(stats, "current", truth.current)
    assert_within_errors(stats, "current_variance", truth.variance)
    assert_within_errors(stats, "species_density", truth.species_density)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("hop", "species", "holes"), [((0.9, 0.6), (0, 1, 0, 1), 6), ((1, 0.2), (0,) * 30 + (1,), 9)])
def test_a_stationary_frontier_spans_one_hop_for_each_hole(hop, species, holes, continuous):
    particles = len(species)
    ring = Lattice(particles + holes, hop, particles=particles, species=species, continuous=continuous)
    rings = np.tile(np.int32(species), (50_000, 1))
    increments = draw_increments(np.random.default_rng(0), rings, np.array(hop), holes, continuous)
    np.testing.assert_allclose(increments[:, :particles].sum(1), increments[:, particles:].sum(1))
    assert_mean(increments[:, -1], particles / ring.length / closed_forms.ring(ring).current)


@pytest.mark.parametrize("bond", [250, 500])
def test_a_slow_bond_has_one_answer_wherever_it_is(bond):
    rates = np.ones(1000)
    rates[bond] = 0.3
    stats = tt.measure(tt.Ring(1000, 400, 0.9, site_rates=rates), seed=0)
    assert stats.density.sum().item() == pytest.approx(400)
    # A plain stepper gives these, to within 0.0004 and 30%.
    cell = (bond + 800) % 1000
    assert abs(stats.density[cell] - 0.7680) < 4 * math.hypot(0.0004, stats.density_error[cell])
    assert stats.current_variance.item() == pytest.approx(0.09, rel=0.5)


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(5, (0.9,), alpha=0.7),
        Lattice(7, (0.9,), particles=3, site_rates=SEVEN_SITES),
        Lattice(7, (0.9,), particles=3),
    ],
)
def test_a_given_burn_in_is_used(lattice):
    stats = tt.measure(model_of(lattice), burn_in=333, seed=10)
    truth = master_equation.solve(lattice)
    assert stats.burn_in == 333
    assert_within_errors(stats, "current", truth.current)
    assert_within_errors(stats, "density", truth.density)
