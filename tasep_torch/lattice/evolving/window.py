"""The cells that a start and a result show, and where they lie in the lattice that the engine runs."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from ...core.devices import CPU, require_memory
from ..engine import dtype_of_cells
from ..models import TASEP, Model, Step
from ..models.parameters import LONGEST
from .work import check_work

_CHANCE_TO_FEEL_AN_END = 1e-12  # of a step's lane, in continuous time
_BYTES_PER_SITE_RATE = 32  # in float64, with the copies that a model's checks make


@dataclass(frozen=True)
class Window:
    """The part of a lattice that the user sees. Only of a step is it less than the whole.

    Attributes:
        model: The user's.
        lattice: What the engine runs: the same model, or for a step a long lane.
        width: The window's cells.
        margin: The lattice's cells before the window.
    """

    model: Model
    lattice: Model
    width: int
    margin: int = 0

    @staticmethod
    def of(model: Model, width: int, last_time: float) -> "Window":
        if not isinstance(model, Step):
            return Window(model, model, width)
        margin = _margin_of(model, last_time)
        # The margins alone show that a job is too long, before any rates are laid out for them.
        updates_of_a_cell = float(model.hop.max()) if model.continuous else 1.0
        check_work(model, np.array([2 * margin * updates_of_a_cell]), last_time, lattices=1)
        return Window(model, _lane_of(model, margin), width, margin)

    @property
    def lattice_width(self) -> int:
        return widths_of(self.lattice)[0]

    @property
    def dtype(self) -> torch.dtype:
        """That of a cell."""
        return dtype_of_cells(self.model)

    def ends(self, members: np.ndarray) -> np.ndarray:
        """[members], how many of the window's cells each one has."""
        model = self.model
        if isinstance(model, Step):
            return np.full(len(members), self.width)
        extra_cells = self.width - model.longest_length
        return model.flat("length", members) + extra_cells

    def has_cell(self, members: np.ndarray) -> np.ndarray:
        """[members, width], false past the end of a shorter member."""
        return np.arange(self.width) < self.ends(members)[:, None]

    def view(self, cells: torch.Tensor, members: np.ndarray) -> torch.Tensor:
        """The window's part of [members, lattices, times, the lattice's cells], which this may change."""
        shown = cells[..., self.margin : self.margin + self.width]
        if self.width < self.lattice_width:
            # A window without the extra last cell must not show that of a shorter member either.
            ends = self.ends(members)
            (shorter,) = np.nonzero(ends < self.width)
            if len(shorter):
                shown[shorter, :, :, ends[shorter]] = 0
        return shown


def widths_of(model: Model) -> tuple[int, ...]:
    """The numbers of cells that a start may have. The first is the default."""
    length = model.longest_length
    if isinstance(model, Step):
        return (2 * length + 1,)
    has_extra_cell = isinstance(model, TASEP) and not model.continuous
    return (length + 1, length) if has_extra_cell else (length,)


def first_site(model: Model) -> int:
    """The number of the site in a window's first cell."""
    return -model.longest_length if isinstance(model, Step) else 0


def _margin_of(step: Step, last_time: float) -> int:
    """So many cells on each side of the window that the ends of a lane cannot be felt in it by the last time.

    To make a difference, a particle must cross the margin, and so must a hole or a jam that runs the other way. Those
    pass one particle with each hop. So a margin of m cells takes m + m / size hops, each of which waits for the last.
    """
    hops = _most_hops(float(step.hop.max()) * last_time) if step.continuous else last_time
    size = int(np.max(step.particle_size))
    at_the_edges = 2 * size
    return math.ceil(hops * size / (size + 1)) + at_the_edges


def _most_hops(mean: float) -> float:
    """Bernstein's bound on a Poisson number, for either of the two ends."""
    exponent = math.log(2 / _CHANCE_TO_FEEL_AN_END)
    return mean + exponent / 3 + math.sqrt(exponent**2 / 9 + 2 * exponent * mean)


def _lane_of(step: Step, margin: int) -> TASEP:
    """A lane that no particle enters, with the step's site 0 in its middle."""
    before_site_0 = margin + step.longest_length
    length = 2 * before_site_0 + 1
    if length > LONGEST:
        raise ValueError(
            f"This Step would need a lane of over {LONGEST:,} cells; pass a shorter length or particle_size."
        )

    def padded(factors: np.ndarray | None) -> np.ndarray | None:
        if factors is None:
            return None
        needed = _BYTES_PER_SITE_RATE * math.prod(factors.shape[:-1]) * length
        require_memory(needed, CPU, "The step's rates", "pass earlier times, or a smaller batch")
        whole = np.ones((*factors.shape[:-1], length))
        whole[..., before_site_0 : before_site_0 + factors.shape[-1]] = factors
        return whole

    return TASEP(
        length,
        alpha=np.zeros(step.batch),
        hop=step.hop,
        mix=step.mix,
        site_rates=padded(step.site_rates),
        species_site_rates=padded(step.species_site_rates),
        particle_size=step.particle_size,
        update=step.update,
    )
