"""Figures of lattices, of their species, and of trajectories."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .style import COLOURS, colour_of, shade

_STANDARD_ERRORS = 2  # the half-width of an error bar or band, which then covers about 95%
_HISTOGRAM_BARS = 80  # more would show more detail, and more noise


def space_time(diagrams: Mapping[str, np.ndarray], interval: float = 1) -> Figure:
    """Space-time diagrams, one above another, with time to the right and position upward.

    Args:
        diagrams: By title, each [times, cells], with 0 for an empty cell and k + 1 for a particle of species k.
        interval: The time between two rows of a diagram.
    """
    species = max(int(diagram.max()) for diagram in diagrams.values())
    colours = [colour_of(k) for k in range(species)]
    figure = Figure(figsize=(11, 0.6 + 1.9 * len(diagrams)), layout="constrained")
    panels = figure.subplots(len(diagrams), sharex=True, squeeze=False)[:, 0]
    for panel, (title, diagram) in zip(panels, diagrams.items(), strict=True):
        times, cells = diagram.shape
        panel.imshow(
            diagram.T,
            cmap=ListedColormap(["white", *colours]),
            vmin=0,
            vmax=species,
            extent=(-interval / 2, (times - 0.5) * interval, -0.5, cells - 0.5),
            origin="lower",
            aspect="auto",
            interpolation_stage="rgba",  # blends colours where the picture shrinks, and not species numbers
        )
        panel.set_title(title, loc="left")
        panel.set_ylabel("cell")
        panel.yaxis.get_major_locator().set_params(integer=True)
    panels[-1].set_xlabel("time")
    if species <= len(COLOURS):
        key = [Patch(color=colour, label=f"species {k}") for k, colour in enumerate(colours)]
        figure.legend(handles=key, loc="outside upper right", ncols=species, frameon=False)
    return figure


def profile(densities: np.ndarray, errors: np.ndarray) -> Figure:
    """Density profiles, with bands of two standard errors.

    Args:
        densities: [curves, cells]. The first curve is of all particles, and any others are of each species.
        errors: Their standard errors, in the same shape.
    """
    figure, panel = _one_panel(xlabel="cell", ylabel="density")
    species = len(densities) - 1
    colours = ["black"] + [colour_of(k) for k in range(species)]
    names = ["all"] + [f"species {k}" for k in range(species)]
    cells = np.arange(densities.shape[1])
    for density, error, colour, name in zip(densities, errors, colours, names, strict=True):
        margin = _STANDARD_ERRORS * error
        shade(panel, cells, density - margin, density + margin, colour)
        panel.plot(density, color=colour, label=name)
    panel.set_ylim(bottom=0)
    if 0 < species <= len(COLOURS):
        panel.legend(frameon=False)
    return figure


def currents(name: str, values: np.ndarray, current: np.ndarray, error: np.ndarray) -> Figure:
    """The current against one parameter, with bars of two standard errors.

    Args:
        name: The parameter's.
        values: The parameter's, as [points] for one curve, or as a grid whose rows or columns are curves.
        current: In the same shape.
        error: The current's standard errors, in the same shape.
    """
    figure, panel = _one_panel(xlabel=name, ylabel="current")
    columns_are_curves = values.ndim == 2 and np.ptp(values[0]) == 0

    def as_rows(grid: np.ndarray) -> np.ndarray:
        return grid.T if columns_are_curves else np.atleast_2d(grid)

    for x, y, y_error in zip(as_rows(values), as_rows(current), as_rows(error), strict=True):
        panel.errorbar(x, y, _STANDARD_ERRORS * y_error, fmt=".-", linewidth=0.8)
    return figure


def phase_diagram(grids: Mapping[str, np.ndarray], maps: Mapping[str, np.ndarray]) -> Figure:
    """Colour maps over two parameters, side by side.

    Args:
        grids: By name, the parameter that runs across and then the one that runs upward, each [rows, columns].
        maps: By title, the quantities to draw, in the same shape.
    """
    figure = Figure(figsize=(5.2 * len(maps), 4.3), layout="constrained")
    across, upward = grids
    for number, (title, values) in enumerate(maps.items(), start=1):
        panel = figure.add_subplot(1, len(maps), number, title=title, xlabel=across, ylabel=upward)
        mesh = panel.pcolormesh(grids[across], grids[upward], values, shading="nearest")
        figure.colorbar(mesh)
    return figure


def trials(values: np.ndarray, counts: np.ndarray, grid: np.ndarray, laws: np.ndarray) -> Figure:
    """A histogram of trials, under each species' fitted distribution.

    Args:
        values: [bins], whole numbers of trials, or free times if time is continuous.
        counts: [bins], the particles that have each value.
        grid: [points], where the distributions were evaluated.
        laws: [species, points], each species' distribution times its share.
    """
    if np.issubdtype(values.dtype, np.integer):
        figure, panel = _one_panel(xlabel="trials", ylabel="probability")
        width = max(np.ptp(values) // _HISTOGRAM_BARS, 1)
        edges = np.arange(values.min() - 0.5, values.max() + width, width)
    else:
        figure, panel = _one_panel(xlabel="free time", ylabel="probability density")
        edges = np.linspace(0, values.max(), _HISTOGRAM_BARS + 1)
    panel.hist(values, edges.tolist(), weights=counts, density=True, color="0.85")
    for k, law in enumerate(laws):
        panel.plot(grid, law, color=colour_of(k), label=f"species {k}")
    if len(laws):
        panel.legend(frameon=False)
    return figure


def tracks(times: np.ndarray, places: np.ndarray, species: np.ndarray) -> Figure:
    """The points of trajectories, coloured by species.

    Args:
        times: [points]
        places: [points], positions along the road.
        species: [points]. A point whose species is −1, undetermined, is grey.
    """
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    panel = figure.add_subplot(xlabel="time", ylabel="position")
    for k in np.unique(species):
        colour = colour_of(k) if k >= 0 else "0.7"
        name = f"species {k}" if k >= 0 else "undetermined"
        chosen = species == k
        panel.plot(times[chosen], places[chosen], ".", color=colour, markersize=1.5, label=name, rasterized=True)
    figure.legend(loc="outside upper right", ncols=8, frameon=False, markerscale=8)
    return figure


def _one_panel(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 4), layout="constrained")
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
