"""What `fit_gibbs` reports: the paper's figures, chains that disagree, extreme data and bad options."""

import numpy as np
import pytest

import tasep_torch as tt
from tests.support.fit_memory import assert_close_bound, memory_of
from tests.support.lattices import PAPER
from tests.support.simulated_trials import drawn_trials
from tests.support.tolerances import assert_mean


def test_the_papers_accuracy():
    run = tt.simulate(PAPER, 100, 2000, seed=1)
    fit = tt.fit_gibbs(run.trials, 20, 2, start="random", chains=1, sweeps=100, seed=0)
    assert_mean((fit.last_labels[:, 0] == run.species).double().mean(1), 0.951, 0.001)
    assert_mean((fit.labels == run.species).double().mean(1), 0.967, 0.001)


@pytest.mark.parametrize(("eta_mix", "share"), [(1, 0), (0.1, 0.46), (0.01, 0.89), (0.001, 0.98)])
def test_pruning_to_two_species(eta_mix, share):
    trials = tt.simulate(PAPER, 100, 500, seed=2).trials
    fit = tt.fit_gibbs(trials, 20, 5, eta_mix=eta_mix, start="random", chains=1, sweeps=100, seed=0)
    occupied = fit.occupied[:, 0, -1]
    assert_mean(occupied == 2, share, np.sqrt(share * (1 - share) / 100))
    assert occupied.tolist() == [len(set(labels)) for labels in fit.last_labels[:, 0].tolist()]


def easy_and_hard():
    """The second data set is of one species, so its two fitted ones wander."""
    random = np.random.default_rng(0)
    hop = np.stack([random.choice([0.9, 0.2], 3000), np.full(3000, 0.5)])
    return 20 + random.negative_binomial(20, hop)


def test_only_chains_that_disagree_are_extended_and_they_are_named():
    with pytest.warns(RuntimeWarning, match=r"disagree in 1 of 2 data sets \(1\)"):
        fit = tt.fit_gibbs(easy_and_hard(), 20, 2, extensions=1, seed=0)
    assert fit.converged.tolist() == [True, False]
    assert fit.sweeps.tolist() == [400, 800]
    assert fit.hop_draws.shape == (2, 4, 200, 2)
    assert "disagree in 1 of 2 data sets (1)" in repr(fit)


def test_given_sweeps_are_run_exactly():
    fit = tt.fit_gibbs(easy_and_hard(), 20, 2, sweeps=100, seed=0)
    assert fit.sweeps.tolist() == [100, 100]
    assert not fit.converged[1]
    assert "disagree" in repr(fit)


def test_diagnostics_tell_mixed_chains_from_unmixed():
    mixed = tt.fit_gibbs(tt.simulate(PAPER, 100, seed=5).trials[0], 20, 2, seed=0)
    assert (mixed.r_hat < 1.02).all()
    assert (mixed.ess > 300).all()
    unmixed = tt.fit_gibbs(tt.simulate(PAPER, 10_000, seed=5).trials[0], 20, 5, sweeps=60, seed=0)
    assert unmixed.r_hat.max() > 1.5
    assert unmixed.ess.min() < 20


@pytest.mark.parametrize(
    ("trials", "hops", "species", "hop"),
    [
        ([20] * 50, 20, 2, [1001 / 1002]),
        ([25] * 50, 20, 5, [1001 / 1252]),
        ([1, 2, 3] * 20, 1, 1, [61 / 122]),
        ([20] * 30 + [2000] * 20, 20, 5, [601 / 602, 401 / 40002]),
        ([25] * 49 + [10**18], 20, 3, [981 / 1227, 21e-18]),
        ([2 * 10**7] * 50 + [2 * 10**10] * 50, 20, 2, [1001e-9, 1001e-12]),
    ],
)
def test_extreme_data(trials, hops, species, hop):
    fit = tt.fit_gibbs(trials, hops, species, eta_mix=1e-6, sweeps=2000, seed=0)
    assert fit.labels.max() + 1 == len(hop)
    np.testing.assert_allclose(fit.hop[: len(hop)].cpu(), hop, rtol=1e-4)
    assert (fit.mix[len(hop) :] < 1e-4).all()
    assert all(field.isfinite().all() for field in (fit.probabilities, fit.hop_interval(), fit.r_hat, fit.ess))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"eta_mix": 0}, ValueError, "eta_mix is 0"),
        ({"eta_hop": float("nan")}, ValueError, "eta_hop is nan"),
        ({"start": "best"}, ValueError, "start is 'best'; pass 'em' or 'random'"),
        ({"extensions": -1}, ValueError, "extensions is -1"),
        ({"chains": 0}, ValueError, "chains is 0"),
        ({"sweeps": 10, "burn_in": 10}, ValueError, "burn_in is 10"),
        ({"sweeps": 10**8, "chains": 10**5}, MemoryError, "fewer chains or sweeps"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        tt.fit_gibbs([20, 30], 20, 2, **options)


@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize(
    ("hop", "shape", "species", "options"),
    [
        pytest.param([0.9, 0.3], (150, 6), 4, {"extensions": 1}, id="records"),
        pytest.param([0.9, 0.3], (2, 100_000), 2, {"sweeps": 1}, id="particles"),
        pytest.param([0.05, 0.01], (100, 1000), 8, {"sweeps": 1, "chains": 1, "start": "random"}, id="bins"),
    ],
)
def test_the_memory_that_is_asked_for_is_what_a_fit_takes(hop, shape, species, options):
    trials = drawn_trials(hop, shape)
    memory = memory_of(
        lambda: tt.fit_gibbs(trials, 20, species, **options, seed=0, device="cpu"), "tasep_torch.species.gibbs.fit"
    )
    assert_close_bound(memory)
