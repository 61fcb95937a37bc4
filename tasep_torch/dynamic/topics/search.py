"""The search for the modes of the topics.

Each start anneals a chain from random labels. What that gets wrong is mostly a subject that has two topics, beside two
subjects that share one. No move of single documents mends that, so the search goes on to merge and split whole topics.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.cpu.threads import HALT, run_in_chunks
from .chain import Chain, FreeModel, log_terms
from .modes import Mode, distinct

_STARTS_PER_ROUND = 8
_MOST_ROUNDS = 4
_ENOUGH_HITS = 6  # starts that end in the heaviest mode, after which a heavier one is unlikely to turn up
_SECONDS = 3e-5  # a rough time that a start spends on one document and one topic; it only sizes the chunks

_COOLING_SWEEPS = 60
_HOT_WORDS = 4.0  # at first a document counts for only so many words, which are too few to hold it in any topic
_SPLIT_SWEEPS = 20
_SETTLING_SWEEPS = 12  # after a split and a merge
_WEIGHING_SWEEPS = 4
_TRIALS = 4  # of the most promising moves. If none helps, a start is finished.
_LEAST_GAIN = 5.0  # nats, which is about the noise in a mode's mass
_FINAL_SWEEPS = 12

# Each distinct mode is warmed and cooled once more, which lets small clusters of documents find their best topics.
_POLISH = np.geomspace(0.6, 1, 120)  # inverse temperatures
_SWEEPS_TO_REPORT = 40


class _Split(NamedTuple):
    gain: float  # in the log posterior
    leavers: np.ndarray  # the documents of one half


def find_modes(model: FreeModel, generator: np.random.Generator, goes_on: Callable[[], bool]) -> list[Mode]:
    """The distinct modes in which the starts ended, the heaviest first."""
    modes: list[Mode] = []
    for _ in range(_MOST_ROUNDS):
        modes = distinct([*modes, *_round_of_starts(model, generator, goes_on)])
        if modes[0].starts >= _ENOUGH_HITS or not goes_on():
            break
    return distinct(_polished(model, mode, generator) if goes_on() else mode for mode in modes)


def _round_of_starts(model: FreeModel, generator: np.random.Generator, goes_on: Callable[[], bool]) -> list[Mode]:
    """On as many threads as torch uses. The first start is made however little time there is."""
    generators = generator.spawn(_STARTS_PER_ROUND)
    modes: dict[int, Mode] = {}

    def work(first_start: int, end_start: int, signals: np.ndarray) -> None:
        def is_wanted() -> bool:
            return goes_on() and not signals[HALT]

        for start in range(first_start, end_start):
            if start == 0 or is_wanted():
                modes[start] = _climb(model, generators[start], is_wanted)

    run_in_chunks(work, _STARTS_PER_ROUND, len(model.window) * model.topic_count * _SECONDS)
    return [modes[start] for start in sorted(modes)]


def _polished(model: FreeModel, mode: Mode, generator: np.random.Generator) -> Mode:
    chain = Chain(model, mode.labels, generator)
    for inverse_temperature in _POLISH:
        chain.sweep(inverse_temperature)
    return Mode.around(chain, _SWEEPS_TO_REPORT)._replace(starts=mode.starts)


def _climb(model: FreeModel, generator: np.random.Generator, goes_on: Callable[[], bool]) -> Mode:
    chain = _annealed(model, np.arange(len(model.window)), _COOLING_SWEEPS, generator)
    mode = _settled(chain)
    while goes_on():
        trials = (Chain(model, labels, generator) for labels in itertools.islice(_rearrangements(chain), _TRIALS))
        for trial in trials:
            reached = _settled(trial)
            if reached.log_mass > mode.log_mass + _LEAST_GAIN and not reached.is_same_as(mode):
                chain = trial
                mode = reached
                break
        else:
            break
    return Mode.around(chain, _FINAL_SWEEPS)


def _annealed(model: FreeModel, documents: np.ndarray, sweeps: int, generator: np.random.Generator) -> Chain:
    chain = Chain(model, generator.integers(model.topic_count, size=len(model.window)), generator, documents)
    mean_length = model.corpus.length[documents].mean()
    for inverse_temperature in np.geomspace(_HOT_WORDS / max(mean_length, _HOT_WORDS), 1, sweeps):
        chain.sweep(inverse_temperature)
    return chain


def _settled(chain: Chain) -> Mode:
    for _ in range(_SETTLING_SWEEPS):
        chain.sweep()
    return Mode.around(chain, _WEIGHING_SWEEPS)


def _rearrangements(chain: Chain) -> Iterator[np.ndarray]:
    """Labels in which two topics are merged, and a third is split to use the label thus freed. The best come first."""
    topics = range(chain.model.topic_count)
    splits = [_split(chain, topic) for topic in topics]
    merge_gains = _merge_gains(chain)
    moves = [(pair, topic) for pair in merge_gains for topic in topics if topic not in pair]
    moves.sort(key=lambda move: -merge_gains[move[0]] - splits[move[1]].gain)
    for (kept, freed), topic in moves:
        labels = np.where(chain.labels == freed, kept, chain.labels)
        labels[splits[topic].leavers] = freed
        yield labels


def _split(chain: Chain, topic: int) -> _Split:
    documents = np.flatnonzero(chain.labels == topic)
    if len(documents) < 2:
        return _Split(-np.inf, documents)
    halves = _annealed(chain.model._replace(topic_count=2), documents, _SPLIT_SWEEPS, chain.generator)
    whole = log_terms(chain.model.corpus, halves.labelling.word_counts.sum(0), halves.topic_sizes().sum(1))
    return _Split(halves.log_posterior() - float(whole), documents[halves.labels[documents] == 1])


def _merge_gains(chain: Chain) -> dict[tuple[int, int], float]:
    """The change in the log posterior if each pair of topics became one."""
    corpus = chain.model.corpus
    word_counts = chain.labelling.word_counts
    sizes = chain.topic_sizes().T
    apart = log_terms(corpus, word_counts, sizes)
    gains = {}
    for first, second in itertools.combinations(range(len(sizes)), 2):
        together = log_terms(corpus, word_counts[first] + word_counts[second], sizes[first] + sizes[second])
        gains[first, second] = float(together - apart[first] - apart[second])
    return gains
