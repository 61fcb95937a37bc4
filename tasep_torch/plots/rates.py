"""Figures of site rates that were fitted to a profile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .style import AS_WRITTEN, colour_of

_MARGIN = 2  # the factor by which the axis of rates reaches past those that are determined
_MOST_NAMED_LABELS = 80


class Rates(NamedTuple):
    rate: np.ndarray
    is_determined: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None


def fitted_profile(observed: np.ndarray, density: np.ndarray, blocked: np.ndarray, rates: Rates, title: str) -> Figure:
    """The profile above, and the rates below. All are [sites]."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    sites = np.arange(len(observed))
    above.plot(sites, observed, ".", color="black", markersize=4, label="observed", zorder=3)
    above.plot(sites, density, color=colour_of(0), linewidth=1, drawstyle="steps-mid", label="fitted")
    above.fill_between(sites, blocked, step="mid", color=colour_of(3), linewidth=0, label="blocked")
    above.set(ylabel="density", ylim=(0, None))
    above.set_title(title, loc="left", **AS_WRITTEN)
    _draw_rates(below, rates)
    below.set(xlabel="site", ylabel="rate / entry rate")
    figure.legend(loc="outside upper right", ncols=5, frameon=False)
    return figure


def label_rates(labels: Sequence[str], rates: Rates) -> Figure:
    """From the slowest to the fastest."""
    figure = Figure(figsize=(10, 3.5), layout="constrained")
    panel = figure.subplots()
    order = rates.rate.argsort()
    _draw_rates(panel, Rates._make(None if values is None else values[order] for values in rates))
    if len(labels) <= _MOST_NAMED_LABELS:
        panel.set_xticks(range(len(labels)), [labels[label] for label in order], rotation=90, size=8, **AS_WRITTEN)
    panel.set(xlabel="label", ylabel="rate × mean wait")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _draw_rates(panel: Axes, rates: Rates) -> None:
    """A rate that is not determined is hollow. If it lies above the axis, it is drawn at the top."""
    places = np.arange(len(rates.rate))
    is_sure = rates.is_determined
    top = _MARGIN * (rates.rate[is_sure].max() if is_sure.any() else _MARGIN * rates.rate.min())
    shown = np.minimum(rates.rate, top)
    if rates.lower is not None and rates.upper is not None:
        panel.vlines(places, np.minimum(rates.lower, top), np.minimum(rates.upper, top), color="silver", linewidth=1)
    panel.plot(places[is_sure], shown[is_sure], "o", color=colour_of(2), markersize=3, label="rate")
    if not is_sure.all():
        hollow = {"color": "grey", "fillstyle": "none", "markersize": 3, "clip_on": False}
        panel.plot(places[~is_sure], shown[~is_sure], "o", label="not determined", **hollow)  # type: ignore[arg-type]
    panel.set(yscale="log", ylim=(shown.min() / _MARGIN, top))
    panel.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
