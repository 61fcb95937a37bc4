"""The figure of an ODE's fit."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .style import add_legend, colour_of, shade

_PANELS_IN_A_ROW = 3


def bands(
    times: np.ndarray, band: Sequence[np.ndarray], data_times: np.ndarray, data: np.ndarray, names: Sequence[str]
) -> Figure:
    """A panel for each series, with its data as dots and its fitted curves in their credible bands.

    Args:
        times: [times], of the curves.
        band: The curves' mean, lower end and upper end, each [series, times, curves].
        data_times: [observations]
        data: [series, observations, curves]
        names: One for each curve.
    """
    mean, lower, upper = band
    columns = min(len(data), _PANELS_IN_A_ROW)
    rows = math.ceil(len(data) / columns)
    figure = Figure(figsize=(max(4.2 * columns, 7), 0.5 + 3.2 * rows), layout="constrained")
    for series in range(len(data)):
        title = f"series {series}" if len(data) > 1 else ""
        panel = figure.add_subplot(rows, columns, series + 1, xlabel="time", title=title)
        for k in range(len(names)):
            colour = colour_of(k)
            shade(panel, times, lower[series, :, k], upper[series, :, k], colour)
            panel.plot(times, mean[series, :, k], color=colour)
            panel.plot(data_times, data[series, :, k], ".", color=colour, markersize=4)
    lines = [Line2D([], [], color=colour_of(k)) for k in range(len(names))]
    add_legend(figure, lines, names, loc="outside upper right", ncols=6)
    return figure
