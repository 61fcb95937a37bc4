"""Which column of a table is which."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Choices: TypeAlias = Mapping[str, str | None]

_SUBJECTS = (
    "vehicle",
    "veh",
    "car",
    "person",
    "ped",
    "pedestrian",
    "agent",
    "track",
    "particle",
    "object",
    "trajectory",
)
_NAMES = {
    "id": {"id", "name", *_SUBJECTS, *(subject + ending for subject in _SUBJECTS for ending in ("id", "no"))},
    "time": {
        "time",
        "t",
        "frame",
        "fr",
        "frameid",
        "step",
        "timestep",
        "timestamp",
        "datetime",
        "seconds",
        "timesteptime",
    },
    "position": {"position", "pos", "s", "distance", "cell", "site", "vehiclepos"},
    "x": {"x", "posx", "xpos", "positionx", "localx", "vehiclex"},
    "y": {"y", "posy", "ypos", "positiony", "localy", "vehicley"},
    "lane": {"lane", "laneid", "laneno", "vehiclelane"},
}
_FOOTERS = {"total", "totals", "grand total", "sum", "average", "mean"}
_UNIT = re.compile(r"\s*[/(\[].*|[_ ](m|cm|mm|km|ft|px|s|sec|ms)$")


def _plain(name: Any) -> str:
    """Without case, unit or punctuation."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", str(name).strip().lower()))


def candidates(names: Iterable[Any], chosen: Choices) -> dict[str, list[Any]]:
    """The columns that could play each role. A chosen one plays no other."""
    found, names = {}, list(names)
    taken = {str(name).strip().lower() for name in chosen.values() if name is not None}
    for role, usual in _NAMES.items():
        if chosen.get(role) is None:
            found[role] = [name for name in names if _plain(name) in usual and str(name).strip().lower() not in taken]
        else:
            found[role] = [name for name in names if str(name).strip().lower() == str(chosen[role]).strip().lower()]
    if chosen.get("position") is not None:
        found["x"] = found["y"] = []
    elif chosen.get("x") is not None:
        found["position"] = []
    return found


def select(table: pd.DataFrame, chosen: Choices) -> pd.DataFrame:
    """The columns id, time, x, and where there are any y and lane. A position along the lane becomes x."""
    found = candidates(table.columns, chosen)
    # Without its lane, a position may start again on each stretch of road.
    if found["position"] and (found["lane"] or not found["x"]):
        found["x"], found["y"] = [], []
    else:
        found["position"] = []
    for role, names in found.items():
        needed = role in ("id", "time") or (role == "position" and not found["x"])
        if not names and (needed or (chosen.get(role) is not None and role != "position")):
            raise ValueError(
                f"No column holds the {role}, among {list(table.columns)}; name it with --{role}, or {role}=."
            )
    if len(table) and str(table[found["id"][0]].iloc[-1]).strip(" :").lower() in _FOOTERS:
        table = table.iloc[:-1]
    if table[found["time"][0]].hasnans:
        table = table.dropna(subset=found["time"][:1])
    columns: dict[str, pd.Series] = {}
    for role, names in found.items():
        options = [_read(table[name], role) for name in names]
        if any(not _equivalent(options[0], other, role) for other in options[1:]):
            raise ValueError(f"The columns {names} could each hold the {role}; choose one with --{role}, or {role}=.")
        columns |= {"x" if role == "position" else role: options[0]} if options else {}
    return pd.DataFrame(columns, copy=False)


def _read(column: pd.Series, role: str) -> pd.Series:
    if role in ("id", "lane") or pd.api.types.is_numeric_dtype(column):
        return column if role in ("id", "lane") else column.astype(float)
    if role == "time" and column.dtype.kind in "mM":
        return (column - column.min()).dt.total_seconds()
    numbers = pd.to_numeric(column, errors="coerce")
    bad = numbers.isna() & column.notna()
    if role == "time" and bad.any() and numbers.isna().all():
        return _read(_clock(column.astype("string").str.strip()), role)
    if bad.any():
        raise ValueError(f"Column {column.name!r} holds {column[bad].iloc[0]!r}; keep only plain numbers in it.")
    return numbers.astype(float)


def _clock(text: pd.Series) -> pd.Series:
    """Dates and times. Day and month may be either way round, so long as both readings keep the same intervals."""
    if text.str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
        return pd.to_timedelta(text)
    for spelling in ("ISO8601", "mixed"):
        readings = [
            pd.to_datetime(text, format=spelling, dayfirst=first, errors="coerce", utc=True) for first in (False, True)
        ]
        if readings[0].notna().sum() == text.notna().sum():
            if not (readings[0] - readings[0].min()).equals(readings[1] - readings[1].min()):
                raise ValueError(
                    f"Column {text.name!r} has dates whose day and month could be swapped; write the year first."
                )
            return readings[0]
    raise ValueError(
        f"Column {text.name!r} holds {text[readings[0].isna()].iloc[0]!r}; keep only numbers or times in it."
    )


def _equivalent(first: pd.Series, second: pd.Series, role: str) -> bool:
    """As are a frame and its time."""
    if role in ("id", "lane"):
        return np.array_equal(first.factorize()[0], second.factorize()[0])
    return bool(first.corr(second) > 1 - 1e-9)
