"""A softplus reparameterisation, in which positive parameters are nearly linear.

In standard coordinates a positive parameter is its logarithm. But ridges such as x + a y = η are straight in the
parameters and curved in their logarithms. So a sampler may take the parameter as a softplus of its coordinate: linear
near the mode, and logarithmic only towards zero. The knee is where one gives way to the other.

`mode`, `sd` and `log_scale` are [coordinates]. `log_scale` is as for a `Prior`, and is zero where nothing is to change.
"""

from collections.abc import Callable

import torch
from torch.nn.functional import softplus

_SOFTPLUS_IS_LINEAR = 40  # from here on, to float64's precision. Torch's default of 20 suits float32.
_TYPICAL_SHARE = 0.95  # of the trial draws are averaged, so that a few which blow up do not decide
_HUGE_ENERGY = 1e30  # stands in for an infinite one, so that options can still be compared


class SoftplusCoordinates:
    """They equal the standard coordinates at the mode, to first order.

    Each `knee` is a share of the parameter's value at the mode. Zero leaves a coordinate as it is.
    """

    def __init__(self, mode: torch.Tensor, log_scale: torch.Tensor, knee: torch.Tensor) -> None:
        (self._rows,) = (log_scale * knee > 0).nonzero(as_tuple=True)
        self._mode = mode[self._rows, None]
        self._log_scale = log_scale[self._rows, None]
        self._knee = knee[self._rows, None]
        # The softplus's argument at the mode, where knee × softplus is one, and its slope there.
        self._offset = 1 / self._knee + (-torch.expm1(-1 / self._knee)).log()
        self._gain = self._log_scale / (self._knee * self._offset.sigmoid())

    @staticmethod
    def unchanged(mode: torch.Tensor) -> "SoftplusCoordinates":
        zeros = torch.zeros_like(mode)
        return SoftplusCoordinates(mode, log_scale=zeros, knee=zeros)

    def to_standard(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The points in standard coordinates, and the energy, [chains], that the change of variables adds."""
        argument = self._offset + self._gain * (points[self._rows] - self._mode)
        log_value_over_mode = (self._knee * softplus(argument, threshold=_SOFTPLUS_IS_LINEAR)).log()
        standard = points.index_copy(0, self._rows, self._mode + log_value_over_mode / self._log_scale)
        minus_log_jacobian = log_value_over_mode + softplus(-argument, threshold=_SOFTPLUS_IS_LINEAR)
        return standard, minus_log_jacobian.sum(0)


def most_normal(
    mode: torch.Tensor,
    sd: torch.Tensor,
    log_scale: torch.Tensor,
    energy_of_normal_draws: Callable[[SoftplusCoordinates], torch.Tensor],
) -> SoftplusCoordinates:
    """The standard coordinates, or a knee at one sd: whichever gives normal draws about the mode the lower energy."""
    unchanged = SoftplusCoordinates.unchanged(mode)
    if not log_scale.any():
        return unchanged
    knee_at_one_sd = SoftplusCoordinates(mode, log_scale, knee=(sd * log_scale).clamp(max=1))

    def typical_energy(coordinates: SoftplusCoordinates) -> float:
        energies = energy_of_normal_draws(coordinates).nan_to_num(nan=_HUGE_ENERGY, posinf=_HUGE_ENERGY)
        ascending = energies.sort().values
        return float(ascending[: int(_TYPICAL_SHARE * len(ascending))].mean())

    return min(unchanged, knee_at_one_sd, key=typical_energy)
