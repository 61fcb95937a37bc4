"""A start that is given cell by cell, and its checks."""

import zlib

import numpy as np
import torch

from ...diagrams.rear_cells import least_distance, rears_of
from ...engine import cell_type
from ...models import Model, Ring
from ..chunks import Chunk
from ..window import Window, first_site
from .base import Certainty, places_in


class GivenRows:
    """Rows [lattices or 1, starts, cells], of which member m takes start places[m]."""

    def __init__(self, cells: np.ndarray, places: np.ndarray) -> None:
        self.cells = cells
        self.places = places
        starts = cells.swapaxes(0, 1)
        is_shared = list(map(_are_alike, starts))
        self.digests = np.array(list(map(_digest_of, starts, is_shared)))[places]
        self.is_shared = np.array(is_shared)[places]

    def rows(self, chunk: Chunk, seed: int) -> np.ndarray:
        cells = self.cells if len(self.cells) == 1 else self.cells[chunk.lattices]
        return cells.swapaxes(0, 1)[self.places[chunk.members]]

    def certainty(self) -> Certainty:
        return Certainty(self.is_shared[:, None], self.is_shared[:, None, None])


def _are_alike(rows: np.ndarray) -> bool:
    # Rows that differ nearly always show it at once.
    return len(rows) == 1 or (np.array_equal(rows[0], rows[-1]) and bool((rows == rows[0]).all()))


def _digest_of(rows: np.ndarray, are_alike: bool) -> int:
    """Of one row if they are alike. Without its empty end, that has the same digest in a window of any width."""
    if are_alike:
        return zlib.crc32(rows[0].tobytes().rstrip(b"\0"))
    return zlib.crc32(np.ascontiguousarray(rows).data)


def read_rows(initial: torch.Tensor, window: Window) -> GivenRows:
    """From `initial` [lattices or 1, ..., cells], whose shape has been checked."""
    model = window.model
    places = places_in(initial.shape[1:-1], model.batch)
    cells = _as_cells(initial, model).reshape(len(initial), -1, window.width)
    members = np.arange(model.member_count)
    ends = window.ends(members)
    sizes = model.flat("particle_size", members)
    needs_checks = (ends < window.width) | (sizes > 1)
    cases = np.stack([places, ends, sizes], 1)[needs_checks]
    for place, end, size in set(map(tuple, cases.tolist())):
        rows = cells[:, place]
        if rows[:, end:].any():
            raise ValueError(
                f"initial has a particle past the end of a member that has {end} cells; pass 0 in the cells it lacks."
            )
        if size > 1:
            _check_room(rows[:, :end] != 0, size, model)
    return GivenRows(cells, places)


def _as_cells(initial: torch.Tensor, model: Model) -> np.ndarray:
    values = (initial.double() if initial.dtype == torch.bfloat16 else initial).cpu().numpy()
    species = model.species_count
    if values.dtype == bool and species > 1:
        raise ValueError(f"initial holds booleans, and hop has {species} species; pass a particle's species + 1.")
    if values.min() >= 0 and values.max() <= species:
        cells = values.astype(cell_type(model), copy=False)
        if values.dtype.kind != "f" or np.array_equal(cells, values):
            return cells
    wrong = values[~np.isin(values, np.arange(species + 1))][0]
    particle = "1 for a particle" if species == 1 else f"a particle's species + 1, from 1 to {species}"
    remedy = " For chances, pass initial_density." if 0 < wrong < 1 else ""
    raise ValueError(
        f"initial holds {wrong}, and hop has {species} species; pass 0 for an empty cell, and {particle}.{remedy}"
    )


def _check_room(marked: np.ndarray, size: int, model: Model) -> None:
    """Refuse rears [lattices, cells] that are closer than the particles are long."""
    is_ring = isinstance(model, Ring)
    cells = marked.shape[1]
    is_too_short = is_ring and cells < size and marked.any()
    if least_distance(marked, is_ring) >= min(size, cells) and not is_too_short:
        return
    lattice, behind, ahead = _first_overlap(marked, size, is_ring)
    where = f"cells {behind} and {ahead}"
    if ahead <= behind:
        where += ", round the ring"
    if first_site(model):
        where = f"sites {behind + first_site(model)} and {ahead + first_site(model)}"
    if len(marked) > 1:
        where += f" of lattice {lattice}"
    if rears_of(marked, size, is_ring) is not None and (marked[:, 1:] & marked[:, :-1]).any():
        remedy = "It looks as if every covered cell is marked; mark each particle's rear cell alone."
    else:
        remedy = f"Keep their rear cells at least {size} apart."
    raise ValueError(f"Particles of size {size} overlap in initial, at {where}. {remedy}")


def _first_overlap(marked: np.ndarray, size: int, is_ring: bool) -> tuple[int, int, int]:
    """The lattice, and the cells of the two rears."""
    cells = marked.shape[1]
    for lattice, row in enumerate(marked):
        rears = np.flatnonzero(row)
        if is_ring:
            rears = np.append(rears, rears[:1] + cells)
        for behind in np.flatnonzero(np.diff(rears) < size):
            return lattice, rears[behind], rears[behind + 1] % cells
    raise AssertionError("No particles overlap.")
