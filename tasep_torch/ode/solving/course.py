"""The legs between doses and switches, over each of which a library's solver can take f to be smooth."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch

from ..dynamics import Dynamics
from .allowances import gap_at
from .schedule import Schedule


class Limits(NamedTuple):
    """Those of the compiled solver's `Settings` that the others share."""

    tolerance: float
    floor: float
    most_tries: int


class Leg(NamedTuple):
    """Its solver counts time from its start, so that a fast transient after a dose can be followed."""

    start: float  # since the origin
    end: float
    stops: slice  # those of the schedule that are after its start, up to its end
    doses: torch.Tensor | None  # [states, series], at its start


class Course(NamedTuple):
    dynamics: Dynamics
    stops: torch.Tensor
    legs: list[Leg]

    @staticmethod
    def of(dynamics: Dynamics, schedule: Schedule, found_switches: Sequence[float], device: torch.device) -> "Course":
        """The switches that were found count from the origin."""
        stops = schedule.stops.tolist()
        is_dosed = schedule.doses.flatten(1).any(1)
        doses = dict(zip(schedule.stops[is_dosed].tolist(), schedule.doses[is_dosed].to(device), strict=True))
        given_switches = [time - dynamics.origin for time in dynamics.switches or []]
        breaks = {0.0, stops[-1], *doses, *given_switches, *found_switches}
        legs = [
            Leg(start, end, slice(bisect_right(stops, start), bisect_right(stops, end)), doses.get(start))
            for start, end in pairwise(sorted(time for time in breaks if 0 <= time <= stops[-1]))
        ]
        return Course(dynamics, schedule.stops.to(device), legs)

    @property
    def end(self) -> float:
        return self.legs[-1].end if self.legs else 0.0

    def clock(self, leg: Leg, time: float) -> float:
        """The user's time for f. It is strictly inside the leg, so it does not matter whether f has < or ≤."""
        origin = self.dynamics.origin
        earliest = leg.start + gap_at(leg.start, leg.end, origin)
        latest = leg.end - gap_at(leg.end, leg.end, origin)
        return origin + min(max(time, earliest), max(latest, (leg.start + leg.end) / 2))

    def slopes(self, leg: Leg, time: float, state: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        """From [states, paths] and [parameters, paths] to [states, paths]. f gets a copy, which it may change."""
        return self.dynamics.f(state.new_tensor(self.clock(leg, time)), state.T.clone(), theta.T).T.to(state)

    def with_scale(self, peaks: torch.Tensor, leg: Leg, theta: torch.Tensor, tolerance: float) -> torch.Tensor:
        """A path that has been all zeros gets tiny peaks, or it would follow a pulse up from the least number."""
        has_no_scale = ~peaks.any(0)
        if not has_no_scale.any():
            return peaks
        slopes = self.slopes(leg, leg.end, peaks, theta).detach().abs().nan_to_num_(posinf=0)
        return torch.where(has_no_scale, tolerance * (leg.end - leg.start) * slopes.amax(0), peaks)
