"""What `evolve` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from ...core.checks import whole_number
from ...core.results import Result
from ...core.tables import format_table
from ..models import Model
from .window import Window, first_site

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ...plots import Profiles

_MOST_TIMES_PRINTED = 8
_MOST_MEMBERS_PLOTTED = 6


@dataclass(frozen=True, eq=False, repr=False)
class States(Result):
    """Lattices at given times, and their means.

    Each mean has its standard error in a field of the same shape whose name ends in `_error`. Where every lattice
    agrees, that is 1 / lattices, unless the value is certain from the start. With one lattice it is NaN. The
    dimensions written `...` are the model's batch.

    Attributes:
        times: [times], in float64.
        cells: [lattices, ..., times, cells], 0 for an empty cell and the species + 1 in a particle's rear cell. It is
            None if the cells were not kept.
        crossings: [lattices, ..., times], the particles that have crossed the counted bond since time 0, less those
            that crossed it backward. It is None if the cells were not kept.
        density: [..., times, cells], the share of the lattices in which a cell holds a particle's rear.
        species_density: [..., times, species, cells], the same for each species.
        mean_crossings: [..., times], the mean of `crossings`.
        lattices: How many each member of the batch has.
        model: The model that was run.
        seed: The seed that repeats these states, from the same start.

    Example:
        >>> states = tt.evolve(tt.Step(30, update="continuous"), [5, 20], lattices=100, seed=0)
        >>> states.density.shape, int(states.sites[0])
        (torch.Size([2, 61]), -30)
    """

    times: torch.Tensor
    cells: torch.Tensor | None
    crossings: torch.Tensor | None
    density: torch.Tensor
    density_error: torch.Tensor
    species_density: torch.Tensor
    species_density_error: torch.Tensor
    mean_crossings: torch.Tensor
    mean_crossings_error: torch.Tensor
    lattices: int
    model: Model
    seed: int

    @property
    def sites(self) -> torch.Tensor:
        """[cells], the number of each cell's site. They begin at 0, or for a step at −length."""
        return torch.arange(self.density.shape[-1], device=self.density.device) + first_site(self.model)

    def _by_member(self, values: torch.Tensor) -> np.ndarray:
        """With the batch as one leading dimension."""
        return values.numpy(force=True).reshape(self.model.member_count, *values.shape[len(self.model.batch) :])

    def _ends(self) -> np.ndarray:
        """[members], how many of the cells each one has."""
        window = Window(self.model, self.model, self.density.shape[-1])
        return window.ends(np.arange(self.model.member_count))

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each member of the batch, time and site.

        Its columns are those three, the parameters that vary, the density and the mean crossings, with their errors.
        Where there are several species, the density of species k is `density_k`.
        """
        import pandas as pd

        density = self._by_member(self.density)
        has_cell = np.arange(density.shape[-1]) < self._ends()[:, None, None]
        member, time, cell = np.nonzero(np.broadcast_to(has_cell, density.shape))
        columns = {"member": member}
        for name, values in self.model.varied().items():
            columns[name] = values[member]
        columns["time"] = self.times.numpy(force=True)[time]
        columns["site"] = cell + first_site(self.model)
        columns["density"] = density[member, time, cell]
        columns["density_error"] = self._by_member(self.density_error)[member, time, cell]
        if self.model.species_count > 1:
            for k in range(self.model.species_count):
                columns[f"density_{k}"] = self._by_member(self.species_density)[member, time, k, cell]
                columns[f"density_{k}_error"] = self._by_member(self.species_density_error)[member, time, k, cell]
        columns["mean_crossings"] = self._by_member(self.mean_crossings)[member, time]
        columns["mean_crossings_error"] = self._by_member(self.mean_crossings_error)[member, time]
        return pd.DataFrame(columns)

    def plot(self, member: int | None = None) -> "Figure":
        """Draw the mean density profile at each time, with a panel for each species if there are several.

        Of many times or members it draws a few, evenly spread from the first to the last.

        Args:
            member: The one member to draw, counted through the whole batch.

        Returns:
            A Matplotlib figure.
        """
        from ... import plots

        count = self.model.member_count
        members = plots.spread(count, _MOST_MEMBERS_PLOTTED) if member is None else [self._checked_member(member)]
        rows = [self._profiles_of(each) for each in members]
        return plots.profiles_in_time(self.times.numpy(force=True), first_site(self.model), rows)

    def _profiles_of(self, member: int) -> "Profiles":
        from ...plots import Profiles

        def curves(whole: torch.Tensor, by_species: torch.Tensor) -> np.ndarray:
            parts = [self._by_member(whole)[member, :, None]]
            if self.model.species_count > 1:
                parts.append(self._by_member(by_species)[member])
            return np.concatenate(parts, 1)[..., : self._ends()[member]]

        densities = curves(self.density, self.species_density)
        errors = curves(self.density_error, self.species_density_error)
        return Profiles(self._name_of(member), densities, errors)

    def plot_diagram(self, lattice: int | None = 0, member: int = 0) -> "Figure":
        """Draw a space-time diagram of one lattice, or of the mean density.

        Args:
            lattice: Which of the member's. With None, or if the cells were not kept, it draws the mean density.
            member: Which of the batch's, counted through all its dimensions.

        Returns:
            A Matplotlib figure.
        """
        from ... import plots

        member = self._checked_member(member)
        end = self._ends()[member]
        times = self.times.numpy(force=True)
        name = self._name_of(member)
        if lattice is None or self.cells is None:
            density = self._by_member(self.density)[member, :, :end]
            return plots.density_in_time(times, first_site(self.model), density, name)
        lattice = whole_number("lattice", lattice, 0, self.lattices - 1)
        cells = self._by_member(self.cells[lattice])[member, :, :end]
        title = f"Lattice {lattice}, {name}" if name else f"Lattice {lattice}"
        return plots.cells_in_time(times, first_site(self.model), cells, title)

    def _checked_member(self, member: int) -> int:
        return whole_number("member", member, 0, self.model.member_count - 1)

    def _name_of(self, member: int) -> str:
        if self.model.member_count == 1:
            return ""
        settings = [f"{name} = {values[member]:.4g}" for name, values in self.model.varied().items()]
        return ", ".join(settings) or f"member {member}"

    def __repr__(self) -> str:
        times = self.times.numpy(force=True)
        title = f"States of {self.model}, seed {self.seed}"
        lattices = "1 lattice" if self.lattices == 1 else f"{self.lattices:,} lattices"
        each = " of each member" if self.model.member_count > 1 else ""
        span = f"at {len(times):,} times up to {times[-1]:g}" if len(times) > 1 else f"at time {times[0]:g}"
        kept = "" if self.cells is not None else ", of which only the means were kept"
        summary = f"{title}\n{lattices}{each} {span}{kept}"
        if self.model.member_count > 1:
            return summary
        shown = np.unique(np.linspace(0, len(times) - 1, _MOST_TIMES_PRINTED).round().astype(int))
        columns = {
            "time": [f"{time:g}" for time in times[shown]],
            "mean density": self._by_member(self.density)[0, shown].mean(1).tolist(),
            "mean crossings": [f"{value:.6g}" for value in self._by_member(self.mean_crossings)[0, shown]],
            "error": [f"{error:.2g}" for error in self._by_member(self.mean_crossings_error)[0, shown]],
        }
        return f"{summary}\n{format_table(columns)}"
