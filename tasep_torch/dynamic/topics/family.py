"""Topics as components: a mixture of multinomials over words, whose weights change in time."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.functional import normalize

from ...core.checks import Data, is_scipy_sparse, number, whole_number
from ...core.devices import like
from ...core.random import Random
from ...ode.priors import SinglePrior
from ..components.base import Components, given_parameter, require_counts
from ..groups import Groups
from ..items import Items, Parameters
from .items import Documents

_DENSE_FROM_ONE_IN = 10  # a dense product is the quicker once a tenth of the entries are used
_SMALLEST_GAMMA_DRAW = 1e-280  # keeps the logarithm of a word's probability finite
_SUM_TOLERANCE = 1e-5  # lets probabilities in float32 pass

# The EM that gives a start. More runs and iterations cost time, and lower the risk of a false optimum.
_EM_RUNS = 6
_EM_ITERATIONS = 40
_FIRST_INVERSE_TEMPERATURE = 0.3
_ITERATIONS_PER_UNIT_OF_COOLING = 30
_SMALLEST_TOPIC_SHARE = 1e-9  # keeps the logarithm of an empty topic's share finite


class Topics(Components):
    """A topic model of documents, given as word counts, [rows, vocabulary]: dense, or a sparse torch or SciPy matrix.

    Each document is one item, and so has one topic: this is a mixture of multinomials, and not latent Dirichlet
    allocation. The parameter is `words`, [components, vocabulary], each topic's word probabilities. It is drawn by
    Gibbs steps, so the vocabulary does not count towards the limit on unknowns.

    Args:
        count: The number of topics.
        concentration: Of the symmetric Dirichlet prior on each topic's words.
        length: The number of words in each document that `draw_ode_mixture` draws. A fit ignores it.

    Example:
        >>> truth = {"words": [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]]}
        >>> sample = tt.draw_ode_mixture(
        ...     tt.constant_growth, range(3), [0, -2], [0.4], components=tt.Topics(2, length=20), parameters=truth
        ... )
        >>> sample.data.sum(1).tolist()
        [20, 20, 20]
    """

    def __init__(self, count: int, concentration: float = 0.5, length: int = 50) -> None:
        super().__init__(count)
        self.concentration = number("concentration", concentration, 1e-6, 1e6)
        self.length = whole_number("length", length)

    def read(self, data: Data) -> torch.Tensor:
        """Check that the data are word counts, and return them as a float64 tensor, sparse if most are zero."""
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
        if _DENSE_FROM_ONE_IN * len(counts.values()) > counts.numel():
            return counts.to_dense()
        return counts

    def priors(self, items: torch.Tensor) -> Mapping[str, SinglePrior]:
        """None are listed, since `draw_parameters` holds the prior."""
        return {}

    def bind(self, rows: torch.Tensor, groups: Groups) -> Items:
        """The likelihood of these documents, with the Gibbs step for their words."""
        self._require_enough(rows)
        return Documents(self, rows, groups)

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The multinomial log probability, [draws, components, items], without its coefficient."""
        words = parameters["words"]
        # The items may be sparse, and so stand on the left of each product.
        by_document = items @ words.flatten(0, 1).log().T
        return by_document.T.unflatten(0, words.shape[:2])

    def sufficient_statistics(self, items: torch.Tensor, membership: torch.Tensor) -> torch.Tensor:
        """How often each topic's documents use each word: [draws, components, vocabulary]."""
        by_word = items.t() @ membership.flatten(0, 1).T
        return by_word.T.unflatten(0, membership.shape[:2])

    def draw_parameters(self, statistics: torch.Tensor, random: Random) -> Parameters:
        """Draw `words` from its Dirichlet posterior, as normalised gamma variates."""
        gammas = random.gamma(statistics + self.concentration).clamp(min=_SMALLEST_GAMMA_DRAW)
        return {"words": normalize(gammas, p=1, dim=-1)}

    def start(self, items: torch.Tensor, random: Random) -> Parameters:
        """The best of several runs of EM that ignore time. Deterministic annealing lets the topics part gradually."""
        membership = random.normal(_EM_RUNS, self.count, len(items)).softmax(1)
        for iteration in range(1, _EM_ITERATIONS + 1):
            words = normalize(self.sufficient_statistics(items, membership) + self.concentration, p=1, dim=-1)
            shares = membership.mean(2, keepdim=True) + _SMALLEST_TOPIC_SHARE
            log_joint = self.log_density(items, {"words": words}) + shares.log()
            inverse_temperature = min(_FIRST_INVERSE_TEMPERATURE + iteration / _ITERATIONS_PER_UNIT_OF_COOLING, 1)
            membership = (log_joint * inverse_temperature).softmax(1)
        log_likelihood = log_joint.logsumexp(1).sum(1)
        return {"words": words[log_likelihood.argmax()]}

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


def _as_sparse_tensor(scipy_sparse: Any) -> torch.Tensor:
    matrix = scipy_sparse.tocoo()
    indices = torch.stack([torch.tensor(matrix.row), torch.tensor(matrix.col)])
    with torch.sparse.check_sparse_tensor_invariants():  # with check_invariants=True alone, torch 2.11 warns
        return torch.sparse_coo_tensor(indices, torch.tensor(matrix.data), matrix.shape)
