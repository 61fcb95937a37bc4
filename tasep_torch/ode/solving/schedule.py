"""The times at which a solver stops, to record the states or to add a dose, and what it is given and gives back."""

from typing import NamedTuple

import torch

from ..dynamics import Dynamics
from .records import Mode


class Schedule(NamedTuple):
    """All times count from the origin. The states that are recorded at a stop are those before its dose."""

    stops: torch.Tensor  # [stops], rising from zero
    doses: torch.Tensor  # [stops, states, series], or with one column for all the series
    stop_of_time: torch.Tensor | None  # [times]. None if the stops are the times.

    @staticmethod
    def of(dynamics: Dynamics, times: torch.Tensor, states: int) -> "Schedule":
        dose_times = times.new_tensor([dose.time for doses in dynamics.doses for dose in doses]) - dynamics.origin
        switches = times.new_tensor(dynamics.switches or []) - dynamics.origin
        events = torch.cat([times.new_zeros(1), dose_times, switches])
        stops = torch.cat([times, events[(events >= 0) & (events <= times.max())]]).unique()

        amounts = times.new_zeros(len(stops), states, max(len(dynamics.doses), 1))
        for series, doses in enumerate(dynamics.doses):
            for dose in doses:
                amounts[stops == dose.time - dynamics.origin, dose.state, series] += dose.amount
        stop_of_time = None if torch.equal(stops, times) else torch.searchsorted(stops, times.contiguous())
        return Schedule(stops, amounts, stop_of_time)

    def at_times(self, at_stops: torch.Tensor) -> torch.Tensor:
        """From [stops, ...] to [times, ...]."""
        return (
            at_stops if self.stop_of_time is None else at_stops.index_select(0, self.stop_of_time.to(at_stops.device))
        )


class Batch(NamedTuple):
    """The paths to solve, side by side."""

    initial: torch.Tensor  # [states, paths]
    theta: torch.Tensor  # [parameters, paths]
    series: torch.Tensor  # [paths], each one's column of the doses

    def take(self, paths: torch.Tensor | slice) -> "Batch":
        return Batch(self.initial[:, paths], self.theta[:, paths], self.series[paths])

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device) for part in self))


class Solution(NamedTuple):
    """A path that fails is NaN from the first stop that it did not reach."""

    states: torch.Tensor  # [times, states, ...]
    modes: torch.Tensor  # [...], each path's last `Mode`, in int8
    tries: torch.Tensor  # [...], the steps that each path tried, in int32

    @property
    def is_unsolved(self) -> torch.Tensor:
        """Where the solver gave up on a path that was not blowing up."""
        return self.modes == Mode.UNSOLVED

    @property
    def blew_up(self) -> torch.Tensor:
        return self.modes == Mode.BLEW_UP

    @staticmethod
    def empty(schedule: Schedule, batch: Batch) -> "Solution":
        paths = len(batch.series)
        return Solution(
            states=batch.initial.new_empty(len(schedule.stops), *batch.initial.shape),
            modes=batch.initial.new_empty(paths, dtype=torch.int8),
            tries=batch.initial.new_empty(paths, dtype=torch.int32),
        )

    def put(self, paths: torch.Tensor | slice, other: "Solution") -> None:
        for own, new in zip(self, other, strict=True):
            own[..., paths] = new
