"""A member's averages do not depend on those that run beside it."""

import numpy as np
import torch

import tasep_torch as tt
from tests.oracles import master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import assert_within_errors, slow_bond


def test_a_member_does_not_depend_on_its_batch(set_threads):
    set_threads(3)
    batch = tt.measure(tt.TASEP([20, 90, 7], [0.3, 0.2, 1], [0.9, 0.6], beta=0.2), precision=0.01, seed=8, device="cpu")
    set_threads(1)
    alone = tt.measure(tt.TASEP(20, 0.3, [0.9, 0.6], beta=0.2), precision=0.01, seed=8, device="cpu")
    assert batch.current[0] == alone.current
    torch.testing.assert_close(batch.species_density[0, :, :20], alone.species_density, rtol=1e-13, atol=0)


def test_a_ring_does_not_depend_on_its_batch(set_threads):
    set_threads(3)
    batch = tt.measure(tt.Ring([30, 200, 9], [7, 150, 4], 0.7), precision=0.01, seed=3, device="cpu")
    set_threads(1)
    alone = tt.measure(tt.Ring(30, 7, 0.7), precision=0.01, seed=3, device="cpu")
    torch.testing.assert_close(batch.current[0], alone.current, rtol=1e-13, atol=0)
    torch.testing.assert_close(batch.current_variance[0], alone.current_variance, rtol=1e-13, atol=0)


def test_a_batch_mixes_homogeneous_rings_with_others_of_any_length():
    rings = [
        Lattice(7, (0.9,), particles=3, site_rates=slow_bond(7, 0.3)),
        Lattice(9, (0.9,), particles=4, site_rates=(0.5,) * 9),
        Lattice(5, (0.9,), particles=2, site_rates=slow_bond(5, 0.6)),
        Lattice(7, (0.9,), particles=6, site_rates=slow_bond(7, 0.1)),
        Lattice(4, (0.9,), particles=3, site_rates=(1,) * 4),
    ]
    lengths = [ring.length for ring in rings]
    particles = [ring.particles for ring in rings]
    sites = [ring.site_rates for ring in rings]
    stats = tt.measure(tt.Ring(lengths, particles, 0.9, site_rates=sites), seed=1)
    truths = [master_equation.solve(ring) for ring in rings]
    assert_within_errors(stats, "current", [truth.current for truth in truths])
    assert_within_errors(stats, "current_variance", [truth.variance for truth in truths])
    assert_within_errors(stats, "density", [np.pad(truth.density, (0, 9 - len(truth.density))) for truth in truths])
