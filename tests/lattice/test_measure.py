"""`measure` against the master equation and closed forms, and its arguments."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch import exact
from tests.oracles import closed_forms, master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import ESTIMATED_ERRORS, SEVEN_SITES, assert_within_errors, each_update, model_of


@each_update
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beta": 0.25},
        {"site_rates": SEVEN_SITES[:5]},
        {"particle_size": 2, "site_rates": SEVEN_SITES[:5], "beta": 0.4},
        {"particle_size": 9},
    ],
)
def test_open_lattices_match_the_master_equation(update, options):
    stats = tt.measure(tt.TASEP(5, 0.7, [0.9, 0.5], [0.7, 0.3], update=update, **options), seed=0)
    in_oracles_words = {key.removeprefix("particle_"): value for key, value in options.items()}
    lattice = Lattice(5, (0.9, 0.5), (0.7, 0.3), alpha=0.7, continuous=update == "continuous", **in_oracles_words)
    truth = master_equation.solve(lattice)
    assert stats.current_error <= 1e-3 * stats.current
    assert_within_errors(stats, "current", truth.current)
    assert_within_errors(stats, "current_variance", truth.variance)
    assert_within_errors(stats, "density", truth.density)
    assert_within_errors(stats, "species_density", truth.species_density)
    by_littles_law = truth.species_density.sum(1) / truth.current / lattice.mix
    in_last_cell = 1 if update == "parallel" else 0
    assert_within_errors(stats, "species_travel_time", by_littles_law + in_last_cell)


@each_update
@pytest.mark.parametrize(("size", "site_rates"), [(1, None), (1, SEVEN_SITES), (2, SEVEN_SITES)])
def test_rings_match_the_master_equation(update, size, site_rates):
    ring = tt.Ring(7, 3, [0.9, 0.5], species=[0, 1, 0], particle_size=size, site_rates=site_rates, update=update)
    lattice = Lattice(
        7, (0.9, 0.5), particles=3, species=(0, 1, 0), site_rates=site_rates, size=size, continuous=ring.continuous
    )
    truth = master_equation.solve(lattice)
    stats = tt.measure(ring, seed=1)
    assert_within_errors(stats, "current", truth.current)
    assert_within_errors(stats, "species_density", truth.species_density)
    assert_within_errors(stats, "current_variance", truth.variance)
    assert_within_errors(stats, "travel_time", 3 / truth.current)


@each_update
def test_a_phase_diagram_is_one_call(update):
    alpha = torch.linspace(0.1, 0.9, 5)[:, None]
    beta = torch.linspace(0.1, 0.9, 4)
    stats = tt.measure(tt.TASEP(40, alpha, 0.75, beta=beta, update=update), precision=3e-3, seed=3)
    assert stats.density.shape == (5, 4, 40)
    assert_within_errors(stats, "current", exact.open_current(40, alpha, beta, 0.75, update=update))
    assert list(stats.to_frame())[:3] == ["alpha", "beta", "current"]
    assert [panel.get_xlabel() for panel in stats.plot().axes[::2]] == ["alpha", "alpha"]


@each_update
@pytest.mark.parametrize(("hop", "size"), [(0.75, 1), (1, 1), (0.75, 3)])
def test_a_fundamental_diagram_is_one_call(update, hop, size):
    ring = tt.Ring(48, np.arange(48 // size + 1), hop, particle_size=size, update=update)
    stats = tt.measure(ring, seed=4)
    assert stats.current[0] == stats.current[-1] == 0
    assert_within_errors(stats, "current", exact.ring_current(ring))
    assert stats.plot().axes[0].get_xlabel() == "density"


def test_the_exact_profile():
    stats = tt.measure(tt.TASEP(70, 1, update="continuous"), seed=5)
    assert_within_errors(stats, "density", exact.open_profile(70))
    assert len(stats.plot().axes[0].lines) == 1
    assert "current_variance" in repr(stats)


def test_genes_of_different_lengths():
    rates = [np.random.default_rng(n).uniform(0.3, 2, n) for n in (6, 3, 40, 5)]
    genes = tt.TASEP([6, 3, 40, 5], 0.4, site_rates=rates, particle_size=[2, 1, 10, 2], update="continuous")
    stats = tt.measure(genes, seed=7)
    for index, size in (0, 2), (1, 1), (3, 2):
        length = len(rates[index])
        gene = Lattice(length, alpha=0.4, site_rates=rates[index], size=size, continuous=True)
        truth = master_equation.solve(gene)
        assert abs(stats.current[index] - truth.current) < ESTIMATED_ERRORS * stats.current_error[index]
        np.testing.assert_allclose(stats.density[index].cpu(), np.pad(truth.density, (0, 40 - length)), atol=0.005)


def test_a_precision_for_the_profile():
    shock = Lattice(60, alpha=0.2, beta=0.2, continuous=True)
    rough = tt.measure(model_of(shock), precision=0.01, seed=9)
    fine = tt.measure(model_of(shock), precision=0.01, density_precision=0.003, seed=9)
    assert fine.density_error.max() <= 0.003 < rough.density_error.max()
    assert_within_errors(fine, "density", closed_forms.open_lattice(shock).density)
    table = fine.profile_frame()
    assert table["cell"].tolist() == list(range(60))
    assert table["density"].tolist() == fine.density.tolist()


@each_update
def test_a_phase_diagram_may_start_at_zero(update):
    rates = torch.linspace(0, 1, 3)
    stats = tt.measure(tt.TASEP(9, rates[:, None], 0.75, beta=rates, update=update), precision=0.01, seed=11)
    assert_within_errors(stats, "current", exact.open_current(9, rates[:, None], rates, 0.75, update=update))
    assert (stats.density[0] == 0).all()
    assert (stats.density[1:, 0] == 1).all()
    assert stats.plot().axes[0].get_xlabel() == "alpha"


def test_long_particles_queue_behind_a_shut_exit():
    stats = tt.measure(tt.TASEP(8, 0.5, [1, 0.5], [0.75, 0.25], beta=0, particle_size=3))
    assert stats.species_density[1].tolist() == [0, 0.25, 0, 0, 0.25, 0, 0, 0.25]
    assert stats.travel_time.isinf()


@pytest.mark.parametrize(("alpha", "beta", "current"), [(1e-9, 1, 1e-9), (0.3, 1e9, 0.21), (1, 1e-9, 1e-9)])
def test_rates_far_apart(alpha, beta, current):
    assert_within_errors(tt.measure(tt.TASEP(100, alpha, beta=beta, update="continuous"), seed=13), "current", current)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (tt.Step(5), {}, ValueError, "no stationary state"),
        (tt.TASEP(5, 1, [1, 0.5], [[1, 0], [0, 1]], mix_step=9), {}, ValueError, "no stationary state"),
        (tt.TASEP(5, 0.5), {"precision": 0}, ValueError, "precision is 0"),
        (tt.TASEP(5, 0.5), {"precision": 1e-6, "most_rows": 1000}, RuntimeError, "raise most_rows"),
        (tt.TASEP(5, 0.5), {"density_precision": 0}, ValueError, "density_precision is 0"),
        (tt.TASEP(5, 0.5), {"burn_in": -1}, ValueError, "burn_in is -1"),
        (tt.TASEP(5, 0.5), {"burn_in": 1000, "most_rows": 1000}, ValueError, "burn_in is 1,000.*raise most_rows"),
        (tt.TASEP(200, 0.1, 0.9, beta=0.1), {"most_rows": 500}, RuntimeError, "not forgotten its start.*burn_in"),
        (tt.TASEP(5, 0.5, [1, 0.5], [1 - 1e-9, 1e-9]), {}, RuntimeError, "share of 1e-09.*leave it out"),
        (tt.Ring(5, 2, 1 - 1e-9), {}, RuntimeError, "nearly certain.*round"),
        (tt.TASEP(5, 1e-9, beta=1e9, update="continuous"), {}, ValueError, r"fastest rate, 1e\+09.*slowest is 1e-09"),
        (tt.TASEP(2, 0.5, 1e-200, site_rates=[1, 1e-200]), {"burn_in": 5}, ValueError, "could pass 2⁶³.*raise hop"),
        (tt.TASEP(10**6, np.full(10**5, 0.5)), {}, MemoryError, "smaller batch"),
    ],
)
def test_bad_requests_are_refused(model, options, error, message):
    with pytest.raises(error, match=message):
        tt.measure(model, **options)
