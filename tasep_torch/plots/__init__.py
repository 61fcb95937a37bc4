"""The figures that the results' `plot` methods return, drawn from plain arrays.

Nothing here touches pyplot, so a figure needs no screen and leaves no global state.
"""

from .mixtures import ObservedShares, shares
from .paths import bands
from .style import save
from .traffic import currents, phase_diagram, profile, space_time, tracks, trials

__all__ = [
    "ObservedShares",
    "bands",
    "currents",
    "phase_diagram",
    "profile",
    "save",
    "shares",
    "space_time",
    "tracks",
    "trials",
]
