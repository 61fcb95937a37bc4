"""How a fit's sampler moves the labels of all its chains, by the kernel in `following`."""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.cpu.threads import run_in_chunks
from .chain import FreeModel
from .corpus import Corpus
from .following import Guide, Route, move_chains
from .modes import Mode

_PASSES = 3  # for a test of all the documents together. More pass it more often, but gain less than they cost.
_CHAINS_PER_STREAM = 4  # of random numbers. To hand Numba a generator costs as much as a sweep of a small corpus.
_SECONDS = 1e-7  # a rough time for one document of one sweep; it only sizes the chunks


class Moves(NamedTuple):
    corpus: Corpus
    first_labels: np.ndarray  # [documents]
    densities: np.ndarray  # [documents, topics], the fixed ones
    is_held: np.ndarray  # [documents]
    sure_level: float  # documents are held if their topic is more probable than this in the mode
    sweeps: int  # after each move of all the weights together

    @staticmethod
    def about(model: FreeModel, mode: Mode, sure_level: float, sweeps: int) -> "Moves":
        likeliest = mode.probabilities.argmax(1)
        is_held = mode.probabilities.max(1).clip(max=1) > sure_level
        probabilities = np.where(is_held[:, None], np.eye(model.topic_count)[likeliest], mode.probabilities)
        return Moves(
            corpus=model.corpus,
            first_labels=np.where(is_held, likeliest, mode.labels).astype(np.int8),
            densities=np.ascontiguousarray(model.fixed_densities(probabilities)),
            is_held=is_held,
            sure_level=sure_level,
            sweeps=sweeps,
        )

    @property
    def topic_count(self) -> int:
        return self.densities.shape[1]

    def step(
        self,
        labels: np.ndarray,
        log_weights: np.ndarray,
        proposed: np.ndarray,
        group: np.ndarray,
        by_group: bool,
        generator: np.random.Generator,
    ) -> np.ndarray:
        """As `Items.follow`. The labels, [chains, documents], move in place. Weights are [chains, groups, topics]."""
        guide = Guide(self.densities, self.is_held, group)
        documents = group.argsort(kind="stable")
        if by_group:
            route = Route(documents, np.bincount(group, minlength=proposed.shape[1]).cumsum(), passes=1)
        else:
            route = Route(documents, np.array([len(group)]), _PASSES)
        sweeps = 0 if by_group else self.sweeps
        generators = generator.spawn(math.ceil(len(labels) / _CHAINS_PER_STREAM))
        passed = np.empty((len(labels), len(route.ends)), bool)

        def work(first_stream: int, end_stream: int, _: np.ndarray) -> None:
            for stream in range(first_stream, end_stream):
                some = slice(stream * _CHAINS_PER_STREAM, (stream + 1) * _CHAINS_PER_STREAM)
                move_chains(
                    self.corpus,
                    guide,
                    route,
                    labels[some],
                    log_weights[some],
                    proposed[some],
                    sweeps,
                    generators[stream],
                    passed[some],
                )

        run_in_chunks(work, len(generators), _CHAINS_PER_STREAM * (route.passes + sweeps) * len(group) * _SECONDS)
        return passed
