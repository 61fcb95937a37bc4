"""The aliases of a mode: the same oscillation, run so much faster that it passes through the same data.

At regular times an alias fits as well as the mode itself, so only the prior tells them apart. Its basin is far too
narrow for random starts to find. But it lies in a known direction: the one in which θ speeds up the whole path.
"""

import math

import torch
from torch.nn.functional import pad

from ...core.devices import like
from .descent import rows_up_to_each_time
from .tempering import TemperedFit

_TIMES = 10  # that the scan fits. More would narrow its dips, and ask for more points.
_REACH = 4.5  # in widths of the prior, beyond which an alias has no mass to speak of
_SCANNED = 1024  # points
_MOST_DIPS = 32
_POINTS_IN_A_DIP = 17
_OWN_DIP = 0.1  # in log speed: the early data alone may put the mode this far away

# The bottom of a deep dip lies within both of these above the mode's energy.
_MOST_RISE = 12  # nats
_MOST_SHARE_OF_MEDIAN_RISE = 0.5


def near_aliases(fit: TemperedFit, mode: torch.Tensor) -> torch.Tensor:
    """Starts, [starts, coordinates], at the deep dips of the energy along that direction from a mode."""
    nothing = mode.new_zeros(0, len(mode))
    direction = fit.direction_of_speed(mode)
    length = float(direction.norm())
    if not 0 < length < math.inf:
        return nothing
    unit = direction / length
    early = fit.until(rows_up_to_each_time(fit.posterior.likelihood.times)[:_TIMES][-1])

    # The scan is centred on the line's nearest point to the middle of the prior.
    distances = torch.linspace(-_REACH, _REACH, _SCANNED, **like(mode)) - mode @ unit
    energies = early.energy(mode + pad(distances, (1, 0))[:, None] * unit)
    at_mode = energies[0]
    rises = energies[1:] - at_mode
    dips = _lowest_dips(rises)
    dips = dips[distances[dips].abs() > _OWN_DIP * length]
    if not len(dips):
        return nothing

    across = torch.linspace(0, 1, _POINTS_IN_A_DIP, **like(mode))
    closer = mode + torch.lerp(distances[dips - 1, None], distances[dips + 1, None], across)[..., None] * unit
    bottoms, places = early.energy(closer.flatten(0, 1)).view(len(dips), -1).min(1)
    is_deep = bottoms - at_mode < (_MOST_SHARE_OF_MEDIAN_RISE * rises.median()).clamp(max=_MOST_RISE)
    return closer[is_deep, places[is_deep]]


def _lowest_dips(values: torch.Tensor) -> torch.Tensor:
    """The indices of values that are below both their neighbours."""
    inner = values[1:-1]
    dips = 1 + ((inner < values[:-2]) & (inner < values[2:])).nonzero()[:, 0]
    return dips[values[dips].argsort()[:_MOST_DIPS]]
