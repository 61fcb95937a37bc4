"""Whole fits of topics, and what they report."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, special

import tasep_torch as tt
from tasep_torch.dynamic import inference
from tasep_torch.dynamic.topics import pilot
from tests.oracles.mixture_quadrature import PRIORS, RATES, log_posterior, log_posterior_of_items, mean_and_sd_of_rate
from tests.oracles.topic_enumeration import every_labelling, log_marginal
from tests.support.mixtures import assert_mean_and_sd, counts_of, draw_growth
from tests.support.odes import assert_matches_quadrature
from tests.support.tolerances import assert_mean

# A few documents cannot say which topic has which state.
pytestmark = pytest.mark.filterwarnings("ignore:The components fit the states nearly as well")

VOCABULARY = ["the", "whale", "ship", "sea", "oar", *(f"word{number}" for number in range(95))]
WORDS = np.array([[0.4, 0.3, 0.2, 0.05, 0.05] + [0] * 95, [0.4, 0, 0] + [0.6 / 97] * 97])

FEW_TIMES = np.repeat([0.0, 3.0, 6.0], 3)
FEW_DOCUMENTS = np.array(
    [[3, 0, 0], [2, 1, 0], [2, 0, 0], [1, 1, 1], [3, 0, 1], [0, 1, 1], [0, 0, 2], [0, 2, 2], [1, 0, 1]]
)


def fit_growth(times, data, components, **options):
    return tt.fit_ode_mixture(tt.constant_growth, times, data, components=components, **PRIORS, seed=0, **options)


def enumerated(labellings):
    """The log posterior of FEW_DOCUMENTS, [labellings, rates, sigmas]. Only each time's count meets the weights."""
    patterns, pattern = np.unique(labellings.reshape(-1, 3, 3).sum(2), axis=0, return_inverse=True)
    prior = log_posterior(np.array([]), None)
    by_count = [[given_count(time, count) - prior for count in range(4)] for time in np.unique(FEW_TIMES)]
    of_weights = prior + np.array(by_count)[np.arange(3), patterns].sum(1)
    return of_weights[pattern] + log_marginal(FEW_DOCUMENTS, labellings, 2, 0.5)[:, None, None]


def given_count(time, count):
    return log_posterior(np.array([time]), lambda _, share: count * np.log(share) + (3 - count) * np.log1p(-share))


@pytest.mark.parametrize("sampler", ["Hamiltonian", "delayed acceptance"])
def test_doubtful_labels_match_enumeration(sampler, monkeypatch):
    monkeypatch.setattr(inference, "is_nearly_linear", lambda *_: sampler == "Hamiltonian")
    fit = fit_growth(FEW_TIMES, FEW_DOCUMENTS, tt.Topics(2))
    assert sampler in str(fit.sampler)
    assert not fit.held.any()
    labellings = every_labelling(9, 2)
    exact = enumerated(labellings)
    assert_mean_and_sd(fit.theta, *mean_and_sd_of_rate(special.logsumexp(exact, 0)), within=0.1)
    of_labelling = special.softmax(special.logsumexp(exact, (1, 2)))
    # The probabilities are means over about 128 draws, each of sd ½ at most.
    np.testing.assert_allclose(fit.probabilities[:, 1].cpu(), of_labelling @ labellings, atol=4 * 0.5 / 128**0.5)
    dirichlet = labellings @ FEW_DOCUMENTS + 0.5
    assert_mean(fit.components["words"][0, :256, 1, 0], of_labelling @ (dirichlet[:, 0] / dirichlet.sum(1)))


def test_a_fit_that_holds_documents_says_so_and_is_the_posterior_given_them(monkeypatch):
    monkeypatch.setattr(pilot, "_SURE_LEVELS", (0.6,))
    fit = fit_growth(FEW_TIMES, FEW_DOCUMENTS, tt.Topics(2))
    held = fit.held.cpu().numpy()
    assert f"the posterior given that the {held.sum()} documents" in str(fit)
    labellings = every_labelling(9, 2)
    labellings = labellings[(labellings == fit.labels.cpu().numpy())[:, held].all(1)]
    assert_mean_and_sd(fit.theta, *mean_and_sd_of_rate(special.logsumexp(enumerated(labellings), 0)), within=0.1)


@pytest.fixture(scope="module")
def distinct():
    times, sample = draw_growth(tt.Topics(2, length=24), 10, {"words": WORDS})
    return times, sample, fit_growth(times, pd.DataFrame(sample.data.numpy(), columns=VOCABULARY), tt.Topics(2))


def test_distinct_topics_are_as_good_as_labels(distinct):
    times, sample, fit = distinct
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert_matches_quadrature(fit.theta, RATES, log_posterior_of_items(times, counts_of(sample.labels)))
    dirichlet = sample.data[sample.labels == 0].sum(0) + 0.5
    assert_mean(fit.components["words"][0, :, 0, 0], dirichlet[0] / dirichlet.sum())
    assert fit.topic_modes[["nats_behind", "relabelled"]].to_numpy().tolist() == [[0, 0]]


def test_a_saved_fit_names_its_topics_by_their_distinctive_words(distinct, tmp_path):
    *_, fit = distinct
    fit.save(tmp_path / "fit.pt")
    loaded = tt.load(tmp_path / "fit.pt")
    assert set(loaded.top_words(2).loc[0]) == {"whale", "ship"}
    assert "the" not in loaded.top_words(3).to_numpy()
    assert loaded.topic_modes.equals(fit.topic_modes)
    name = " ".join(loaded.top_words(3).loc[0])
    assert f"Topic 0: {name}" in str(loaded)
    assert name in [text.get_text() for text in loaded.plot().legends[0].get_texts()]


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, lambda x: torch.tensor(x).to_sparse()])
def test_sparse_counts_are_read_as_dense_ones(form):
    assert tt.Topics(2).read(form(FEW_DOCUMENTS)).to_dense().tolist() == FEW_DOCUMENTS.tolist()


@pytest.mark.parametrize(
    ("vocabulary", "data", "message"),
    [
        (["a", "b"], FEW_DOCUMENTS, "vocabulary has 2 words; pass one for each of 3 columns"),
        ({"a": 2, "b": 0, "c": 1}, FEW_DOCUMENTS, "vocabulary is of type dict"),
        ("abc", FEW_DOCUMENTS, "vocabulary is of type str"),
        (None, 0 * FEW_DOCUMENTS, "only zeros"),
        (None, sparse.coo_array(([1], ([0], [0])), (9, 10**12)), "smaller vocabulary"),
    ],
)
def test_bad_input_is_refused(vocabulary, data, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        fit_growth(FEW_TIMES, data, tt.Topics(2, vocabulary=vocabulary))
