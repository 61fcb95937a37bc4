"""Sweeps over the documents' labels, in Numba, with the topics' words integrated out.

A document is weighed against the other documents of each topic. If the words were drawn instead, its own rare words
would vote for the topic that it has, and it would hardly ever leave.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.cpu.jit import inline, kernel
from .corpus import Corpus, LogGamma

_NEGLIGIBLE = -36.0  # a log-probability whose exponential is lost beside one


class Labelling(NamedTuple):
    """The state of one chain, which the kernels change in place. The counts are of the documents that take part."""

    labels: np.ndarray  # [documents], int8
    word_counts: np.ndarray  # [topics, vocabulary]
    totals: np.ndarray  # [topics], of the word counts


class Weights(NamedTuple):
    """The prior of the labels."""

    logs: np.ndarray  # [groups, topics]
    group: np.ndarray  # [documents]


@kernel
def counted(corpus: Corpus, labels: np.ndarray, topic_count: int, documents: np.ndarray) -> Labelling:
    """In which these documents take part."""
    word_counts = np.zeros((topic_count, corpus.vocabulary_size), np.int64)
    labelling = Labelling(labels, word_counts, np.zeros(topic_count, np.int64))
    for document in documents:
        _add(corpus, labelling, document, 1)
    return labelling


@kernel
def gibbs_sweep(
    corpus: Corpus,
    labelling: Labelling,
    weights: Weights,
    documents: np.ndarray,
    inverse_temperature: float,
    generator: np.random.Generator,
    probabilities: np.ndarray,
) -> float:
    """Draw the labels of these documents in turn, and return the log-probability of the sweep's choices.

    Each document's conditional probabilities are added to its row of `probabilities`, [documents, topics].
    """
    topic_count = len(labelling.totals)
    odds = np.empty(topic_count)
    log_probability = 0.0
    for document in documents:
        highest = -math.inf
        for topic in range(topic_count):
            log_weight = weights.logs[weights.group[document], topic]
            odds[topic] = inverse_temperature * (log_weight + log_predictive(corpus, labelling, document, topic))
            highest = max(highest, odds[topic])
        total = 0.0
        for topic in range(topic_count):
            log_odds = odds[topic] - highest
            odds[topic] = math.exp(log_odds) if log_odds > _NEGLIGIBLE else 0.0
            total += odds[topic]
        for topic in range(topic_count):
            odds[topic] /= total
            probabilities[document, topic] += odds[topic]
        chosen = invert(odds, generator.random())
        log_probability += math.log(odds[chosen])
        relabel(corpus, labelling, document, chosen)
    return log_probability


@inline
def log_predictive(corpus: Corpus, labelling: Labelling, document: int, topic: int) -> float:
    """The log-probability of a document's words, given the topic's other documents."""
    own = np.int64(labelling.labels[document] == topic)
    others = labelling.totals[topic] - own * corpus.length[document]
    total = -_log_rise(corpus.of_topic, others, corpus.length[document])
    for entry in range(corpus.first_entry[document], corpus.first_entry[document + 1]):
        uses = corpus.uses[entry]
        total += _log_rise(corpus.of_word, labelling.word_counts[topic, corpus.word[entry]] - own * uses, uses)
    return total


@inline
def _log_rise(log_gamma: LogGamma, start: int, steps: int) -> float:
    end = start + steps
    if end < len(log_gamma.table):
        return log_gamma.table[np.uint64(end)] - log_gamma.table[np.uint64(start)]
    return math.lgamma(end + log_gamma.offset) - math.lgamma(start + log_gamma.offset)


@inline
def invert(probabilities: np.ndarray, uniform: float, left_out: int = -1) -> int:
    """The option at which the running sum passes `uniform`, or the last possible one if rounding keeps it short."""
    chosen = 0
    for option in range(len(probabilities)):
        if option != left_out and probabilities[option] > 0:
            chosen = option
            uniform -= probabilities[option]
            if uniform < 0:
                break
    return chosen


@inline
def relabel(corpus: Corpus, labelling: Labelling, document: int, topic: int) -> None:
    if topic != labelling.labels[document]:
        _add(corpus, labelling, document, -1)
        labelling.labels[document] = topic
        _add(corpus, labelling, document, 1)


@inline
def _add(corpus: Corpus, labelling: Labelling, document: int, sign: int) -> None:
    topic = labelling.labels[document]
    labelling.totals[topic] += sign * corpus.length[document]
    for entry in range(corpus.first_entry[document], corpus.first_entry[document + 1]):
        labelling.word_counts[topic, corpus.word[entry]] += sign * corpus.uses[entry]
