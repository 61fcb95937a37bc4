"""What is special to a step, to a ring and to an open lattice."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch import exact
from tests.support.lattices import CHANGING_MIX, CONTINUOUS, each_update
from tests.support.tolerances import assert_mean


def test_steps_have_their_exact_means():
    assert_mean(tt.simulate(tt.Step(2, **CONTINUOUS), 2, 10**6, seed=3).exit_time[:, -1], 3.5)
    assert_mean(tt.simulate(tt.Step(6, 0.6), 4, 10**6, seed=3).exit_time[:, -1], 19.032632086)


@pytest.mark.parametrize("options", [{"hop": 0.6}, CONTINUOUS])
def test_steps_tend_to_tracy_widom(options):
    centre, scale = exact.step_scaling(800, 800, **options)
    scaled = (tt.simulate(tt.Step(800, **options), 800, 2000, seed=4).exit_time[:, -1] - centre) / scale
    assert_mean(scaled, exact.TRACY_WIDOM_MEAN)
    assert_mean((scaled - scaled.mean()) ** 2, exact.TRACY_WIDOM_VARIANCE)


def test_a_slow_bond_ahead_of_a_step():
    rates = np.concatenate([[0.2], np.ones(99)])
    trials = tt.simulate(tt.Step(100, site_rates=rates, **CONTINUOUS), 120, 4000, seed=5).trials
    # Particle n is followed up to site 100 − n, so particle 99 is the last to cross the bond.
    assert_mean(trials[:, 99], 104)
    assert_mean(trials[:, 100], 100)


def test_a_rings_trials_tell_its_species():
    run = tt.simulate(tt.Ring(200, 60, [0.9, 0.6], [0.3, 0.7]), hops=300, lattices=200, seed=6)
    assert_mean(run.species, 0.7)
    assert_mean(run.trials * run.trials.new_tensor([9, 6])[run.species], 3000)
    assert torch.equal(tt.fit_em(run.trials, 300, 2, seed=0).labels, run.species.long())


def test_a_short_run_on_a_sparse_ring_keeps_no_time_for_each_hole():
    ring = tt.Ring(2**30, 3, 0.5)
    assert_mean(tt.simulate(ring, hops=100, lattices=1000, seed=0).trials, 200)


@each_update
def test_the_mix_is_that_of_the_time_of_entry(update):
    run = tt.simulate(tt.TASEP(40, 0.8, [0.9, 0.6], CHANGING_MIX, mix_step=50, update=update), 80, 500, seed=7)
    period = (run.entry_time / 50).floor()
    assert (run.species[period == 0] == 0).all()
    assert (run.species[period >= 2] == 1).all()
    assert_mean(run.species[period == 1], 0.5)
