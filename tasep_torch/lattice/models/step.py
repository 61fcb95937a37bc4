"""The TASEP on an endless lattice, from the step initial condition."""

from ...core.checks import Data, Update
from .base import Model


class Step(Model):
    """The TASEP from the step initial condition: an endless lane, full up to site 0 and empty beyond.

    Batches and attributes are as for `TASEP`. It has no stationary state, so it is for `simulate` and `evolve`.

    Args:
        length: [...], how many hops of each particle are followed.
        hop: [..., species], the probability or rate of a hop, when there is room.
        mix: [..., species], the shares of the particles. Equal if left out.
        site_rates: [..., length], a factor on `hop` for the hops from sites 0, 1, and so on. Behind them it is 1.
        species_site_rates: [..., species, length], a further factor on each species' own hops.
        particle_size: [...], the cells that a particle covers. It is located by its rear one.
        update: "parallel" steps, or "continuous" time.

    Raises:
        ValueError: If a value is out of its range, or the shapes do not broadcast.

    Example:
        >>> tt.Step(length=100, update="continuous")
        Step(length=100, hop=[1.0], mix=[1.0], update='continuous')
    """

    def __init__(
        self,
        length: Data,
        hop: Data = 1.0,
        mix: Data | None = None,
        *,
        site_rates: Data | None = None,
        species_site_rates: Data | None = None,
        particle_size: Data = 1,
        update: Update = "parallel",
    ) -> None:
        super().__init__(length, hop, mix, site_rates, species_site_rates, particle_size, update)
        self._finish()

    def diagram_cells(self, length: int, particle_size: int, rows: int) -> int:
        # From where the last particle starts to where the first one ends.
        return particle_size * (rows - 1) + length + 1

    @property
    def has_stationary_state(self) -> bool:
        return False
