"""What a measurement returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..core.results import Result
from ..core.tables import format_table
from .models import Model, Ring

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SCALARS = "current", "travel_time", "current_variance"


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Result):
    """Stationary averages. Each has its standard error as `..._error`, and the model's batch as leading dimensions.

    Attributes:
        current: The particles that cross one bond in a unit of time.
        density: [..., length], the share of time that each cell holds a particle's rear. 0 past a shorter lattice.
        species_density: [..., species, length]
        travel_time: The mean time from entry to exit, or of one lap of a ring.
        species_travel_time: [..., species]
        current_variance: The variance of the particles that cross one bond in a long time, over that time.
        burn_in: The rows left out of each replica: particles, or on a ring hops of each particle. A ring whose
            sites are all alike starts in its stationary state, and needs none.
        rows: The rows that were measured in each replica. Of rings that draw their species, the most.
        seed: The seed that repeats this measurement.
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

    def _varied(self) -> dict[str, np.ndarray]:
        """The single-number parameters that differ within the batch, flat."""
        model, members = self.model, np.arange(math.prod(self.model.batch))
        given = {name: model.flat(name, members) for name in model.own_dimensions if getattr(model, name) is not None}
        return {name: values.ravel() for name, values in given.items() if values[0].size == 1 and np.ptp(values) > 0}

    def _mean_density(self) -> np.ndarray:
        return (self.density.sum(-1).cpu().numpy() / self.model.length).ravel()

    def to_frame(self) -> "pd.DataFrame":
        """A row for each member of the batch, with the parameters that vary, and the mean density.

        `profile_frame` has a row for each cell.
        """
        import pandas as pd

        names = [name + ending for name in _SCALARS for ending in ("", "_error")]
        columns = {name: getattr(self, name).cpu().numpy().ravel() for name in names}
        return pd.DataFrame(self._varied() | columns | {"mean_density": self._mean_density()})

    def profile_frame(self) -> "pd.DataFrame":
        """A row for each cell of each member, with the parameters that vary. Species k's is `density_k`."""
        import pandas as pd

        cells, species = self.density.shape[-1], self.species_density.shape[-2]
        lengths = np.broadcast_to(self.model.length, self.model.batch).reshape(-1, 1)
        member, cell = np.nonzero(np.arange(cells) < lengths)
        profiles = {"density": self.density, "density_error": self.density_error}
        for k in range(species if species > 1 else 0):
            profiles[f"density_{k}"] = self.species_density[..., k, :]
            profiles[f"density_{k}_error"] = self.species_density_error[..., k, :]
        columns = (
            {"member": member} | {name: values[member] for name, values in self._varied().items()} | {"cell": cell}
        )
        columns |= {name: values.cpu().numpy().reshape(-1, cells)[member, cell] for name, values in profiles.items()}
        return pd.DataFrame(columns)

    def plot(self) -> "Figure":
        """A profile for one lattice, the current for a line of them, and a phase diagram for a grid."""
        from .. import plots

        batch, varied = tuple(size for size in self.model.batch if size > 1), self._varied()
        current, error = (values.cpu().numpy().reshape(batch) for values in (self.current, self.current_error))
        if not batch:
            cells = self.density.shape[-1]
            curves, errors = (
                torch.cat([whole.reshape(1, cells), parts.reshape(-1, cells)]).cpu().numpy()
                for whole, parts in (
                    (self.density, self.species_density),
                    (self.density_error, self.species_density_error),
                )
            )
            return plots.profile(*((curves, errors) if len(curves) > 2 else (curves[:1], errors[:1])))
        if len(batch) > 2:
            raise ValueError(f"The batch has shape {list(batch)}; plot at most two dimensions, or use to_frame.")
        if isinstance(self.model, Ring) and "particles" in varied:
            return plots.currents("density", self._mean_density().reshape(batch), current, error)
        axes = [*varied.items(), *((f"index {axis}", index) for axis, index in enumerate(np.indices(batch)))]
        if len(batch) == 1:
            return plots.currents(axes[0][0], axes[0][1].reshape(batch), current, error)
        grids = {name: values.reshape(batch) for name, values in (axes[:2] if len(varied) > 1 else axes[-2:])}
        return plots.phase_diagram(grids, {"current": current, "mean density": self._mean_density().reshape(batch)})

    def __repr__(self) -> str:
        title = f"Measurement of {self.model}, seed {self.seed}"
        if self.current.numel() > 1:
            low, high = self.current.aminmax()
            return f"{title}\n{list(self.current.shape)} currents, from {low:.5g} to {high:.5g}"
        values = [f"{float(getattr(self, name)):.6g}" for name in _SCALARS]
        errors = [f"{float(getattr(self, name + '_error')):.2g}" for name in _SCALARS]
        ending = f"Mean density {self._mean_density()[0]:.5g}, after a burn-in of {int(self.burn_in):,} rows"
        return "\n".join([title, format_table({"": _SCALARS, "value": values, "error": errors}), ending])
