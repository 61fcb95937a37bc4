"""The chains sample the exact posterior, on both back ends, however they are run and extended."""

from collections import Counter
from importlib.util import find_spec

import pytest
import torch
from scipy import stats

import tasep_torch as tt
from tests.oracles.partitions import enumerate_posterior
from tests.support.lattices import PAPER


def partition(labels):
    """The same for all labellings that group the particles alike."""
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
def test_partitions_match_enumeration(on_each_back_end, monkeypatch, trials, hops, species, eta_mix, eta_hop):
    posterior = enumerate_posterior(trials, hops, species, eta_mix, eta_hop)
    exact = Counter()
    for labels, probability in zip(posterior.labels.tolist(), posterior.probability, strict=True):
        exact[partition(labels)] += probability

    chains = 2**15
    if find_spec("triton") and not torch.cuda.is_available():  # the interpreter's time goes by the number of programs
        monkeypatch.setattr("tasep_torch.species.gibbs.gpu._THREADS", chains)
    options = {"eta_mix": eta_mix, "eta_hop": eta_hop, "start": "random", "chains": chains, "sweeps": 30}
    fit = on_each_back_end(tt.fit_gibbs, trials, hops, species, **options, seed=0)
    seen = Counter(map(partition, fit.last_labels.tolist()))
    observed = [seen[key] for key in exact]
    expected = [chains * probability for probability in exact.values()]
    assert stats.chisquare(observed, expected).pvalue > 1e-4


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_an_extended_run_is_the_longer_run_thinned(monkeypatch):
    monkeypatch.setattr("tasep_torch.species.gibbs.result.HIGHEST_R_HAT", 0)
    trials = [20, 21, 23, 26, 29, 36, 41, 44]
    extended = tt.fit_gibbs(trials, 20, 4, extensions=2, seed=0)
    longer = tt.fit_gibbs(trials, 20, 4, sweeps=1600, seed=0)
    assert extended.sweeps == 1600
    assert torch.equal(extended.occupied, longer.occupied[:, 3::4])


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_triton_extends_the_same_chains_in_continuous_time(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.species.gibbs.result.HIGHEST_R_HAT", 0)
    monkeypatch.setattr("tasep_torch.species.gibbs.fit.FIRST_SWEEPS", 2)
    times = [[1.5, 2.5, 9.0], [1e-3, 5e-3, 2e3]]
    options = {"update": "continuous", "start": "random", "chains": 16, "extensions": 2, "seed": 0}
    by_triton = with_triton(tt.fit_gibbs, times, 3, 2, **options)
    by_numba = tt.fit_gibbs(times, 3, 2, **options, device="cpu")
    assert torch.equal(by_triton.occupied.cpu(), by_numba.occupied)


def test_the_seed_alone_decides(set_threads):
    trials = tt.simulate(PAPER, 100, 40, seed=6).trials

    def fit_with(threads, seed):
        set_threads(threads)
        return tt.fit_gibbs(trials, 20, 3, chains=3, sweeps=50, seed=seed, device="cpu")

    fit = fit_with(threads=1, seed=7)
    more_threads = fit_with(threads=3, seed=7)
    another_seed = fit_with(threads=1, seed=7 + 2**32)
    for field in ("last_labels", "hop_draws"):
        assert torch.equal(getattr(fit, field), getattr(more_threads, field))
        assert not torch.equal(getattr(fit, field), getattr(another_seed, field))


def test_triton_follows_the_same_chains(with_triton):
    trials = tt.simulate(PAPER, 12, 7, seed=7).trials
    options = {"chains": 9, "sweeps": 4, "seed": 2**63 + 1}
    by_triton = with_triton(tt.fit_gibbs, trials, 20, 3, **options)
    by_numba = tt.fit_gibbs(trials, 20, 3, **options, device="cpu")
    assert torch.equal(by_triton.occupied.cpu(), by_numba.occupied)
    torch.testing.assert_close(by_triton.hop.cpu().sort().values, by_numba.hop.sort().values)


def test_the_chains_do_not_depend_on_the_generator_of_the_device(monkeypatch):
    trials = tt.simulate(PAPER, 12, 7, seed=7).trials
    expected = tt.fit_gibbs(trials, 20, 3, sweeps=4, seed=0)
    monkeypatch.setattr(tt.Random, "uniform", lambda self, *shape: torch.rand(shape, device=self.device).double())
    assert torch.equal(tt.fit_gibbs(trials, 20, 3, sweeps=4, seed=0).occupied, expected.occupied)


@pytest.mark.parametrize("species", [9, 19])
def test_triton_follows_the_same_chains_of_many_species(with_triton, species):
    trials = [[20, 22, 31, 90, 95], [300, 21, 28, 40, 21]]
    options = {"start": "random", "chains": 3, "sweeps": 2, "seed": 0}
    by_triton = with_triton(tt.fit_gibbs, trials, 20, species, **options)
    by_numba = tt.fit_gibbs(trials, 20, species, **options, device="cpu")
    assert torch.equal(by_triton.occupied.cpu(), by_numba.occupied)
    torch.testing.assert_close(by_triton.hop.cpu().sort().values, by_numba.hop.sort().values)


def test_a_million_particles():
    trials = tt.simulate(PAPER, 10**6, seed=4).trials[0]
    fit = tt.fit_gibbs(trials, 20, 2, chains=2, sweeps=30, burn_in=24, seed=0, device="cpu")
    # Four posterior standard deviations.
    assert fit.hop.tolist() == pytest.approx([0.9, 0.6], abs=7e-4)
    assert fit.mix.tolist() == pytest.approx([0.5, 0.5], abs=2.4e-3)
