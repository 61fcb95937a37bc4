"""A gene beside the stationary state that some waits give."""

from dataclasses import dataclass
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
    """

    gene: Gene
    waits: np.ndarray
    blocked: Blocked
    span: Span
    is_stationary: bool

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

    @cached_property
    def is_explained(self) -> bool:
        return self.gene.is_explained_by(self.density, self.noise)
