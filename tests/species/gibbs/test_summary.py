"""Draws and posterior means, against enumeration and the conjugate posterior."""

import numpy as np
from scipy import stats

import tasep_torch as tt
from tests.oracles.partitions import enumerate_posterior
from tests.support.tolerances import assert_mean


def test_means_and_probabilities_match_enumeration():
    trials = [20, 21, 23, 26, 29, 36, 41, 44]
    labels, probability, sizes, failures = enumerate_posterior(trials, 20, 2, 1, 1)
    # Each labelling's posterior means, and which of its species is the faster.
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
