"""Which column of a table plays which role: the id, the time, the position or x and y, and the lane."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

Role: TypeAlias = Literal["id", "time", "position", "x", "y", "lane"]
Choices: TypeAlias = Mapping[Role, str]
"""The columns that the user named."""

Name = TypeVar("Name", bound=Hashable)

_SUBJECTS = {"vehicle", "veh", "car", "person", "ped", "pedestrian", "agent"}
_SUBJECTS |= {"track", "particle", "object", "trajectory"}
_CLOCKS = {"time", "t", "timestamp", "datetime", "seconds", "timesteptime"}
_COUNTERS = {"frame", "fr", "frameid", "step", "timestep"}

# As `_plain` spells them.
_USUAL_NAMES: dict[Role, set[str]] = {
    "id": {"id", "name"} | {subject + ending for subject in _SUBJECTS for ending in ("", "id", "no")},
    "time": _CLOCKS | _COUNTERS,
    "position": {"position", "pos", "s", "distance", "cell", "site", "vehiclepos"},
    "x": {"x", "posx", "xpos", "positionx", "localx", "vehiclex"},
    "y": {"y", "posy", "ypos", "positiony", "localy", "vehicley"},
    "lane": {"lane", "laneid", "laneno", "vehiclelane"},
}
_TEXTUAL_ROLES = ("id", "lane")
_FOOTERS = {"total", "totals", "grand total", "sum", "average", "mean"}
_UNIT = re.compile(r"\s*[/(\[].*|[_ ](m|cm|mm|km|ft|px|s|sec|ms)$")  # as in "x/m", "time (s)" and "pos_km"
_PERFECT_CORRELATION = 1 - 1e-9  # which allows for rounding


def candidates(names: Iterable[Name], chosen: Choices) -> dict[Role, list[Name]]:
    """The columns that could play each role. A chosen one plays no other."""
    names = list(names)
    taken = {_caseless(name) for name in chosen.values()}
    free = [(name, _plain(name)) for name in names if _caseless(name) not in taken]
    found = {}
    for role, usual in _USUAL_NAMES.items():
        if role in chosen:
            found[role] = [name for name in names if _caseless(name) == _caseless(chosen[role])]
        else:
            found[role] = [name for name, plain in free if plain in usual]
    if "position" in chosen:
        found["x"] = []
        found["y"] = []
    elif "x" in chosen:
        found["position"] = []
    return found


def _caseless(name: Hashable) -> str:
    return str(name).strip().lower()


def _plain(name: Hashable) -> str:
    """Without case, unit or punctuation."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", _caseless(name)))


def select(table: pd.DataFrame, chosen: Choices) -> pd.DataFrame:
    """The columns id, time, x, and where there are any y and lane. A position along the lane becomes x."""
    found = _position_or_coordinates(candidates(table.columns, chosen))
    _require_roles(table, found, chosen)
    table = _without_footer(table, id_column=found["id"][0])
    time_column = found["time"][0]
    if table[time_column].hasnans:
        table = table.dropna(subset=[time_column])
    columns = {}
    for role, names in found.items():
        if names:
            columns["x" if role == "position" else role] = _one_column(table, names, role)
    return pd.DataFrame(columns, copy=False)


def _position_or_coordinates(found: dict[Role, list[Name]]) -> dict[Role, list[Name]]:
    """Keep one of the two. Without its lane, a position may start again on each stretch of road, so x is safer."""
    if found["position"] and (found["lane"] or not found["x"]):
        return {**found, "x": [], "y": []}
    return {**found, "position": []}


def _require_roles(table: pd.DataFrame, found: dict[Role, list[Name]], chosen: Choices) -> None:
    needed = {"id", "time", *chosen}
    if not found["x"]:
        needed.add("position")
    for role, names in found.items():
        if role in needed and not names:
            raise ValueError(
                f"No column holds the {role}, among {list(table.columns)}; name it with --{role}, or {role}=."
            )


def _without_footer(table: pd.DataFrame, id_column: Hashable) -> pd.DataFrame:
    """A spreadsheet's last row may hold totals."""
    if len(table) and str(table[id_column].iloc[-1]).strip(" :").lower() in _FOOTERS:
        return table.iloc[:-1]
    return table


def _one_column(table: pd.DataFrame, names: list[Name], role: Role) -> pd.Series:
    """Several columns may hold one role, so long as they agree."""
    first, *others = [_values(table[name], role) for name in names]
    if not all(_agree(first, other, role) for other in others):
        raise ValueError(f"The columns {names} could each hold the {role}; choose one with --{role}, or {role}=.")
    return first


def _agree(first: pd.Series, second: pd.Series, role: Role) -> bool:
    """As do an id and a name that group the rows alike, or a frame and its time."""
    if role in _TEXTUAL_ROLES:
        return np.array_equal(first.factorize()[0], second.factorize()[0])
    return bool(first.corr(second) > _PERFECT_CORRELATION)


def _values(column: pd.Series, role: Role) -> pd.Series:
    """Ids and lanes as they are, and all else as floats."""
    if role in _TEXTUAL_ROLES:
        return column
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    if role == "time" and column.dtype.kind in "mM":  # durations or dates
        return _elapsed(column).dt.total_seconds()
    numbers = pd.to_numeric(column, errors="coerce")
    unreadable = numbers.isna() & column.notna()
    if not unreadable.any():
        return numbers.astype(float)
    if role == "time" and numbers.isna().all():
        return _elapsed(_parse_times(column.astype("string").str.strip())).dt.total_seconds()
    raise ValueError(f"Column {column.name!r} holds {column[unreadable].iloc[0]!r}; keep only plain numbers in it.")


def _elapsed(times: pd.Series) -> pd.Series:
    return times - times.min()


def _parse_times(text: pd.Series) -> pd.Series:
    """Dates and times. Day and month may be either way round, so long as both readings keep the same intervals."""
    if text.str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
        return pd.to_timedelta(text)
    for spelling in ("ISO8601", "mixed"):
        month_first = pd.to_datetime(text, format=spelling, dayfirst=False, errors="coerce", utc=True)
        if month_first.count() < text.count():
            continue
        day_first = pd.to_datetime(text, format=spelling, dayfirst=True, errors="coerce", utc=True)
        if not _elapsed(month_first).equals(_elapsed(day_first)):
            raise ValueError(
                f"Column {text.name!r} has dates whose day and month could be swapped; write the year first."
            )
        return month_first
    unreadable = text[month_first.isna()]
    raise ValueError(f"Column {text.name!r} holds {unreadable.iloc[0]!r}; keep only numbers or times in it.")
