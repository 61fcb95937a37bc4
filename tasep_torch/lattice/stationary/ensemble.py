"""What the stopping rule asks of an engine's replicas."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ..averages import Estimates
from ..estimates import Estimate
from .batch_means import BatchMeans

SIGHTINGS = 400  # of a rare event, in all the replicas together, which gives its frequency to 5%

# The start is known to be forgotten only after several times as long as correlations last.
CORRELATION_TIMES_IN_A_BURN_IN = 4
# Where as many particles go back as forward, no share of the current could be reached. It counts as this share of them.
_LEAST_SHARE_OF_TRAFFIC = 0.03


class Pace(NamedTuple):
    """How epochs grow. They are the same for every set, so a set's result does not depend on the rest of its batch."""

    period: int  # an epoch is a power of two of these rows
    shortest: int  # rows; a shorter one could stop sooner, but each has a fixed cost
    epochs_to_double: int  # the length of a run. It is a power of two.

    def next_epoch(self, rows_done: int) -> int:
        fewest_periods = _power_of_two_above((self.shortest - 1) // self.period)
        growing_periods = _power_of_two_above(rows_done // self.period) // (2 * self.epochs_to_double)
        return max(growing_periods, fewest_periods) * self.period


class Fluctuations(NamedTuple):
    """What batch means say of some sets. The variance is worked out only when it is needed."""

    noise_in_time: np.ndarray  # the part of the current's error that a longer run would shrink, over `scale_of`
    current_variance: Callable[[], Estimate]


class Ensemble(Protocol):
    """Independent replicas of some sets of parameters, and the sums of what they have seen since their burn-in.

    Arrays are [all the sets], and a method that is given some sets answers for those.

    Attributes:
        fewest_rows: To be measured, so that the rare events are seen.
        burn_in_rows: Infinite until it is known.
        is_quenched: Whether the replicas of a set differ in their species, and so in their currents.
        has_few_replicas: Whether their scatter is so uncertain that batch means must give the current a second error.
    """

    pace: Pace
    fewest_rows: np.ndarray
    burn_in_rows: np.ndarray
    measured_rows: np.ndarray
    batch_means: BatchMeans
    is_quenched: bool
    has_few_replicas: bool

    @property
    def sets(self) -> np.ndarray:
        """Those that are still running, in order."""

    @property
    def rows_done(self) -> int:
        """Burn-in included."""

    def run_epoch(self, rows: int, rows_of_next: int) -> Iterator[object]:
        """Advance, add up the sets whose burn-in is over, and test that of the others. It yields now and then."""

    def keep(self, is_kept: np.ndarray) -> None:
        """Run only these of `sets` from now on."""

    def currents(self, sets: np.ndarray) -> Estimates:
        """The current, with the error that the replicas' scatter shows.

        Where particles can go back, `traffic` goes with it. So does `species_current` where they overtake, and then
        that must reach the precision too.
        """

    def fluctuations(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Fluctuations:
        """For correlations that last so many rows."""

    def is_settled(self, sets: np.ndarray) -> np.ndarray:
        """Whether the measured rows bear out that the run may end. Those that show a drift become burn-in."""

    def profiles(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Estimates:
        """With every other average."""


def scale_of(currents: Estimates) -> np.ndarray:
    """[sets], what the precision is a share of."""
    scale = np.abs(currents["current"].value)
    if "traffic" in currents:
        scale = np.maximum(scale, _LEAST_SHARE_OF_TRAFFIC * currents["traffic"].value)
    return scale


def _power_of_two_above(number: int) -> int:
    return 1 << number.bit_length()
