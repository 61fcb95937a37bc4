"""What a fit of a mixture under an ODE returns."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..core.checks import Data, whole_number
from ..core.random import Random
from ..ode.observation import Observe
from ..ode.result import Band, ODEFit
from ..ode.result.named_draws import Axes, Axis
from ..ode.result.timeline import Timeline
from ..ode.systems import RightHandSide, constant_growth
from .dates import Calendar, Dates, on_clock
from .links import scores_of
from .names import SeriesName
from .topics.report import TopicReport, top_columns

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PRINTED_WORDS = 8  # of each topic
_WORDS_IN_A_LEGEND = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ODEMixtureFit(ODEFit):
    """An `ODEFit` whose states set the weights of a mixture, as `fit_ode_mixture` and `fit_variants` return it.

    Component k belongs to state k, so `states` names the components. `plot` shows their weights in place of the
    states. `times` holds the distinct times, or those of windows if over 5,000 were pooled. If the data had dates, it
    counts days since the first, and every method that takes times also takes dates.

    Attributes:
        weights: [rows, components], the posterior mean of the weights that each row met.
        probabilities: [rows, components], that each row's item is of each component. For counts, their shares.
        labels: [rows], the most probable component.
        components: Each parameter's draws, [chains, draws, components, ...]. Topics' are fewer, as one chain.
        series: The names of the series, in order. None if the data had none.
        reference: The variant against which `fit_variants` measured the rates. None for any other fit.
    """

    weights: torch.Tensor
    probabilities: torch.Tensor
    labels: torch.Tensor
    components: dict[str, torch.Tensor]
    series: tuple[SeriesName, ...] | None = None
    reference: str | None = None
    _logarithmic: bool  # whether the link is "proportional"
    _calendar: Calendar | None = None
    _states_are_named: bool = False  # by the user, and not by f
    _observed_times: torch.Tensor | None = None  # of `_data`, which may be in windows
    _sizes: torch.Tensor | None = None  # [series, observed times], the numbers of items behind `_data`
    _are_variants: bool = False
    _notes: tuple[str, ...] = ()  # on how a table was read
    _topics: TopicReport | None = None
    _vocabulary: tuple[str, ...] | None = None

    @property
    def dates(self) -> "pd.DatetimeIndex | None":
        """The date of each of `times`. None if the data had no dates."""
        return None if self._calendar is None else self._calendar.dates(self.times)

    def weight_paths(
        self, times: Data | Dates | None = None, level: float = 0.9, noisy: bool = False, f: RightHandSide | None = None
    ) -> Band:
        """The weights in time: their posterior mean and a central band.

        Args:
            times: [times], or dates. The fit's `times` if left out. Those after the data are forecast.
            level: The share of the posterior that the band holds.
            noisy: Whether to add the noise σ that new items would meet, or give the ODE's own weights.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            A named tuple of `mean`, `lower` and `upper`, each [times, components] or [series, times, components].
        """
        return self._as_given(self._weight_band(self._timeline(f), self._read_times("times", times), level, noisy))

    def shares(
        self,
        times: Data | Dates | None = None,
        *,
        until: float | date | str | None = None,
        level: float = 0.9,
        noisy: bool = False,
        f: RightHandSide | None = None,
    ) -> "pd.DataFrame":
        """The weights in time, as `weight_paths` gives them, in a tidy table.

        Args:
            times: [times], or dates. The fit's own if left out. Those after the data are forecast.
            until: In place of `times`, the last time or date. The data's are continued at their usual spacing.
            level: The share of the posterior between the columns `lower` and `upper`.
            noisy: Whether to add the noise σ that new items would meet, or give the ODE's own weights.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            The columns `date`, `region`, `variant`, `mean`, `lower` and `upper`, after `fit_variants`. After
            `fit_ode_mixture`, the first three are `date` or `time`, `series` and `component`. Data without regions or
            series get no such column.
        """
        import pandas as pd

        timeline = self._timeline(f)
        if until is None:
            wanted = self._read_times("times", times)
        elif times is None:
            wanted = timeline.times_until(float(self._read_times("until", until).max()))
        else:
            raise ValueError("times and until both say when; pass only one of them.")
        band = self._weight_band(timeline, wanted, level, noisy)

        when = wanted.cpu().numpy() if self._calendar is None else self._calendar.dates(wanted)
        time_heading = "date" if self._calendar is not None or self._are_variants else "time"
        series_heading, component_heading = self._headings
        keys = {time_heading: when, series_heading: self._series_names, component_heading: self.states}
        index = pd.MultiIndex.from_product(list(keys.values()), names=list(keys))
        columns = {name: curves.transpose(0, 1).flatten().cpu().numpy() for name, curves in band._asdict().items()}
        table = pd.DataFrame(columns, index).reset_index()
        return table if self._series_given else table.drop(columns=series_heading)

    def top_words(self, count: int = 10) -> "pd.DataFrame":
        """Each topic's most distinctive words: those that are both frequent in it and rare in the other topics.

        Args:
            count: How many to give for each topic.

        Returns:
            A row for each topic, with its words from the best on. Without a vocabulary, they are columns' numbers.
        """
        import pandas as pd

        if "words" not in self.components:
            raise ValueError("This fit has no topics; pass components=tt.Topics(k) to fit some.")
        columns = top_columns(self.components["words"], whole_number("count", count))
        words = columns if self._vocabulary is None else np.array(self._vocabulary)[columns]
        return pd.DataFrame(words).rename_axis(index="topic", columns="rank")

    @property
    def topic_modes(self) -> "pd.DataFrame | None":
        """The modes that the search for topics found, heaviest first. The chains began in the first.

        `nats_behind` is how far a mode's log posterior mass trails, `relabelled` the share of the documents that it
        labels differently, and `starts` the number that ended in it. None for other components.
        """
        return None if self._topics is None else self._topics.modes()

    @property
    def held(self) -> torch.Tensor | None:
        """[rows], whether the draws take each document's topic as given. None for other components than topics.

        No document is held unless free chains drift into other modes. The printed fit says so if any is.
        """
        return None if self._topics is None else self._topics.is_held

    def _topics_in_words(self, count: int) -> list[str]:
        return [" ".join(map(str, words)) for words in self.top_words(count).to_numpy()]

    @property
    def _headings(self) -> tuple[str, str]:
        """What a series and a component are called."""
        return ("region", "variant") if self._are_variants else ("series", "component")

    @property
    def _series_names(self) -> tuple[SeriesName, ...]:
        return self.series or tuple(range(self.initial.shape[2]))

    def _read_times(self, name: str, times: Any) -> torch.Tensor:
        days = super()._read_times(name, on_clock(name, times, self._calendar))
        if self._calendar is not None and (days < 0).any():
            raise ValueError(f"{name} reaches back before the data; pass dates from {self._calendar.text(0)} on.")
        return days

    def _timeline(self, f: RightHandSide | None = None) -> Timeline:
        has_lost_constant_growth = self.reference is not None and self._f is None  # as in a file
        return super()._timeline(f or (constant_growth if has_lost_constant_growth else None))

    def _weight_band(self, timeline: Timeline, times: torch.Tensor, level: float, noisy: bool) -> Band:
        """[series, times, components]"""
        random = Random(self.seed, times.device)

        def weights_of(states: torch.Tensor) -> torch.Tensor:
            scores = scores_of(states, self._logarithmic)
            if noisy:
                scores = scores + self._paths_sigma * random.normal(*scores.shape)
            return scores.softmax(1)

        return timeline.band_at(times, level, weights_of)

    def _figure(self, timeline: Timeline, last: float, level: float, observe: Observe | None) -> "Figure":
        from .. import plots

        times = timeline.plotted_times(last)
        band = [curves.cpu().numpy() for curves in self._weight_band(timeline, times, level, noisy=False)]
        sizes = None if self._sizes is None else self._sizes.cpu().numpy()
        observed_times = self.times if self._observed_times is None else self._observed_times
        observed = plots.ObservedShares(self._on_axis(observed_times), self._data.cpu().numpy(), sizes)
        titles = [name if isinstance(name, str) else f"series {name}" for name in self._series_names]
        are_named_by_words = self._vocabulary is not None and not self._states_are_named
        names = self._topics_in_words(_WORDS_IN_A_LEGEND) if are_named_by_words else self.states
        return plots.shares(self._on_axis(times), band, observed, names, titles if self._series_given else [""])

    def _on_axis(self, times: torch.Tensor) -> np.ndarray:
        return times.cpu().numpy() if self._calendar is None else self._calendar.local_dates(times).to_numpy()

    def _description(self) -> list[str]:
        series_heading, component_heading = self._headings
        lines = []
        if self._states_are_named:
            lines.append(f"By {component_heading}: {', '.join(self.states)}")
        if self.series is not None:
            lines.append(f"By {series_heading}: {', '.join(map(str, self.series))}")
        if self._calendar is not None:
            last = self._calendar.text(float(self.times.max()))
            lines.append(f"Dates: {self._calendar.text(0)}, which is day 0, to {last}")
        if self.reference is not None:
            unit = "unit of time" if self._calendar is None else "day"
            lines.append(f"Growth rates are per {unit}, against {self.reference}.")
        if self._topics is not None:
            lines += [f"Topic {topic}: {words}" for topic, words in enumerate(self._topics_in_words(_PRINTED_WORDS))]
            lines += self._topics.description()
        return [*lines, *self._notes]

    def _axes(self) -> Axes:
        series_heading, component_heading = self._headings
        of_initial: dict[int, Axis] = {}
        axes: Axes = {self._free_name("initial"): of_initial}
        # A series that is called 1 would be mistaken for the one at that position.
        if all(isinstance(name, str) for name in self._series_names):
            of_initial[0] = Axis(series_heading, tuple(map(str, self._series_names)))
        if self._states_are_named:
            by_component = Axis(component_heading, self.states)
            of_initial[1] = by_component
            axes |= {self._free_name(name): {0: by_component} for name in self.components}
        return axes

    def _variables(self) -> dict[str, torch.Tensor]:
        variables = super()._variables()
        for name, draws in self.components.items():
            was_sampled_with_theta = draws.shape[:2] == self.theta.shape[:2]
            if was_sampled_with_theta:
                variables[self._free_name(name)] = draws
        return variables
