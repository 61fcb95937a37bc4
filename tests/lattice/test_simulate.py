import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tasep_torch as tt
from tests.oracles.cell_stepper import step_cells
from tests.support.lattices import PAPER, fields, probability, seeds
from tests.support.tolerances import assert_mean, assert_same_mean

models = st.builds(tt.TASEP, st.integers(1, 70), probability, st.lists(probability, min_size=1, max_size=5))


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
    for cell, exact in enumerate([0.63567016, 0.55307288, 0.48370596, 0.40481093, 0.291463872865]):
        assert_mean(densities[:, cell], exact)


@pytest.mark.parametrize(
    ("length", "alpha", "hop", "mix"),
    [(1, 0.5, [0.3], [1]), (20, 0.8, [0.9, 0.6], [0.5, 0.5]), (37, 1.0, [1, 0.7, 0.4], [0.6, 0.3, 0.1])],
)
def test_distributions_match_the_cell_by_cell_stepper(length, alpha, hop, mix):
    ours = fields(tt.simulate(tt.TASEP(length, alpha, hop, mix), 20, 40_000, seed=2)).numpy()
    theirs = np.stack(step_cells(length, alpha, hop, mix, 20, 4000, seed=3))
    for summary in (
        lambda x: x[0, :, 7],
        lambda x: x[1, :, 7],
        lambda x: x[2, :, 0],
        lambda x: x[2, :, -1],
        lambda x: x[3, :, 0],
        lambda x: x[3, :, -1],
        lambda x: x[3, :, -1] - x[3, :, -2],
        lambda x: x[3, :, 9] - x[2, :, 9] - x[0, :, 9],  # steps spent blocked
        lambda x: x[1, :, 8] * (x[3, :, 9] - x[2, :, 9]),  # held up by the species ahead
    ):
        assert_same_mean(summary(ours), summary(theirs))
        assert stats.ks_2samp(summary(ours), summary(theirs), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize(("length", "hop"), [(1, 0.999), (20, 0.6), (100, 0.05), (1, 1e-6), (20, 1e-6), (3, 1e-12)])
def test_trials_are_negative_binomial(length, hop):
    failures = tt.simulate(tt.TASEP(length, 0.8, hop), 50, 40_000, seed=4).trials.cpu().numpy().ravel() - length
    edges = np.unique(stats.nbinom.ppf([1e-4, 1e-3, *np.arange(1, 50) / 50, 0.998, 0.9999], length, hop))
    shares = np.diff([0, *stats.nbinom.cdf(edges, length, hop), 1])
    counts = np.bincount(np.searchsorted(edges, failures), minlength=len(shares))
    assert stats.chisquare(counts, shares * len(failures)).pvalue > 1e-4


def test_neighbouring_streams_are_uncorrelated():
    run = tt.simulate(tt.TASEP(64, 0.8, 0.5), 500, 1000, seed=5)
    other = tt.simulate(run.model, 500, 1000, seed=6)
    excess = run.trials - 128
    assert_mean(excess[1:] * excess[:-1], 0)
    assert_mean(excess[:, 1:] * excess[:, :-1], 0)
    assert_mean(excess * (other.trials - 128), 0)
    assert_mean(excess**2, 128)


@pytest.mark.parametrize("species", [3, 8, 300])
def test_species_follow_the_mix(species):
    mix = np.random.default_rng(0).dirichlet(np.full(species, 5))
    hop = np.linspace(0.2, 1, species)
    run = tt.simulate(tt.TASEP(5, 0.8, hop, mix), 500, 1000, seed=7, device="cpu")
    assert stats.chisquare(np.bincount(run.species.ravel()), mix * 500_000).pvalue > 1e-4
    assert_mean(run.trials * torch.tensor(hop)[run.species], 5)


@pytest.mark.parametrize("lattices", [1, 100])
def test_certain_hops_run_like_clockwork(lattices):
    run = tt.simulate(tt.TASEP(40, 1, 1), 30, lattices, seed=0, device="cpu")
    assert (run.trials == 40).all()
    assert (run.entry_time == 1 + 2 * torch.arange(30)).all()
    assert (run.exit_time == run.entry_time + 41).all()


def test_times_pass_two_to_the_31():
    run = tt.simulate(tt.TASEP(1, 0.5, 1e-6), 5000, 400, seed=8)
    assert (run.exit_time[:, -1] > 2**32).all()
    assert (run.exit_time == run.entry_time + run.trials + 1).all()
    assert_mean(run.exit_time[:, -1], 5000 * (2 + 1e6) + 1)


def test_every_bit_of_the_seed_counts():
    runs = {tuple(tt.simulate(PAPER, 20, seed=seed).trials[0].tolist()) for seed in [0, *(1 << b for b in range(64))]}
    assert len(runs) == 65


def test_a_fresh_seed_is_recorded():
    first, second = tt.simulate(PAPER, 50), tt.simulate(PAPER, 50)
    assert first.seed != second.seed
    assert torch.equal(fields(first), fields(tt.simulate(PAPER, 50, seed=first.seed)))


@given(models, st.integers(1, 150), st.integers(1, 70), seeds)
def test_a_smaller_run_is_a_corner_of_a_larger(model, particles, lattices, seed):
    large = fields(tt.simulate(model, 150, 1100, seed=seed))
    assert torch.equal(fields(tt.simulate(model, particles, lattices, seed=seed)), large[:, :lattices, :particles])


@pytest.mark.parametrize("lattices", [5, 20, 1001])
def test_threads_change_nothing(set_threads, lattices):
    runs = []
    for threads in (1, 2, 3):
        set_threads(threads)
        runs.append(fields(tt.simulate(PAPER, 3000, lattices, seed=9, device="cpu")))
        assert torch.get_num_threads() == threads
    assert all(torch.equal(run, runs[0]) for run in runs)


@pytest.mark.parametrize(
    ("model", "particles", "lattices"),
    [
        (PAPER, 12, 300),
        (tt.TASEP(1, 1, 1), 3, 1),
        (tt.TASEP(32, 0.3, [1, 0.5, 0.2], [0.2, 0.5, 0.3]), 5, 130),
        (tt.TASEP(33, 0.9, np.linspace(0.3, 1, 11)), 6, 70),
        (tt.TASEP(7, 1e-7, [1e-6, 1e-9]), 6, 200),
        (tt.TASEP(130, 0.5, [1e-6, 0.5]), 4, 5),
        (tt.TASEP(1000, 0.8, [0.9, 0.6]), 4, 3),
        (tt.TASEP(8192 + 40, 0.8, [0.6, 0.61]), 4, 2),
    ],
)
def test_triton_gives_the_same_integers(with_triton, model, particles, lattices):
    seed = 2**63 + 2**32 + model.length if model.length > 1 else 1
    ours = with_triton(tt.simulate, model, particles, lattices, seed=seed)
    assert torch.equal(fields(ours), fields(tt.simulate(model, particles, lattices, seed=seed, device="cpu")))


def test_triton_launches_very_long_lattices_in_turns(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.lattice.last_passage.gpu.launch._MOST_BLOCKS", 128)
    monkeypatch.setattr("tasep_torch.lattice.last_passage.gpu.launch._THREADS_IN_FLIGHT", 256)
    model = tt.TASEP(4097, 0.8, 0.5)
    ours = with_triton(tt.simulate, model, 2, 3, seed=0)
    assert torch.equal(fields(ours), fields(tt.simulate(model, 2, 3, seed=0, device="cpu")))


@given(models, st.integers(1, 30), st.integers(0, 39), seeds)
def test_the_diagram_tells_the_same_story_as_the_run(model, particles, lattice, seed):
    run = tt.simulate(model, particles, 40, seed=seed, device="cpu")
    diagram = run.diagram(lattice)
    assert diagram.shape == (run.exit_time[lattice, -1] + 1, model.length + 1)
    assert not diagram[[0, -1]].any()
    entries = ((diagram[1:, 0] > 0) & (diagram[:-1, 0] == 0)).nonzero()[:, 0] + 1
    exits = diagram[:, -1].nonzero()[:, 0] + 1
    assert entries.tolist() == run.entry_time[lattice].tolist()
    assert exits.tolist() == run.exit_time[lattice].tolist()
    assert (diagram[entries, 0] - 1).tolist() == (diagram[exits - 1, -1] - 1).tolist() == run.species[lattice].tolist()
    assert tt.count_trials(diagram > 0).tolist() == run.trials[lattice].tolist()


def test_a_diagram_holds_many_species():
    run = tt.simulate(tt.TASEP(3, 1, [1.0] * 500), 200, seed=0)
    assert run.diagram(-1).max() == run.species.max() + 1 > 256


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[({"alpha": bad}, r"alpha.*\[0, 1\]") for bad in (-0.1, 1.1, float("nan"))],
        *[({"hop": [0.5, bad]}, r"hop.*\(0, 1\]") for bad in (0, 2, float("nan"), float("inf"))],
        ({"mix": [1.5, -0.5]}, r"mix.*\(0, 1\]"),
        ({"mix": [0.2, 0.3, 0.5]}, "hop has length 2 and mix 3.*per species"),
        ({"mix": [0.5, 0.6]}, "mix sums to 1.1; divide"),
        ({"hop": []}, "hop has shape"),
        ({"hop": "fast"}, "hop holds.*numbers"),
        *[({"length": bad}, "length is .*; pass") for bad in (0, 2.5, float("nan"), None, True)],
    ],
)
def test_bad_models_are_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tt.TASEP(**{"length": 20, "alpha": 0.8, "hop": [0.9, 0.6], **change})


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


def test_bad_diagram_requests_are_refused():
    run = tt.simulate(tt.TASEP(20, 0.8, 1e-12), 10, 3, seed=0)
    with pytest.raises(MemoryError, match=r"diagram.*GiB"):
        run.diagram(0)
    with pytest.raises(ValueError, match="lattice is 3"):
        run.diagram(3)
    with pytest.raises(ValueError, match="labels must be 10 integers"):
        run.diagram(0, labels=run.species)


def test_a_diagram_can_show_other_labels():
    run = tt.simulate(PAPER, 30, 2, seed=0)
    true = run.diagram(1)
    assert torch.equal(run.diagram(1, labels=1 - run.species[1]), torch.where(true > 0, 3 - true, 0))
