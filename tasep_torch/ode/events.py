"""What happens to an ODE at given times, as the user passes it: doses, and the switches of f."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.checks import Data, as_tensor

DosesLike: TypeAlias = Sequence[Sequence[Any]] | Data
"""Rows of (time, state, amount), or a list of such rows for each series."""

_DOSE_FORM = "pass a list of (time, state, amount), or one such list for each series"


class Dose(NamedTuple):
    """An amount that is added to a state at once. What is observed at that very time is the state before it."""

    time: float  # on the user's clock
    state: int
    amount: float


def read_doses(doses: DosesLike | None, origin: float, state_names: Sequence[str], series: int) -> list[list[Dose]]:
    """One list for each series, or a single one that serves them all. A state is given by its index or its name."""
    given = _as_list(doses if doses is not None else [])
    if not given:
        return []
    if _is_a_row(given[0]):
        given = [given]
    elif len(given) != series:
        raise ValueError(f"doses has lists for {len(given)} series, but there are {series}; {_DOSE_FORM}.")
    return [[_read_dose(row, origin, state_names) for row in _as_list(rows)] for rows in given]


def read_switches(switches: Data | None) -> list[float] | None:
    if switches is None:
        return None
    times = as_tensor("switches", switches).double().flatten()
    if not times.isfinite().all():
        raise ValueError("switches holds NaN or infinity; pass the times at which f jumps.")
    return times.tolist()


def _as_list(rows: Any) -> list[Any]:
    """From a list, an array, a tensor or a table."""
    if hasattr(rows, "to_numpy"):
        rows = rows.to_numpy()
    if hasattr(rows, "tolist"):
        rows = rows.tolist()
    if not isinstance(rows, list | tuple):
        raise ValueError(f"doses holds {rows!r} in place of a list; {_DOSE_FORM}.")
    return list(rows)


def _is_a_row(entry: Any) -> bool:
    parts = _as_list(entry)
    return bool(parts) and not isinstance(parts[0], list | tuple) and not getattr(parts[0], "ndim", 0)


def _read_dose(row: Any, origin: float, state_names: Sequence[str]) -> Dose:
    try:
        time, state, amount = _as_list(row)
        time = float(time)
        amount = float(amount)
    except (TypeError, ValueError) as error:
        raise ValueError(f"doses holds {row!r}; {_DOSE_FORM}.") from error
    if not math.isfinite(time) or not math.isfinite(amount):
        raise ValueError(f"doses holds {row!r}; pass a finite time and amount.")
    if time < origin:
        raise ValueError(f"doses has one at time {time:g}, before the start at {origin:g}; pass an earlier start_time.")

    choices: Sequence[Any] = state_names if isinstance(state, str) else range(len(state_names))
    if state not in choices:
        raise ValueError(
            f"doses holds {row!r}, whose second entry is not a state; pass (time, state, amount), "
            f"with an index from 0 to {len(state_names) - 1} or one of {list(state_names)}."
        )
    return Dose(time, choices.index(state), amount)
