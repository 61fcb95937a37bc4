"""Figures of plain arrays. They never touch pyplot, so they need no screen and leave no global state."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import TABLEAU_COLORS, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

SPECIES_COLOURS = list(TABLEAU_COLORS)


def space_time(diagrams: Mapping[str, np.ndarray]) -> Figure:
    """Titled diagrams, one above another, with time to the right and position upward."""
    species = max(int(diagram.max()) for diagram in diagrams.values())
    colours = [SPECIES_COLOURS[k % len(SPECIES_COLOURS)] for k in range(species)]
    figure = Figure(figsize=(11, 0.6 + 1.9 * len(diagrams)), layout="constrained")
    panels = figure.subplots(len(diagrams), sharex=True, squeeze=False)[:, 0]
    for panel, (title, diagram) in zip(panels, diagrams.items(), strict=True):
        palette = ListedColormap(["white", *colours])
        panel.imshow(
            diagram.T, palette, vmin=0, vmax=species, origin="lower", aspect="auto", interpolation_stage="rgba"
        )
        panel.set_title(title, loc="left")
        panel.set_ylabel("cell")
        panel.yaxis.get_major_locator().set_params(integer=True)
    panels[-1].set_xlabel("step")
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
            colour = SPECIES_COLOURS[k % len(SPECIES_COLOURS)]
            panel.fill_between(times, lower[:, k], upper[:, k], color=colour, alpha=0.25, linewidth=0)
            panel.plot(times, mean[:, k], color=colour, label=_plain(name))
            panel.plot(data_times, seen[:, k], ".", color=colour, markersize=4)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper right", ncols=6, frameon=False)
    return figure


def _plain(text: str) -> str:
    """Users' text, which must not be read as mathematics."""
    return text.replace("$", r"\$")
