"""A pilot run of the labels alone, which finds how many sweeps the sampler needs, and whether it must hold documents.

On real text a chain can drift into a neighbouring mode and stay there, and then no run that one can wait for brings
the chains to agree. Only in that case, the documents that the reported mode is sure of are *held* in their topics. The
sampler's target is then the posterior given those labels.
"""

from collections.abc import Callable

import numpy as np

from .chain import FreeModel
from .modes import Mode
from .moves import Moves

_SURE_LEVELS = (1.0, 0.99, 0.8)  # tried in turn. Documents whose topic is more probable than this are held.
_SWEEPS = (2, 8, 32)  # in one step of the sampler, tried in turn. More would cost more than all the rest of a fit.
_CHAINS = 16
_STEPS = 60
_MOST_DISAGREEMENT = 0.04  # an R-hat of 1.01 allows half as much, and a fit's run is several times as long


def ever_firmer_moves(model: FreeModel, mode: Mode) -> list[Moves]:
    """The first holds no document."""
    return [Moves.about(model, mode, level, _SWEEPS[0]) for level in _SURE_LEVELS]


def first_that_mixes(
    candidates: list[Moves], model: FreeModel, mode: Mode, generator: np.random.Generator, goes_on: Callable[[], bool]
) -> Moves:
    """With the fewest sweeps under which the chains agree, or else the last that was tried. The weights are fixed."""
    weights = np.tile(model.mean_weights(mode.probabilities).logs, (_CHAINS, 1, 1))
    for candidate in candidates:
        labels = np.tile(candidate.first_labels, (_CHAINS, 1))
        for sweeps in _SWEEPS:
            moves = candidate._replace(sweeps=sweeps)
            sizes = []
            for _ in range(_STEPS):
                if not goes_on():
                    return moves
                moves.step(labels, weights, weights, model.window, by_group=False, generator=generator)
                sizes.append([model.topic_sizes(of_chain) for of_chain in labels])
            if _disagreement(np.array(sizes)) < _MOST_DISAGREEMENT:
                return moves
    return moves


def _disagreement(sizes: np.ndarray) -> float:
    """The largest variance between the chains' means, over that of the posterior, of a topic's size or its trend.

    `sizes` is [steps, chains, windows, topics]. The posterior of a weight is wider than that of the labels' count by
    the count's own sampling variance, which hides that much of any disagreement.
    """
    window_count = sizes.shape[2]
    contrasts = np.stack([np.ones(window_count), np.linspace(-1, 1, window_count)])
    statistics = contrasts @ sizes
    mean_sizes = sizes.mean((0, 1))
    shares = mean_sizes / mean_sizes.sum(1, keepdims=True).clip(min=1)
    sampling_variance = contrasts**2 @ (mean_sizes * (1 - shares)) + 1  # the one stands in for an empty topic's
    return float((statistics.mean(0).var(0, ddof=1) / (statistics.var((0, 1)) + sampling_variance)).max())
