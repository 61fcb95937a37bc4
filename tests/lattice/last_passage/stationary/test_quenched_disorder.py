"""Rings that draw their species."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch import exact
from tasep_torch.lattice.stationary.strata import draw_rings, strata_of
from tests.oracles import master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import assert_within_errors, model_of, slow_bond

shares = st.lists(st.sampled_from([0, 1e-8, 0.01, 1]) | st.floats(0.1, 1), min_size=2, max_size=5).filter(any)


def test_drawn_species_are_averaged_over():
    kinds = np.indices((2,) * 4).reshape(4, -1).T
    currents = exact.ring_current(tt.Ring(10, 4, [0.9, 0.6], species=kinds)).numpy()
    stats = tt.measure(tt.Ring(10, 4, [0.9, 0.6], [0.75, 0.25]), precision=3e-3, seed=2)
    assert stats.current_error <= 3e-3 * stats.current
    assert_within_errors(stats, "current", currents @ np.where(kinds, 0.25, 0.75).prod(1))
    assert_within_errors(stats, "species_density", [[0.3], [0.1]])


@pytest.mark.parametrize("mix", [(1 - 1e-6, 1e-6), (1e-6, 1 - 1e-6), (0.6, 0.4)])
def test_drawn_species_on_sites_that_differ(mix):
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


@given(shares, st.integers(1, 300), st.integers(0, 2**32))
def test_strata_hold_every_ring_and_every_particle(shares, particles, seed):
    random = np.random.default_rng(seed)
    mix = np.divide(shares, sum(shares))
    hop = random.choice([0.1, 0.5, 0.7, 1], len(shares))
    strata = strata_of(hop[:, None], mix, particles)
    assert sum(stratum.probability for stratum in strata) == pytest.approx(1, abs=1e-8)
    np.testing.assert_allclose(sum(stratum.species_shares for stratum in strata)[mix > 0], 1, atol=1e-8)
    for stratum in strata:
        species, weights = draw_rings(random, stratum, particles)
        assert (species == stratum.slowest).any(1).all()
        assert (hop[species] >= hop[stratum.slowest]).all()
        assert ((weights > 0) & (weights < math.exp(0.5) + 1e-9)).all()
