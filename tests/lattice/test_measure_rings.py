"""`measure` on the rings that are slow to forget their start, or that differ from draw to draw."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.lattice.last_passage.stationary.product_form import draw_increments
from tasep_torch.lattice.last_passage.stationary.strata import draw_rings, strata_of
from tests.oracles import closed_forms, master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import assert_within_errors, slow_bond
from tests.support.tolerances import assert_mean
from tests.surveys.lattices import model_of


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


def test_a_batch_mixes_even_and_uneven_rings_of_any_length():
    rings = [
        Lattice(7, (0.9,), particles=3, site_rates=slow_bond(7, 0.3)),
        Lattice(9, (0.9,), particles=4, site_rates=(0.5,) * 9),
        Lattice(5, (0.9,), particles=2, site_rates=slow_bond(5, 0.6)),
        Lattice(7, (0.9,), particles=6, site_rates=slow_bond(7, 0.1)),
        Lattice(4, (0.9,), particles=3, site_rates=(1,) * 4),
    ]
    lengths, particles, sites = zip(*((ring.length, ring.particles, ring.site_rates) for ring in rings), strict=True)
    stats = tt.measure(tt.Ring(lengths, particles, 0.9, site_rates=sites), seed=1)
    truths = [master_equation.solve(ring) for ring in rings]
    assert_within_errors(stats, "current", [truth.current for truth in truths])
    assert_within_errors(stats, "current_variance", [truth.variance for truth in truths])
    assert_within_errors(stats, "density", [np.pad(truth.density, (0, 9 - len(truth.density))) for truth in truths])


@pytest.mark.parametrize("mix", [(1 - 1e-6, 1e-6), (1e-6, 1 - 1e-6), (0.6, 0.4)])
def test_drawn_species_on_uneven_sites(mix):
    ring = Lattice(7, (0.9, 0.3), mix, particles=3, site_rates=slow_bond(7, 0.4))
    stats = tt.measure(model_of(ring), precision=3e-3, density_precision=1e-3, seed=2)
    truth = master_equation.solve(ring)
    assert stats.density_error.max() <= 1e-3
    assert (stats.species_density > 0).all()
    assert_within_errors(stats, "current", truth.current)
    assert_within_errors(stats, "species_density", truth.species_density)

    draws = np.array(list(itertools.product(range(2), repeat=3)))
    laps = [3 / master_equation.solve(replace(ring, species=tuple(species))).current for species in draws]
    particles = np.take(mix, draws).prod(1)[:, None] * (draws[..., None] == np.arange(2)).sum(1)
    assert_within_errors(stats, "species_travel_time", laps @ particles / particles.sum(0))


shares = st.lists(st.sampled_from([0, 1e-8, 0.01, 1]) | st.floats(0.1, 1), min_size=2, max_size=5).filter(any)


@given(shares, st.integers(1, 300), st.integers(0, 2**32))
def test_strata_hold_every_ring_and_every_particle(shares, particles, seed):
    random = np.random.default_rng(seed)
    mix, hop = np.divide(shares, sum(shares)), random.choice([0.1, 0.5, 0.7, 1], len(shares))
    strata = strata_of(hop, mix, particles)
    assert sum(stratum.probability for stratum in strata) == pytest.approx(1, abs=1e-8)
    np.testing.assert_allclose(sum(stratum.species_shares for stratum in strata)[mix > 0], 1, atol=1e-8)
    for stratum in strata:
        species, weights = draw_rings(random, stratum, particles)
        assert (species == stratum.slowest).any(1).all()
        assert (hop[species] >= hop[stratum.slowest]).all()
        assert ((weights > 0) & (weights < math.exp(0.5) + 1e-9)).all()


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("hop", "species", "holes"), [((0.9, 0.6), (0, 1, 0, 1), 6), ((1, 0.2), (0,) * 30 + (1,), 9)])
def test_a_stationary_frontier_spans_one_hop_for_each_hole(hop, species, holes, continuous):
    particles = len(species)
    ring = Lattice(particles + holes, hop, particles=particles, species=species, continuous=continuous)
    increments = draw_increments(
        np.random.default_rng(0), np.tile(np.int32(species), (50_000, 1)), np.array(hop), holes, continuous
    )
    np.testing.assert_allclose(increments[:, :particles].sum(1), increments[:, particles:].sum(1))
    assert_mean(increments[:, -1], particles / ring.length / closed_forms.ring(ring).current)


def test_a_ring_does_not_depend_on_its_batch(set_threads):
    set_threads(3)
    batch = tt.measure(tt.Ring([30, 200, 9], [7, 150, 4], 0.7), precision=0.01, seed=3, device="cpu")
    set_threads(1)
    alone = tt.measure(tt.Ring(30, 7, 0.7), precision=0.01, seed=3, device="cpu")
    torch.testing.assert_close(batch.current[0], alone.current, rtol=1e-13, atol=0)
    torch.testing.assert_close(batch.current_variance[0], alone.current_variance, rtol=1e-13, atol=0)
