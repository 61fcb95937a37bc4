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

    Particles enter at one end, hop forward whenever there is room, and leave at the other end. None overtakes, unless
    you add that move.

    Leading dimensions of the arguments, written `...`, broadcast to a batch of lanes. A model cannot be changed. It
    keeps each argument as an attribute of the same name, in a read-only NumPy array or a plain number.

    Args:
        length: [...], the number of hops that take a particle from the first cell out of the lane.
        alpha: [...], the probability or rate at which a particle enters, when there is room.
        hop: [..., species], the probability or rate of a hop, when there is room.
        mix: [..., species], the shares of the entering particles. Equal if left out.
        beta: [...], replaces the last hop's probability or rate, for every species. Several values make a batch.
        species_beta: [..., species], in place of `beta`, gives each species an exit of its own.
        site_rates: [..., length], a factor on `hop` for each hop. For lanes of different lengths, a list of rows.
        species_site_rates: [..., species, length], a further factor on each species' own hops.
        particle_size: [...], the cells that a particle covers. It is located by its rear one.
        update: "parallel" updates every cell at once, in whole steps, and takes probabilities. "continuous" gives each
            particle an exponential clock, and takes rates.
        mix_step: Makes `mix` [..., rows, species]. Row i holds for particles that enter from time i × mix_step on.
        overtake: [..., species, species]. overtake[a][b] is the rate at which a particle of species a changes places
            with one of species b just ahead. This and the next three moves need continuous time.
        back: [..., species], the rate of a hop to an empty cell behind. None leaves by the entrance.
        attach: [...], the rate at which a particle, drawn from `mix`, lands on each place that has room for it.
        detach: [..., species], the rate at which a particle leaves from wherever it is.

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

    species_beta: np.ndarray | None = None

    def __init__(
        self,
        length: Data,
        alpha: Data,
        hop: Data = 1.0,
        mix: Data | None = None,
        *,
        beta: Data | None = None,
        species_beta: Data | None = None,
        site_rates: Data | None = None,
        species_site_rates: Data | None = None,
        particle_size: Data = 1,
        update: Update = "parallel",
        mix_step: float | None = None,
        overtake: Data | None = None,
        back: Data | None = None,
        attach: Data | None = None,
        detach: Data | None = None,
    ) -> None:
        super().__init__(length, hop, mix, site_rates, species_site_rates, particle_size, update)
        self.alpha = read_rates("alpha", alpha, self.continuous, may_be_zero=True)
        self.beta = None if beta is None else read_rates("beta", beta, self.continuous, may_be_zero=True)
        self.own_dimensions |= {"alpha": 0, "beta": 0}
        if species_beta is not None:
            self._add_species_beta(species_beta)
        self._track(alpha=alpha, beta=beta, species_beta=species_beta)
        self._add_moves(overtake=overtake, back=back, attach=attach, detach=detach)
        self.mix_step: float | None = None
        if mix_step is not None:
            self.mix_step = number("mix_step", mix_step, _SHORTEST_MIX_STEP, _LONGEST_MIX_STEP)
            if self.mix.ndim < 2:
                raise ValueError("mix_step needs a mix that changes; pass mix as [rows, species].")
            self.own_dimensions["mix"] = 2
        self._finish()

    def _add_species_beta(self, species_beta: Data) -> None:
        if self.beta is not None:
            raise ValueError("beta and species_beta are both given; pass beta for all species, or species_beta alone.")
        self.species_beta = np.atleast_1d(read_rates("species_beta", species_beta, self.continuous))
        if self.species_beta.shape[-1] != self.species_count:
            raise ValueError(
                f"hop has length {self.species_count} and species_beta {self.species_beta.shape[-1]}; "
                "give each one value per species."
            )
        self.own_dimensions["species_beta"] = 1

    def last_hop_rates(self, members: np.ndarray) -> np.ndarray:
        if self.species_beta is not None:
            return self.flat("species_beta", members)
        if self.beta is not None:
            return self.flat("beta", members)[:, None].repeat(self.species_count, 1)
        return super().last_hop_rates(members)

    def diagram_cells(self, length: int, particle_size: int, rows: int) -> int:
        # In parallel time a particle spends one more step in an extra last cell.
        return length if self.continuous else length + 1

    def diagram_steps(self, first_exit: float, last_exit: float) -> int:
        return math.ceil(last_exit) + 1

    @property
    def has_stationary_state(self) -> bool:
        return self.mix_step is None

    def stands_still(self, members: np.ndarray) -> np.ndarray:
        if not self._has_moves:
            is_shut = self.beta is not None and self.flat("beta", members) == 0
            return (self.flat("alpha", members) == 0) | is_shut
        moves = self.move_rates(members)
        is_short = self.flat("particle_size", members) == 1
        # Otherwise the species would be sorted by chance, or long particles would keep room to move.
        keeps_mix = moves.keeps_particles & ~moves.overtakes & (is_short | ~moves.back.any(1))
        fills_evenly = keeps_mix | (is_short & (self.species_count == 1))
        return ~self._is_fed(members) | (self.traps_particles(members) & fills_evenly)

    def traps_particles(self, members: np.ndarray) -> np.ndarray:
        if self.beta is None:
            return super().traps_particles(members)
        mixes = self.flat("mix", members)
        comes = mixes > 0 if self.mix_step is None else mixes.any(1)
        stays = comes & (self.move_rates(members).detach == 0)
        return self._is_fed(members) & (self.flat("beta", members) == 0) & stays.any(1)

    def _is_fed(self, members: np.ndarray) -> np.ndarray:
        return (self.flat("alpha", members) > 0) | (self.move_rates(members).attach > 0)

    def exact_density(self, members: np.ndarray) -> np.ndarray:
        # Behind a shut exit the particles stand nose to tail. Behind a shut entrance there are none.
        from_exit = self.flat("length", members)[:, None] - 1 - np.arange(self.longest_length)
        sizes = self.flat("particle_size", members)[:, None]
        holds_a_rear = (from_exit >= 0) & (from_exit % sizes == 0)
        fills = self._is_fed(members)[:, None]
        return np.where(fills & holds_a_rear, 1.0, 0.0)
