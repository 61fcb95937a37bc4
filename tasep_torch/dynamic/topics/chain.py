"""A Markov chain of the labels with no ODE, in which each window of time has weights of its own."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .corpus import Corpus
from .sweeps import Weights, counted, gibbs_sweep

_PSEUDO_COUNT = 0.5  # of each topic in each window, as under Jeffreys' prior
_MOST_WINDOWS = 24  # enough to follow a topic's rise and fall
_DOCUMENTS_PER_WEIGHT = 10  # fewer would leave the weights to follow the labels' noise
LEAST_PROBABILITY = 1e-18  # less than any that a sweep tells from zero
_ALL = slice(None)


class FreeModel(NamedTuple):
    corpus: Corpus
    topic_count: int
    window: np.ndarray  # [documents]
    window_count: int

    @staticmethod
    def of(corpus: Corpus, topic_count: int, times: np.ndarray) -> "FreeModel":
        """With about equally many documents in each window. Only the order of their `times` matters."""
        window_count = int(np.clip(len(times) // (_DOCUMENTS_PER_WEIGHT * topic_count), 1, _MOST_WINDOWS))
        earlier = np.sort(times).searchsorted(times)
        return FreeModel(corpus, topic_count, earlier * window_count // len(times), window_count)

    def topic_sizes(self, labels: np.ndarray, documents: np.ndarray | slice = _ALL) -> np.ndarray:
        """[windows, topics], in documents."""
        cell = self.window[documents] * self.topic_count + labels[documents]
        return np.bincount(cell, minlength=self.window_count * self.topic_count).reshape(self.window_count, -1)

    def mean_weights(self, probabilities: np.ndarray) -> Weights:
        """Given each document's probabilities, [documents, topics]."""
        sizes = np.full((self.window_count, self.topic_count), _PSEUDO_COUNT)
        np.add.at(sizes, self.window, probabilities)
        return self.in_proportion_to(sizes)

    def fixed_densities(self, probabilities: np.ndarray) -> np.ndarray:
        """[documents, topics], in proportion to what each document's words alone say for each topic."""
        weights = np.exp(self.mean_weights(probabilities).logs)
        return probabilities.clip(min=LEAST_PROBABILITY) / weights[self.window]

    def in_proportion_to(self, sizes: np.ndarray) -> Weights:
        return Weights(np.log(sizes / sizes.sum(1, keepdims=True)), self.window)


class Chain:
    """It labels all the documents, or only some, which are then a corpus by themselves."""

    def __init__(
        self, model: FreeModel, labels: np.ndarray, generator: np.random.Generator, documents: np.ndarray | None = None
    ) -> None:
        self.model = model
        self.generator = generator
        self.documents = np.arange(len(labels)) if documents is None else documents
        self.labelling = counted(model.corpus, labels.astype(np.int8), model.topic_count, self.documents)
        self._unread = np.zeros((len(labels), model.topic_count))

    @property
    def labels(self) -> np.ndarray:
        return self.labelling.labels

    def topic_sizes(self) -> np.ndarray:
        return self.model.topic_sizes(self.labels, self.documents)

    def sweep(self, inverse_temperature: float = 1.0, probabilities: np.ndarray | None = None) -> float:
        """As `gibbs_sweep`, under weights that are drawn afresh from their Dirichlet posterior."""
        sums = self._unread if probabilities is None else probabilities
        weights = self.model.in_proportion_to(self.generator.standard_gamma(self.topic_sizes() + _PSEUDO_COUNT))
        return gibbs_sweep(
            self.model.corpus, self.labelling, weights, self.documents, inverse_temperature, self.generator, sums
        )

    def log_posterior(self) -> float:
        """Of the labels, with the words and the weights integrated out."""
        return float(log_terms(self.model.corpus, self.labelling.word_counts, self.topic_sizes().T).sum())


def log_terms(corpus: Corpus, word_counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[...]: each topic's term in the labels' log posterior, from its counts [..., vocabulary] and [..., windows].

    An empty topic's is zero, and what is left out does not depend on the labels.
    """
    of_weights = special.gammaln(sizes + _PSEUDO_COUNT) - special.gammaln(_PSEUDO_COUNT)
    return corpus.log_marginal(word_counts) + of_weights.sum(-1)
