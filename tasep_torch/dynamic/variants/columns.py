"""Which column of a surveillance table plays which role: the date, the region, the variant and the count."""

import re
from collections.abc import Hashable, Mapping
from typing import Literal, TypeAlias

import pandas as pd

Role: TypeAlias = Literal["date", "region", "variant", "count"]

_EVENTS = ["", "collection", "samplecollection", "sample", "sampling", "specimen"]
_THINGS = ["sequence", "seq", "genome", "sample", "isolate", "read", "case"]
_NUMBERS_OF = ["", "n", "num", "number", "numberof"]
_PLACES = ["region", "location", "country", "state", "province", "division", "county", "city", "area", "site", "geo"]
_KINDS = ["variant", "lineage", "clade", "strain", "genotype", "serotype", "subtype"]

# As `_plain` spells them.
_USUAL_NAMES: dict[Role, set[str]] = {
    "date": {event + "date" for event in _EVENTS}
    | {"dates", "datecollected", "datetime", "timestamp", "time", "t", "day", "days", "month"}
    | {"week", "weekstart", "weekending", "weekend", "yearweek", "epiweek"},
    "region": {place + ending for place in _PLACES for ending in ("", "s", "name")},
    "variant": {kind + ending for kind in _KINDS for ending in ("", "s", "name")}
    | {"pango", "pangolineage", "pangolinlineage", "nextcladepango", "nextstrainclade", "wholabel"},
    "count": {"count", "counts", "n", "num", "number"}
    | {number + thing + "s" for number in _NUMBERS_OF for thing in _THINGS}
    | {thing + "count" for thing in _THINGS},
}
_NEEDED: tuple[Role, ...] = ("date", "variant")
_PARTS_OF_A_DATE = {"year", "month"}

_UNIT = re.compile(r"\s*[(\[].*")  # as in "time (days)"
_IDENTIFIER = re.compile(r"(.*[\W_])?id|index|unnamed: 0")
_LIKE_A_NUMBER = r"[\d\s.,%]*\d[\d\s.,%]*|[\d.]+e[-+]\d+"


def find_columns(table: pd.DataFrame | pd.Series, chosen: Mapping[Role, Hashable | None]) -> dict[Role, pd.Series]:
    """Each under its own name. There may be no region, and a line list has no count."""
    table = _with_index_as_columns(table)
    named = {role: _chosen_column(table, role, name) for role, name in chosen.items() if name is not None}
    taken = [column.name for column in named.values()]
    if len(set(taken)) < len(taken):
        raise ValueError(f"One column is named for two roles, in {taken}; pass another for each.")

    free = [column for name, column in table.items() if name not in taken]
    found = dict(named)
    for role in _USUAL_NAMES:
        column = None if role in named else _usual_column(free, role, list(table.columns))
        if column is not None:
            found[role] = column

    unused = [column for column in free if all(column is not used for used in found.values())]
    if "date" not in named:
        _require_whole_date(found["date"], unused)
    if "count" not in found:
        _require_line_list(found, unused)
    return found


def _with_index_as_columns(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    if isinstance(table, pd.Series):  # as `groupby(...).size()` gives
        table = table.to_frame("count")
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table is a {type(table).__name__}; pass a pandas DataFrame, as pd.read_csv gives.")
    if not len(table):
        raise ValueError("table has no rows; pass some counts.")
    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    kept = [level for level in levels if _is_a_column(level) and level.name not in table.columns]
    columns = [level.to_series(name=level.name or "index") for level in kept] + [column for _, column in table.items()]
    return pd.concat([column.reset_index(drop=True) for column in columns], axis=1)


def _is_a_column(level: pd.Index) -> bool:
    return level.name is not None or _has_dates(level)


def _has_dates(column: pd.Series | pd.Index) -> bool:
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def _chosen_column(table: pd.DataFrame, role: Role, name: Hashable) -> pd.Series:
    if not isinstance(name, Hashable):
        raise TypeError(f"{role} is a {type(name).__name__}; pass the name of a column.")
    exact = [column for own, column in table.items() if own == name]
    matches = exact or [column for own, column in table.items() if _caseless(own) == _caseless(name)]
    if len(matches) != 1:
        raise ValueError(f"{role} is {name!r}, which names {len(matches)} columns; pass one of {list(table.columns)}.")
    return matches[0]


def _usual_column(free: list[pd.Series], role: Role, names: list[Hashable]) -> pd.Series | None:
    matches = [column for column in free if _plain(column.name) in _USUAL_NAMES[role]]
    if role == "date" and not matches:
        matches = [column for column in free if _has_dates(column)]
    if len(matches) > 1:
        rivals = [column.name for column in matches]
        raise ValueError(f"The columns {rivals} could each hold the {role}; choose one with {role}=.")
    if not matches and role in _NEEDED:
        raise ValueError(
            f"No column holds the {role}, among {names}; name it with {role}=. "
            "If each variant has a column, melt() them. If the file was misread, see sep and skiprows in pd.read_csv."
        )
    return matches[0] if matches else None


def _require_whole_date(date: pd.Series, unused: list[pd.Series]) -> None:
    """A number of a week or a day starts again with each year or month."""
    parts = [column.name for column in unused if _plain(column.name) in _PARTS_OF_A_DATE and column.nunique() > 1]
    if parts and pd.api.types.is_numeric_dtype(date):
        raise ValueError(
            f"The date may be spread over the columns {[date.name, *parts]}; join them with pd.to_datetime, "
            f"or pass date={date.name!r} if that one counts on through the whole table."
        )


def _require_line_list(found: Mapping[Role, pd.Series], unused: list[pd.Series]) -> None:
    """Rows are single sequences only if no column could be their count, and they are not one for each variant."""
    remedy = "name it with count=, or pass table.assign(count=1) if each row is one sequence"
    suspects = [column.name for column in unused if _could_be_counts(column)]
    if suspects:
        raise ValueError(f"No column is named as the count, and {suspects} could hold it; {remedy}.")
    keys = pd.DataFrame(found)
    if not keys.duplicated().any() and keys.drop(columns="variant").duplicated().any():
        raise ValueError(f"No column holds the count, and no variant has two rows on one date; {remedy}.")


def _could_be_counts(column: pd.Series) -> bool:
    if _IDENTIFIER.fullmatch(_caseless(column.name)):
        return False
    return bool(column.dropna().drop_duplicates().astype(str).str.fullmatch(_LIKE_A_NUMBER).any())


def _caseless(name: Hashable) -> str:
    return str(name).strip().lower()


def _plain(name: Hashable) -> str:
    """Without case, unit or punctuation."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", _caseless(name)))
