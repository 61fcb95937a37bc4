"""What a fit says of its topics: their words, and the modes that the search found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn.functional import normalize

from ...core.devices import require_memory
from ...core.random import Random
from ...core.tables import format_table
from .chain import FreeModel
from .modes import Mode
from .moves import Moves
from .sweeps import counted

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS_IN_WORDS = 2**23  # in all their draws, which bounds the size of a fit...
_FEWEST_DRAWS = 32  # ... as far as this allows
_SMALLEST_GAMMA_DRAW = 1e-280  # keeps the logarithm of a word's probability finite
_LEAST_LIFT = 1.5  # over the other topics. Words with less come last, since ranks are coarse in a small vocabulary.
_PRINTED_MODES = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class TopicReport:
    """The modes come heaviest first, and the first is the one that was sampled."""

    nats_behind: torch.Tensor  # [modes]
    relabelled: torch.Tensor  # [modes], as a share of the documents
    starts: torch.Tensor  # [modes]
    is_held: torch.Tensor  # [documents]
    sure_level: float

    @staticmethod
    def of(modes: list[Mode], moves: Moves, device: torch.device) -> "TopicReport":
        def as_column(values: list[float]) -> torch.Tensor:
            return torch.from_numpy(np.array(values)).to(device)

        return TopicReport(
            nats_behind=as_column([modes[0].log_mass - mode.log_mass for mode in modes]),
            relabelled=as_column([modes[0].share_relabelled(mode) for mode in modes]),
            starts=as_column([mode.starts for mode in modes]),
            is_held=torch.from_numpy(moves.is_held).to(device),
            sure_level=moves.sure_level,
        )

    def modes(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"nats_behind": self.nats_behind, "relabelled": self.relabelled, "starts": self.starts}
        return pd.DataFrame({name: column.cpu().numpy() for name, column in columns.items()}).rename_axis("mode")

    def description(self) -> list[str]:
        """Lines that say what the draws are of."""
        starts = int(self.starts.sum())
        if len(self.starts) == 1:
            lines = [f"All {starts} starts of the search for topics ended in one mode."]
        else:
            shown = self.modes().head(_PRINTED_MODES).round({"nats_behind": 1, "relabelled": 2}).reset_index()
            lines = [
                f"The chains began in mode 0, the heaviest of {len(self.starts)} in which {starts} starts ended:",
                format_table({name: column.tolist() for name, column in shown.items()}),
            ]
        if self.is_held.any():
            lines.append(
                f"Free chains drifted apart. So this is the posterior given that the {int(self.is_held.sum()):,} "
                f"documents whose topic is over {self.sure_level:.0%} probable in mode 0 have that topic."
            )
        return lines


def top_columns(words: torch.Tensor, count: int) -> list[list[int]]:
    """Of each topic, from the draws of `words`. A word must be both frequent in the topic and rare in the others.

    Its score is the harmonic mean of its two ranks. By frequency alone, every topic would begin with "the".
    """
    frequency = words.mean((0, 1))
    exclusivity = frequency / frequency.sum(0)
    score = 1 / (1 / _ranks(frequency) + 1 / _ranks(exclusivity))
    in_the_others = (frequency.sum(0) - frequency) / (len(frequency) - 1)
    score -= words.shape[-1] * (frequency < _LEAST_LIFT * in_the_others)
    return score.argsort(dim=1, descending=True, stable=True)[:, :count].tolist()


def _ranks(values: torch.Tensor) -> torch.Tensor:
    """Within each row, from 1 for the least."""
    return values.argsort(dim=1, stable=True).argsort(1) + 1


def require_room_for_words(topic_count: int, vocabulary_size: int, device: torch.device) -> None:
    size = _FEWEST_DRAWS * topic_count * vocabulary_size * torch.float64.itemsize
    require_memory(size, device, "Drawing the topics' words", "pass fewer topics, or a smaller vocabulary")


def draw_words(model: FreeModel, labels: np.ndarray, random: Random) -> torch.Tensor:
    """[1, draws, topics, vocabulary], from their Dirichlet posterior given some of these labels, [draws, documents]."""
    shape = (model.topic_count, model.corpus.vocabulary_size)
    draw_count = min(max(_NUMBERS_IN_WORDS // (shape[0] * shape[1]), _FEWEST_DRAWS), len(labels))
    words = torch.empty(draw_count, *shape, dtype=torch.float64, device=random.device)
    for draw, index in enumerate(random.host.choice(len(labels), draw_count, replace=False)):
        gammas = random.gamma(_dirichlet(model, labels[index]).to(random.device))
        words[draw] = normalize(gammas.clamp(min=_SMALLEST_GAMMA_DRAW), p=1, dim=1, eps=0)
    return words[None]


def mean_words(model: FreeModel, mode: Mode) -> torch.Tensor:
    """[topics, vocabulary], given the mode's labels."""
    return normalize(_dirichlet(model, mode.labels), p=1, dim=1)


def _dirichlet(model: FreeModel, labels: np.ndarray) -> torch.Tensor:
    labelling = counted(model.corpus, np.ascontiguousarray(labels), model.topic_count, np.arange(len(labels)))
    return torch.from_numpy(labelling.word_counts + model.corpus.of_word.offset)
