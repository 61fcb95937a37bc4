"""Figures of plain arrays. They never touch pyplot, so they need no screen and leave no global state."""

from collections.abc import Mapping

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
