"""Lattices that run on from a state."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import pad

from ...core.devices import kernels
from ..models import Ring
from .cpu import launch as hops_cpu
from .cpu.ring import draw_species
from .plan import Plan
from .records import Lattices, Leg


@dataclass
class Traffic:
    """Tensors are [lattices, ...], as wide as the widest lattice. Times are int64."""

    plan: Plan
    lattices: Lattices
    state: torch.Tensor
    history: torch.Tensor
    species: torch.Tensor
    rows: int = 0

    @staticmethod
    def start(plan: Plan, lattices: Lattices, device: torch.device) -> "Traffic":
        count, width = len(lattices.sets), int(plan.tables.widths.max())
        species = np.zeros((count, width * isinstance(plan.model, Ring)), np.int32)
        if isinstance(plan.model, Ring) and plan.model.species is not None:
            species[:] = plan.model.flat("species", plan.members)[lattices.sets, :width]
        elif species.size and plan.tables.hop_scales.shape[1] > 1:
            draw_species(next(plan.launches(lattices.sets))[0], lattices, species)
        return Traffic.of_species(plan, lattices, species, device)

    @staticmethod
    def of_species(plan: Plan, lattices: Lattices, species: np.ndarray, device: torch.device) -> "Traffic":
        """At time 0, with rings of these species."""
        state = torch.zeros(len(lattices.sets), int(plan.tables.widths.max()), dtype=torch.int64, device=device)
        return Traffic(plan, lattices, state, state[:, :0], torch.from_numpy(species).to(device))

    def widen_history(self, rows: int) -> None:
        """Make room for a ring's history up to this row. A short run on a sparse ring needs few of its holes."""
        missing = min(rows, int(self.plan.tables.holes.max())) - self.history.shape[1]
        if missing > 0:
            self.history = pad(self.history, (0, missing))

    def take(self, index: np.ndarray) -> "Traffic":
        lattices, on_device = (
            Lattices(*(values[index] for values in self.lattices)),
            torch.from_numpy(index).to(self.state.device),
        )
        return Traffic(
            self.plan, lattices, self.state[on_device], self.history[on_device], self.species[on_device], self.rows
        )

    def used(self) -> list[torch.Tensor]:
        """Which elements of the state and of the history belong to each lattice."""
        sizes = (
            torch.from_numpy(table[self.lattices.sets, None]).to(self.state.device) for table in self.plan.tables[:2]
        )
        return [
            torch.arange(times.shape[1], device=size.device) < size
            for times, size in zip((self.state, self.history), sizes, strict=True)
        ]

    def latest_time(self) -> int:
        return max(int(times.max()) for times in (self.state, self.history) if times.numel())

    def restart_clock(self) -> torch.Tensor:
        """Count from the earliest time that is kept, so that a leg can often be in int32. Gives that, [lattices, 1]."""
        kept, used = torch.cat([self.state, self.history], 1), torch.cat(self.used(), 1)
        origin = torch.where(used, kept, self.state[:, :1]).amin(1, keepdim=True)
        self.state = (self.state - origin).clamp_(min=0)
        self.history = (self.history - origin).clamp_(min=0)
        return origin

    def advance(
        self, rows: int, marks: int = 0, columns: int = 0, trials: bool = False, record: torch.Tensor | None = None
    ) -> Leg:
        """Run more rows, and give what was recorded. `columns` is the last size of its `sums`."""
        (count, width), device = self.state.shape, self.state.device
        self.widen_history(self.rows + rows)
        dtype = self.plan.time_dtype(rows, self.latest_time())
        dtype = dtype if record is None else record.dtype
        species = self.plan.tables.hop_scales.shape[1] if columns else 0
        recorded = (
            torch.zeros(count, *shape, dtype=dtype, device=device)
            for shape in ([marks], [species, columns], [width * trials])
        )
        leg = Leg(self.rows, rows, self.state.to(dtype), self.history.to(dtype), self.species, *recorded)
        hops, extra = (kernels(__package__ + ".{}.launch", device), []) if record is None else (hops_cpu, [record])
        for rules, group in self.plan.launches(self.lattices.sets):
            lattices = Lattices(*(values[group] for values in self.lattices))
            if isinstance(group, slice):
                hops.advance(rules, lattices, leg, *extra)
                continue
            # The lattices of one launch, cut to their own width.
            index, sums = torch.from_numpy(group).to(device), rules.ring_length or rules.width + 2
            cuts = {
                "state": rules.width,
                "history": None,
                "species": rules.width,
                "marks": None,
                "sums": sums,
                "trials": rules.width,
            }
            part = {name: getattr(leg, name)[index][..., :cut].contiguous() for name, cut in cuts.items()}
            hops.advance(rules, lattices, leg._replace(**part))
            for name, cut in cuts.items():
                getattr(leg, name)[index, ..., :cut] = part[name]
        self.state, self.history, self.rows = leg.state.long(), leg.history.long(), self.rows + rows
        return leg
