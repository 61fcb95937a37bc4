"""A mode of the labels' posterior: how much of it lies there, and whether two chains have found the same one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from .chain import Chain

# Two chains in one mode label the doubtful documents differently, but hardly any of which both are sure.
_SURE = 0.9
_MOST_CONFLICTS = 0.01  # as a share of the documents
_STRAY_SDS = 6  # of a Poisson count, which none of a thousand draws should reach


class Mode(NamedTuple):
    labels: np.ndarray  # [documents], one draw from it
    probabilities: np.ndarray  # [documents, topics]
    log_mass: float  # up to a constant that all modes share
    starts: int = 1  # that ended in it

    @staticmethod
    def around(chain: Chain, sweeps: int) -> "Mode":
        """From so many more sweeps of a chain that has settled.

        The posterior density of some labels, over the probability of drawing them within the mode, is the mode's mass
        (Chib's identity). The sweep's own probability stands in for the latter. The highest density alone would ignore
        how many labellings a mode holds, and so would prefer one topic to two that overlap.
        """
        probabilities = np.zeros((len(chain.labels), chain.model.topic_count))
        log_masses = []
        for _ in range(sweeps):
            log_probability = chain.sweep(probabilities=probabilities)
            log_masses.append(chain.log_posterior() - log_probability)
        return Mode(chain.labels.copy(), probabilities / sweeps, float(np.mean(log_masses)))

    def in_order(self, order: np.ndarray) -> "Mode":
        """With topic `order[k]` as topic k."""
        return self._replace(
            labels=order.argsort()[self.labels].astype(np.int8), probabilities=self.probabilities[:, order]
        )

    def share_relabelled(self, other: "Mode") -> float:
        """Of the documents, those whose likeliest topics differ, once the topics have been matched."""
        return float(self._differs_from(other).mean())

    def is_same_as(self, other: "Mode") -> bool:
        both_are_sure = (self.probabilities.max(1) > _SURE) & (other.probabilities.max(1) > _SURE)
        return bool((self._differs_from(other) & both_are_sure).mean() < _MOST_CONFLICTS)

    def is_left_by(self, labels: np.ndarray) -> bool:
        """Whether any of these draws, [draws, documents], relabels far more of the sure documents than chance would."""
        is_sure = self.probabilities.max(1) > _SURE
        strays = ((labels != self.probabilities.argmax(1)) & is_sure).sum(1)
        # The doubts are doubled, since they come from few sweeps under other weights.
        expected = 2 * (1 - self.probabilities.max(1))[is_sure].sum() + 1
        return bool(strays.max() > max(expected + _STRAY_SDS * expected**0.5, _MOST_CONFLICTS * len(is_sure)))

    def _differs_from(self, other: "Mode") -> np.ndarray:
        _, partner = linear_sum_assignment(self.probabilities.T @ other.probabilities, maximize=True)
        return partner[self.probabilities.argmax(1)] != other.probabilities.argmax(1)


def distinct(modes: Iterable[Mode]) -> list[Mode]:
    """The heaviest first. Each stands for the lighter ones that are the same, and counts their starts."""
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.log_mass):
        for index, heavier in enumerate(kept):
            if heavier.is_same_as(mode):
                kept[index] = heavier._replace(starts=heavier.starts + mode.starts)
                break
        else:
            kept.append(mode)
    return kept
