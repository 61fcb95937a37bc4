"""How the variance of a replica's clock grows with its rows, by the method of overlapping batch means.

The clock is what a row leaves to chance: the time for last passage, and the crossings for the cell engines.
Over m rows that outlast the correlations, it has variance m σ² + c, where c comes from the two ends. So the
difference between batches of 2m and of m rows is m σ², without c.
"""

import numpy as np
import torch

from ...core.devices import from_host
from ..ordered_sums import ordered_mean

_MOST_INTERVALS = 64  # so that memory does not grow with the run
_BATCHES_LOST_TO_OWN_MEAN = 3  # by a replica that has to supply its own mean
_FEWEST_BATCHES = 5  # the length of a run, beside those


class BatchMeans:
    """Each replica's time at checkpoints, which are even intervals of rows apart. They double as the run grows.

    Args:
        interval: The rows between checkpoints, at first.
        own_means: Whether the replicas of a set differ in their mean speeds, as under quenched disorder.
    """

    def __init__(self, sets: int, replicas: int, interval: int, own_means: bool, device: torch.device) -> None:
        self.interval = interval
        self._times = torch.zeros(_MOST_INTERVALS + 1, sets, replicas, dtype=torch.float64, device=device)
        self._intervals_done = 0
        self._own_means = own_means
        self._fewest_batches = _FEWEST_BATCHES + _BATCHES_LOST_TO_OWN_MEAN if own_means else _FEWEST_BATCHES

    def make_room(self, rows: int) -> None:
        """Drop every other checkpoint, as often as it takes to fit so many more rows."""
        while self._intervals_done + rows // self.interval > _MOST_INTERVALS:
            self._intervals_done //= 2
            self.interval *= 2
            kept = self._intervals_done + 1
            self._times[:kept] = self._times[: 2 * kept - 1 : 2].clone()

    def add(self, sets: torch.Tensor, times: torch.Tensor) -> None:
        """For times [sets, replicas, checkpoints]."""
        first = self._intervals_done + 1
        self._intervals_done += times.shape[-1]
        self._times[first : self._intervals_done + 1, sets] = times.movedim(-1, 0)

    def has_enough_batches(self, correlation_rows: np.ndarray) -> np.ndarray:
        """Batches are at least as long as the correlations, and so is the start of the run that is skipped."""
        correlation = self._in_intervals(correlation_rows)
        return self._intervals_done >= correlation + self._fewest_batches * np.maximum(correlation, 1)

    def variances(self, sets: np.ndarray, correlation_rows: np.ndarray) -> torch.Tensor:
        """[sets, replicas], each replica's estimate of σ². One may be negative; their mean has no bias."""
        device = self._times.device
        variances = self._times.new_empty(len(sets), self._times.shape[-1])
        correlations = self._in_intervals(correlation_rows).astype(int)
        for correlation in np.unique(correlations).tolist():
            chosen = np.flatnonzero(correlations == correlation)
            after_start = self._times[correlation : self._intervals_done + 1]
            times = after_start.index_select(1, from_host(sets[chosen], device))
            variances[from_host(chosen, device)] = self._variances(times, correlation)
        return variances

    def _variances(self, times: torch.Tensor, correlation: int) -> torch.Tensor:
        """For times [span + 1, sets, replicas]. Lengths are in intervals."""
        replicas = times.shape[-1]
        span = len(times) - 1
        batch = self._batch_length(correlation, span)
        if self._own_means:
            shares_of_span = from_host(np.linspace(0, 1, span + 1), times.device)
            excess = times - (times[-1] - times[0]) * shares_of_span[:, None, None]
            share_left_by_mean = 1 - _BATCHES_LOST_TO_OWN_MEAN * batch / span
        else:
            excess = times - ordered_mean(times, -1)[..., None]
            share_left_by_mean = 1 - 1 / replicas
        difference = _mean_square_change(excess, 2 * batch) - _mean_square_change(excess, batch)
        return difference * (1 / (batch * self.interval * share_left_by_mean))

    def _batch_length(self, correlation: int, span: int) -> int:
        # A longer run has longer batches too, so that their bias falls faster than their error.
        growing = round(np.sqrt(correlation * span) / 2)
        longest = span // self._fewest_batches
        return max(min(growing, longest), correlation, 1)

    def _in_intervals(self, rows: np.ndarray) -> np.ndarray:
        return np.ceil(rows / self.interval)


def _mean_square_change(values: torch.Tensor, lag: int) -> torch.Tensor:
    changes = values[lag:] - values[:-lag]
    return ordered_mean(changes.mul_(changes), 0)
