"""One observed profile, its noise, and how far a fitted profile is from it."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import chdtri, kl_div

Loss: TypeAlias = Literal["poisson", "squares"]

JEFFREYS_READS = 0.5  # added to a count, wherever 0 reads must not pass for certainty

_FALSE_ALARMS = 1e-4  # the chance that each of two tests rejects a profile that a TASEP did make
_LARGEST_MEAN_DEVIANCE = 1.16  # of a Poisson count, whatever its mean


class Misfit(NamedTuple):
    """In the units of a log likelihood, so that it rises by 1/2 at one standard error from its minimum."""

    value: float
    on_density: np.ndarray  # its derivatives


@dataclass(frozen=True)
class Gene:
    """A profile that was not given as counts is treated as counts of the depth that would have its precision.

    Attributes:
        density: [sites], as observed.
        depth: The reads that a site of density 1 would have.
        particle_size: The sites that a particle covers.
        loss: What the fit makes least.
    """

    density: np.ndarray
    depth: float
    particle_size: int
    loss: Loss

    @property
    def reads(self) -> np.ndarray:
        return self.density * self.depth

    def misfit(self, fitted: np.ndarray) -> Misfit:
        residuals = fitted - self.density
        on_density = self.curvature(fitted) * residuals
        if self.loss == "squares":
            return Misfit(float(on_density @ residuals) / 2, on_density)
        return Misfit(float(self._deviances(fitted).sum()) / 2, on_density)

    def curvature(self, fitted: np.ndarray) -> np.ndarray:
        """[sites], the misfit's second derivatives, on average over data whose mean is this profile."""
        if self.loss == "squares":
            return np.full_like(fitted, self.depth / self.density.mean())
        return self.depth / fitted

    def smoothed(self, density: np.ndarray) -> np.ndarray:
        return density + JEFFREYS_READS / self.depth

    def variances(self, fitted: np.ndarray) -> np.ndarray:
        """[sites], of the observed densities."""
        return self.smoothed(fitted) / self.depth

    def is_explained_by(self, fitted: np.ndarray, noise: np.ndarray) -> bool:
        """Whether chance could leave so large a misfit, in all and at the worst site. `noise` is the fit's variance."""
        deviances = self._deviances(fitted) / (1 + noise / self.variances(fitted))
        sites = len(deviances)
        fits_in_all = deviances.sum() <= _LARGEST_MEAN_DEVIANCE * chdtri(sites, _FALSE_ALARMS)
        fits_each_site = deviances.max() <= chdtri(1, _FALSE_ALARMS / sites)
        has_room = self.density.sum() <= math.ceil(sites / self.particle_size)
        return bool(fits_in_all and fits_each_site and has_room)

    def _deviances(self, fitted: np.ndarray) -> np.ndarray:
        return 2 * self.depth * kl_div(self.density, fitted)
