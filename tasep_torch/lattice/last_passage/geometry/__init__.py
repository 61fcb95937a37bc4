"""What differs between the open lattice, the ring and the step, which are one recursion with different edges."""

from ...models import TASEP, Model, Ring
from .base import Geometry
from .open import OpenGeometry
from .ring import RingGeometry
from .step import StepGeometry

__all__ = ["Geometry", "geometry_of"]


def geometry_of(model: Model) -> Geometry:
    if isinstance(model, TASEP):
        return OpenGeometry(model)
    if isinstance(model, Ring):
        return RingGeometry(model)
    return StepGeometry(model)
