"""`blocked` and `species_current`, against the master equation and where they are known exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tasep_torch as tt
from tests.oracles import master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import CONTINUOUS, SEVEN_SITES, assert_within_errors, model_of, seeds

TWO = {"hop": (0.9, 0.4), "mix": (0.7, 0.3)}
THREE = {"hop": (0.9, 0.4, 0.6), "mix": (0.5, 0.2, 0.3)}
SITES = tuple(SEVEN_SITES)


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(5, alpha=0.7, **TWO),
        Lattice(4, alpha=0.4, beta=0.3, continuous=True, **THREE),
        Lattice(7, (0.8,), alpha=0.5, site_rates=SITES, size=2),
        Lattice(7, particles=3, species=(0, 1, 0), site_rates=SITES, **TWO),
        Lattice(7, particles=2, site_rates=SITES, size=2, continuous=True, **TWO),
        Lattice(8, particles=3, species=(0, 1, 1), continuous=True, **TWO),
        Lattice(11, (0.6,), particles=4, size=2),
        Lattice(6, particles=4, **TWO),
    ],
    ids=range(8),
)
def test_collisions_and_species_currents_solve_the_master_equation(lattice):
    truth = master_equation.solve(lattice)
    stats = tt.measure(model_of(lattice), precision=4e-3, seed=1)
    assert_within_errors(stats, "blocked", truth.blocked)
    assert_within_errors(stats, "species_current", truth.species_current)
    assert stats.blocked_error.max() < 0.01


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(7, alpha=0.5, beta=0.5, size=2),
        Lattice(6, alpha=0.5, site_rates=(1, 1, 1, 0.5, 1, 1)),
        Lattice(4, alpha=0.5),
        Lattice(3, (0.5,), alpha=0.5, size=5),
        Lattice(10, particles=3, site_rates=(1, 0.5) + (1,) * 8),
        Lattice(7, particles=1, site_rates=SITES, continuous=True),
        Lattice(2, (0.3,), particles=1, continuous=True),
        Lattice(8, particles=4),
    ],
    ids=range(8),
)
def test_there_is_no_error_just_where_nothing_can_be_blocked(lattice):
    is_never_blocked = master_equation.solve(lattice).blocked < 1e-14
    stats = tt.measure(model_of(lattice), precision=0.03, seed=2, device="cpu")
    assert (stats.blocked[is_never_blocked] == 0).all()
    assert (stats.blocked_error == 0).tolist() == is_never_blocked.tolist()


@pytest.mark.parametrize("alpha", [1e-7, 1e-3, 1e-2])
def test_errors_cover_collisions_that_are_seldom_or_never_seen(alpha):
    truth = master_equation.solve(Lattice(3, alpha=alpha, continuous=True)).blocked[:2]
    stats = tt.measure(tt.TASEP(3, np.full(300, alpha), **CONTINUOUS), precision=0.03, seed=3, device="cpu")
    is_covered = abs(stats.blocked[:, :2].numpy() - truth) <= 2 * stats.blocked_error[:, :2].numpy()
    assert is_covered.mean() > 0.95 - 4 * np.sqrt(0.95 * 0.05 / 300)
    assert stats.blocked_error.max() < 0.01 * stats.density.min()


def test_a_very_sparse_ring_allows_for_collisions_that_it_never_saw():
    # Every gap is equally likely, so one of the two particles is blocked in 2 of 9,999 arrangements.
    stats = tt.measure(tt.Ring([10_000] * 4, 2, **CONTINUOUS), precision=2e-3, seed=4)
    assert_within_errors(stats, "blocked", 2 / 9999 / 10_000)


@pytest.mark.parametrize(
    "model", [tt.TASEP(4, 0.5, [0.9, 0.5], [0.999, 0.001]), tt.Ring(6, 2, [0.9, 0.5], [1 - 1e-7, 1e-7])]
)
def test_a_rare_species_has_a_current_and_an_error(model):
    stats = tt.measure(model, precision=0.01, seed=5)
    assert 0 < stats.species_current_error[1] < 0.3 * stats.species_current[1]
    assert float(stats.species_current.sum()) == pytest.approx(float(stats.current), rel=1e-9)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=3), st.integers(1, 3), seeds)
def test_a_particle_is_blocked_for_part_of_its_stay_and_never_near_the_exit(lengths, size, seed):
    model = tt.TASEP(lengths, 0.3, [0.9, 0.5], beta=0.6, particle_size=size)
    stats = tt.measure(model, precision=0.1, seed=seed, device="cpu")
    assert ((stats.blocked >= 0) & (stats.blocked <= stats.density)).all()
    for member, length in enumerate(lengths):
        can_be_blocked = np.arange(max(lengths)) < length - size
        assert (stats.blocked_error[member] > 0).tolist() == can_be_blocked.tolist()
        assert not stats.blocked[member, ~can_be_blocked].any()
        assert not stats.density[member, length:].any()
