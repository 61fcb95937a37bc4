"""A model in the form that the kernels read, and the constants that make their results equal.

The kernels do not step cells through time. With T[n, j] the time at which particle n makes its hop j, and G a wait,

    T[n, 0] = T[n−1, gap] + G(alpha)
    T[n, j] = max(T[n, j−1], T[n−1, j + gap]) + G(hop)

T[n] is a *row*. In an open lane the gap is the particles' size. From a step, the gap is 0 and so is T[n, 0]. A ring is
a step turned about: row n is hop n of every particle, and it starts when the last particle made hop n − holes.

A row is cut into blocks. Each (lattice, row, block) has a random stream of its own, so they can be drawn in any order,
on any device. A stream's first two words choose the species and the entry wait, in block 0, and are skipped in other
blocks. Each later word makes one wait, from u = (word // 2 + 1/2) / 2^31:

    G = floor(offset + scale × log2(u))

In parallel time the offset is 1 and the scale 1 / log2(1 − p), which is geometric. In continuous time they are 1/2 and
−ln 2 × ticks / rate, which is exponential, rounded to whole ticks. So sums are exact however long a run is.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch

from ..models import TASEP, Model, Ring, Step
from .records import LaunchParameters, Tables

_LOWEST_LOG2 = -32.01  # of u, with room for rounding
_FINEST_WAIT = 2**16  # ticks in the mean wait at a lattice's highest rate, at least. Stored runs replay with it.
_INT32_TIMES, _INT64_TIMES = 2**31, 2**63


class Plan:
    """Some members of a model's batch, prepared."""

    def __init__(self, model: Model, members: np.ndarray, seed: int, finest_wait: int = _FINEST_WAIT) -> None:
        self.model, self.seed, self.members = model, np.uint64(seed), members
        self.lengths, self.sizes = model.flat("length", members), model.flat("particle_size", members)
        hop = model.flat("hop", members)
        alpha = model.flat("alpha", members) if isinstance(model, TASEP) else hop[:, 0]
        self.has_exit = isinstance(model, TASEP) and model.beta is not None
        beta = model.flat("beta", members) if self.has_exit else alpha
        sites = hop[:, :0] if model.site_rates is None else model.flat("site_rates", members)
        on_sites = hop[:, :, None] * sites[:, None]
        rates = np.concatenate([alpha[:, None], beta[:, None], hop, on_sites.reshape(len(hop), -1)], 1)
        # A power of two, so that times convert exactly.
        self.ticks = 2 ** np.ceil(np.log2(rates.max(1))) * finest_wait if model.continuous else np.ones(len(hop))
        self.slowest = rates.min(1)
        self.fastest = rates.max(1)
        if not self.slowest.all():
            raise ValueError(
                "No particle passes through a lane whose alpha or beta is 0; leave it out, or call measure."
            )
        self.longest_waits = 1 + _LOWEST_LOG2 * self._scales(self.slowest, np.float64)

        widths = model.flat("particles", members) if isinstance(model, Ring) else self.lengths
        holes = (self.lengths - widths * self.sizes) * isinstance(model, Ring)
        mix = model.flat("mix", members).reshape(len(hop), -1, hop.shape[1])
        thresholds = np.full((*mix.shape[:2], 1 << (hop.shape[1] - 1).bit_length()), 2**31, np.uint32)
        thresholds[..., : hop.shape[1]] = np.rint((mix.cumsum(-1) - mix) / mix.sum(-1, keepdims=True) * 2**31)
        scales = (self._scales(values, np.float32) for values in (alpha, beta, hop, on_sites))
        mix_steps = self.ticks * (getattr(model, "mix_step", None) or 1)
        self.tables = Tables(
            widths.astype(np.int32), holes.astype(np.int32), *scales, thresholds, mix_steps, 1 / self.ticks
        )  # type: ignore[call-arg]

    def _scales(self, rates: np.ndarray, dtype: type) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            if self.model.continuous:
                return np.ascontiguousarray((-math.log(2) * self.ticks / rates.T).T, dtype)
            return np.ascontiguousarray(math.log(2) / np.log1p(-np.minimum(rates, 1)), dtype)

    def time_dtype(self, rows: int, start: float = 0) -> torch.dtype:
        """One that no time can overflow, in so many rows from times of at most `start`."""
        latest = start + self._latest_time(rows)
        if latest >= _INT64_TIMES:
            raise ValueError(self._why_times_overflow())
        return torch.int32 if latest < _INT32_TIMES else torch.int64

    def most_rows(self, start: float) -> int:
        """That `time_dtype` accepts, with room to spare. At least one, which it may refuse."""
        first, each = self._latest_time(0), self._latest_time(1) - self._latest_time(0)
        return max(int((_INT64_TIMES - start - first) / each / 2), 1)

    def _latest_time(self, rows: int) -> float:
        """The longest wait, at each link of the longest chain of waits."""
        links = 1 + self.sizes.max() if isinstance(self.model, TASEP) else 1
        width, holes = int(self.tables.widths.max()), self.tables.holes
        laps = float((self.tables.widths / np.maximum(holes, 1)).max()) if isinstance(self.model, Ring) else 0
        return (width + 1 + (float(links) + laps) * rows) * float(self.longest_waits.max())

    def _why_times_overflow(self) -> str:
        worst = self.longest_waits.argmax()
        if not self.model.continuous:
            return (
                f"Times could pass 2⁶³ steps with a probability of {self.slowest[worst]:g}; "
                "raise hop, alpha and the other low probabilities, or make a shorter run."
            )
        return (
            f"Times could pass 2⁶³ ticks, since the fastest rate, {self.fastest[worst]:g}, sets the tick and the "
            f"slowest is {self.slowest[worst]:g}; lower the fastest, raise the slowest, or make a shorter run."
        )

    def launches(self, sets: np.ndarray) -> Iterator[tuple[LaunchParameters, np.ndarray | slice]]:
        """LaunchParameters, and which of these lattices follow them. Lattices of like width go together."""
        model, widths = self.model, self.tables.widths
        is_open, on_sites = isinstance(model, TASEP), isinstance(model, Ring) and model.site_rates is not None
        drift = self.sizes * (on_sites or isinstance(model, Step))
        keys = np.stack(
            [np.minimum(self.sizes, widths) * is_open, drift, self.lengths * on_sites, np.ceil(np.log2(widths + 0.5))]
        )
        if (widths == widths[0]).all() and (keys == keys[:, :1]).all():
            groups: list[np.ndarray | slice] = [slice(None)]
        else:
            order = np.lexsort((widths[sets], *keys[:, sets]))
            groups = list(np.split(order, np.flatnonzero(np.diff(keys[:, sets[order]]).any(0)) + 1))
        for group in groups:
            first, last = sets[group][[0, -1]]
            offset, (gap, shift, around, _) = np.float32(0.5 if model.continuous else 1), map(int, keys[:, first])
            ragged = bool(widths[first] != widths[last])
            yield (
                LaunchParameters(
                    self.tables,
                    self.seed,
                    offset,
                    int(widths[last]),
                    gap,
                    shift,
                    around,
                    int(is_open and not model.continuous),
                    is_open,
                    self.has_exit,
                    ragged,
                ),
                group,
            )
