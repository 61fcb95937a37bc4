"""The figures that the results' `plot` methods return, drawn from plain arrays.

Nothing here touches pyplot, so a figure needs no screen and leaves no global state.
"""

from .evolution import Profiles, cells_in_time, density_in_time, profiles_in_time, spread
from .mixtures import ObservedShares, shares
from .paths import bands
from .rates import Rates, fitted_profile, label_rates
from .style import save
from .traffic import currents, phase_diagram, profile, space_time, tracks, trials

__all__ = [
    "ObservedShares",
    "Profiles",
    "Rates",
    "bands",
    "cells_in_time",
    "currents",
    "density_in_time",
    "fitted_profile",
    "label_rates",
    "phase_diagram",
    "profile",
    "profiles_in_time",
    "save",
    "shares",
    "space_time",
    "spread",
    "tracks",
    "trials",
]
