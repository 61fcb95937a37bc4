"""What the user calls the components and the series, and the arguments that may use those names or dates."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from ..core.checks import Data, is_table
from ..ode.priors import PriorLike
from ..ode.systems import NamedSystem, RightHandSide
from .dates import Calendar, are_dates, on_clock

SeriesName: TypeAlias = str | int | float


def names_of_columns(counts: Data) -> tuple[str, ...] | None:
    """None unless the counts are a table whose columns have distinct names, and not just their positions."""
    if not is_table(counts):
        return None
    table: Any = counts
    names = tuple(str(name) for name in table.columns.get_level_values(-1))
    positions = tuple(str(position) for position in range(len(names)))
    return names if len(set(names)) == len(names) and names != positions else None


def require_order_of(f: RightHandSide, columns: tuple[str, ...] | None) -> None:
    """Column k is state k, so columns that have the names of f's states must have their order too."""
    if isinstance(f, NamedSystem) and columns is not None and set(columns) == set(f.states) and columns != f.states:
        raise ValueError(f"The counts are in the order {list(columns)}; pass them in that of f, {list(f.states)}.")


def names_of_components(
    columns: tuple[str, ...] | None, initial_prior: PriorLike | None, of_states: tuple[str, ...]
) -> tuple[str, ...] | None:
    """The columns', or else the keys of `initial_prior`. None if the user gave neither."""
    if columns is not None or not isinstance(initial_prior, Mapping):
        return columns
    return of_states if set(initial_prior) == set(of_states) else tuple(map(str, initial_prior))


def in_order_of(names: Sequence[str], of_states: Sequence[str], initial_prior: PriorLike | None) -> PriorLike | None:
    """A dict's entries go by the names of the components, or of f's states. One that has neither goes by position."""
    if not isinstance(initial_prior, Mapping):
        return initial_prior
    entries = {str(key): entry for key, entry in initial_prior.items()}
    for known in names, of_states:
        if set(entries) == set(known):
            return [entries[name] for name in known]
    if set(entries) & set(names):
        raise ValueError(f"initial_prior has the keys {list(entries)}; pass exactly {list(names)}.")
    return initial_prior


def names_of_series(series: Data | None) -> tuple[SeriesName, ...] | None:
    """In sorted order, as plain values that a file can hold."""
    if series is None:
        return None
    distinct = np.unique(np.asarray(series.cpu() if isinstance(series, torch.Tensor) else series))
    if distinct.dtype.kind in "biuf":
        return tuple(distinct.tolist())
    return tuple(str(name) for name in distinct)


def plain_doses(doses: Any, calendar: Calendar | None, names: Sequence[str]) -> Any:
    """The same rows of (time, state, amount), however nested, with days for dates and indices for these names."""
    if is_table(doses):
        doses = doses.to_numpy()
    if isinstance(doses, np.ndarray):
        doses = doses.tolist()
    if not isinstance(doses, list | tuple) or len(doses) == 0:
        return doses
    if isinstance(doses[0], list | tuple) or np.ndim(doses[0]) > 0:
        return [plain_doses(entry, calendar, names) for entry in doses]

    time, *rest = doses
    if are_dates([time]):
        time = torch.as_tensor(on_clock("doses", time, calendar)).item()
    return [time, *(names.index(entry) if isinstance(entry, str) and entry in names else entry for entry in rest)]
