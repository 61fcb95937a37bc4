"""What the figures share: colours, bands, legends and files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure

from ..core.files import new_file

COLOURS = list(TABLEAU_COLORS)  # more species than these share colours, and get no legend
AS_WRITTEN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a user's name is text, whatever signs it holds

_BAND_OPACITY = 0.25  # so that bands which overlap all show
_DOTS_PER_INCH = 150


def save(figure: Figure, path: Path) -> None:
    """Write a new file, in the format that its suffix names."""
    with new_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=_DOTS_PER_INCH)


def colour_of(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shade(panel: Axes, x: np.ndarray, lower: np.ndarray, upper: np.ndarray, colour: str) -> None:
    panel.fill_between(x, lower, upper, color=colour, alpha=_BAND_OPACITY, linewidth=0)


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str], **options: Any) -> None:
    """The names are filled in afterwards, since Matplotlib hides a label that starts with an underscore."""
    legend = figure.legend(handles, [" "] * len(names), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **AS_WRITTEN)
