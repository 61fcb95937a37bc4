"""The TASEP with open boundaries."""

import math

import numpy as np

from ...core.checks import Data, Update, number
from .base import Model
from .parameters import read_rates

_SHORTEST_MIX_STEP = 1e-30  # far beyond any use; the bounds keep its ticks finite and above 0
_LONGEST_MIX_STEP = 1e30


class TASEP(Model):
    """The totally asymmetric simple exclusion process with open boundaries: one lane, empty at first.

    Particles enter at one end, hop forward whenever there is room, and leave at the other end. None overtakes.

    Leading dimensions of the arguments, written `...`, broadcast to a batch of lanes. A model cannot be changed. It
    keeps each argument as an attribute of the same name, in a read-only NumPy array or a plain number.

    Args:
        length: [...], the number of hops that take a particle from the first cell out of the lane.
        alpha: [...], the probability or rate at which a particle enters, when there is room.
        hop: [..., species], the probability or rate of a hop, when there is room.
        mix: [..., species], the shares of the entering particles. Equal if left out.
        beta: [...], replaces the last hop's probability or rate, for every species. Several values make a batch.
        site_rates: [..., length], a factor on `hop` for each hop. For lanes of different lengths, a list of rows.
        particle_size: [...], the cells that a particle covers. It is located by its rear one.
        update: "parallel" updates every cell at once, in whole steps, and takes probabilities. "continuous" gives each
            particle an exponential clock, and takes rates.
        mix_step: Makes `mix` [..., rows, species]. Row i holds for particles that enter from time i × mix_step on.

    Attributes:
        batch: The shape of the batch, which is `()` for a single lane.

    Raises:
        ValueError: If a value is out of its range, or the shapes do not broadcast.

    Example:
        >>> tt.TASEP(length=20, alpha=0.8, hop=[0.9, 0.6])
        TASEP(length=20, hop=[0.9, 0.6], mix=[0.5, 0.5], alpha=0.8, update='parallel')
        >>> tt.TASEP(20, alpha=[[0.2], [0.8]], beta=[0.1, 0.5, 0.9], update="continuous").batch
        (2, 3)
    """

    standstill_message = "No particle passes through a lane whose alpha or beta is 0; leave it out, or call measure."

    def __init__(
        self,
        length: Data,
        alpha: Data,
        hop: Data = 1.0,
        mix: Data | None = None,
        *,
        beta: Data | None = None,
        site_rates: Data | None = None,
        particle_size: Data = 1,
        update: Update = "parallel",
        mix_step: float | None = None,
    ) -> None:
        super().__init__(length, hop, mix, site_rates, particle_size, update)
        self.alpha = read_rates("alpha", alpha, self.continuous, may_be_zero=True)
        self.beta = None if beta is None else read_rates("beta", beta, self.continuous, may_be_zero=True)
        self.own_dimensions |= {"alpha": 0, "beta": 0}
        self.mix_step: float | None = None
        if mix_step is not None:
            self.mix_step = number("mix_step", mix_step, _SHORTEST_MIX_STEP, _LONGEST_MIX_STEP)
            if self.mix.ndim < 2:
                raise ValueError("mix_step needs a mix that changes; pass mix as [rows, species].")
            self.own_dimensions["mix"] = 2
        self._finish()

    def diagram_cells(self, length: int, particle_size: int, rows: int) -> int:
        # In parallel time a particle spends one more step in an extra last cell.
        return length if self.continuous else length + 1

    def diagram_steps(self, first_exit: float, last_exit: float) -> int:
        return math.ceil(last_exit) + 1

    @property
    def has_stationary_state(self) -> bool:
        return self.mix_step is None

    def stands_still(self, members: np.ndarray) -> np.ndarray:
        is_shut = self.flat("alpha", members) == 0
        if self.beta is not None:
            is_shut |= self.flat("beta", members) == 0
        return is_shut

    def exact_density(self, members: np.ndarray) -> np.ndarray:
        # Behind a shut exit the particles stand nose to tail. Behind a shut entrance there are none.
        from_exit = self.flat("length", members)[:, None] - 1 - np.arange(self.longest_length)
        sizes = self.flat("particle_size", members)[:, None]
        holds_a_rear = (from_exit >= 0) & (from_exit % sizes == 0)
        fills = self.flat("alpha", members)[:, None] > 0
        return np.where(fills & holds_a_rear, 1.0, 0.0)
