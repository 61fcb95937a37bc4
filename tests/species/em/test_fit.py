"""What `fit_em` reports: the paper's figures, extreme data and bad options."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import tasep_torch as tt
from tests.oracles.plain_em import log_joint
from tests.support.lattices import PAPER
from tests.support.simulated_trials import trials_of
from tests.support.tolerances import assert_mean


def assert_consistent(fit, trials, hops):
    """The labels, probabilities and score are those of the parameters, and the species are in order."""
    hop = fit.hop.cpu().numpy()
    labels = fit.labels.cpu().numpy()
    joint = log_joint(trials, hops, hop, fit.mix.cpu().numpy())
    assert fit.log_likelihood.item() == pytest.approx(special.logsumexp(joint, 1).sum(), rel=1e-7, abs=1e-8)
    np.testing.assert_allclose(fit.probabilities.cpu(), special.softmax(joint, 1), atol=1e-7)
    assert torch.equal(fit.labels, fit.probabilities.argmax(-1))
    assert set(labels) == set(range(labels.max() + 1))
    assert (np.diff(hop[: labels.max() + 1]) <= 0).all()


def test_the_papers_accuracy():
    run = tt.simulate(PAPER, 100, 4000, seed=1)
    fit = tt.fit_em(run.trials, 20, 2, seed=0)
    # The figures come from 400 diagrams, which leaves them a standard error of 0.001.
    assert_mean((fit.labels == run.species).double().mean(1), 0.967, 0.001)
    assert_mean(fit.probabilities.gather(2, run.species.long()[..., None]).mean(1), 0.951, 0.001)


def test_the_species_in_use_out_of_five():
    start = np.random.default_rng(0).uniform(0.3, 0.99, (2000, 5))
    fit = tt.fit_em(trials_of([0.9, 0.6], 100, 2000), 20, 5, initial_hop=start, iterations=100, accelerate=False)
    in_use = fit.labels.amax(1) + 1
    # The shares come from 400 diagrams.
    for count, share in {2: 0.47, 3: 0.44, 4: 0.07, 5: 0.02}.items():
        assert_mean(in_use == count, share, np.sqrt(share * (1 - share) / 400))


@given(st.lists(st.integers(0, 60), min_size=1, max_size=40), st.integers(1, 50), st.integers(1, 6), st.integers(1, 19))
def test_everything_comes_from_the_winning_start(failures, hops, species, starts):
    trials = np.array(failures) + hops
    fit = tt.fit_em(trials, hops, species, starts=starts, seed=0)
    assert_consistent(fit, trials, hops)
    assert fit.log_likelihood >= tt.fit_em(trials, hops, species, starts=1, seed=0).log_likelihood


@pytest.mark.parametrize(
    ("trials", "hops", "species", "hop"),
    [
        ([20] * 9, 20, 2, [1]),
        ([25] * 9, 20, 3, [0.8]),
        ([1, 1, 1, 5], 1, 1, [0.5]),
        ([7], 7, 4, [1]),
        ([20] * 6 + [2000] * 3, 20, 5, [1, 0.01]),
        ([24, 25, 26, 10**12], 20, 2, [0.8, 2e-11]),
        ([2 * 10**7, 2 * 10**7 + 2, 2 * 10**10], 20, 2, [1e-6, 1e-9]),
    ],
)
def test_extreme_data(on_each_back_end, trials, hops, species, hop):
    fit = on_each_back_end(tt.fit_em, trials, hops, species, seed=0)
    assert fit.labels.max() + 1 == len(hop)
    np.testing.assert_allclose(fit.hop[: len(hop)].cpu(), hop, rtol=1e-6)
    assert fit.mix.sum().item() == pytest.approx(1)
    assert fit.converged
    assert all(field.isfinite().all() for field in (fit.hop, fit.probabilities, fit.log_likelihood))


def test_the_score_of_a_huge_outlier_keeps_its_digits():
    # Alone in its species, x has p = L / x, and tends to a gamma density.
    exact = stats.gamma.logpdf(1e17, 20, scale=1e17 / 20)
    assert tt.fit_em([10**17], 20, 1).log_likelihood.item() == pytest.approx(exact, abs=1e-9)


def test_an_emptied_species_comes_last(on_each_back_end):
    trials = trials_of([0.6, 0.3], 50, length=1000)[0]
    fit = on_each_back_end(tt.fit_em, trials, 1000, 3, initial_hop=[1, 0.6, 0.3])
    assert fit.mix[2] < 1e-100
    assert_consistent(fit, trials, 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": 0}, "starts is 0"),
        ({"tolerance": float("nan")}, "tolerance is nan"),
        ({"initial_hop": [0.5]}, "initial_hop has shape"),
        ({"initial_hop": [0.5, 0]}, r"initial_hop.*\(0, 1\]"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tt.fit_em([20, 30], 20, 2, **options)
