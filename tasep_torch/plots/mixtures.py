"""The figure of a dynamic mixture: each series' fitted shares, over those that were observed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from .style import AS_WRITTEN, COLOURS, add_legend, shade

# One for each of up to 32 components. Of the colours that show on white, each is far in CIELAB from those before it.
_COLOURS = list(COLOURS)
_COLOURS += ["#000066", "#002200", "#440022", "#ff9988", "#666600", "#aa0066", "#0044cc", "#006644"]
_COLOURS += ["#003355", "#99bbff", "#bbbb88", "#770000", "#00cc99", "#9911aa", "#ff2277", "#bb7733"]
_COLOURS += ["#1188ff", "#442200", "#553377", "#ccaabb", "#ee22aa", "#cc77ff"]

_PANELS_IN_A_COLUMN = 4  # of the first, after which the grid grows both ways
_NAMES_IN_AN_INCH = 4.5  # of the legend's height
_WITHOUT_DATA = "0.93"

_LARGEST_DOT = 40  # in square points, as are the next two
_SMALLEST_DOT = 2.5
_AREA_OF_A_CURVES_DOTS = 4000  # so that many dates get smaller dots
_DOT_OPACITY = 0.45
_NEGLIGIBLE_SHARE = 0.01  # where a component is rarer, its zeros would only bury the axis

_MOST_UNNAMED_CURVES = 5  # with more, a legend's colours are hard to match, so the peaks are named too
_LOWEST_NAMED_PEAK = 0.1
_ROOM_FOR_A_NAME = (0.07, 0.08)  # as shares of a full-width panel's width and height


class ObservedShares(NamedTuple):
    times: np.ndarray  # [times], numbers or dates
    shares: np.ndarray  # [series, times, components], NaN where there are no items
    sizes: np.ndarray | None  # [series, times], the numbers of items, if they are known


def shares(
    times: np.ndarray, band: Sequence[np.ndarray], observed: ObservedShares, names: Sequence[str], titles: Sequence[str]
) -> Figure:
    """A panel for each series, which is grey before its first items, and in the forecast after the data.

    Args:
        times: [times], of the curves: numbers or dates.
        band: The curves' mean, lower end and upper end, each [series, times, components].
        observed: Shown as dots, whose areas are in inverse proportion to their standard errors.
        names: One for each component.
        titles: One for each series.
    """
    columns = math.ceil(math.sqrt(len(titles) / _PANELS_IN_A_COLUMN))
    rows = math.ceil(len(titles) / columns)
    height = 1.5 + 2.3 * rows
    figure = Figure(figsize=(6.5 + 4.5 * columns, height), layout="constrained")
    dots = _Dots.for_sizes(observed)
    for series, title in enumerate(titles):
        panel = figure.add_subplot(rows, columns, series + 1, ylim=(-0.03, 1.1), yticks=np.linspace(0, 1, 5))
        panel.set_title(title, loc="left", **AS_WRITTEN)
        panel.set_ylabel("share" if series % columns == 0 else "")
        mean, lower, upper = (curves[series] for curves in band)
        for k, colour in enumerate(_COLOURS[: len(names)]):
            shade(panel, times, lower[:, k], upper[:, k], colour)
            panel.plot(times, mean[:, k], color=colour)
        fitted = mean[np.searchsorted(times, observed.times).clip(max=len(times) - 1)]
        _draw_dots(panel, observed.times, observed.shares[series], fitted, dots.areas(observed, series))
        if len(titles) > 1:
            _mark_late_start(panel, observed.times, has_items=~np.isnan(observed.shares[series, :, 0]))
        if times[-1] > observed.times[-1]:
            _mark_forecast(panel, observed.times[-1], times[-1])
        if len(names) > _MOST_UNNAMED_CURVES:
            _name_peaks(panel, times, mean, names, columns)
        _label_time_axis(panel, times)

    lines = [Line2D([], [], color=colour, linewidth=4) for colour in _COLOURS[: len(names)]]
    key = dots.key()
    legend_columns = math.ceil((len(names) + len(key)) / (_NAMES_IN_AN_INCH * height))
    add_legend(figure, [*lines, *key.values()], [*names, *key], loc="outside right upper", ncols=legend_columns)
    return figure


class _Dots(NamedTuple):
    """The scale of the dots."""

    largest_area: float
    largest_size: float | None

    @staticmethod
    def for_sizes(observed: ObservedShares) -> "_Dots":
        area = min(_LARGEST_DOT, max(_AREA_OF_A_CURVES_DOTS / len(observed.times), _LARGEST_DOT / 2))
        return _Dots(area, None if observed.sizes is None else float(observed.sizes.max()))

    def areas(self, observed: ObservedShares, series: int) -> np.ndarray:
        if observed.sizes is None:
            return np.full(len(observed.times), self.largest_area / 2)
        return self._area_of(observed.sizes[series])

    def key(self) -> dict[str, Line2D]:
        """By label, a dot of a round size, and those of a tenth and a hundredth of it."""
        if self.largest_size is None:
            return {}
        large = float(f"{self.largest_size:.1g}")
        sizes = np.array([size for size in (large, large / 10, large / 100) if size >= 1])
        return {
            f"n = {size:,.0f}": Line2D([], [], linestyle="", marker="o", markersize=area**0.5, mew=0, color="0.4")
            for size, area in zip(sizes, self._area_of(sizes), strict=True)
        }

    def _area_of(self, sizes: np.ndarray) -> np.ndarray:
        return np.maximum(self.largest_area * np.sqrt(sizes / self.largest_size), _SMALLEST_DOT)


def _draw_dots(panel: Axes, times: np.ndarray, observed: np.ndarray, fitted: np.ndarray, areas: np.ndarray) -> None:
    is_shown = (observed > 0) | ((observed == 0) & (fitted > _NEGLIGIBLE_SHARE))
    for own, is_own_shown, colour in zip(observed.T, is_shown.T, _COLOURS, strict=False):
        where = (times[is_own_shown], own[is_own_shown])
        panel.scatter(*where, areas[is_own_shown], color=colour, alpha=_DOT_OPACITY, linewidths=0)


def _mark_late_start(panel: Axes, times: np.ndarray, has_items: np.ndarray) -> None:
    panel.axvspan(times[0], times[has_items.argmax()], color=_WITHOUT_DATA, linewidth=0, zorder=0)


def _mark_forecast(panel: Axes, start: float, end: float) -> None:
    panel.axvspan(start, end, color=_WITHOUT_DATA, linewidth=0, zorder=0)
    panel.axvline(start, color="0.4", linestyle="--", linewidth=0.8)
    panel.set_title("forecast", loc="right", color="0.4", fontsize="medium")


def _name_peaks(panel: Axes, times: np.ndarray, mean: np.ndarray, names: Sequence[str], columns: int) -> None:
    """The highest first, and each only if there is room for it."""
    room = np.multiply(_ROOM_FOR_A_NAME, (columns, 1))
    taken: list[np.ndarray] = []
    mean = np.nan_to_num(mean)
    for k in np.argsort(-mean.max(0)):
        peak = mean[:, k].argmax()
        across = np.clip((times[peak] - times[0]) / (times[-1] - times[0]), room[0] / 2, 1 - room[0] / 2)
        height = mean[peak, k]
        place = np.array([across, height])
        if height < _LOWEST_NAMED_PEAK or any((abs(place - other) < room).all() for other in taken):
            continue
        taken.append(place)
        text = panel.text(across, height, names[k], transform=panel.get_yaxis_transform(), clip_on=True, **AS_WRITTEN)
        text.set(color=_COLOURS[k], fontsize="small", fontweight="bold", ha="center", va="bottom")
        text.set_path_effects([withStroke(linewidth=2.5, foreground="white")])


def _label_time_axis(panel: Axes, times: np.ndarray) -> None:
    margin = (times[-1] - times[0]) / 200  # so that the first and last dots are whole
    panel.set_xlim(times[0] - margin, times[-1] + margin)
    if times.dtype.kind == "M":
        locator = AutoDateLocator()
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        panel.set_xlabel("time")
