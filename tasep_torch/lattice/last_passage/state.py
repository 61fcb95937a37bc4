"""Lattices that run on from a state, one segment of rows at a time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import pad

from ...core.devices import from_host
from .back_ends import kernels_for
from .plan import Launch, Plan
from .records import BLOCK, Lattices, LaunchParameters, RingState, Segment, Walk

_WALKED = "row_adjoints", "history_adjoints", "entry_sums", "hop_sums"  # the fields of a `Walk` that change


@dataclass
class LatticeState:
    """All that some lattices need to go on. Tensors are as wide as the widest lattice, and times are int64 ticks.

    Attributes:
        last_row: [lattices, width], the latest row, from column 1 on.
        history: [lattices, holes], the latest times of a ring's last particle. Other lattices have no columns here.
        species: [lattices, particles], of a ring. Other lattices have no columns here.
        rows_done: How many rows have run.
    """

    plan: Plan
    lattices: Lattices
    last_row: torch.Tensor
    history: torch.Tensor
    species: torch.Tensor
    rows_done: int = 0

    @staticmethod
    def start(plan: Plan, lattices: Lattices) -> "LatticeState":
        """At time 0. Rings have the species that their model gives, or else draw them."""
        return LatticeState.of_species(plan, lattices, plan.geometry.starting_species(plan, lattices))

    @staticmethod
    def of_species(plan: Plan, lattices: Lattices, species: np.ndarray) -> "LatticeState":
        """At time 0, with rings of these species."""
        device = lattices.sets.device
        last_row = torch.zeros(len(lattices.sets), plan.width, dtype=torch.int64, device=device)
        return LatticeState(
            plan=plan,
            lattices=lattices,
            last_row=last_row,
            history=last_row[:, :0],
            species=from_host(species, device),
        )

    @property
    def device(self) -> torch.device:
        return self.last_row.device

    @cached_property
    def widths(self) -> torch.Tensor:
        """[lattices, 1], in int64."""
        return self.for_each_lattice(self.plan.tables.widths).long()

    @cached_property
    def _holes(self) -> torch.Tensor:
        return self.for_each_lattice(self.plan.tables.holes)

    @cached_property
    def _launches(self) -> list[Launch]:
        return self.plan.launches(self.lattices.sets)

    def next_rows(self, count: int) -> range:
        return range(self.rows_done, self.rows_done + count)

    def widen_history(self, rows: int) -> None:
        """Make room for a ring's history up to this row. A short run on a sparse ring needs few of its holes."""
        missing = min(rows, int(self.plan.tables.holes.max())) - self.history.shape[1]
        if missing > 0:
            self.history = pad(self.history, (0, missing))

    def take(self, chosen: torch.Tensor) -> "LatticeState":
        """A copy of some of the lattices."""
        return LatticeState(
            plan=self.plan,
            lattices=self.lattices.take(chosen),
            last_row=self.last_row[chosen],
            history=self.history[chosen],
            species=self.species[chosen],
            rows_done=self.rows_done,
        )

    def for_each_lattice(self, values: np.ndarray) -> torch.Tensor:
        """[lattices, 1] on the state's device, from values [the plan's sets]."""
        return from_host(values, self.device)[self.lattices.sets, None]

    def in_row(self) -> torch.Tensor:
        """Which elements of the last row belong to each lattice. The others pad a narrower one."""
        return torch.arange(self.last_row.shape[1], device=self.device) < self.widths

    def in_history(self) -> torch.Tensor:
        """Which elements of the history belong to each lattice."""
        return torch.arange(self.history.shape[1], device=self.device) < self._holes

    def frontier(self) -> torch.Tensor:
        """[lattices, width + holes], all the times that later rows depend on: the last row, and then the history."""
        return torch.cat([self.last_row, self.history], 1)

    def in_frontier(self) -> torch.Tensor:
        """Which elements of the frontier belong to each lattice."""
        return torch.cat([self.in_row(), self.in_history()], 1)

    def latest_time(self) -> int:
        return max(int(times.amax()) for times in (self.last_row, self.history) if times.numel())

    def restart_clock(self) -> torch.Tensor:
        """Count from the earliest time that is kept, so that int32 often holds a segment. Gives it, [lattices, 1]."""
        origin = self.last_row[:, :1].clone()  # the earliest of its row
        if self.history.numel():
            is_ragged = self.plan.tables.holes.min() < self.history.shape[1]
            history = torch.where(self.in_history(), self.history, origin) if is_ragged else self.history
            origin = torch.minimum(origin, history.amin(1, keepdim=True))
            self.history.sub_(origin).clamp_(min=0)
        self.last_row.sub_(origin).clamp_(min=0)
        return origin

    def advance(
        self,
        rows: int,
        checkpoints: int = 0,
        profile: bool = False,
        trials: bool = False,
        total_trials: bool = False,
        tape: bool = False,
    ) -> Segment:
        """Run more rows, and give the segment with its records.

        Args:
            rows: How many.
            checkpoints: How many `checkpoint_times` to record. It must divide the rows.
            profile: Whether to record `stays` and `blocked`, and the `particle_counts` of open lattices.
            trials: Whether to record the `trials` of rings.
            total_trials: Whether to record their `total_trials`. Neither this nor `trials` goes with `profile`.
            tape: Whether to record the `tape`. Rings must then have site rates.
        """
        dtype = self.plan.time_dtype(rows, self.latest_time())
        segment = self.plan.geometry.next_segment(self, rows, dtype)
        if checkpoints:
            segment = segment._replace(checkpoint_times=segment.last_row.new_zeros(len(self.last_row), checkpoints))
        if profile:
            segment = self.plan.geometry.with_profile_records(self.plan, segment)
        if trials:
            segment = segment._replace(trials=torch.zeros_like(segment.last_row))
        if total_trials:
            segment = segment._replace(total_trials=self.last_row.new_zeros(len(self.last_row), 1))
        if tape:
            shape = len(self.last_row), rows, math.ceil(self.plan.width / BLOCK)
            segment = segment._replace(tape=torch.zeros(shape, dtype=torch.int32, device=self.device))
        kernels = kernels_for(self.device)
        for parameters, group in self._launches:
            if group is None:
                kernels.advance(parameters, self.lattices, segment)
            else:
                _advance_group(parameters, self.lattices, segment, group)
        self.last_row.copy_(segment.last_row)
        if segment.ring is not None:
            self.history.copy_(segment.ring.history)
        self.rows_done += rows
        return segment

    def walk_back(self, walk: Walk) -> None:
        """Through rows that these lattices have run."""
        kernels = kernels_for(self.device)
        for parameters, group in self._launches:
            if group is None:
                kernels.walk_back(parameters, self.lattices, walk)
                continue
            part = walk._replace(**{name: getattr(walk, name)[group] for name in ("tape", "species", *_WALKED)})
            kernels.walk_back(parameters, self.lattices.take(group), part)
            for name in _WALKED:
                getattr(walk, name)[group] = getattr(part, name)


def _advance_group(parameters: LaunchParameters, lattices: Lattices, whole: Segment, group: torch.Tensor) -> None:
    """Run the lattices of one launch in tensors cut to their own width, and put the results back."""
    cuts: list[tuple[torch.Tensor, torch.Tensor]] = []

    def cut(tensor: torch.Tensor, columns: int | None = None) -> torch.Tensor:
        part = tensor[group][..., :columns].contiguous()
        cuts.append((tensor, part))
        return part

    def cut_record(record: torch.Tensor | None, columns: int | None = None) -> torch.Tensor | None:
        return None if record is None else cut(record, columns)

    width = parameters.width
    sites = width if whole.ring is None else parameters.ring_length
    segment = Segment(
        rows=whole.rows,
        last_row=cut(whole.last_row, width),
        ring=None if whole.ring is None else RingState(cut(whole.ring.history), cut(whole.ring.species, width)),
        checkpoint_times=cut_record(whole.checkpoint_times),
        particle_counts=cut_record(whole.particle_counts),
        stays=cut_record(whole.stays, sites),
        blocked=cut_record(whole.blocked, sites),
        trials=cut_record(whole.trials, width),
        total_trials=cut_record(whole.total_trials),
        tape=cut_record(whole.tape),
    )
    kernels_for(group.device).advance(parameters, lattices.take(group), segment)
    for tensor, part in cuts:
        tensor[group, ..., : part.shape[-1]] = part
