"""Topics as components: dynamic topic models."""

import torch

from ...core.checks import Data, number, whole_number
from ...core.devices import like
from ...core.random import Random
from .base import ConjugateComponents, Parameters, check_counts, parameter


class Topics(ConjugateComponents):
    """Documents as word counts, [rows, vocabulary]: dense, or a sparse torch or SciPy matrix.

    Each document is one item, and so has one topic. The parameter is `words`, [components, vocabulary], each topic's
    word probabilities.

    Args:
        count: The number of topics.
        concentration: Of the symmetric Dirichlet prior on each topic's words.
        length: The words in each document that is drawn.
    """

    def __init__(self, count: int, concentration: float = 0.5, length: int = 50) -> None:
        super().__init__(count)
        self.concentration, self.length = (
            number("concentration", concentration, 1e-6, 1e6),
            whole_number("length", length),
        )

    def read(self, data: Data) -> torch.Tensor:
        if hasattr(data, "tocoo"):
            table = data.tocoo()
            places = torch.stack([torch.tensor(table.row), torch.tensor(table.col)])
            with torch.sparse.check_sparse_tensor_invariants():  # with check_invariants=True alone, torch 2.11 warns
                data = torch.sparse_coo_tensor(places, torch.tensor(table.data), table.shape)
        counts = (
            data.double() if isinstance(data, torch.Tensor) and data.layout != torch.strided else super().read(data)
        )
        if counts.ndim != 2 or counts.shape[1] < 2:
            raise ValueError(f"data has shape {list(counts.shape)}; pass word counts as [documents, vocabulary].")
        counts = counts.to_sparse_coo().coalesce()
        check_counts(counts.values())
        # A dense product is the quicker once a tenth of the entries are used.
        return counts.to_dense() if 10 * len(counts.values()) > counts.numel() else counts

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        words = parameters["words"]
        return (items @ words.flatten(0, 1).log().T).T.unflatten(0, words.shape[:2])

    def tally(self, items: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        return (items.t() @ members.flatten(0, 1).T).T.unflatten(0, members.shape[:2])

    def draw_parameters(self, tally: torch.Tensor, random: Random) -> Parameters:
        return {
            "words": torch.nn.functional.normalize(random.gamma(tally + self.concentration).clamp(min=1e-280), 1, -1)
        }

    def start(self, items: torch.Tensor, random: Random) -> Parameters:
        """The best of several runs of EM that ignore time, from a gentle start so that topics part gradually."""
        members = random.normal(6, self.count, len(items)).softmax(1)
        for step in range(1, 41):
            words = torch.nn.functional.normalize(self.tally(items, members) + self.concentration, 1, -1)
            joint = self.log_density(items, {"words": words}) + (members.mean(2, keepdim=True) + 1e-9).log()
            members = (joint * min(0.3 + step / 30, 1)).softmax(1)
        return {"words": words[joint.logsumexp(1).sum(1).argmax()]}

    def rank(self, parameters: Parameters) -> torch.Tensor:
        """By the mean column of their words."""
        words = parameters["words"]
        return words @ torch.arange(words.shape[1], **like(words))

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        words = parameter(parameters, "words", self.count)
        if words.ndim != 2 or (words < 0).any() or ((words.sum(1) - 1).abs() > 1e-5).any():
            raise ValueError("words must be [components, vocabulary], with probabilities that sum to 1 in each row.")
        counts = labels.new_zeros(len(labels), words.shape[1])
        for topic, chances in enumerate(words):
            (rows,) = (labels == topic).nonzero(as_tuple=True)
            used = random.choice(chances, len(rows) * self.length)
            counts.index_put_((rows.repeat_interleave(self.length), used), counts.new_ones(()), accumulate=True)
        return counts
