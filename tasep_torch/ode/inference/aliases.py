"""The aliases of a mode: the same oscillation, run so much faster that it passes through the same data.

At regular times an alias fits as well as the mode itself, so only the prior tells them apart. Its basin is far too
narrow for random starts to find. But it lies in a known direction: the one in which θ speeds up the whole path.
"""

import math

import torch

from ...core.devices import like
from .descent import rows_up_to_each_time
from .tempering import TemperedFit

_TIMES = 10  # that the scan fits. More would narrow its dips, and ask for more points.
_SPACING = 0.012  # in log speed. It moves the last of those times by about a tenth of the first alias's period.
_REACH = 4.5  # in widths of the prior, beyond which an alias has no mass to speak of
_MOST_SCANNED = 1024

# A deep dip lies within both of these above the mode's energy.
_MOST_RISE = 12  # nats
_MOST_SHARE_OF_MEDIAN_RISE = 0.5
_OWN_DIP = 0.2  # in log speed: the early data alone may put the mode this far away
_MOST_ALIASES = 32


def near_aliases(fit: TemperedFit, mode: torch.Tensor) -> torch.Tensor:
    """Starts, [starts, coordinates], at the deep dips of the energy along that direction from a mode."""
    direction = fit.direction_of_speed(mode)
    length = float(direction.norm())
    if not 0 < length < math.inf:
        return mode.new_zeros(0, len(mode))

    # The scan is centred on the line's nearest point to the middle of the prior.
    unit = direction / length
    count = math.ceil(min(2 * _REACH / (_SPACING * length), _MOST_SCANNED)) + 2
    distances = torch.linspace(-_REACH, _REACH, count, **like(mode)) - mode @ unit
    line = mode + distances[:, None] * unit
    rows = rows_up_to_each_time(fit.posterior.likelihood.times)[:_TIMES][-1]
    energies = fit.until(rows).energy(torch.cat([mode[None], line]))
    rises = energies[1:] - energies[0]

    inner = rises[1:-1]
    is_dip = (inner < rises[:-2]) & (inner < rises[2:])
    is_deep = inner < (_MOST_SHARE_OF_MEDIAN_RISE * rises.median()).clamp(max=_MOST_RISE)
    is_own_dip = distances[1:-1].abs() < _OWN_DIP * length
    (dips,) = (is_dip & is_deep & ~is_own_dip).nonzero(as_tuple=True)
    return line[1:-1][dips[inner[dips].argsort()[:_MOST_ALIASES]]]
