"""What a compiled step takes beside the states and θ. Each field is a value of its graph, or a number."""

from enum import IntEnum
from typing import NamedTuple

from .graph import Value

# A step that is this many times longer than accuracy allows is limited by a mode that has died away.
_STIFF_OVER_ACCURATE = 6
_NEARLY_UNSTABLE = 2.5  # time scales. Dormand-Prince is unstable from 3.3.
_TIME_SCALES_IN_A_TRANSIENT = 300  # with room to spare. One that is too fast for the clock to show is still followed.
_LOOSE_TOLERANCE = 1e-4  # below it the floor falls as its cube, for states that nearly die out and then return
_LOWEST_FLOOR = 1e-270  # a state that starts at zero needs some


class Mode(IntEnum):
    """What a path is doing."""

    EXPLICIT = 0
    STIFF = 1
    BLEW_UP = 2  # it grew without bound, or left the domain of f
    UNSOLVED = 3  # it ran out of steps, or stalled while it was bounded
    POSTPONED = 4  # by a back end, to be solved again from the start
    AWAITS_STIFF_STEP = 5  # likewise, once that has been compiled


class Progress(NamedTuple):
    """What a path carries from step to step, beside its states and their peaks. All but `size` begin at zero."""

    time: Value  # since the origin
    size: Value  # of the next step
    mode: Value
    tries: Value
    stalls: Value
    doubts: Value  # about its method
    least_probe: Value


class Settings(NamedTuple):
    """What all paths share."""

    stop: Value  # the next time at which to record or dose
    origin: Value
    tolerance: Value
    floor: Value  # the share of its peak below which a state is not followed to the relative tolerance
    squared_stiffness: Value  # from which the stiff method is the better
    most_tries: Value
    most_stalls: Value  # tries in a row that do not move the time

    @staticmethod
    def of(origin: float, tolerance: float, most_tries: int, logarithms_matter: bool = False) -> "Settings":
        """A back end fills in the stop."""
        # The explicit method follows a mode accurately in steps of about this many of its time scales.
        accurate_step = 4 * tolerance**0.2
        stiffness = min(_STIFF_OVER_ACCURATE * accurate_step, _NEARLY_UNSTABLE)
        most_stalls = _TIME_SCALES_IN_A_TRANSIENT / accurate_step
        floor = _LOWEST_FLOOR if logarithms_matter else tolerance * min(tolerance / _LOOSE_TOLERANCE, 1) ** 2
        return Settings(0.0, origin, tolerance, floor, stiffness**2, float(most_tries), most_stalls)
