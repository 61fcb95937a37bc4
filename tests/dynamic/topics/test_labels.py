"""The moves of the labels and the search for their modes, against enumeration and planted topics."""

import numpy as np
import pytest
import torch
from scipy import special

from tasep_torch.dynamic.topics.chain import Chain, FreeModel
from tasep_torch.dynamic.topics.corpus import Corpus
from tasep_torch.dynamic.topics.modes import Mode
from tasep_torch.dynamic.topics.moves import Moves
from tasep_torch.dynamic.topics.pilot import ever_firmer_moves, first_that_mixes
from tasep_torch.dynamic.topics.search import find_modes
from tasep_torch.dynamic.topics.sweeps import Weights, counted, gibbs_sweep
from tests.oracles.topic_enumeration import every_labelling, log_marginal
from tests.support.tolerances import assert_mean

CONCENTRATION = 0.5


def model_of(counts, topics):
    return FreeModel.of(Corpus.of(torch.tensor(counts).double(), CONCENTRATION), topics, np.zeros(len(counts)))


def modes_of(counts, topics):
    return find_modes(model_of(counts, topics), np.random.default_rng(0), lambda: True)


@pytest.mark.parametrize("scale", [1, 10**6], ids=["in the tables", "beyond them"])
def test_a_sweep_gives_the_conditional_probabilities(scale):
    counts = np.array([[2, 0, 1], [3, 1, 2], [2, 2, 1], [0, 0, 0], [1, 1, 3]]) * [[1], [scale], [scale], [1], [scale]]
    labellings = np.array([[topic, 0, 1, 1, 2] for topic in range(3)], np.int8)
    weights = Weights(np.log([[0.5, 0.3, 0.2]]), np.zeros(5, int))
    corpus = model_of(counts, 3).corpus
    probabilities = np.zeros((5, 3))
    labelling = counted(corpus, labellings[0].copy(), 3, np.arange(5))
    gibbs_sweep(corpus, labelling, weights, np.array([0]), 1.0, np.random.default_rng(0), probabilities)
    exact = special.softmax(log_marginal(counts, labellings, 3, CONCENTRATION) + weights.logs[0])
    np.testing.assert_allclose(probabilities[0], exact, rtol=1e-6)


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize("held", [0, 2])
def test_labels_that_follow_the_weights_keep_the_joint_posterior(by_group, held):
    """Each of two groups has one of two sets of weights. The fixed densities are wrong, and rule some topics out."""
    generator = np.random.default_rng(0)
    counts = generator.multinomial(5, generator.dirichlet(np.ones(4), 6))
    group = np.array([0, 1, 1, 0, 1, 0])
    options = np.log([[0.7, 0.25, 0.05], [0.1, 0.3, 0.6]])
    densities = generator.choice([1, 0.4, 0.002], (6, 3))
    is_held = np.arange(6) < held
    first = np.array([0, 2, 0, 0, 0, 0], np.int8)
    moves = Moves(model_of(counts, 3).corpus, first, densities, is_held, sure_level=1, sweeps=1)

    labellings = every_labelling(6, 3)
    labellings = labellings[(labellings == first)[:, is_held].all(1)]
    choices = every_labelling(2, 2) if by_group else np.array([[0, 0], [1, 1]])
    of_weights = options[choices[:, None, group], labellings].sum(-1)
    exact = special.softmax(of_weights + log_marginal(counts, labellings, 3, CONCENTRATION))

    # The chains start in the posterior, so each step must leave them there.
    chosen, labelled = np.unravel_index(generator.choice(exact.size, 4000, p=exact.ravel()), exact.shape)
    choice = choices[chosen]
    labels = labellings[labelled].astype(np.int8)
    by_option = np.log(densities @ np.exp(options).T)
    blocks = np.eye(2)[group] if by_group else np.ones((6, 1))
    for _ in range(4):
        gain = (by_option[np.arange(6), 1 - choice[:, group]] - by_option[np.arange(6), choice[:, group]]) @ blocks
        proposed = np.where(np.log(generator.random(gain.shape)) < gain, 1 - choice, choice)
        passed = moves.step(labels, options[choice], options[proposed], group, by_group, generator)
        choice = np.where(passed, proposed, choice)

    assert (choice != choices[chosen]).mean() > 0.1
    assert_mean(choice[:, 0], exact.sum(1) @ choices[:, 0])
    assert (labels == first)[:, is_held].all()
    for document in range(held, 6):
        assert_mean(labels[:, document], exact.sum(0) @ labellings[:, document])
    assert_mean(labels[:, 3] == labels[:, 4], exact.sum(0) @ (labellings[:, 3] == labellings[:, 4]))


def test_the_search_finds_planted_topics_of_unequal_sizes():
    generator = np.random.default_rng(0)
    labels = np.repeat(np.arange(6), [200, 100, 40, 20, 10, 10])
    counts = generator.multinomial(60, generator.dirichlet(np.full(80, 0.2), 6)[labels])
    best = modes_of(counts, 6)[0]
    assert best.share_relabelled(Mode(labels, np.eye(6)[labels], log_mass=0)) == 0


def test_a_mode_trails_by_its_posterior_mass():
    """Three subjects share two topics. No label is in doubt, so the mass of a mode is that of one labelling."""
    subject = np.repeat(np.arange(3), [12, 11, 10])
    counts = 30 * np.eye(3, dtype=int)[subject]
    modes = modes_of(counts, 2)
    assert len(modes) > 1
    exact = []
    for mode in modes:
        of_weights = special.gammaln(np.bincount(mode.labels) + 0.5).sum()
        exact.append(log_marginal(counts, mode.labels, 2, CONCENTRATION) + of_weights)
    np.testing.assert_allclose(np.diff([mode.log_mass for mode in modes]), np.diff(exact), atol=1e-6)
    assert modes[0].share_relabelled(modes[1]) > 0.25


def test_the_mass_of_a_mode_counts_its_doubtful_labellings():
    counts = np.array([[40, 0]] * 4 + [[0, 40]] * 4 + [[0, 0]] * 6)  # the empty documents may have either topic
    labels = np.repeat([0, 1, 0], [4, 4, 6])
    labellings = np.hstack([np.tile(labels[:8], (64, 1)), every_labelling(6, 2)])
    sizes = np.eye(2)[labellings].sum(1)
    of_weights = (special.gammaln(sizes + 0.5) - special.gammaln(0.5)).sum(1)
    exact = log_marginal(counts, labellings, 2, CONCENTRATION) + of_weights
    mode = Mode.around(Chain(model_of(counts, 2), labels, np.random.default_rng(0)), sweeps=400)
    # The estimate leaves out what the labels say of one another, so it lies a little below.
    assert exact.max() + 2 < mode.log_mass < special.logsumexp(exact)


def test_documents_are_held_only_where_chains_drift_apart():
    def held_among(counts, labels):
        model = model_of(counts, 2)
        mode = Mode(labels, np.eye(2)[labels], log_mass=0)
        candidates = ever_firmer_moves(model, mode)
        return first_that_mixes(candidates, model, mode, np.random.default_rng(0), lambda: True).is_held.sum()

    assert held_among(20 * np.eye(2, dtype=int).repeat(20, 0), np.repeat([0, 1], 20)) == 0
    # A third subject is as happy in either topic. From half in each, every chain gathers it in one and keeps it there.
    counts = np.repeat([[20, 0, 0], [0, 20, 0], [0, 0, 1]], [20, 20, 40], 0)
    assert held_among(counts, np.repeat([0, 1, 0, 1], 20)) > 0


def test_only_a_draw_from_another_mode_has_left_the_mode():
    generator = np.random.default_rng(0)
    mode = Mode(np.zeros(2000, int), np.tile([0.995, 0.005], (2000, 1)), log_mass=0)
    labels = (generator.random((1000, 2000)) < 0.005).astype(int)
    assert not mode.is_left_by(labels)
    labels[0, :100] = 1
    assert mode.is_left_by(labels)
