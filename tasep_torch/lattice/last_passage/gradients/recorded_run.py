"""Run replicas for given rows, and walk back through the run.

A long run's tape would not fit. Then the run keeps copies of its state instead, and each stretch between two copies is
run again when the walk reaches it. If such a stretch is still too long, it is cut in the same way.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from ...engine import Span
from ..records import BLOCK, Segment, Walk
from ..state import LatticeState
from ..stationary.replicas import Replicas
from ..stationary.segments import segment_sizes

_BYTES_FOR_A_THREAD = 2**25  # of tape, and as much for each level of copies
_BYTES_ON_A_GPU = 2**31
_FEWEST_COPIES = 8
_FEWEST_SETS_ON_A_GPU = 1024  # side by side, even if their tapes must then be made twice


class TimeWeights(NamedTuple):
    """The derivatives of a loss with respect to what the measured rows add up to, in float64."""

    waiting: torch.Tensor  # [sets, species, sites], the time for which a particle on the site has a free way
    blocked: torch.Tensor  # the same for the rest of its stay
    durations: torch.Tensor  # [sets, replicas]


class RecordedRun:
    """The replicas of all the sets of a plan, from their start. Sums are [sets, replicas, ...], in the user's time.

    Rings must have site rates. A run that keeps no tape cannot be walked back through.

    Attributes:
        durations: That the measured rows took.
        stays: [..., species, sites]
        blocked: [..., sites]
        particles: [..., species], those that passed through or are on a ring.
    """

    def __init__(self, replicas: Replicas, span: Span, keeps_tape: bool = True) -> None:
        plan = replicas.plan
        self._replicas = replicas
        self._span = span
        self._clock_shares = replicas.clock_shares()
        self.particles = replicas.on_device(replicas.species_counts.copy())
        self.durations = self.particles.new_zeros(replicas.weights.shape)
        self.stays = self.particles.new_zeros(*self.particles.shape, int(plan.lengths.max()))
        self.blocked = torch.zeros_like(self.stays[:, :, 0])
        if keeps_tape:
            self._whole = _Stretch(replicas.state, sum(span), self._advance_and_add)
        else:
            _exhaust(self._advance_and_add(replicas.state, sum(span), False))

        ticks = replicas.on_device(plan.ticks)[:, None]
        self.durations /= ticks
        self.stays /= ticks[..., None, None]
        self.blocked /= ticks[..., None]

    def _advance_and_add(self, state: LatticeState, rows: int, tape: bool) -> Iterator[Segment]:
        by_set = self._replicas.by_set
        in_burn_in = min(max(self._span.burn_in - state.rows_done, 0), rows)
        yield from _advance(state, in_burn_in, tape)
        for size in segment_sizes(state, rows - in_burn_in, interval=rows - in_burn_in):
            state.restart_clock()
            before = state.last_row.clone()
            segment = state.advance(size.rows, profile=True, tape=tape)
            assert segment.stays is not None
            assert segment.blocked is not None
            self.durations += by_set(((state.last_row - before) * self._clock_shares).sum(1))
            self.stays += by_set(segment.stays)
            self.blocked += by_set(segment.blocked)
            if segment.particle_counts is not None:
                self.particles += by_set(segment.particle_counts)
            yield segment

    def walk_back(self, weights: TimeWeights) -> tuple[torch.Tensor, torch.Tensor]:
        """Each replica's derivatives with respect to the mean wait to enter, and the mean waits [species, sites]."""
        state = self._replicas.state
        burn_in = self._span.burn_in
        of_clock = weights.durations.reshape(-1, 1) * self._clock_shares
        no_weights = torch.zeros_like(weights.waiting)
        walk = Walk(
            first_row=0,
            end_row=0,
            tape=None,
            species=state.species,
            waiting_weights=weights.waiting.contiguous(),
            blocked_weights=weights.blocked.contiguous(),
            row_adjoints=of_clock.clone(),
            history_adjoints=of_clock.new_zeros(len(of_clock), int(state.plan.tables.holes.max())),
            entry_sums=of_clock.new_zeros(len(of_clock)),
            hop_sums=torch.zeros_like(self.stays).flatten(0, 1),
        )
        has_passed_start = False  # of the measured rows
        for rows, tape in self._whole.tapes_backward():
            for part in _split_at(rows, burn_in):
                if part.stop <= burn_in and not has_passed_start:
                    has_passed_start = True
                    walk.row_adjoints.sub_(of_clock)
                    walk = walk._replace(waiting_weights=no_weights, blocked_weights=no_weights)
                own_tape = tape[:, part.start - rows.start : part.stop - rows.start].contiguous()
                state.walk_back(walk._replace(first_row=part.start, end_row=part.stop, tape=own_tape))
        by_set = self._replicas.by_set
        return by_set(walk.entry_sums) * -math.log(2), by_set(walk.hop_sums) * -math.log(2)


def _split_at(rows: range, row: int) -> list[range]:
    """The later part first."""
    return [range(row, rows.stop), range(rows.start, row)] if rows.start < row < rows.stop else [rows]


def _advance(state: LatticeState, rows: int, tape: bool) -> Iterator[Segment]:
    for size in segment_sizes(state, rows, interval=rows):
        state.restart_clock()
        yield state.advance(size.rows, tape=tape)


def _exhaust(segments: Iterator[Segment]) -> None:
    for _ in segments:
        pass


class _Stretch:
    """It runs a state on for some rows, and keeps either their tape or copies from which to run them again."""

    def __init__(
        self, state: LatticeState, rows: int, advance: Callable[[LatticeState, int, bool], Iterator[Segment]] = _advance
    ) -> None:
        self._tapes: list[tuple[range, torch.Tensor]] = []
        self._copies: list[tuple[LatticeState, int]] = []
        budget = budget_on(state.device)
        rows_on_a_tape = max(budget // bytes_of_tape(len(state.last_row), state.plan.width), 1)
        most_copies = max(budget // _bytes_of(state), _FEWEST_COPIES)
        rows_between_copies = max(rows_on_a_tape, math.ceil(rows / most_copies))
        while rows > rows_on_a_tape:
            taken = min(rows_between_copies, rows - rows_on_a_tape)
            self._copies.append((state.take(torch.arange(len(state.last_row), device=state.device)), taken))
            _exhaust(advance(state, taken, False))
            rows -= taken
        for segment in advance(state, rows, True):
            assert segment.tape is not None
            self._tapes.append((segment.rows, segment.tape))

    def tapes_backward(self) -> Iterator[tuple[range, torch.Tensor]]:
        """Each with its rows. They can be taken only once, since each is dropped in its turn."""
        while self._tapes:
            yield self._tapes.pop()
        while self._copies:
            yield from _Stretch(*self._copies.pop()).tapes_backward()


def sets_on_a_tape(rows: int, replicas: int, width: int, device: torch.device) -> int:
    """How many to run side by side: those whose tapes fit, unless so few would leave the device idle."""
    fewest = _FEWEST_SETS_ON_A_GPU if device.type == "cuda" else torch.get_num_threads()
    return max(budget_on(device) // (rows * bytes_of_tape(replicas, width)), fewest)


def budget_on(device: torch.device) -> int:
    """The bytes that a tape may take."""
    return _BYTES_ON_A_GPU if device.type == "cuda" else _BYTES_FOR_A_THREAD * torch.get_num_threads()


def bytes_of_tape(lattices: int, width: int) -> int:
    """For one row."""
    return lattices * math.ceil(width / BLOCK) * torch.int32.itemsize


def _bytes_of(state: LatticeState) -> int:
    return len(state.last_row) * (state.plan.width + int(state.plan.tables.holes.max())) * torch.int64.itemsize
