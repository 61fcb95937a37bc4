"""`simulate` on the paper's model, against exact results and a plain stepper, and its arguments."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from scipy import stats

import tasep_torch as tt
from tasep_torch.lattice.run import members_of
from tests.oracles import plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import PAPER, RATES, each_update, fields
from tests.support.tolerances import assert_mean, assert_same_mean


def test_the_papers_figures():
    run = tt.simulate(PAPER, particles=100, lattices=50_000, seed=0)
    assert_mean(run.exit_time[:, -1], 459.5, 0.03)  # stated to one decimal
    assert_mean(run.trials, 10 / 0.9 + 10 / 0.6)
    assert_mean((run.trials > 25) == run.species, 0.968619)


@pytest.mark.parametrize(
    ("length", "hop", "current", "error"),
    [
        (1, [0.9, 0.6], 0.378947368421, 0),
        (2, [0.9, 0.6], 0.336236688352, 0),
        (3, [0.9, 0.6], 0.309239972689, 0),
        (4, [0.9, 0.6], 0.291463872865, 0),
        (5, [0.9, 0.6], 0.279121216355, 0),
        (6, [0.9, 0.6], 0.270140072717, 0),
        (20, [0.9, 0.6], 0.23429, 0.00003),
        (20, [0.6], 0.1950410002950844, 0),
    ],
)
def test_exact_currents(length, hop, current, error):
    exits = tt.simulate(tt.TASEP(length, 0.8, hop), 5001, 2000, seed=length).exit_time
    assert_mean((exits[:, 5000] - exits[:, 500]) / 4500, 1 / current, error / current**2)


def test_exact_densities():
    run = tt.simulate(tt.TASEP(4, 0.8, [0.9, 0.6]), 2000, 200, seed=1)
    densities = torch.stack([(run.diagram(i)[200:6000] > 0).double().mean(0) for i in range(200)])
    for cell, density in enumerate([0.63567016, 0.55307288, 0.48370596, 0.40481093, 0.291463872865]):
        assert_mean(densities[:, cell], density)


@pytest.mark.parametrize(
    ("length", "alpha", "hop", "mix"),
    [(1, 0.5, [0.3], [1]), (20, 0.8, [0.9, 0.6], [0.5, 0.5]), (37, 1.0, [1, 0.7, 0.4], [0.6, 0.3, 0.1])],
)
def test_distributions_match_the_cell_by_cell_stepper(length, alpha, hop, mix):
    ours = fields(tt.simulate(tt.TASEP(length, alpha, hop, mix), 20, 40_000, seed=2)).numpy()
    theirs = plain_stepper.follow_particles(Lattice(length, hop, mix, alpha), 20, 4000, seed=3)
    expected = summaries(theirs)
    for name, values in summaries(ours).items():
        assert_same_mean(values, expected[name])
        assert stats.ks_2samp(values, expected[name], method="asymp").pvalue > 1e-4, name


def summaries(run_fields):
    """One number for each lattice."""
    trials, species, entries, exits = run_fields
    travel_time = exits[:, 9] - entries[:, 9]
    return {
        "trials": trials[:, 7],
        "species": species[:, 7],
        "first entry": entries[:, 0],
        "last entry": entries[:, -1],
        "first exit": exits[:, 0],
        "last exit": exits[:, -1],
        "time between exits": exits[:, -1] - exits[:, -2],
        "steps spent blocked": travel_time - trials[:, 9],
        "held up by the species ahead": species[:, 8] * travel_time,
    }


@pytest.mark.parametrize("lattices", [1, 100])
def test_certain_hops_run_like_clockwork(lattices):
    run = tt.simulate(tt.TASEP(40, 1, 1), 30, lattices, seed=0, device="cpu")
    assert (run.trials == 40).all()
    assert (run.entry_time == 1 + 2 * torch.arange(30)).all()
    assert (run.exit_time == run.entry_time + 41).all()


@each_update
def test_each_lattice_follows_its_own_parameters(update):
    lengths = [50, 3, 33, 50, 64] * 9
    sizes = [1, 2, 5, 1, 1] * 9
    alphas = np.linspace(0.1, 1, 45)
    hops = np.stack([alphas[::-1], np.full(45, 0.7)], 1)
    rates = [RATES[n : n + length] for n, length in enumerate(lengths)]
    whole = tt.TASEP(lengths, alphas, hops, beta=alphas**2, site_rates=rates, particle_size=sizes, update=update)
    batch = tt.simulate(whole, 30, seed=0)
    for n in range(0, 45, 4):
        model = tt.TASEP(
            lengths[n],
            alphas[n],
            hops[n],
            beta=alphas[n] ** 2,
            site_rates=rates[n],
            particle_size=sizes[n],
            update=update,
        )
        alone = tt.simulate(model, 30, 45, seed=0)
        assert torch.equal(batch.exit_time[n], alone.exit_time[n])
        assert torch.equal(batch.diagram(n), alone.diagram(n))


def test_lattices_broadcast_with_the_batch():
    run = tt.simulate(tt.TASEP(5, 1, [[1.0], [0.1]]), 7, (3, 2), seed=0)
    assert run.trials.shape == (3, 2, 7)
    assert (run.trials[:, 0] == 5).all()
    assert run.trials[:, 1].double().mean() > 30
    with pytest.raises(ValueError, match=r"pass \[3, 2\]"):
        tt.simulate(run.model, 7, 3)


@given(array_shapes(max_dims=4, max_side=4), st.data())
def test_each_lattice_has_the_member_that_numpy_would_broadcast_to_it(shape, data):
    trailing = shape[data.draw(st.integers(0, len(shape))) :]
    batch = tuple(data.draw(st.sampled_from([1, size])) for size in trailing)
    model = tt.TASEP(5, np.ones(batch))
    expected = np.broadcast_to(np.arange(model.member_count).reshape(batch), shape).ravel()
    assert members_of(model, shape, torch.arange(len(expected))).tolist() == expected.tolist()


def test_a_fresh_seed_is_recorded():
    first = tt.simulate(PAPER, 50)
    second = tt.simulate(PAPER, 50)
    assert first.seed != second.seed
    assert torch.equal(fields(first), fields(tt.simulate(PAPER, 50, seed=first.seed)))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"particles": 0}, ValueError, "particles is 0"),
        ({"lattices": 1.5}, ValueError, "lattices is 1.5"),
        ({"seed": -1}, ValueError, "seed is -1"),
        ({"seed": 2**64}, ValueError, "seed is"),
        ({"device": "gpu"}, ValueError, "device is 'gpu'"),
        ({"device": "cuda:99"}, ValueError, "no such GPU"),
        ({"model": 20}, TypeError, "model is a int"),
        ({"model": tt.TASEP(20, 0.8, 1e-300)}, ValueError, "raise hop"),
        ({"lattices": 10**9, "particles": 10**5}, MemoryError, "GiB.*fewer lattices or particles"),
        ({"lattices": 10**12}, MemoryError, "GiB.*fewer lattices or particles"),
    ],
)
def test_bad_runs_are_refused(change, error, message):
    with pytest.raises(error, match=message):
        tt.simulate(**{"model": PAPER, "particles": 10, **change})
