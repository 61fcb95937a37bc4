"""Read a model's arguments into NumPy arrays, and refuse those that make no sense."""

from typing import TypeAlias

import numpy as np
import torch

from ...core.checks import Data, as_tensor
from ...core.ragged import is_list_of_rows, padded, read_rows

# A plain number where the whole batch shares one, and otherwise an array.
WholeNumbers: TypeAlias = int | np.ndarray
Rates: TypeAlias = float | np.ndarray

LONGEST = 2**30  # the kernels count sites in int32
_HIGHEST_RATE = 1e30  # so that products of rates stay finite
_ROUNDING_IN_MIX = 1e-5  # shares that were computed in float32 miss a sum of 1 by less


def read_whole_numbers(name: str, data: Data, lowest: int) -> WholeNumbers:
    if data is None or isinstance(data, bool):
        data = np.nan
    values = _read_numbers(name, data)
    is_valid = (values >= lowest) & (values <= LONGEST) & (values == values.round())
    if not is_valid.all():
        raise ValueError(f"{name} is {values[~is_valid][0]:g}; pass whole numbers from {lowest} to {LONGEST:,}.")
    return values.astype(np.int64) if values.ndim else int(values)


def read_rates(name: str, data: Data, continuous: bool, may_be_zero: bool = False) -> Rates:
    """Rates in continuous time, and probabilities in parallel time."""
    values = _read_numbers(name, data)
    highest = _HIGHEST_RATE if continuous else 1
    is_high_enough = values >= 0 if may_be_zero else values > 0
    is_valid = is_high_enough & (values <= highest)
    if not is_valid.all():
        raise ValueError(f"{name} holds {values[~is_valid][0]}; pass {_valid_rates(continuous, may_be_zero)}.")
    return values if values.ndim else float(values)


def _valid_rates(continuous: bool, may_be_zero: bool) -> str:
    if continuous:
        lowest = "from 0" if may_be_zero else "above 0"
        return f"a rate {lowest}, and at most {_HIGHEST_RATE:g}"
    interval = "[0, 1]" if may_be_zero else "(0, 1]"
    return f"a probability in {interval}, or update='continuous' for a rate"


def read_mix(mix: Data | None, species: int) -> np.ndarray:
    """[..., species], shares that add up to 1."""
    if mix is None:
        return np.full(species, 1 / species)
    shares = np.atleast_1d(_read_numbers("mix", mix))
    # A species may be absent from some rows, but one that is always absent is a slip.
    ever_comes = shares.reshape(-1, shares.shape[-1]).max(0) > 0
    is_valid = (shares >= 0) & (shares <= 1) & ever_comes
    if not is_valid.all():
        raise ValueError(
            f"mix holds {shares[~is_valid][0]}; pass shares in (0, 1], and leave out species that never come."
        )
    if shares.shape[-1] != species:
        raise ValueError(f"hop has length {species} and mix {shares.shape[-1]}; give each one value per species.")
    totals = shares.sum(-1)
    is_off = np.abs(totals - 1) > _ROUNDING_IN_MIX
    if is_off.any():
        raise ValueError(f"mix sums to {totals[is_off][0]:g}; divide it by its sum, so that the shares add up to 1.")
    return shares


def read_site_rates(data: Data, length: WholeNumbers) -> np.ndarray:
    """[..., the longest length], with ones past the end of a shorter lattice."""
    table, widths = _padded_site_rates(data)
    batch_of({"length": np.shape(length), "site_rates": table.shape[:-1]})
    if (widths != length).any() and (widths != np.max(length)).any():
        raise ValueError(f"site_rates has length {widths}, but length is {length}; pass one for each hop.")
    return _factors_on_sites("site_rates", table, length)


def read_species_site_rates(data: Data, length: WholeNumbers, species: int) -> np.ndarray:
    """[..., species, the longest length], with ones past the end of a shorter lattice."""
    table = _read_numbers("species_site_rates", data)
    wanted = species, int(np.max(length))
    if table.shape[-2:] != wanted:
        raise ValueError(
            f"species_site_rates has shape {list(table.shape)}; pass {list(wanted)}, "
            "with a row for each species of hop and a column for each site."
        )
    batch_of({"length": np.shape(length), "species_site_rates": table.shape[:-2]})
    return _factors_on_sites("species_site_rates", table, np.expand_dims(length, -1))


def _factors_on_sites(name: str, table: np.ndarray, length: WholeNumbers) -> np.ndarray:
    is_site = np.arange(table.shape[-1]) < np.expand_dims(length, -1)
    table = np.where(is_site, table, 1)
    is_valid = (table > 0) & (table <= _HIGHEST_RATE)
    if not is_valid.all():
        raise ValueError(f"{name} holds {table[~is_valid][0]}; pass finite factors above 0.")
    return table


def _padded_site_rates(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """One table, and the lengths that its rows were given with."""
    if is_list_of_rows(data, "site_rates"):
        rows = read_rows("site_rates", data)
        widths = np.array([len(row) for row in rows])
        return _read_numbers("site_rates", padded(rows, fill=1)), widths
    table = np.atleast_1d(_read_numbers("site_rates", data))
    return table, np.array(table.shape[-1])


def batch_of(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that the leading dimensions of these parameters broadcast to."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        batched = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items() if shape)
        raise ValueError(f"The batch shapes differ: {batched}; pass shapes that broadcast.") from error


def _read_numbers(name: str, data: Data) -> np.ndarray:
    """A copy in float64, so that the model does not change with the user's array."""
    values = as_tensor(name, data).to("cpu", torch.float64, copy=True).numpy()
    if not values.size:
        raise ValueError(f"{name} has shape {list(values.shape)}; pass at least one number.")
    return values
