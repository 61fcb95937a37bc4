"""Exit rates and site rates that differ by species."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tests.oracles import master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import CONTINUOUS, RATES, assert_within_errors, each_update, fields, model_of, simulate_rows
from tests.support.tolerances import assert_mean

TWO = {"hop": (0.9, 0.6), "mix": (0.6, 0.4)}
CROSSED = (1, 0.2, 1, 1, 0.8), (0.7, 1, 1, 0.5, 1)  # the species with the higher hop is the slower one


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    "rates",
    [
        {"alpha": 0.6, "species_beta": (0.2, 0.9)},
        {"alpha": 0.6, "species_site_rates": CROSSED, "site_rates": (1, 1, 0.5, 1, 1)},
        {"alpha": 0.6, "species_site_rates": CROSSED, "species_beta": (0.9, 0.3), "size": 2},
        {"particles": 3, "species": (0, 1, 1), "species_site_rates": CROSSED},
        {"particles": 2, "species_site_rates": CROSSED},
        {"particles": 2, "species_site_rates": ((0.3,) * 5, (1,) * 5)},
    ],
    ids=["exit", "sites", "both", "ring", "drawn species", "homogeneous"],
)
def test_a_measurement_solves_the_master_equation(rates, continuous):
    lattice = Lattice(5, continuous=continuous, **TWO, **rates)
    truth = master_equation.solve(lattice)
    stats = tt.measure(model_of(lattice), precision=4e-3, seed=1)
    for name in "current", "species_current", "species_density", "blocked", "species_travel_time":
        assert_within_errors(stats, name, getattr(truth, name))


@each_update
@pytest.mark.parametrize("species", [2, 3])
def test_each_species_waits_at_its_own_rates_in_a_ragged_batch(update, species):
    lengths = [3, 35, 40]
    on_sites = RATES[: species * 40].reshape(species, 40)
    exits = RATES[200 : 200 + 3 * species].reshape(3, species) / 4
    model = tt.TASEP(lengths, 0.5, [0.9] * species, species_beta=exits, species_site_rates=on_sites, update=update)
    run = tt.simulate(model, 100, (200, 3), seed=2, device="cpu")
    for member, length in enumerate(lengths):
        means = (1 / (0.9 * on_sites[:, : length - 1])).sum(1) + 1 / exits[member]
        for k in range(species):
            assert_mean(run.trials[:, member][run.species[:, member] == k], means[k])
    few = tt.simulate(model, 100, (1, 3), seed=2, device="cpu")
    assert torch.equal(few.exit_time, run.exit_time[:1])


@pytest.mark.parametrize(
    "plain", [tt.TASEP(9, 0.5, [0.9, 0.6], beta=0.3), tt.Ring(9, 4, [0.9, 0.6], **CONTINUOUS), tt.Step(9, [0.9, 0.6])]
)
def test_rates_that_the_species_share_give_the_run_of_shared_rates(plain):
    shared = plain.replace(site_rates=RATES[:9])
    by_species = plain.replace(species_site_rates=[RATES[:9]] * 2)
    if isinstance(plain, tt.TASEP):
        by_species = by_species.replace(beta=None, species_beta=[0.3, 0.3])
    runs = [simulate_rows(model, 30, 50, seed=3) for model in (shared, by_species)]
    assert torch.equal(runs[0].exit_time, runs[1].exit_time)


def test_a_stored_run_and_its_diagram_keep_each_species_exit(tmp_path):
    model = tt.TASEP(4, 0.5, [1, 1], species_beta=[1, 0.1])
    tt.simulate_to(tmp_path / "run", model, 40, 3, seed=4, device="cpu")
    run = tt.load(tmp_path / "run", device="cpu")
    assert torch.equal(fields(run), fields(tt.simulate(model, 40, 3, seed=4, device="cpu")))
    last_cell = run.diagram(0)[:, 3]
    for k in range(2):
        on_last_site = run.trials[0][run.species[0] == k] - 3
        assert (last_cell == k + 1).sum() == on_last_site.sum()
    assert (run.trials[run.species == 0] == 4).all()


def test_a_run_lasts_until_a_species_rare_failures_at_the_exit_are_seen():
    model = tt.TASEP(3, 1, [1, 1], species_beta=[1, 1 - 1e-3])
    assert tt.measure(model, precision=0.1, seed=5).rows * 32 * 0.5e-3 >= 400


def test_a_ring_is_homogeneous_if_each_species_has_one_rate():
    rates = np.array([[[0.5] * 6, [1] * 6], [[0.5] * 6, [1] * 5 + [0.5]]])
    stats = tt.measure(tt.Ring(6, 2, [1, 1], species=[0, 1], species_site_rates=rates), precision=0.05, seed=6)
    assert (stats.burn_in > 0).tolist() == [False, True]


def test_moves_at_the_rate_zero_change_nothing():
    plain = tt.TASEP(6, 0.5, [0.9, 0.6], beta=0.4, **CONTINUOUS)
    with_zeros = plain.replace(overtake=np.zeros((2, 2)), back=0, attach=0, detach=0)
    assert torch.equal(tt.simulate(plain, 9, seed=7).exit_time, tt.simulate(with_zeros, 9, seed=7).exit_time)
    measurements = [tt.measure(model, precision=0.05, seed=7) for model in (plain, with_zeros)]
    assert torch.equal(measurements[0].blocked, measurements[1].blocked)
