"""Give a table's columns their roles, and read them. A choice is made only where the data leave one possibility."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import as_names, read_cells
from .roles import Candidates, candidates, is_usual
from .table import TEXTUAL_ROLES, Cells, Options, Role, Table, option
from .wide import EVERY_OTHER_COLUMN, stacked

_PERFECT_CORRELATION = 1 - 1e-6  # which allows for rounding
_EARTH_RADIUS = 6_371_000  # metres


class Columns(NamedTuple):
    """Series of one length, in the table's order. Any cell may be missing."""

    values: dict[Role, pd.Series]  # id, time and x, and any of y, lane, link and run. A position is an x.
    reading: str  # which column was taken for what


def columns_of(table: Table, options: Options) -> Columns:
    if not candidates(table.names, options.columns)["id"] and "id" not in options.columns:
        table, options = stacked(table, options)
    found = _one_kind_of_position(table, candidates(table.names, options.columns))
    _require_roles(table, found, options)
    cells = read_cells(table, found, options.time_format)

    time = _one_column(table, cells, found["time"], "time")
    found["id"] = _possible_ids(cells, found["id"], time)
    values = {role: _one_column(table, cells, numbers, role) for role, numbers in found.items() if numbers}
    reading = ", ".join(f"{role} from {table.names[numbers[0]]!r}" for role, numbers in found.items() if numbers)
    if "position" in values:
        values["x"] = values.pop("position")
    if "latitude" in values:
        values["x"], values["y"] = _in_metres(table, values.pop("latitude"), values.pop("longitude"))
    return Columns(values, reading)


def _one_kind_of_position(table: Table, found: Candidates) -> Candidates:
    """Two coordinates come first, since a lone distance may start again on each edge, or be the gap to the leader."""
    x, y = found.pop("x"), found.pop("y")
    latitude, longitude = found.pop("latitude"), found.pop("longitude")
    position = found.pop("position")
    for first, second in (x, y), (y, x):  # as the user may have chosen them
        if first and second and is_usual(table.names[first[0]], "latitude"):
            return found | {"latitude": first, "longitude": second, "link": []}
    if x and y:
        return found | {"x": x, "y": y, "link": []}
    if latitude and longitude:
        return found | {"latitude": latitude, "longitude": longitude, "link": []}
    return found | {"position": position + x}


def _require_roles(table: Table, found: Candidates, options: Options) -> None:
    known = candidates(table.names, options.columns)
    for role, name in options.columns.items():
        if not known[role]:
            raise table.error(f"No column is named {name!r}", f"pass a name, or a number from 1, as the {role}")
    has_no_names = table.names == [str(number + 1) for number in range(len(table.names))]
    has_position = found.get("position") or "x" in found or "latitude" in found
    missing = [
        role for role, has in (("id", found["id"]), ("time", found["time"]), ("position", has_position)) if not has
    ]
    if missing and has_no_names:
        raise table.error(
            "There is no header, so the columns have no names",
            "give them by number, as in --id 1 --time 2 --x 3 --y 4 (in Python, id=1, time=2, x=3, y=4), "
            "or with --position for one along the road",
        )
    if missing:
        remedy = f"name it with {option(missing[0], 'NAME')}"
        if "position" in missing:
            remedy += ". The position needs --position, or --x and --y, or --latitude and --longitude"
        if missing == ["id", "position"]:
            remedy += f". If each vehicle has a column of its own, pass {option('position', EVERY_OTHER_COLUMN)} alone"
        raise table.error(f"No column holds the {missing[0]}", remedy)


def _possible_ids(cells: Cells, numbers: list[int], time: pd.Series) -> list[int]:
    """Not a column that numbers the rows, nor one that names a class of vehicles, if there is a better."""
    if len(numbers) == 1:
        return numbers
    repeating = [number for number in numbers if not cells[number].dropna().is_unique] or numbers
    return [number for number in repeating if is_once_at_a_time([cells[number], time])] or repeating


def is_once_at_a_time(keys: list[pd.Series]) -> bool:
    return not pd.DataFrame(dict(enumerate(keys))).dropna().duplicated().any()


def _one_column(table: Table, cells: Cells, numbers: list[int], role: Role) -> pd.Series:
    """Several may hold one role if they agree, or if they fill different rows, as SUMO's cars and persons do."""
    first, *others = [cells[number] for number in numbers]
    for other in others:
        is_apart = not (first.notna() & other.notna()).any()
        if is_apart and role in TEXTUAL_ROLES:
            first = as_names(first.astype(object).fillna(other.astype(object)))
        elif is_apart:
            first = first.fillna(other)
        elif not _agree(first, other, role):
            names = [table.names[number] for number in numbers]
            choice = names[0] if len(set(names)) == len(names) else str(numbers[0] + 1)
            raise table.error(
                f"The columns {names} could each hold the {role}, and they disagree",
                f"choose one, as with {option(role, choice)}",
            )
    return first


def _agree(first: pd.Series, second: pd.Series, role: Role) -> bool:
    """As do an id and a name that group the rows alike, or a frame and its time."""
    if role in TEXTUAL_ROLES:
        return np.array_equal(first.factorize()[0], second.factorize()[0])
    with np.errstate(invalid="ignore", divide="ignore"):
        return first.equals(second) or bool(first.corr(second) > _PERFECT_CORRELATION)


def _in_metres(table: Table, latitude: pd.Series, longitude: pd.Series) -> tuple[pd.Series, pd.Series]:
    """East and north, on the plane that touches the Earth amid the data."""
    if not abs(latitude.median()) <= 90:
        raise table.error(
            f"The latitudes are around {latitude.median():g}", "pass degrees, or give metres as --x and --y"
        )
    table.notes.append("Latitudes and longitudes are turned into metres.")
    north = np.radians(latitude.where(latitude.abs() <= 90))
    east = np.radians(longitude - longitude.quantile(0.5, "lower"))
    centre = north.median()
    x = np.cos(north) * np.sin(east)
    y = np.cos(centre) * np.sin(north) - np.sin(centre) * np.cos(north) * np.cos(east)
    return _EARTH_RADIUS * x, _EARTH_RADIUS * y
