"""Read the arguments of `evolve`, and refuse those that make no sense or would not fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ...core.checks import Data, as_tensor, whole_number
from ...core.devices import CPU, require_memory
from ..models import Model, Step, check_model
from ..models.parameters import read_whole_numbers
from ..simulate import MOST_LATTICES, bytes_of_rates
from .starts.base import Start, broadcasts_to
from .starts.own import own_start
from .starts.profiles import read_profiles
from .starts.rows import read_rows
from .window import Window, first_site, widths_of

_MOST_STEPS = 2**32 - 1  # a step's number is one word of a random counter
_LATEST_TIME = 1e100  # so that its product with any rate is finite
_BYTES_PER_AVERAGE = 32  # its count, its value and its error, and temporaries
_BYTES_PER_CROSSING = 8
_BYTES_PER_START_CELL = 40  # of each member and species, while its start is made and checked


class Beginning(NamedTuple):
    """The arguments that say how the lattices start. At most one is given."""

    initial: Data | None
    initial_density: Data | None
    initial_species_density: Data | None


@dataclass(frozen=True)
class Request:
    """With the seed, all that decides a result."""

    window: Window
    times: np.ndarray
    lattices: int  # of each member
    start: Start
    bonds: np.ndarray  # [members], as the engine's lattice numbers them
    keep_cells: bool

    @staticmethod
    def of(
        model: Model,
        times: Data,
        beginning: Beginning,
        lattices: int | Sequence[int] | None,
        bond: Data | None,
        keep_cells: bool,
        device: torch.device,
    ) -> "Request":
        model = check_model(model)
        if not isinstance(keep_cells, bool | np.bool_):
            raise TypeError(f"keep_cells is {keep_cells!r}; pass True or False.")
        stops = _read_times(times, model.continuous)
        name, values = _shaped_start(beginning, model)
        given_rows = len(values) if name == "initial" else 1
        count = _count_of(lattices, given_rows, model.batch)
        width = values.shape[-1] if values.shape[-1] in widths_of(model) else widths_of(model)[0]
        window = Window.of(model, width, stops[-1])
        _require_memory(window, len(stops), count, keep_cells, device)
        bonds = _read_bonds(bond, window)
        if name is None:
            start = own_start(window)
        elif name == "initial":
            start = read_rows(values, window)
        else:
            start = read_profiles(name, values, window)
        return Request(window, stops, count, start, bonds, bool(keep_cells))

    def settings(self) -> tuple[object, ...]:
        """Plain values by which ranks can tell that they were asked the same."""
        arrays = self.times, self.start.digests, self.bonds
        sizes = self.lattices, self.window.width
        return self.window.model.settings(), [array.tobytes() for array in arrays], sizes, self.keep_cells


def bytes_of_results(window: Window, times: int, lattices: int, keep_cells: bool) -> int:
    model = window.model
    profiles = model.species_count + 1 if model.species_count > 1 else 1
    each_time = _BYTES_PER_AVERAGE * profiles * window.width
    if keep_cells:
        each_time += lattices * (window.width * window.dtype.itemsize + _BYTES_PER_CROSSING)
    return model.member_count * times * each_time


def _require_memory(window: Window, times: int, lattices: int, keep_cells: bool, device: torch.device) -> None:
    model = window.model
    what = f"{model.member_count * lattices:,} lattices of {window.width:,} cells at {times:,} times"
    remedy = "pass fewer times, or a smaller batch"
    if keep_cells and lattices > 1:
        remedy = "pass keep_cells=False to keep the means alone, or fewer lattices or times"
    require_memory(bytes_of_results(window, times, lattices, keep_cells), device, what, remedy)
    starts = _BYTES_PER_START_CELL * model.member_count * model.species_count * window.width
    require_memory(starts + bytes_of_rates(window.lattice), CPU, "The rates and the starts", "pass a smaller batch")


def _read_times(data: Data, continuous: bool) -> np.ndarray:
    if data is None or isinstance(data, bool):
        raise TypeError(f"times is {data!r}; pass a number or a flat list of numbers.")
    values = as_tensor("times", data)
    if values.ndim > 1 or not values.numel():
        raise ValueError(f"times has shape {list(values.shape)}; pass a number or a flat list of numbers.")
    times = values.to("cpu", torch.float64, copy=True).numpy().reshape(-1)
    is_valid = (times >= 0) & (times <= _LATEST_TIME)
    if not is_valid.all():
        raise ValueError(f"times holds {times[~is_valid][0]:g}; pass finite times from 0 on, counted from the start.")
    (falls,) = np.nonzero(times[1:] < times[:-1])
    if len(falls):
        first, second = times[falls[0] : falls[0] + 2]
        raise ValueError(f"times is out of order: {second} comes after {first}; sort it.")
    if continuous:
        return times
    fractions = times[times % 1 != 0]
    if len(fractions):
        raise ValueError(f"times holds {fractions[0]}; pass whole steps, or give the model update='continuous'.")
    if times[-1] > _MOST_STEPS:
        raise ValueError(f"times reaches {times[-1]:g}; pass at most {_MOST_STEPS:,} steps, and continue from there.")
    return times


def _shaped_start(beginning: Beginning, model: Model) -> tuple[str | None, torch.Tensor]:
    """The name of the start that is given, and its values with all their dimensions. Their shape is checked.

    Rows are [lattices, ..., cells], and densities are [..., species or 1, cells or 1].
    """
    given = {name: data for name, data in beginning._asdict().items() if data is not None}
    if not given:
        return None, torch.empty(0, device=CPU)
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} are given together; pass one start.")
    name, data = given.popitem()
    values = as_tensor(name, data)
    if not values.numel():
        raise ValueError(f"{name} has shape {list(values.shape)}; pass at least one number.")
    if name == "initial":
        return name, _shaped_rows(values, model)
    return name, _shaped_profiles(name, values, model)


def _shaped_rows(rows: torch.Tensor, model: Model) -> torch.Tensor:
    if not rows.ndim:
        raise ValueError("initial is one number; pass a row of cells, or initial_density for a chance in each cell.")
    _check_width("initial", rows.shape[-1], model)
    missing = len(model.batch) + 2 - rows.ndim
    if missing < 0 or not broadcasts_to(((1,) * missing + rows.shape)[1:-1], model.batch):
        wanted = ", ".join(map(str, ["lattices", *model.batch, "cells"]))
        raise ValueError(
            f"initial has shape {list(rows.shape)}; pass one row, or a shape that broadcasts to [{wanted}]. "
            "To continue from earlier states, pass states.cells[..., -1, :]."
        )
    return rows[(None,) * missing]


def _shaped_profiles(name: str, density: torch.Tensor, model: Model) -> torch.Tensor:
    given_shape = list(density.shape)
    species = model.species_count
    if name == "initial_density":
        density = torch.atleast_1d(density).unsqueeze(-2)
        other_way = "For a profile of each species, pass initial_species_density."
    elif density.ndim < 2 or density.shape[-2] != species:
        raise ValueError(
            f"{name} has shape {given_shape}; pass a row for each of the {species} species of hop: "
            f"[{species}, cells], or [{species}, 1] for the same chances in every cell."
        )
    else:
        other_way = "Its last two dimensions are the species and the cells."
    if density.shape[-1] != 1:
        _check_width(name, density.shape[-1], model)
    if not broadcasts_to(density.shape[:-2], model.batch):
        raise ValueError(
            f"{name} has shape {given_shape}, and the model's batch is {list(model.batch)}; pass one profile, or one "
            f"for each member. {other_way}"
        )
    return density


def _check_width(name: str, width: int, model: Model) -> None:
    widths = widths_of(model)
    if width in widths:
        return
    length = model.longest_length
    wanted = " or ".join(map(str, sorted(widths)))
    meaning = f", for the sites from {-length} to {length}" if isinstance(model, Step) else ""
    raise ValueError(f"{name} has {width} cells, and the model's length is {length}; pass {wanted} cells{meaning}.")


def _count_of(lattices: int | Sequence[int] | None, given_rows: int, batch: tuple[int, ...]) -> int:
    """The lattices of each member."""
    if lattices is None:
        return given_rows
    if isinstance(lattices, Sequence) and not isinstance(lattices, str):
        shape = tuple(whole_number("lattices", size, high=MOST_LATTICES) for size in lattices)
        if len(shape) != len(batch) + 1 or not broadcasts_to(shape[1:], batch):
            wanted = ", ".join(map(str, ["lattices", *batch]))
            raise ValueError(f"lattices is {list(shape)}; pass the number for each member, or the shape [{wanted}].")
        lattices = shape[0]
    count = whole_number("lattices", lattices, high=MOST_LATTICES)
    if given_rows not in (1, count):
        raise ValueError(
            f"lattices is {count:,}, but initial has rows for {given_rows:,}; leave lattices out, or pass one row."
        )
    return count


def _read_bonds(bond: Data | None, window: Window) -> np.ndarray:
    model = window.model
    members = np.arange(model.member_count)
    lowest = first_site(model)
    is_step = isinstance(model, Step)
    highest = np.full(len(members), model.longest_length) if is_step else model.flat("length", members) - 1
    if bond is None:
        bonds = np.zeros_like(members) if is_step else highest
    else:
        bonds = np.asarray(read_whole_numbers("bond", bond, lowest))
        if not broadcasts_to(bonds.shape, model.batch):
            raise ValueError(
                f"bond has shape {list(bonds.shape)}, and the model's batch is {list(model.batch)}; "
                "pass one bond, or one for each member."
            )
        bonds = np.broadcast_to(bonds, model.batch).ravel()
    for member in np.flatnonzero(bonds > highest):
        raise ValueError(
            f"bond is {bonds[member]}; pass the site from which the bond leads on, from {lowest} to {highest[member]}."
        )
    return bonds - lowest + window.margin
