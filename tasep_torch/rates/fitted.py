"""A gene beside the stationary state that some waits give."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..lattice.engine import Span
from .gene import Gene
from .lanes import Blocked
from .stays import current_of, density_of


@dataclass(frozen=True)
class Fitted:
    """Arrays are [sites].

    Attributes:
        span: That of the run that measured the blocked times.
        is_stationary: Whether its burn-in was proven to be long enough.
        entry_slopes: The derivatives of the density with respect to the logarithm of the entry rate, once measured.
    """

    gene: Gene
    waits: np.ndarray
    blocked: Blocked
    span: Span
    is_stationary: bool
    entry_slopes: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def stays(self) -> np.ndarray:
        return self.waits + self.blocked.times

    @cached_property
    def current(self) -> float:
        return current_of(self.stays, self.gene.particle_size).item()

    @cached_property
    def density(self) -> np.ndarray:
        return density_of(self.stays, self.gene.particle_size)

    @property
    def noise(self) -> np.ndarray:
        """The variance that the run leaves in `density`."""
        return self.current**2 * self.blocked.variances

    def curvature(self) -> np.ndarray:
        """The misfit's second derivatives with respect to the waits, if nobody were blocked."""
        between = (self.density + self.gene.density) / 2
        never_empty = np.minimum(self.gene.smoothed(between), between + between.mean())  # or a wait could not move
        return self.current**2 * self.gene.curvature(never_empty)

    @cached_property
    def is_explained(self) -> bool:
        return self.gene.is_explained_by(self.density, self.noise)
