"""The laws of the waits, the independence of their streams, and the range of times."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tasep_torch as tt
from tests.support.lattices import CONTINUOUS, PAPER, any_model, fields, plain_models, seeds, simulate_rows
from tests.support.tolerances import assert_mean


@pytest.mark.parametrize(("length", "hop"), [(1, 0.999), (20, 0.6), (100, 0.05), (1, 1e-6), (20, 1e-6), (3, 1e-12)])
def test_trials_are_negative_binomial(length, hop):
    failures = tt.simulate(tt.TASEP(length, 0.8, hop), 50, 40_000, seed=4).trials.cpu().numpy().ravel() - length
    edges = np.unique(stats.nbinom.ppf([1e-4, 1e-3, *np.arange(1, 50) / 50, 0.998, 0.9999], length, hop))
    shares = np.diff([0, *stats.nbinom.cdf(edges, length, hop), 1])
    counts = np.bincount(np.searchsorted(edges, failures), minlength=len(shares))
    assert stats.chisquare(counts, shares * len(failures)).pvalue > 1e-4


def test_free_time_is_gamma_distributed():
    run = tt.simulate(tt.TASEP(7, 3e-4, 2e-4, **CONTINUOUS), 100, 1000, seed=1)
    assert stats.kstest(run.trials.cpu().numpy().ravel(), stats.gamma(7, scale=5000).cdf).pvalue > 1e-4


@pytest.mark.parametrize("species", [3, 8, 300])
def test_species_follow_the_mix(species):
    mix = np.random.default_rng(0).dirichlet(np.full(species, 5))
    hop = np.linspace(0.2, 1, species)
    run = tt.simulate(tt.TASEP(5, 0.8, hop, mix), 500, 1000, seed=7, device="cpu")
    assert stats.chisquare(np.bincount(run.species.ravel()), mix * 500_000).pvalue > 1e-4
    assert_mean(run.trials * torch.tensor(hop)[run.species], 5)


def test_neighbouring_streams_are_uncorrelated():
    run = tt.simulate(tt.TASEP(64, 0.8, 0.5), 500, 1000, seed=5)
    other = tt.simulate(run.model, 500, 1000, seed=6)
    excess = run.trials - 128
    assert_mean(excess[1:] * excess[:-1], 0)
    assert_mean(excess[:, 1:] * excess[:, :-1], 0)
    assert_mean(excess * (other.trials - 128), 0)
    assert_mean(excess**2, 128)


def test_every_bit_of_the_seed_counts():
    one_bit_each = [1 << bit for bit in range(64)]
    runs = {tuple(tt.simulate(PAPER, 20, seed=seed).trials[0].tolist()) for seed in [0, *one_bit_each]}
    assert len(runs) == 65


@given(plain_models, st.integers(1, 150), st.integers(1, 70), seeds)
def test_a_smaller_run_is_a_corner_of_a_larger(model, particles, lattices, seed):
    large = fields(tt.simulate(model, 150, 1100, seed=seed))
    assert torch.equal(fields(tt.simulate(model, particles, lattices, seed=seed)), large[:, :lattices, :particles])


@given(any_model(), st.integers(1, 70), st.integers(1, 6), seeds)
def test_few_lattices_are_the_first_of_many(model, rows, lattices, seed):
    few = simulate_rows(model, rows, lattices, seed=seed, device="cpu")
    many = simulate_rows(model, rows, 600, seed=seed, device="cpu")
    for name in "trials", "species", "exit_time":
        assert torch.equal(getattr(few, name), getattr(many, name)[:lattices])


@pytest.mark.parametrize("lattices", [5, 20, 1001])
def test_threads_change_nothing(set_threads, lattices):
    runs = []
    for threads in (1, 2, 3):
        set_threads(threads)
        runs.append(fields(tt.simulate(PAPER, 3000, lattices, seed=9, device="cpu")))
        assert torch.get_num_threads() == threads
    assert all(torch.equal(run, runs[0]) for run in runs)


def test_times_pass_two_to_the_31():
    run = tt.simulate(tt.TASEP(1, 0.5, 1e-6), 5000, 400, seed=8)
    assert (run.exit_time[:, -1] > 2**32).all()
    assert (run.exit_time == run.entry_time + run.trials + 1).all()
    assert_mean(run.exit_time[:, -1], 5000 * (2 + 1e6) + 1)


def test_continuous_time_loses_nothing_on_long_runs():
    run = tt.simulate(tt.TASEP(1, 1e-3, 1, **CONTINUOUS), 2 * 10**6, seed=2)
    assert run.exit_time.max() > 1e9
    assert torch.equal(run.exit_time - run.entry_time, run.trials)
    assert_mean(run.trials[0, -200_000:], 1)
