"""Topics as components: a mixture of multinomials over words, whose weights change in time."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ...core.checks import Data, is_scipy_sparse, number, whole_number
from ...core.devices import like
from ...core.random import Random
from ...ode.priors import SinglePrior
from ..components.base import Components, given_parameter, require_counts
from ..items import Parameters

_SUM_TOLERANCE = 1e-5  # lets probabilities in float32 pass


class Topics(Components):
    """A topic model of documents, given as word counts, [rows, vocabulary]: dense, sparse, or a DataFrame.

    Each document is one item, and so has one topic: this is a mixture of multinomials, and not latent Dirichlet
    allocation. The parameter is `words`, [components, vocabulary], each topic's word probabilities. A fit
    integrates it out, so the vocabulary does not count towards the limit on unknowns. Topics have many modes: a fit
    searches for them, samples the heaviest, and lists the others in its `topic_modes`.

    Args:
        count: The number of topics.
        concentration: Of the symmetric Dirichlet prior on each topic's words.
        length: The number of words in each document that `draw_ode_mixture` draws. A fit ignores it.
        vocabulary: The word of each column, for the fit's `top_words`. A DataFrame's columns serve if it is left out.

    Example:
        >>> truth = {"words": [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]]}
        >>> sample = tt.draw_ode_mixture(
        ...     tt.constant_growth, range(3), [0, -2], [0.4], components=tt.Topics(2, length=20), parameters=truth
        ... )
        >>> sample.data.sum(1).tolist()
        [20, 20, 20]
    """

    def __init__(
        self, count: int, concentration: float = 0.5, length: int = 50, vocabulary: Iterable[str] | None = None
    ) -> None:
        super().__init__(count)
        self.concentration = number("concentration", concentration, 1e-6, 1e6)
        self.length = whole_number("length", length)
        self.vocabulary = None if vocabulary is None else _read_vocabulary(vocabulary)

    def read(self, data: Data) -> torch.Tensor:
        """Check that the data are word counts, and return them as a sparse float64 tensor."""
        if is_scipy_sparse(data):
            data = _as_sparse_tensor(data)
        if isinstance(data, torch.Tensor) and data.layout != torch.strided:
            counts = data.double()
        else:
            counts = super().read(data)
        if counts.ndim != 2 or counts.shape[1] < 2:
            raise ValueError(f"data has shape {list(counts.shape)}; pass word counts as [documents, vocabulary].")
        counts = counts.to_sparse_coo().coalesce()
        require_counts(counts.values())
        if not counts.values().any():
            raise ValueError("data holds only zeros; pass some counts.")
        if self.vocabulary is not None and len(self.vocabulary) != counts.shape[1]:
            raise ValueError(
                f"vocabulary has {len(self.vocabulary):,} words; pass one for each of {counts.shape[1]:,} columns."
            )
        return counts

    def priors(self, items: torch.Tensor) -> Mapping[str, SinglePrior]:
        """None are listed, since a fit integrates the words out."""
        return {}

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The multinomial log probability, [draws, components, items], without its coefficient."""
        words = parameters["words"]
        # The items may be sparse, and so stand on the left of each product.
        by_document = items @ words.flatten(0, 1).log().T
        return by_document.T.unflatten(0, words.shape[:2])

    def rank(self, parameters: Parameters) -> torch.Tensor:
        """Topics ascend by the mean column of their words."""
        words = parameters["words"]
        return words @ torch.arange(words.shape[1], **like(words))

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        """The word counts of one document of `length` words for each label."""
        words = given_parameter(parameters, "words", self.count)
        if words.ndim != 2 or (words < 0).any() or ((words.sum(1) - 1).abs() > _SUM_TOLERANCE).any():
            raise ValueError("words must be [components, vocabulary], with probabilities that sum to 1 in each row.")
        counts = labels.new_zeros(len(labels), words.shape[1])
        for topic, probabilities in enumerate(words):
            documents = (labels == topic).nonzero()[:, 0]
            drawn_words = random.choice(probabilities, len(documents) * self.length)
            document_of_word = documents.repeat_interleave(self.length)
            counts.index_put_((document_of_word, drawn_words), counts.new_ones(()), accumulate=True)
        return counts


def _read_vocabulary(vocabulary: Iterable[str]) -> tuple[str, ...]:
    if isinstance(vocabulary, str | Mapping | set | frozenset) or not isinstance(vocabulary, Iterable):
        kind = type(vocabulary).__name__
        raise TypeError(f"vocabulary is of type {kind}; pass a list of the words, in the order of the columns.")
    return tuple(str(word) for word in vocabulary)


def _as_sparse_tensor(scipy_sparse: Any) -> torch.Tensor:
    matrix = scipy_sparse.tocoo()
    indices = torch.stack([torch.tensor(matrix.row), torch.tensor(matrix.col)])
    with torch.sparse.check_sparse_tensor_invariants():  # with check_invariants=True alone, torch 2.11 warns
        return torch.sparse_coo_tensor(indices, torch.tensor(matrix.data), matrix.shape)
