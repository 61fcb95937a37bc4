"""What a measurement returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..core.results import Result
from ..core.tables import format_table
from .models import Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SCALARS = "current", "travel_time", "current_variance"


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Result):
    """The stationary averages of a lattice, or of a batch of them.

    Each average has its standard error in a field of the same shape whose name ends in `_error`, such as
    `current_error`. The leading dimensions, written `...`, are the model's batch.

    Attributes:
        current: [...], the particles that cross one bond in a unit of time, less those that cross it backward. Where
            particles attach or detach, it is the mean over the bonds.
        species_current: [..., species], the same for each species.
        current_profile: [..., length], the current from each cell to the next. None without `attach` or `detach`.
        density: [..., length], the share of time that each cell holds a particle's rear. 0 past a shorter lattice.
        species_density: [..., species, length], the same for each species.
        blocked: [..., length], the share of time that each cell holds the rear of a particle that touches the next
            one. Over `density`, it is the share of its stay there that a particle spends in a collision.
        headways: [..., length], the share of the gaps between particles that have 0, 1, 2 … empty cells. None unless
            it was asked for.
        correlation: [..., length, length], the covariance of two cells' holding a rear. None unless it was asked for.
        travel_time: [...], the mean time from entry to exit, or of one lap of a ring. In parallel time it includes
            the step that a particle spends in a lane's extra last cell. For a lane with `attach` or `detach`, it is
            the mean stay, however it begins and ends.
        species_travel_time: [..., species], the same for each species.
        current_variance: [...], the variance of the particles that cross one bond in a long time, over that time.
        burn_in: [...], the rows left out of each replica. See `measure` for what a row is. Of rings that draw their
            species, the most.
        rows: [...], the rows that were measured in each replica. Of rings that draw their species, the most.
        model: The model that was measured.
        seed: The seed that repeats this measurement.

    In a file that version 0.1.0 saved, `species_current` and `blocked` are None.

    Example:
        >>> stats = tt.measure(tt.TASEP(20, alpha=0.8, hop=[0.9, 0.6]), precision=0.01, seed=0)
        >>> stats.species_density.shape
        torch.Size([2, 20])
    """

    current: torch.Tensor
    current_error: torch.Tensor
    density: torch.Tensor
    density_error: torch.Tensor
    species_density: torch.Tensor
    species_density_error: torch.Tensor
    travel_time: torch.Tensor
    travel_time_error: torch.Tensor
    species_travel_time: torch.Tensor
    species_travel_time_error: torch.Tensor
    current_variance: torch.Tensor
    current_variance_error: torch.Tensor
    burn_in: torch.Tensor
    rows: torch.Tensor
    model: Model
    seed: int
    species_current: torch.Tensor | None = None
    species_current_error: torch.Tensor | None = None
    blocked: torch.Tensor | None = None
    blocked_error: torch.Tensor | None = None
    current_profile: torch.Tensor | None = None
    current_profile_error: torch.Tensor | None = None
    headways: torch.Tensor | None = None
    headways_error: torch.Tensor | None = None
    correlation: torch.Tensor | None = None
    correlation_error: torch.Tensor | None = None

    def _mean_density(self) -> np.ndarray:
        """[members]"""
        return (self.density.sum(-1).numpy(force=True) / self.model.length).ravel()

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each member of the batch.

        Its columns are the parameters that vary, the averages that are single numbers with their errors, and the mean
        density. Where there are several species, the current of species k is `current_k`. `profile_frame` has a row
        for each cell.
        """
        import pandas as pd

        columns = self.model.varied()
        for name, values in self._with_error(*_SCALARS).items():
            columns[name] = values.numpy(force=True).ravel()
        columns["mean_density"] = self._mean_density()
        for name, currents in self._by_species("current").items():
            columns[name] = currents.numpy(force=True).ravel()
        return pd.DataFrame(columns)

    def profile_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each cell of each member of the batch.

        Its columns are the member, the parameters that vary, the cell, and each profile with its error. Where there are
        several species, the density of species k is `density_k`.
        """
        import pandas as pd

        has_site = self.model.has_site(np.arange(self.model.member_count))
        member, cell = np.nonzero(has_site)
        columns = {"member": member}
        for name, values in self.model.varied().items():
            columns[name] = values[member]
        columns["cell"] = cell
        for name, profile in self._named_profiles().items():
            columns[name] = profile.numpy(force=True).reshape(has_site.shape)[member, cell]
        return pd.DataFrame(columns)

    def _named_profiles(self) -> dict[str, torch.Tensor]:
        return (
            self._with_error("density") | self._by_species("density") | self._with_error("blocked", "current_profile")
        )

    def _with_error(self, *quantities: str) -> dict[str, torch.Tensor]:
        """Those that were measured."""
        names = [name for quantity in quantities for name in (quantity, f"{quantity}_error")]
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _by_species(self, quantity: str) -> dict[str, torch.Tensor]:
        """Such as `density_0` and `density_0_error`, where there are several species."""
        if self.model.species_count == 1:
            return {}
        fields = self._with_error(f"species_{quantity}")
        return {
            name.replace(f"species_{quantity}", f"{quantity}_{species}"): values.select(len(self.model.batch), species)
            for species in range(self.model.species_count)
            for name, values in fields.items()
        }

    def plot(self) -> "Figure":
        """Draw the density profile of one lattice, the current of a line of them, or the phase diagram of a grid.

        For rings that differ in their particles, it draws the current against the density (the fundamental diagram).

        Returns:
            A Matplotlib figure.

        Raises:
            ValueError: If the batch has more than two dimensions that are longer than 1.
        """
        shape = tuple(size for size in self.model.batch if size > 1)
        if not shape:
            return self._plot_profile()
        if len(shape) > 2:
            raise ValueError(f"The batch has shape {list(shape)}; plot at most two dimensions, or use to_frame.")
        if "particles" in self.model.varied():
            return self._plot_currents("density", self._mean_density().reshape(shape))
        axes = self._axes(shape)
        if len(shape) == 1:
            name, values = axes.popitem()
            return self._plot_currents(name, values)
        return self._plot_phase_diagram(axes, shape)

    def _axes(self, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        """One for each dimension of the batch: the first parameters that vary, or indices if there are too few."""
        varied = self.model.varied()
        if len(varied) < len(shape):
            return {f"index {dimension}": index for dimension, index in enumerate(np.indices(shape))}
        names = list(varied)[: len(shape)]
        return {name: varied[name].reshape(shape) for name in names}

    def _plot_profile(self) -> "Figure":
        from .. import plots

        def curves(whole: torch.Tensor, by_species: torch.Tensor) -> np.ndarray:
            cells = whole.shape[-1]
            parts = [whole.reshape(1, cells)]
            if self.model.species_count > 1:
                parts.append(by_species.reshape(-1, cells))
            return torch.cat(parts).numpy(force=True)

        densities = curves(self.density, self.species_density)
        errors = curves(self.density_error, self.species_density_error)
        return plots.profile(densities, errors)

    def _plot_currents(self, name: str, values: np.ndarray) -> "Figure":
        from .. import plots

        current = self.current.numpy(force=True).reshape(values.shape)
        error = self.current_error.numpy(force=True).reshape(values.shape)
        return plots.currents(name, values, current, error)

    def _plot_phase_diagram(self, axes: dict[str, np.ndarray], shape: tuple[int, ...]) -> "Figure":
        from .. import plots

        current = self.current.numpy(force=True).reshape(shape)
        density = self._mean_density().reshape(shape)
        return plots.phase_diagram(axes, {"current": current, "mean density": density})

    def __repr__(self) -> str:
        title = f"Measurement of {self.model}, seed {self.seed}"
        if self.current.numel() > 1:
            low, high = self.current.detach().aminmax()
            return f"{title}\n{list(self.current.shape)} currents, from {low:.5g} to {high:.5g}"
        values = [f"{getattr(self, name).item():.6g}" for name in _SCALARS]
        errors = [f"{float(getattr(self, name + '_error')):.2g}" for name in _SCALARS]
        table = format_table({"": _SCALARS, "value": values, "error": errors})
        ending = f"Mean density {self._mean_density()[0]:.5g}, after a burn-in of {int(self.burn_in):,} rows"
        return f"{title}\n{table}\n{ending}"
