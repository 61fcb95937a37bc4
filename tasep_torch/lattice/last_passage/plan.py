"""The TASEP as last-passage percolation, and a model in the form that the kernels read.

The kernels do not step cells through time. A particle can hop once it has made its own last hop and the particle ahead
has made room, and it then waits for a random time G. So with T[n, j] the time at which particle n makes its hop j,

    T[n, 0] = T[n−1, gap] + G(alpha)
    T[n, j] = max(T[n, j−1], T[n−1, j + gap]) + G(hop)

This is last-passage percolation: T[n, j] is the largest sum of waits along any path of these links that ends at (n, j).

T[n] is a *row*. In an open lattice the gap is the particles' size. From a step, the gap is 0 and so is T[n, 0]. A ring
has the step's recursion, with the roles of n and j exchanged. Its row n is hop n of every particle, from the leader
backward, and it starts when the last particle made hop n − holes.

Every back end must draw the same waits, by this contract. A row is cut into blocks. Each (lattice, row, block) has a
random stream of its own, so they can be drawn in any order, on any device. A stream's first two words choose the
species and the entry wait, in block 0, and are skipped in other blocks. Each later word makes one wait, from
u = (word // 2 + 1/2) / 2^31:

    G = floor(offset + scale × log2(u))

In parallel time the offset is 1 and the scale 1 / log2(1 − p), which is geometric. In continuous time they are 1/2 and
−ln 2 × ticks / rate, which is exponential, rounded to whole *ticks*. So sums are exact however long a run is.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ...core.devices import from_host
from .records import LaunchParameters, Tables

if TYPE_CHECKING:
    from .geometry import Geometry

_PARALLEL_OFFSET = np.float32(1)
_CONTINUOUS_OFFSET = np.float32(0.5)
_HALF_WORDS = 2**31  # the values that word // 2 can take
_LOWEST_LOG2 = -32.01  # of u, with room for rounding
_FINEST_WAIT = 2**16  # ticks in the mean wait at a lattice's highest rate, at least. Stored runs replay with it.
_INT32_TIMES = 2**31
_INT64_TIMES = 2**63


class Shifts(NamedTuple):
    """How each row is placed against the row before, for each set of a plan. See `LaunchParameters`."""

    gaps: np.ndarray
    site_offsets: np.ndarray
    ring_lengths: np.ndarray


class Launch(NamedTuple):
    """Lattices that one call of a kernel can run together."""

    parameters: LaunchParameters
    group: torch.Tensor | None  # their places among those that were asked for, or None for all of them


class _Rates(NamedTuple):
    """Rates, or in parallel time probabilities."""

    entry: np.ndarray  # [sets]
    exit: np.ndarray  # [sets, species], or [sets, 1] where the species share one
    hop: np.ndarray  # [sets, species]
    on_sites: np.ndarray  # [sets, species, sites], with no sites where the model has no site rates


class Plan:
    """Some members of a model's batch, prepared for the kernels.

    Each has one *set* of parameters, which is its index in the plan's arrays and tables.

    Attributes:
        members: [sets], each one's index in the model's batch.
        lengths: [sets]
        sizes: [sets], of the particles.
        ticks: [sets], in one unit of the user's time.
        longest_waits: [sets], in ticks: no wait that the kernels draw is longer.
    """

    def __init__(self, geometry: "Geometry", members: np.ndarray, seed: int, finest_wait: int = _FINEST_WAIT) -> None:
        self.geometry = geometry
        self.model = geometry.model
        self.members = members
        self.seed = np.uint64(seed)
        self.lengths = self.model.flat("length", members)
        self.sizes = self.model.flat("particle_size", members)

        rates = _rates_of(geometry, members)
        every_rate = np.concatenate([values.reshape(len(members), -1) for values in rates], 1)
        self._slowest = every_rate.min(1)
        self._fastest = every_rate.max(1)
        if self.model.continuous:
            # A power of two, so that times convert exactly.
            self.ticks = 2 ** np.ceil(np.log2(self._fastest)) * finest_wait
        else:
            self.ticks = np.ones(len(members))
        with np.errstate(divide="ignore", over="ignore"):  # a certain hop has a scale of 0, and a hopeless one of −inf
            self.longest_waits = 1 + _LOWEST_LOG2 * self._scales(self._slowest, np.float64)
            self.tables = self._tables(rates)

    def _tables(self, rates: _Rates) -> Tables:
        return Tables(
            widths=self.model.hops_in_a_row(self.members).astype(np.int32),
            holes=self.geometry.holes(self.members).astype(np.int32),
            entry_scales=self._scales(rates.entry, np.float32),
            exit_scales=self._scales(rates.exit, np.float32),
            hop_scales=self._scales(rates.hop, np.float32),
            site_scales=self._scales(rates.on_sites, np.float32),
            thresholds=_species_thresholds(self.model.flat("mix", self.members)),
            mix_steps=self.ticks * self.geometry.mix_step,
            units=1 / self.ticks,
        )

    def _scales(self, rates: np.ndarray, dtype: type) -> np.ndarray:
        """The scale of the wait at each rate, for rates [sets, ...]."""
        if self.model.continuous:
            scales = (-math.log(2) * self.ticks / rates.T).T
        else:
            scales = math.log(2) / np.log1p(-np.minimum(rates, 1))
        return np.ascontiguousarray(scales, dtype)

    @cached_property
    def width(self) -> int:
        """The most waits in a row of any set."""
        return int(self.tables.widths.max())

    def time_dtype(self, rows: int, start: float = 0) -> torch.dtype:
        """One that no time in ticks can overflow, in so many rows from times of at most `start`."""
        latest = start + self._latest_time(rows)
        if latest >= _INT64_TIMES:
            raise ValueError(self._why_times_overflow())
        return torch.int32 if latest < _INT32_TIMES else torch.int64

    def most_rows(self, start: float) -> int:
        """Half of the rows that `time_dtype` accepts. At least one, which it may refuse."""
        for_no_rows = self._latest_time(0)
        for_each_row = self._latest_time(1) - for_no_rows
        return max(int((_INT64_TIMES - start - for_no_rows) / for_each_row / 2), 1)

    def _latest_time(self, rows: int) -> float:
        """The longest wait, at each link of the longest path."""
        links = self.width + 1 + self.geometry.links_added_by_a_row(self) * rows
        return links * float(self.longest_waits.max())

    def _why_times_overflow(self) -> str:
        worst = self.longest_waits.argmax()
        if not self.model.continuous:
            return (
                f"Times could pass 2⁶³ steps with a probability of {self._slowest[worst]:g}; "
                "raise hop, alpha and the other low probabilities, or make a shorter run."
            )
        return (
            f"Times could pass 2⁶³ ticks, since the fastest rate, {self._fastest[worst]:g}, sets the tick and the "
            f"slowest is {self._slowest[worst]:g}; lower the fastest, raise the slowest, or make a shorter run."
        )

    def launches(self, sets_on_device: torch.Tensor) -> list[Launch]:
        """Divide lattices that follow these sets into as few launches as the kernels allow.

        The lattices of a launch have the same shifts. Their widths are within a factor of two, because each costs as
        much as the widest.
        """
        widths = self.tables.widths
        shifts = self.geometry.shifts(self)
        if len(widths) == 1 or all((values == values[0]).all() for values in (widths, *shifts)):
            return [Launch(self._parameters(shifts, narrowest=0, widest=0), group=None)]

        sets = sets_on_device.cpu().numpy()
        binary_digits = np.ceil(np.log2(widths + 0.5))
        keys = np.stack([*shifts, binary_digits])[:, sets]
        order = np.lexsort((widths[sets], *keys))  # by the keys, and among equal keys by width
        changes = np.flatnonzero(np.diff(keys[:, order]).any(0)) + 1
        launches = []
        for group in np.split(order, changes):
            parameters = self._parameters(shifts, narrowest=sets[group[0]], widest=sets[group[-1]])
            launches.append(Launch(parameters, from_host(group, sets_on_device.device)))
        return launches

    def _parameters(self, shifts: Shifts, narrowest: int, widest: int) -> LaunchParameters:
        """For a launch whose lattices range between these two sets."""
        widths = self.tables.widths
        return LaunchParameters(
            tables=self.tables,
            seed=self.seed,
            offset=_CONTINUOUS_OFFSET if self.model.continuous else _PARALLEL_OFFSET,
            width=int(widths[widest]),
            gap=int(shifts.gaps[widest]),
            site_offset=int(shifts.site_offsets[widest]),
            ring_length=int(shifts.ring_lengths[widest]),
            exit_delay=self.geometry.exit_delay,
            has_entry=self.geometry.has_entry,
            has_exit=self.geometry.has_exit,
            ragged=bool(widths[narrowest] != widths[widest]),
        )


def _rates_of(geometry: "Geometry", members: np.ndarray) -> _Rates:
    model = geometry.model
    hop = model.flat("hop", members)
    # Where there is no entry or exit, another rate stands in. No wait uses it, and it moves no extreme.
    alpha = model.flat("alpha", members) if geometry.has_entry else hop[:, 0]
    beta = model.last_hop_rates(members) if geometry.has_exit else alpha[:, None]
    if (beta == beta[:, :1]).all():
        beta = beta[:, :1]  # which spares the kernels a look-up for each particle
    on_sites = model.hop_rates(members) if model.has_site_rates else np.empty((*hop.shape, 0))
    return _Rates(entry=alpha, exit=beta, hop=hop, on_sites=on_sites)


def _species_thresholds(mix: np.ndarray) -> np.ndarray:
    """`Tables.thresholds`, for a mix [sets, species], or one that changes in time, [sets, rows, species]."""
    species = mix.shape[-1]
    mix = mix.reshape(len(mix), -1, species)
    power_of_two = 1 << (species - 1).bit_length()
    thresholds = np.full((*mix.shape[:2], power_of_two), _HALF_WORDS, np.uint32)
    share_below = (mix.cumsum(-1) - mix) / mix.sum(-1, keepdims=True)
    thresholds[..., :species] = np.rint(share_below * _HALF_WORDS)
    return thresholds
