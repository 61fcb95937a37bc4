from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats

import tasep_torch as tt
from tests.oracles.partitions import enumerate_posterior
from tests.support.tolerances import assert_mean

PAPER = tt.TASEP(20, 0.8, [0.9, 0.6])


def partition(labels):
    return tuple(labels.index(label) for label in labels)


@pytest.mark.parametrize(
    ("trials", "hops", "species", "eta_mix", "eta_hop"),
    [
        ([3, 4, 6, 9, 14], 3, 3, 0.7, 1.0),
        ([1, 1, 2, 5], 1, 2, 0.1, 0.05),
        ([20, 22, 27, 31], 20, 4, 2.0, 3.0),
        ([3, 9, 4, 12], [3, 0, 1, 10], 2, 1.0, 1.0),
    ],
)
def test_partitions_match_enumeration(on_each_back_end, trials, hops, species, eta_mix, eta_hop):
    exact = Counter()
    for labels, probability in zip(*enumerate_posterior(trials, hops, species, eta_mix, eta_hop)[:2], strict=True):
        exact[partition(labels.tolist())] += probability
    chains = 2**15
    with pytest.MonkeyPatch.context() as monkeypatch:
        if not torch.cuda.is_available():  # the interpreter's time goes by the number of programs
            pytest.importorskip("triton")
            monkeypatch.setattr("tasep_torch.species.gibbs.gpu._THREADS", chains)
        options = {"eta_mix": eta_mix, "eta_hop": eta_hop, "start": "random", "chains": chains, "sweeps": 30}
        fit = on_each_back_end(tt.fit_gibbs, trials, hops, species, **options, seed=0)
    seen = Counter(map(partition, fit.last_labels.tolist()))
    assert stats.chisquare([seen[key] for key in exact], [chains * p for p in exact.values()]).pvalue > 1e-4


def test_means_and_probabilities_match_enumeration():
    trials = [20, 21, 23, 26, 29, 36, 41, 44]
    labels, probability, sizes, failures = enumerate_posterior(trials, 20, 2, 1, 1)
    hop = (20 * sizes + 1) / (20 * sizes + failures + 2)
    fast = np.where(sizes > 0, hop, -1).argmax(1)
    rows = np.arange(len(fast))
    fit = tt.fit_gibbs([trials] * 400, 20, 2, seed=0)
    assert_mean(fit.hop[:, 0], probability @ hop[rows, fast])
    assert_mean(fit.hop[:, 1], probability @ hop[rows, 1 - fast])
    assert_mean(fit.hop_draws[..., 0].mean((1, 2)), probability @ hop[rows, fast])
    assert_mean(fit.mix[:, 0], probability @ (sizes[rows, fast] + 1) / 10)
    for particle in (2, 3, 4):
        assert_mean(fit.probabilities[:, particle, 0], probability @ (labels[:, particle] == fast))


def test_one_species_has_its_beta_posterior():
    fit = tt.fit_gibbs([[5, 7, 9]] * 300, 5, 1, eta_hop=0.5, seed=0)
    exact = stats.beta(15.5, 6.5)
    np.testing.assert_allclose(fit.hop.cpu(), exact.mean())
    assert stats.kstest(fit.hop_draws.cpu().numpy().ravel(), exact.cdf).pvalue > 1e-4
    assert_mean(exact.cdf(fit.hop_interval(0.8).cpu().numpy()[:, 0, 0]), 0.1 + 0.8 / 801)  # of 800 draws
    assert (fit.mix_interval() == 1).all()


def test_the_papers_accuracy():
    run = tt.simulate(PAPER, 100, 2000, seed=1)
    fit = tt.fit_gibbs(run.trials, 20, 2, start="random", chains=1, sweeps=100, seed=0)
    assert_mean((fit.last_labels[:, 0] == run.species).double().mean(1), 0.951, 0.001)
    assert_mean((fit.labels == run.species).double().mean(1), 0.967, 0.001)


@pytest.mark.parametrize(("eta_mix", "share"), [(1, 0), (0.1, 0.46), (0.01, 0.89), (0.001, 0.98)])
def test_pruning_to_two_species(eta_mix, share):
    fit = tt.fit_gibbs(
        tt.simulate(PAPER, 100, 500, seed=2).trials,
        20,
        5,
        eta_mix=eta_mix,
        start="random",
        chains=1,
        sweeps=100,
        seed=0,
    )
    assert_mean(fit.occupied[:, 0, -1] == 2, share, np.sqrt(share * (1 - share) / 100))
    assert fit.occupied[:, 0, -1].tolist() == [len(set(labels)) for labels in fit.last_labels[:, 0].tolist()]


def test_stray_species_do_not_renumber_the_others():
    run = tt.simulate(PAPER, 200, 50, seed=3)
    five, two = (tt.fit_gibbs(run.trials, 20, species, eta_mix=0.03, seed=0) for species in (5, 2))
    usual = five.occupied[..., 200:].flatten(1).mode().values == 2
    assert usual.sum() > 40
    assert (five.occupied[usual, :, 200:] > 2).double().mean() > 0.1
    # Ordering each sweep by speed would move the slow species by 0.03.
    assert (five.hop[usual, :2] - two.hop[usual]).abs().mean() < 0.002
    assert (five.last_labels == five.labels[:, None])[usual].double().mean() > 0.9


def test_trapped_chains_do_not_spoil_the_means():
    model = tt.TASEP(1000, 0.8, [0.9, 0.8, 0.6, 0.4, 0.2], [0.5, 0.3, 0.1, 0.05, 0.05])
    fit = tt.fit_gibbs(tt.simulate(model, 500, 100, seed=0).trials, 1000, 5, seed=0)
    assert (fit.hop.cpu() - torch.tensor(model.hop)).abs().max() < 0.02


def test_rare_species_are_found_by_default():
    model = tt.TASEP(100, 0.5, [0.9, 0.6, 0.3], [0.02, 0.02, 0.96])
    run = tt.simulate(model, 1000, 20, seed=0)
    fit = tt.fit_gibbs(run.trials, 100, 3, seed=0)
    assert fit.converged.all()
    assert ((fit.labels == run.species).double().mean(1) >= 0.99).all()
    for k, hop in enumerate(model.hop):
        assert_mean(fit.hop[:, k], hop)


def test_a_rare_species_that_comes_and_goes_renumbers_nothing():
    # The lone particle is five sds from the first species, where the posterior is in two minds about it.
    trials = np.repeat([40_000, 66_000, 400_000, 4_000_000], [50, 1, 50, 50])
    fit = tt.fit_gibbs([trials] * 4, 100, 4, sweeps=2000, seed=0)
    merged = (fit.last_labels[..., 50] == fit.last_labels[..., 0]).any()
    assert merged or (fit.occupied < 4).any()
    for particle in 0, 60, 150:
        hop = fit.hop.gather(1, fit.labels[:, particle, None])
        # One posterior sd of a species with 5,000 hops.
        np.testing.assert_allclose(hop.cpu(), 100 / trials[particle], rtol=5000**-0.5)


def easy_and_hard():
    """The second data set is of one species, so its two fitted ones wander."""
    random = np.random.default_rng(0)
    return 20 + random.negative_binomial(20, np.stack([random.choice([0.9, 0.2], 3000), np.full(3000, 0.5)]))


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


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_an_extended_run_is_the_longer_run_thinned(monkeypatch):
    monkeypatch.setattr("tasep_torch.species.gibbs.fit.HIGHEST_R_HAT", 0)
    trials = [20, 21, 23, 26, 29, 36, 41, 44]
    extended = tt.fit_gibbs(trials, 20, 4, extensions=2, seed=0)
    longer = tt.fit_gibbs(trials, 20, 4, sweeps=1600, seed=0)
    assert extended.sweeps == 1600
    assert torch.equal(extended.occupied, longer.occupied[:, 3::4])


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_triton_extends_the_same_chains_in_continuous_time(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.species.gibbs.fit.HIGHEST_R_HAT", 0)
    monkeypatch.setattr("tasep_torch.species.gibbs.fit.FIRST_SWEEPS", 2)
    times = [[1.5, 2.5, 9.0], [1e-3, 5e-3, 2e3]]
    options = {"update": "continuous", "start": "random", "chains": 16, "extensions": 2, "seed": 0}
    ours = with_triton(tt.fit_gibbs, times, 3, 2, **options)
    assert torch.equal(ours.occupied.cpu(), tt.fit_gibbs(times, 3, 2, **options, device="cpu").occupied)


def test_chains_start_in_rival_modes_so_that_r_hat_sees_them():
    # Three equal clusters at equal distances, and two species: the middle one can join either neighbour.
    times = np.repeat([1.0, 2.0, 4.0], 30)
    fit = tt.fit_gibbs(times, 200, 2, update="continuous", sweeps=200, seed=0)
    sizes = {int((labels == labels[0]).sum()) for labels in fit.last_labels}
    assert sizes == {30, 60}
    assert not fit.converged


def test_a_million_particles():
    fit = tt.fit_gibbs(
        tt.simulate(PAPER, 10**6, seed=4).trials[0], 20, 2, chains=2, sweeps=30, burn_in=24, seed=0, device="cpu"
    )
    # Four posterior standard deviations.
    assert fit.hop.tolist() == pytest.approx([0.9, 0.6], abs=7e-4)
    assert fit.mix.tolist() == pytest.approx([0.5, 0.5], abs=2.4e-3)


def test_diagnostics_tell_mixed_chains_from_unmixed():
    mixed = tt.fit_gibbs(tt.simulate(PAPER, 100, seed=5).trials[0], 20, 2, seed=0)
    assert (mixed.r_hat < 1.02).all()
    assert (mixed.ess > 300).all()
    unmixed = tt.fit_gibbs(tt.simulate(PAPER, 10_000, seed=5).trials[0], 20, 5, sweeps=60, seed=0)
    assert unmixed.r_hat.max() > 1.5
    assert unmixed.ess.min() < 20


def test_the_seed_alone_decides(set_threads):
    trials = tt.simulate(PAPER, 100, 40, seed=6).trials
    fits = []
    for threads, seed in (1, 7), (3, 7), (1, 7 + 2**32):
        set_threads(threads)
        fits.append(tt.fit_gibbs(trials, 20, 3, chains=3, sweeps=50, seed=seed, device="cpu"))
    for field in ("last_labels", "hop_draws"):
        assert torch.equal(getattr(fits[0], field), getattr(fits[1], field))
        assert not torch.equal(getattr(fits[0], field), getattr(fits[2], field))


def test_triton_follows_the_same_chains(with_triton):
    trials = tt.simulate(PAPER, 12, 7, seed=7).trials
    options = {"chains": 9, "sweeps": 4, "seed": 2**63 + 1}
    ours, cpu = (
        with_triton(tt.fit_gibbs, trials, 20, 3, **options),
        tt.fit_gibbs(trials, 20, 3, **options, device="cpu"),
    )
    assert torch.equal(ours.occupied.cpu(), cpu.occupied)
    torch.testing.assert_close(ours.hop.cpu().sort().values, cpu.hop.sort().values)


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
