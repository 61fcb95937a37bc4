"""A fit's paths at any times on the user's clock, and the columns that `observe` makes of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from ...core.devices import like
from ..dynamics import CALL_ERRORS
from ..observation import Observe, Observer
from ..solving.solver import Solver
from .band import Band
from .paths import Conditions, PathDraws
from .warning import warn

_PLOTTED_TIMES = 300
_JUST_AFTER = 1e-6  # of the plot's width
_MOST_FORECAST_ROWS = 10_000  # each holds every draw's states
_NUMBERS_FOR_CURVES = 2**23  # `observe` needs every time of the data, so many times leave room for fewer draws
_NUMBERS_FOR_BANDS = 2**22  # of the paths at a time, whose summary takes a few copies
_FEWEST_DRAWS = 250  # for a band
_MOST_SAVED_TIMES = 1000  # about the width of a plot, in pixels
_SAME_COLUMNS = 1e-9  # relative, which leaves room for rounding alone


@dataclass(frozen=True, eq=False)
class Curves:
    """What a plot shows of some draws."""

    times: torch.Tensor  # [times]
    draws: torch.Tensor  # [draws, series, times, columns]

    def until(self, last: float) -> "Curves":
        is_shown = self.times <= last
        return Curves(self.times[is_shown], self.draws[:, :, is_shown])


class Timeline(NamedTuple):
    paths: PathDraws
    conditions: Conditions
    data_times: torch.Tensor
    solver: Solver | None  # of the f that the user has passed, or else of the fit's own

    @property
    def end(self) -> float:
        """Of the data."""
        return float(self.data_times.max())

    def states_at(self, times: torch.Tensor) -> torch.Tensor:
        """[times, states, series, draws]. It warns of paths that are lost."""
        states = self._states_at(times)
        _warn_of_lost_paths(_is_lost(states), times)
        return states

    def band_at(
        self, times: torch.Tensor, level: float, curves_of: Callable[[torch.Tensor], torch.Tensor] | None = None
    ) -> Band:
        """[series, times, states], of the states or of a function that keeps the shape that `states_at` gives.

        It takes a few times at once, since every draw's states at every time could fill the memory.
        """
        bands = []
        losses = []
        for some in times.split(max(_NUMBERS_FOR_BANDS // self.paths.states[0].numel(), 1)):
            states = self._states_at(some)
            losses.append(_is_lost(states))
            curves = states if curves_of is None else curves_of(states)
            bands.append(Band.of(curves.movedim(-1, 0), level))
        _warn_of_lost_paths(torch.cat(losses), times)
        return Band(*(torch.cat(parts).permute(2, 0, 1).contiguous() for parts in zip(*bands, strict=True)))

    def _states_at(self, times: torch.Tensor) -> torch.Tensor:
        origin = self.conditions.origin
        if not (times.isfinite() & (times >= origin)).all():
            raise ValueError(f"times holds NaN or a time before the data's start; pass times from {origin} on.")
        is_later = times > self.end
        states = times.new_empty(len(times), *self.paths.states.shape[1:])
        if not is_later.all():
            states[~is_later] = self.paths.within(times[~is_later] - origin, self.solver)
        if is_later.any():
            if self.solver is None:
                raise ValueError("A saved fit holds no code; to forecast, pass the ODE as f.")
            states[is_later] = self.paths.onward(self.end, times[is_later], self.solver)
        return states

    def spaced_times(self, last: float) -> torch.Tensor:
        """All of the data's, and then others at their median spacing, until `last`."""
        times = self.data_times.unique()
        spacing = float(times.diff().median())
        rows = max(math.floor((last - self.end) / spacing + _JUST_AFTER), 0)
        if rows > _MOST_FORECAST_ROWS:
            raise ValueError(f"until is over {_MOST_FORECAST_ROWS:,} intervals after the data; pass an earlier time.")
        return torch.cat([times, times[-1] + spacing * torch.arange(1, rows + 1, **like(times))])

    def times_until(self, last: float) -> torch.Tensor:
        """As `spaced_times`, but ending at `last` itself."""
        times = self.spaced_times(last)
        is_earlier = times < last - _JUST_AFTER * float(times.diff().min())
        return torch.cat([times[is_earlier], times.new_tensor([last])])

    def plotted_times(self, last: float) -> torch.Tensor:
        """Regular ones, some of the data's, and both sides of each dose."""
        first = self.conditions.origin
        regular = torch.linspace(first, last, _PLOTTED_TIMES, **like(self.data_times))
        doses = regular.new_tensor([time for of_series in self.conditions.doses for time, _, _ in of_series])
        some_of_the_data = self.data_times[:: len(self.data_times) // _PLOTTED_TIMES + 1]
        others = torch.cat([some_of_the_data, doses, doses + _JUST_AFTER * (last - first)])
        return torch.cat([regular, others[others < last]]).unique()

    def observed(self, observe: Observe, last: float) -> Curves:
        """Smooth curves, if `observe` takes each time by itself.

        Otherwise its values depend on the spacing, as a count of new cases does. They are then given at the data's
        times, and a forecast keeps the data's usual spacing.
        """
        own_times = self.data_times.unique()
        spaced = self.spaced_times(last)
        dense = torch.cat([own_times.new_tensor([self.conditions.origin]), spaced, self.plotted_times(last)]).unique()
        affordable = _NUMBERS_FOR_CURVES // (len(dense) * self.paths.states[0, ..., 0].numel())
        some = self._replace(paths=self.paths.thinned(max(affordable, _FEWEST_DRAWS)))
        states = some.states_at(dense)

        def predicted_at(times: torch.Tensor) -> torch.Tensor:
            observer = Observer(observe, times, self.conditions.origin)
            return observer.predict(states[torch.searchsorted(dense, observer.distinct_times)], some.paths.theta)

        at_data = Curves(own_times, predicted_at(own_times))
        try:
            smooth = predicted_at(dense)
        except CALL_ERRORS as error:  # it holds something for each of the data's times
            if last > self.end:
                raise ValueError(f"observe failed with '{error}' at times after the data; leave out until.") from error
            return at_data.until(last)
        is_same = torch.isclose(smooth[:, :, torch.searchsorted(dense, own_times)], at_data.draws, _SAME_COLUMNS, 0)
        if is_same.all():
            return Curves(dense, smooth).until(last)
        return Curves(spaced, predicted_at(spaced)).until(last)

    def curves_to_save(self, observe: Observe) -> Curves:
        """Just enough for a plot."""
        curves = self._replace(paths=self.paths.thinned(_FEWEST_DRAWS)).observed(observe, self.end)
        stride = len(curves.times) // _MOST_SAVED_TIMES + 1
        return Curves(curves.times[::stride], curves.draws[:, :, ::stride].float())


def _is_lost(states: torch.Tensor) -> torch.Tensor:
    """[times, draws]"""
    return states.sum((1, 2)).isnan()


def _warn_of_lost_paths(is_lost: torch.Tensor, times: torch.Tensor) -> None:
    if is_lost.any():
        warn(
            f"{int(is_lost.any(0).sum()):,} of {is_lost.shape[1]:,} paths blow up or cannot be solved, the first by "
            f"time {float(times[is_lost.any(1)].min()):g}. They are NaN from then on, and a band is of the others "
            "alone; ask for earlier times, or see them in path_draws."
        )
