import numpy as np
import pytest
import torch
from scipy.stats import binomtest

import tasep_torch as tt
from tasep_torch import exact
from tests.oracles import closed_forms, master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import assert_within_errors, slow_bond
from tests.support.tolerances import assert_mean
from tests.surveys import lattices

SITES = [1, 0.5, 0.9, 0.3, 1, 0.7, 1]
updates = pytest.mark.parametrize("update", ["parallel", "continuous"])


@updates
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beta": 0.25},
        {"site_rates": SITES[:5]},
        {"particle_size": 2, "site_rates": SITES[:5], "beta": 0.4},
        {"particle_size": 9},
    ],
)
def test_open_lanes_match_the_chain(update, options):
    stats = tt.measure(tt.TASEP(5, 0.7, [0.9, 0.5], [0.7, 0.3], update=update, **options), seed=0)
    given = {key.removeprefix("particle_"): value for key, value in options.items()}
    lattice = Lattice(5, (0.9, 0.5), (0.7, 0.3), alpha=0.7, continuous=update == "continuous", **given)
    current, variance, density = master_equation.solve(lattice)[:3]
    assert stats.current_error <= 1e-3 * stats.current
    assert_within_errors(stats, "current", current)
    assert_within_errors(stats, "current_variance", variance)
    assert_within_errors(stats, "density", density.sum(0))
    assert_within_errors(stats, "species_density", density)
    # Little's law
    assert_within_errors(stats, "species_travel_time", density.sum(1) / current / [0.7, 0.3] + (update == "parallel"))


@updates
@pytest.mark.parametrize(("size", "site_rates"), [(1, None), (1, SITES), (2, SITES)])
def test_rings_match_the_chain(update, size, site_rates):
    ring = tt.Ring(7, 3, [0.9, 0.5], species=[0, 1, 0], particle_size=size, site_rates=site_rates, update=update)
    lattice = Lattice(
        7, (0.9, 0.5), particles=3, species=(0, 1, 0), site_rates=site_rates, size=size, continuous=ring.continuous
    )
    current, variance, density = master_equation.solve(lattice)[:3]
    stats = tt.measure(ring, seed=1)
    assert_within_errors(stats, "current", current)
    assert_within_errors(stats, "species_density", density)
    assert_within_errors(stats, "current_variance", variance)
    assert_within_errors(stats, "travel_time", 3 / current)


def test_drawn_species_are_averaged_over():
    kinds = np.indices((2,) * 4).reshape(4, -1).T
    currents = exact.ring_current(tt.Ring(10, 4, [0.9, 0.6], species=kinds)).numpy()
    stats = tt.measure(tt.Ring(10, 4, [0.9, 0.6], [0.75, 0.25]), precision=3e-3, seed=2)
    assert stats.current_error <= 3e-3 * stats.current
    assert_within_errors(stats, "current", currents @ np.where(kinds, 0.25, 0.75).prod(1))
    assert_within_errors(stats, "species_density", [[0.3], [0.1]])


@updates
def test_a_phase_diagram_is_one_call(update):
    alpha, beta = torch.linspace(0.1, 0.9, 5)[:, None], torch.linspace(0.1, 0.9, 4)
    stats = tt.measure(tt.TASEP(40, alpha, 0.75, beta=beta, update=update), precision=3e-3, seed=3)
    assert stats.density.shape == (5, 4, 40)
    assert_within_errors(stats, "current", exact.open_current(40, alpha, beta, 0.75, update=update))
    assert list(stats.to_frame())[:3] == ["alpha", "beta", "current"]
    assert [panel.get_xlabel() for panel in stats.plot().axes[::2]] == ["alpha", "alpha"]


@updates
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


def test_genes_of_different_lengths():
    rates = [np.random.default_rng(n).uniform(0.3, 2, n) for n in (6, 3, 40, 5)]
    genes = tt.TASEP([6, 3, 40, 5], 0.4, site_rates=rates, particle_size=[2, 1, 10, 2], update="continuous")
    stats = tt.measure(genes, seed=7)
    for index, size in (0, 2), (1, 1), (3, 2):
        length = len(rates[index])
        gene = Lattice(length, alpha=0.4, site_rates=rates[index], size=size, continuous=True)
        current, _, density = master_equation.solve(gene)[:3]
        assert abs(stats.current[index] - current) < 4.7 * stats.current_error[index]
        np.testing.assert_allclose(stats.density[index].cpu(), np.pad(density[0], (0, 40 - length)), atol=0.005)


def test_a_member_does_not_depend_on_its_batch(set_threads):
    set_threads(3)
    batch = tt.measure(tt.TASEP([20, 90, 7], [0.3, 0.2, 1], [0.9, 0.6], beta=0.2), precision=0.01, seed=8, device="cpu")
    set_threads(1)
    alone = tt.measure(tt.TASEP(20, 0.3, [0.9, 0.6], beta=0.2), precision=0.01, seed=8, device="cpu")
    assert batch.current[0] == alone.current
    torch.testing.assert_close(batch.species_density[0, :, :20], alone.species_density, rtol=1e-13, atol=0)


@pytest.mark.parametrize(
    ("lattice", "oracle"),
    [
        (Lattice(24, alpha=0.2, beta=0.7, continuous=True), closed_forms.lane),
        (Lattice(24, alpha=0.7, beta=0.2, continuous=True), closed_forms.lane),
        (Lattice(24, alpha=1, beta=1, continuous=True), closed_forms.lane),
        (Lattice(24, alpha=0.2, beta=0.2, continuous=True), closed_forms.lane),
        (Lattice(24, (0.75,), alpha=0.2, beta=0.2), closed_forms.lane),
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
    runs = lattices.model_of(lattice).replace(particle_size=[lattice.size] * 300)
    stats = tt.measure(runs, precision=0.01, seed=0)
    for name, expected in ("current", truth.current), ("current_variance", truth.variance):
        if expected is not None:
            scores = (getattr(stats, name) - expected) / getattr(stats, f"{name}_error")
            assert (scores.abs() < 2).double().mean() >= 0.9
            assert 0.8 < scores.square().mean().sqrt() < 1.25
    assert (stats.current_variance > 0).all()


def test_a_slice_of_the_survey():
    outcomes = [lattices.judge(number, seed=1, longest=400) for number in range(6 * len(lattices.KINDS))]
    assert not any(outcome.negative for outcome in outcomes)
    assert abs(lattices.scores_of(outcomes, "current")).max() < 5
    for quantity in lattices.QUANTITIES:
        inside = abs(lattices.scores_of(outcomes, quantity)) < 2
        assert binomtest(inside.sum(), len(inside), 0.955).pvalue > 1e-4
    assert len(lattices.table(outcomes).splitlines()) == len(lattices.GROUPS) + 2


def test_a_precision_for_the_profile():
    shock = Lattice(60, alpha=0.2, beta=0.2, continuous=True)
    rough, fine = (
        tt.measure(lattices.model_of(shock), precision=0.01, density_precision=wanted, seed=9)
        for wanted in (None, 0.003)
    )
    assert fine.density_error.max() <= 0.003 < rough.density_error.max()
    assert_within_errors(fine, "density", closed_forms.lane(shock).density)
    table = fine.profile_frame()
    assert table["cell"].tolist() == list(range(60))
    assert table["density"].tolist() == fine.density.tolist()


def test_profiles_as_a_table_leave_out_cells_that_a_lattice_lacks():
    stats = tt.measure(tt.TASEP([3, 2], [0.5, 0.7], [0.9, 0.6]), precision=0.1, seed=0)
    table = stats.profile_frame()
    assert table[["length", "alpha", "cell"]].values.tolist() == [
        [3, 0.5, 0],
        [3, 0.5, 1],
        [3, 0.5, 2],
        [2, 0.7, 0],
        [2, 0.7, 1],
    ]
    assert table["density_1"].iloc[-1] == stats.species_density[1, 1, 1]


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(5, (0.9,), alpha=0.7),
        Lattice(7, (0.9,), particles=3, site_rates=SITES),
        Lattice(7, (0.9,), particles=3),
    ],
)
def test_a_given_burn_in_is_used(lattice):
    stats = tt.measure(lattices.model_of(lattice), burn_in=333, seed=10)
    truth = master_equation.solve(lattice)
    assert stats.burn_in == 333
    assert_within_errors(stats, "current", truth.current)
    assert_within_errors(stats, "density", truth.density)


@updates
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


def test_nearly_certain_hops_are_seen_to_fail():
    stats = tt.measure(tt.TASEP(20, 1, 1 - 1e-6), seed=12)
    assert 0 < stats.current_error < 0.1 * (0.5 - stats.current)
    assert_within_errors(stats, "current", closed_forms.lane(Lattice(20, (1 - 1e-6,), alpha=1, beta=1 - 1e-6)).current)


@pytest.mark.parametrize(
    ("alpha", "hop"), [(0.5, (0.99999,)), (0.5, (0.9999,)), (0.99, (1 - 1e-6,)), (0.01, (1, 0.999))]
)
def test_travel_times_allow_for_failures_too_rare_to_see(alpha, hop):
    lane = Lattice(5, hop, (1 / len(hop),) * len(hop), alpha)
    truth = master_equation.solve(lane)
    stats = tt.measure(lattices.model_of(lane).replace(length=[5] * 200), precision=0.01, seed=14)
    expected = truth.species_density.sum(1) / truth.current / lane.mix + 1
    inside = abs(stats.species_travel_time.cpu().numpy() - expected) < 2 * stats.species_travel_time_error.cpu().numpy()
    assert (inside.mean(0) >= 0.9).all()


@pytest.mark.parametrize(("alpha", "beta", "current"), [(1e-9, 1, 1e-9), (0.3, 1e9, 0.21), (1, 1e-9, 1e-9)])
def test_rates_far_apart(alpha, beta, current):
    assert_within_errors(tt.measure(tt.TASEP(100, alpha, beta=beta, update="continuous"), seed=13), "current", current)


def test_triton_gives_the_same_measurement(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.lattice.last_passage.stationary.martingale._FEWEST_ROWS_IN_A_STEP", 4)
    ring = tt.Ring(5, [2, 3], 0.5)
    ours, cpu = (
        with_triton(tt.measure, ring, precision=0.1, seed=0),
        tt.measure(ring, precision=0.1, seed=0, device="cpu"),
    )
    assert torch.equal(ours.current.cpu(), cpu.current)
    assert torch.equal(ours.current_variance.cpu(), cpu.current_variance)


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
        (tt.TASEP(10**6, np.full(10**5, 0.5)), {}, MemoryError, "smaller batch"),
    ],
)
def test_bad_requests_are_refused(model, options, error, message):
    with pytest.raises(error, match=message):
        tt.measure(model, **options)
