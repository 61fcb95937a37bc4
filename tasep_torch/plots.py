"""Figures of plain arrays. They never touch pyplot, so they need no screen and leave no global state."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .core.files import new_file

SPECIES_COLOURS = list(TABLEAU_COLORS)

_BARS = 80  # of a histogram


def space_time(diagrams: Mapping[str, np.ndarray], interval: float = 1) -> Figure:
    """Titled diagrams, one above another, with time to the right and position upward."""
    species = max(int(diagram.max()) for diagram in diagrams.values())
    colours = [_colour(k) for k in range(species)]
    figure = Figure(figsize=(11, 0.6 + 1.9 * len(diagrams)), layout="constrained")
    panels = figure.subplots(len(diagrams), sharex=True, squeeze=False)[:, 0]
    for panel, (title, diagram) in zip(panels, diagrams.items(), strict=True):
        palette = ListedColormap(["white", *colours])
        panel.imshow(
            diagram.T,
            palette,
            vmin=0,
            vmax=species,
            extent=(-interval / 2, (len(diagram) - 0.5) * interval, -0.5, diagram.shape[1] - 0.5),
            origin="lower",
            aspect="auto",
            interpolation_stage="rgba",
        )
        panel.set_title(title, loc="left")
        panel.set_ylabel("cell")
        panel.yaxis.get_major_locator().set_params(integer=True)
    panels[-1].set_xlabel("time")
    if species <= len(SPECIES_COLOURS):
        key = [Patch(color=colour, label=f"species {k}") for k, colour in enumerate(colours)]
        figure.legend(handles=key, loc="outside upper right", ncols=species, frameon=False)
    return figure


def bands(
    times: np.ndarray, band: Sequence[np.ndarray], data_times: np.ndarray, data: np.ndarray, names: Sequence[str]
) -> Figure:
    """A panel for each series: data as dots, and a mean with its lower and upper ends, each [series, times, curves]."""
    columns = min(len(data), 3)
    rows = -(-len(data) // columns)
    figure = Figure(figsize=(max(4.2 * columns, 7), 0.5 + 3.2 * rows), layout="constrained")
    for number, (seen, mean, lower, upper) in enumerate(zip(data, *band, strict=True)):
        panel = figure.add_subplot(rows, columns, number + 1, xlabel="time", title=f"series {number}" * (len(data) > 1))
        for k, name in enumerate(names):
            colour = _colour(k)
            panel.fill_between(times, lower[:, k], upper[:, k], color=colour, alpha=0.25, linewidth=0)
            panel.plot(times, mean[:, k], color=colour, label=_plain(name))
            panel.plot(data_times, seen[:, k], ".", color=colour, markersize=4)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper right", ncols=6, frameon=False)
    return figure


def _plain(text: str) -> str:
    """Users' text, which must not be read as mathematics."""
    return text.replace("$", r"\$")


def _one_panel(**labels: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 4), layout="constrained")
    return figure, figure.add_subplot(**labels)


def profile(densities: np.ndarray, errors: np.ndarray) -> Figure:
    """The whole density and then each species', [curves, cells], with bands of two standard errors."""
    figure, panel = _one_panel(xlabel="cell", ylabel="density")
    for k, (density, error) in enumerate(zip(densities, errors, strict=True)):
        colour, name = (_colour(k - 1), f"species {k - 1}") if k else ("black", "all")
        panel.fill_between(
            np.arange(len(density)), density - 2 * error, density + 2 * error, color=colour, alpha=0.25, linewidth=0
        )
        panel.plot(density, color=colour, label=name)
    panel.set_ylim(bottom=0)
    if 1 < len(densities) <= len(SPECIES_COLOURS) + 1:
        panel.legend(frameon=False)
    return figure


def currents(name: str, values: np.ndarray, current: np.ndarray, error: np.ndarray) -> Figure:
    """One curve of the current, or several as the rows or columns of a grid."""
    figure, panel = _one_panel(xlabel=name, ylabel="current")
    across = values.ndim == 2 and np.ptp(values[0]) == 0
    for x, y, bar in zip(
        *(np.atleast_2d(grid.T if across else grid) for grid in (values, current, error)), strict=True
    ):
        panel.errorbar(x, y, 2 * bar, fmt=".-", linewidth=0.8)
    return figure


def phase_diagram(grids: Mapping[str, np.ndarray], maps: Mapping[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(5.2 * len(maps), 4.3), layout="constrained")
    (across, x), (up, y) = grids.items()
    for number, (title, values) in enumerate(maps.items()):
        panel = figure.add_subplot(1, len(maps), number + 1, title=title, xlabel=across, ylabel=up)
        figure.colorbar(panel.pcolormesh(x, y, values, shading="nearest"))
    return figure


def _colour(species: int) -> str:
    return SPECIES_COLOURS[species % len(SPECIES_COLOURS)]


def save(figure: Figure, path: Path) -> None:
    with new_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def trials(values: np.ndarray, counts: np.ndarray, grid: np.ndarray, laws: np.ndarray) -> Figure:
    """A histogram of whole trials or of times, and each species' law on a grid of them, [species, grid]."""
    figure, panel = _one_panel(xlabel="trials", ylabel="probability")
    if np.issubdtype(values.dtype, np.integer):
        width = max(np.ptp(values) // _BARS, 1)
        edges = np.arange(values.min() - 0.5, values.max() + width, width)
    else:
        edges = np.linspace(0, values.max(), _BARS + 1)
        panel.set(xlabel="free time", ylabel="probability density")
    panel.hist(values, edges.tolist(), weights=counts, density=True, color="0.85")
    for k, law in enumerate(laws):
        panel.plot(grid, law, color=_colour(k), label=f"species {k}")
    if len(laws):
        panel.legend(frameon=False)
    return figure


def tracks(times: np.ndarray, places: np.ndarray, species: np.ndarray) -> Figure:
    """Points of tracks, grey where the species is −1."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    panel = figure.add_subplot(xlabel="time", ylabel="position")
    for k in np.unique(species):
        colour, name = (_colour(k), f"species {k}") if k >= 0 else ("0.7", "undetermined")
        panel.plot(
            times[species == k], places[species == k], ".", color=colour, markersize=1.5, label=name, rasterized=True
        )
    figure.legend(loc="outside upper right", ncols=8, frameon=False, markerscale=8)
    return figure
