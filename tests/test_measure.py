import numpy as np
import pytest
import torch
from markov_chain import stationary
from tolerances import assert_mean

import tasep_torch as tt
from scripts import error_bar_coverage
from tasep_torch import exact

SITES = [1, 0.5, 0.9, 0.3, 1, 0.7, 1]
updates = pytest.mark.parametrize("update", ["parallel", "continuous"])


def assert_within_errors(stats, name, expected):
    value, error = (getattr(stats, name + ending).cpu().numpy() for ending in ("", "_error"))
    # With 32 replicas the error is itself uncertain, so 4.7 of them are as rare as 4 true ones.
    assert (abs(value - np.asarray(expected)) <= 4.7 * error + 1e-12).all(), (name, value, expected, error)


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
    current, density = stationary(5, [0.9, 0.5], alpha=0.7, mix=[0.7, 0.3], continuous=update == "continuous", **given)
    assert stats.current_error <= 1e-3 * stats.current
    assert_within_errors(stats, "current", current)
    assert_within_errors(stats, "density", density.sum(0))
    assert_within_errors(stats, "species_density", density)
    # Little's law
    assert_within_errors(stats, "species_travel_time", density.sum(1) / current / [0.7, 0.3] + (update == "parallel"))


@updates
@pytest.mark.parametrize(("size", "site_rates"), [(1, None), (1, SITES), (2, SITES)])
def test_rings_match_the_chain(update, size, site_rates):
    ring = tt.Ring(7, 3, [0.9, 0.5], species=[0, 1, 0], particle_size=size, site_rates=site_rates, update=update)
    current, density = stationary(
        7, [0.9, 0.5], ring=[0, 1, 0], size=size, site_rates=site_rates, continuous=ring.continuous
    )
    stats = tt.measure(ring, seed=1)
    assert_within_errors(stats, "current", current)
    assert_within_errors(stats, "species_density", density)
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
        current, density = stationary(length, [1], alpha=0.4, site_rates=rates[index], size=size, continuous=True)
        assert abs(stats.current[index] - current) < 4.7 * stats.current_error[index]
        np.testing.assert_allclose(stats.density[index].cpu(), np.pad(density[0], (0, 40 - length)), atol=0.005)


def test_a_member_does_not_depend_on_its_batch(set_threads):
    set_threads(3)
    batch = tt.measure(tt.TASEP([20, 90, 7], [0.3, 0.2, 1], [0.9, 0.6], beta=0.2), precision=0.01, seed=8, device="cpu")
    set_threads(1)
    alone = tt.measure(tt.TASEP(20, 0.3, [0.9, 0.6], beta=0.2), precision=0.01, seed=8, device="cpu")
    assert batch.current[0] == alone.current
    torch.testing.assert_close(batch.species_density[0, :, :20], alone.species_density, rtol=1e-13, atol=0)


@pytest.mark.parametrize("case", error_bar_coverage.CASES)
def test_error_bars_are_honest(case):
    scores = error_bar_coverage.scores(case, length=24, runs=200, precision=0.01)
    assert (scores.abs() < 2).double().mean() >= 0.9
    assert 0.8 < scores.square().mean().sqrt() < 1.25


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (tt.Step(5), {}, ValueError, "no stationary state"),
        (tt.TASEP(5, 1, [1, 0.5], [[1, 0], [0, 1]], mix_step=9), {}, ValueError, "no stationary state"),
        (tt.TASEP(5, 0.5), {"precision": 0}, ValueError, "precision is 0"),
        (tt.TASEP(5, 0.5), {"precision": 1e-6, "most_rows": 1000}, RuntimeError, "raise most_rows"),
        (tt.TASEP(10**6, np.full(10**5, 0.5)), {}, MemoryError, "smaller batch"),
    ],
)
def test_bad_requests_are_refused(model, options, error, message):
    with pytest.raises(error, match=message):
        tt.measure(model, **options)
