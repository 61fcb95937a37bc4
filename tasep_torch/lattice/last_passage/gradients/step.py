"""One hop of the walk back. The bodies here keep to the rules of `kernels.gpu.translate`."""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import Vector, cast, where
from ..waits import log2_of_uniform


class Passed(NamedTuple):
    """What a hop adds to the adjoints of the two times that it waited for."""

    to_leader: Vector  # when the particle ahead made room
    to_arrival: Vector  # when the particle made its own last hop


@inline
def pass_back(adjoint: Vector, was_blocked: Vector, blocked_weight: Vector) -> Passed:
    """A particle is blocked from its arrival until there is room, and the loss has this weight on that time."""
    to_leader = where(was_blocked, adjoint + blocked_weight, 0)
    return Passed(to_leader, adjoint - to_leader)


@inline
def wait_of(word: Vector) -> Vector:
    """In units of the wait's scale, and before it was rounded to ticks."""
    return cast(log2_of_uniform(word), np.float64)
