"""Figures of lattices at given times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from .style import COLOURS, colour_of, shade

_STANDARD_ERRORS = 2  # the half-width of a band, which then covers about 95%
_MOST_CURVES = 8  # in one panel
_MOST_SPECIES_PANELS = 4  # with more species, only their sum is drawn
_LIGHTEST_CURVE = 0.8  # in the colour map, whose very end is too pale on white
_ROUNDING_IN_INTERVALS = 1e-3  # times whose intervals differ by less than this share are drawn as evenly spaced


class Profiles(NamedTuple):
    """The mean profiles of one model."""

    title: str
    densities: np.ndarray  # [times, curves, cells]. The first curve is of all particles, and the others by species.
    errors: np.ndarray  # in the same shape


def spread(count: int, most: int) -> list[int]:
    """At most so many indices, evenly spread from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def profiles_in_time(times: np.ndarray, first_site: int, models: Sequence[Profiles]) -> Figure:
    """A row of panels for each model, with a curve for each time and bands of two standard errors."""
    species = models[0].densities.shape[1] - 1
    names = [f"species {k}" for k in range(species)] if species <= _MOST_SPECIES_PANELS else []
    names = ["all", *names] if names else [""]
    size = 3.5 + 3.5 * len(names), max(4.0, 2.0 * len(models))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(models), len(names), sharex=True, sharey=True, squeeze=False)
    shown = spread(len(times), _MOST_CURVES)
    colours = colormaps["viridis"](np.linspace(0, _LIGHTEST_CURVE, len(shown)))
    for row, model in zip(panels, models, strict=True):
        sites = first_site + np.arange(model.densities.shape[-1])
        for curve, (panel, name) in enumerate(zip(row, names, strict=True)):
            for time, colour in zip(shown, colours, strict=True):
                density = model.densities[time, curve]
                margin = _STANDARD_ERRORS * model.errors[time, curve]
                shade(panel, sites, density - margin, density + margin, colour)
                panel.plot(sites, density, color=colour, linewidth=1.2, label=f"t = {times[time]:g}")
            panel.set_title(", ".join(part for part in (model.title, name) if part), loc="left")
        row[0].set_ylabel("density")
    for panel in panels[-1]:
        panel.set_xlabel("site")
    panels[0, 0].set_ylim(bottom=0)
    figure.legend(handles=list(panels[0, 0].lines), loc="outside right upper", frameon=False)
    return figure


def cells_in_time(times: np.ndarray, first_site: int, cells: np.ndarray, title: str) -> Figure:
    """The space-time diagram of `cells` [times, cells], with 0 for an empty cell and k + 1 for species k."""
    species = max(int(cells.max()), 1)
    colours = [colour_of(k) for k in range(species)]
    figure, panel = _space_time_panel(title)
    _paint(panel, times, first_site, cells, cmap=ListedColormap(["white", *colours]), vmin=0, vmax=species)
    if 1 < species <= len(COLOURS):
        key = [Patch(color=colour, label=f"species {k}") for k, colour in enumerate(colours)]
        figure.legend(handles=key, loc="outside upper right", ncols=species, frameon=False)
    return figure


def density_in_time(times: np.ndarray, first_site: int, density: np.ndarray, title: str) -> Figure:
    """The space-time diagram of a mean density [times, cells]."""
    figure, panel = _space_time_panel(title)
    figure.colorbar(_paint(panel, times, first_site, density, cmap="Blues", vmin=0), label="mean density")
    return figure


def _space_time_panel(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, 4), layout="constrained")
    panel = figure.add_subplot(xlabel="time", ylabel="site")
    panel.set_title(title, loc="left")
    panel.locator_params("y", integer=True)
    return figure, panel


def _paint(panel: Axes, times: np.ndarray, first_site: int, rows: np.ndarray, **colours: Any) -> AxesImage | QuadMesh:
    """With time to the right and position upward. Each row reaches halfway to its neighbours in time."""
    intervals = np.diff(times)
    interval = intervals.mean() if intervals.any() else 1
    if not np.allclose(intervals, intervals[:1], rtol=_ROUNDING_IN_INTERVALS, atol=0):
        sites = first_site + np.arange(rows.shape[1] + 1) - 0.5
        edges = np.concatenate([times[:1], times[:-1] + intervals / 2, times[-1:]])
        return panel.pcolormesh(edges, sites, rows.T, rasterized=True, **colours)
    extent = times[0] - interval / 2, times[-1] + interval / 2, first_site - 0.5, first_site + rows.shape[1] - 0.5
    # The last option blends colours where the picture shrinks, and not species numbers.
    return panel.imshow(rows.T, extent=extent, origin="lower", aspect="auto", interpolation_stage="rgba", **colours)
