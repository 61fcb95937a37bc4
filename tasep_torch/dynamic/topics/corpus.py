"""Documents as the kernels read them, and their likelihood once the topics' words are integrated out.

Under a symmetric Dirichlet prior of concentration α, a topic whose documents use word v n_v times, and n words in all,
has the marginal likelihood

    Γ(V α) / Γ(n + V α) × Π_v Γ(n_v + α) / Γ(α)

So the labels of the documents are the whole state, and all that matters of them is each topic's *word counts*.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse, special

_LONGEST_TABLE = 2**20  # bounds the memory. Larger counts call the function itself.


class LogGamma(NamedTuple):
    """log Γ(n + offset) for whole numbers n."""

    offset: float
    table: np.ndarray  # from n = 0

    @staticmethod
    def up_to(largest: int, offset: float) -> "LogGamma":
        return LogGamma(offset, special.gammaln(np.arange(min(largest + 1, _LONGEST_TABLE)) + offset))


class Corpus(NamedTuple):
    """In compressed sparse rows. An *entry* is one word of one document, however often it is used there."""

    first_entry: np.ndarray  # [documents + 1]
    word: np.ndarray  # [entries]
    uses: np.ndarray  # [entries]
    length: np.ndarray  # [documents], in words
    vocabulary_size: int
    of_word: LogGamma  # with the offset α
    of_topic: LogGamma  # with the offset V α

    @staticmethod
    def of(rows: torch.Tensor, concentration: float) -> "Corpus":
        """From whole numbers, [documents, vocabulary], dense or sparse."""
        entries = rows.cpu().to_sparse_coo().coalesce()
        counts = sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(rows.shape))
        vocabulary_size = counts.shape[1]
        return Corpus(
            first_entry=counts.indptr.astype(np.uint64),  # unsigned, so that Numba tests no index for its sign
            word=counts.indices.astype(np.uint32),
            uses=counts.data.astype(np.int64),
            length=counts.sum(1).astype(np.int64),
            vocabulary_size=vocabulary_size,
            of_word=LogGamma.up_to(int(counts.sum(0).max()), concentration),
            of_topic=LogGamma.up_to(int(counts.sum()), vocabulary_size * concentration),
        )

    def log_marginal(self, word_counts: np.ndarray) -> np.ndarray:
        """[...]: the log marginal likelihood of topics with these word counts, [..., vocabulary]."""
        of_words = special.gammaln(word_counts + self.of_word.offset) - self.of_word.table[0]
        of_total = special.gammaln(word_counts.sum(-1) + self.of_topic.offset) - self.of_topic.table[0]
        return of_words.sum(-1) - of_total
