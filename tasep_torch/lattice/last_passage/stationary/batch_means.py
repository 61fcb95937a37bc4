"""How the variance of a replica's time grows with its rows, from overlapping batches.

Over m rows that outlast the correlations, the time has variance m σ² + c, where c comes from the two ends. So the
difference between batches of 2m and of m rows is m σ², without c.
"""

import numpy as np

_MOST_INTERVALS = 64
# The length of a run in batches. A replica that has to supply its own mean loses three of them to that.
_FEWEST_BATCHES, _FEWEST_BATCHES_WITH_OWN_MEAN = 5, 8


class Checkpoints:
    """Each replica's time at even intervals of rows since the start. The intervals double as the run grows."""

    def __init__(self, sets: int, replicas: int, interval: int, own_means: bool) -> None:
        self.times = np.zeros((sets, replicas, _MOST_INTERVALS + 1))
        self.interval = interval
        self.last = 0
        self.own_means = own_means

    def make_room(self, rows: int) -> None:
        while self.last + rows // self.interval > _MOST_INTERVALS:
            self.last //= 2
            self.interval *= 2
            self.times[..., : self.last + 1] = self.times[..., : 2 * self.last + 1 : 2]

    def add(self, sets: np.ndarray, times: np.ndarray) -> None:
        """For times [sets, replicas, checkpoints]."""
        first = self.last + 1
        self.last += times.shape[-1]
        self.times[sets, :, first : self.last + 1] = times

    def outlast(self, memory: np.ndarray) -> np.ndarray:
        """Whether the run has enough batches, for correlations that last so many rows."""
        skipped = self._in_intervals(memory)
        return self.last >= skipped + self._fewest_batches() * np.maximum(skipped, 1)

    def variances(self, sets: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """[sets, replicas], each replica's estimate of σ². One may be negative; their mean has no bias."""
        found = np.empty((len(sets), self.times.shape[1]))
        lengths = self._in_intervals(memory)
        for length in np.unique(lengths):
            chosen = lengths == length
            found[chosen] = self._variances(self.times[sets[chosen], :, int(length) : self.last + 1], int(length))
        return found

    def _variances(self, times: np.ndarray, memory: int) -> np.ndarray:
        replicas, span = times.shape[1], times.shape[2] - 1
        # A longer run has longer batches too, so that their bias falls faster than their error.
        batch = max(min(round(np.sqrt(memory * span) / 2), span // self._fewest_batches()), memory, 1)
        if self.own_means:
            excess = times - (times[..., -1:] - times[..., :1]) * np.linspace(0, 1, span + 1)
            kept = 1 - 3 * batch / span
        else:
            excess = times - times.mean(1, keepdims=True)
            kept = 1 - 1 / replicas
        short, long = (np.square(excess[..., lag:] - excess[..., :-lag]).mean(-1) for lag in (batch, 2 * batch))
        return (long - short) / (batch * self.interval * kept)

    def _in_intervals(self, rows: np.ndarray) -> np.ndarray:
        return np.ceil(rows / self.interval)

    def _fewest_batches(self) -> int:
        return _FEWEST_BATCHES_WITH_OWN_MEAN if self.own_means else _FEWEST_BATCHES
