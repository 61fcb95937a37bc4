"""Lattices that run on from a state, one segment of rows at a time."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import pad

from ..models import Ring
from .back_ends import kernels_for
from .cpu.ring import draw_species
from .plan import Plan
from .records import Lattices, LaunchParameters, RingState, Segment


@dataclass
class LatticeState:
    """All that some lattices need to go on. Tensors are as wide as the widest lattice, and times are int64 ticks.

    Attributes:
        last_row: [lattices, width], the latest row, from column 1 on.
        history: [lattices, holes], the latest times of a ring's last particle. An open lattice has no holes.
        species: [lattices, particles], of a ring. An open lattice keeps no particles.
        rows_done: How many rows have run.
    """

    plan: Plan
    lattices: Lattices
    last_row: torch.Tensor
    history: torch.Tensor
    species: torch.Tensor
    rows_done: int = 0

    @staticmethod
    def start(plan: Plan, lattices: Lattices, device: torch.device) -> "LatticeState":
        """At time 0. Rings have the species that their model gives, or else draw them."""
        count = len(lattices.sets)
        if not isinstance(plan.model, Ring):
            return LatticeState.of_species(plan, lattices, np.zeros((count, 0), np.int32), device)
        width = int(plan.tables.widths.max())
        species = np.zeros((count, width), np.int32)
        if plan.model.species is not None:
            species[:] = plan.model.flat("species", plan.members)[lattices.sets, :width]
        elif species.size and plan.tables.hop_scales.shape[1] > 1:
            parameters, _ = next(plan.launches(lattices.sets))
            draw_species(parameters, lattices, species)
        return LatticeState.of_species(plan, lattices, species, device)

    @staticmethod
    def of_species(plan: Plan, lattices: Lattices, species: np.ndarray, device: torch.device) -> "LatticeState":
        """At time 0, with rings of these species."""
        last_row = torch.zeros(len(lattices.sets), int(plan.tables.widths.max()), dtype=torch.int64, device=device)
        return LatticeState(plan, lattices, last_row, last_row[:, :0], torch.from_numpy(species).to(device))

    def widen_history(self, rows: int) -> None:
        """Make room for a ring's history up to this row. A short run on a sparse ring needs few of its holes."""
        missing = min(rows, int(self.plan.tables.holes.max())) - self.history.shape[1]
        if missing > 0:
            self.history = pad(self.history, (0, missing))

    def take(self, index: np.ndarray) -> "LatticeState":
        """A copy of some of the lattices."""
        chosen = torch.from_numpy(index).to(self.last_row.device)
        return LatticeState(
            plan=self.plan,
            lattices=self.lattices.take(index),
            last_row=self.last_row[chosen],
            history=self.history[chosen],
            species=self.species[chosen],
            rows_done=self.rows_done,
        )

    def used(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Which elements of the last row and of the history belong to each lattice. The others are padding."""

        def is_within(times: torch.Tensor, sizes: np.ndarray) -> torch.Tensor:
            size = torch.from_numpy(sizes[self.lattices.sets, None]).to(times.device)
            return torch.arange(times.shape[1], device=times.device) < size

        tables = self.plan.tables
        return is_within(self.last_row, tables.widths), is_within(self.history, tables.holes)

    def latest_time(self) -> int:
        return max(int(times.max()) for times in (self.last_row, self.history) if times.numel())

    def restart_clock(self) -> torch.Tensor:
        """Count from the earliest time that is kept, so that int32 often holds a segment. Gives it, [lattices, 1]."""
        kept = torch.cat([self.last_row, self.history], 1)
        used = torch.cat(self.used(), 1)
        origin = torch.where(used, kept, self.last_row[:, :1]).amin(1, keepdim=True)
        self.last_row = (self.last_row - origin).clamp_(min=0)
        self.history = (self.history - origin).clamp_(min=0)
        return origin

    def advance(self, rows: int, checkpoints: int = 0, profile: bool = False, trials: bool = False) -> Segment:
        """Run more rows, and give the segment with its records.

        Args:
            rows: How many.
            checkpoints: How many `checkpoint_times` to record. It must divide the rows.
            profile: Whether to record what a density profile needs: the `particle_counts` and `column_sums` of open
                lattices, or the `stays` of rings with site rates.
            trials: Whether to record the `trials` of rings.
        """
        segment = self.next_segment(rows, self.plan.time_dtype(rows, self.latest_time()))
        segment = self._with_records(segment, checkpoints, profile, trials)
        kernels = kernels_for(self.last_row.device)
        for parameters, group in self.plan.launches(self.lattices.sets):
            if isinstance(group, slice):
                kernels.advance(parameters, self.lattices, segment)
            else:
                _advance_group(parameters, self.lattices, segment, group)
        self.last_row = segment.last_row.long()
        if segment.ring is not None:
            self.history = segment.ring.history.long()
        self.rows_done += rows
        return segment

    def next_segment(self, rows: int, dtype: torch.dtype) -> Segment:
        """The rows that come next, with times in this dtype and no records."""
        numbers = range(self.rows_done, self.rows_done + rows)
        if not isinstance(self.plan.model, Ring):
            return Segment(numbers, self.last_row.to(dtype), ring=None)
        self.widen_history(numbers.stop)
        return Segment(numbers, self.last_row.to(dtype), RingState(self.history.to(dtype), self.species))

    def _with_records(self, segment: Segment, checkpoints: int, profile: bool, trials: bool) -> Segment:
        count, width = segment.last_row.shape
        species = self.plan.tables.hop_scales.shape[1]
        zeros = segment.last_row.new_zeros
        if checkpoints:
            segment = segment._replace(checkpoint_times=zeros(count, checkpoints))
        if profile and segment.ring is None:
            segment = segment._replace(
                particle_counts=zeros(count, species), column_sums=zeros(count, species, width + 1)
            )
        elif profile:
            segment = segment._replace(stays=zeros(count, species, int(self.plan.lengths.max())))
        if trials:
            segment = segment._replace(trials=zeros(count, width))
        return segment


def _advance_group(parameters: LaunchParameters, lattices: Lattices, whole: Segment, group: np.ndarray) -> None:
    """Run the lattices of one launch in tensors cut to their own width, and put the results back."""
    device = whole.last_row.device
    index = torch.from_numpy(group).to(device)
    cuts: list[tuple[torch.Tensor, torch.Tensor]] = []

    def cut(tensor: torch.Tensor, columns: int | None = None) -> torch.Tensor:
        part = tensor[index][..., :columns].contiguous()
        cuts.append((tensor, part))
        return part

    def cut_record(record: torch.Tensor | None, columns: int | None = None) -> torch.Tensor | None:
        return None if record is None else cut(record, columns)

    width = parameters.width
    segment = Segment(
        rows=whole.rows,
        last_row=cut(whole.last_row, width),
        ring=None if whole.ring is None else RingState(cut(whole.ring.history), cut(whole.ring.species, width)),
        checkpoint_times=cut_record(whole.checkpoint_times),
        particle_counts=cut_record(whole.particle_counts),
        column_sums=cut_record(whole.column_sums, width + 1),
        stays=cut_record(whole.stays, parameters.ring_length),
        trials=cut_record(whole.trials, width),
    )
    kernels_for(device).advance(parameters, lattices.take(group), segment)
    for tensor, part in cuts:
        tensor[index, ..., : part.shape[-1]] = part
