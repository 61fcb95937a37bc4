"""Files of trajectories: tables by pandas, and SUMO's floating-car XML as a stream."""

import csv
import gzip
import itertools
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from .columns import Choices, candidates, select

_LINES_TO_HEADER = 5000
_SEPARATORS = ("\t", ";", ",", "|", " ")
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "#DIV/0!", "#VALUE!"]
_CELLS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "False": 0, "True": 1, "FALSE": 0, "TRUE": 1}
_CELLS |= {f"{value:.18e}": value for value in (0, 1)}  # as NumPy writes them
_PETRACK = ["id", "frame", "x", "y"]


def read_file(path: Path, chosen: Choices) -> pd.DataFrame | np.ndarray:
    """Tracks, or a space-time diagram."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if kind in (".parquet", ".pq"):
            with _open(path, "rb") as file:
                wanted = candidates(names := pq.read_schema(file).names, chosen).values()
                return select(
                    pd.read_parquet(file, columns=list(itertools.chain(*wanted)) or names).reset_index(), chosen
                )
        if kind == ".npy":
            with _open(path, "rb") as file:
                return np.load(file, allow_pickle=False)
        return select(_read_xml(path), chosen) if kind == ".xml" else _read_text(path, chosen)
    except (expat.ExpatError, pd.errors.ParserError, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error


def _open(path: Path, mode: str) -> IO[Any]:
    options = {} if "b" in mode else {"encoding": "utf-8-sig", "errors": "backslashreplace"}
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, mode, **options)  # type: ignore[call-overload]


def _read_xml(path: Path) -> pd.DataFrame:
    numbers, codes = (
        {name: array("d") for name in ("time", "x", "y", "pos")},
        {name: array("i") for name in ("id", "lane")},
    )
    names: dict[str, dict[str, int]] = {name: {} for name in codes}
    clock = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag == "timestep":
            # SUMO may write the time as days, hours, minutes and seconds.
            parts = reversed(attributes.get("time", "nan").split(":"))
            clock["time"] = sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
        elif tag == "vehicle" and clock:
            for name, column in numbers.items():
                column.append(float(clock.get(name, attributes.get(name, "nan"))))
            for name, coded in codes.items():
                coded.append(names[name].setdefault(attributes[name], len(names[name])) if name in attributes else -1)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with _open(path, "rb") as file:
        parser.ParseFile(file)
    if not codes["id"]:
        raise ValueError(f"{path} has no <vehicle> in a <timestep>; pass SUMO's floating-car output.")
    columns = {name: pd.Categorical.from_codes(np.asarray(codes[name]), list(names[name])) for name in codes}
    return pd.DataFrame(columns | {name: np.asarray(column) for name, column in numbers.items()}).dropna(
        axis=1, how="all"
    )


def _split(line: str, separator: str) -> list[str]:
    return (
        line.split()
        if separator == " "
        else [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    )


def _read_text(path: Path, chosen: Choices) -> pd.DataFrame | np.ndarray:
    with _open(path, "rt") as file:
        head = [
            line.rstrip("\r\n") for line in itertools.islice(iter(lambda: file.readline(2**16), ""), _LINES_TO_HEADER)
        ]
        if any("\0" in line for line in head[:2]):
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8, or give it the ending of its format.")
        start, separator, names = _find_header(head, chosen)
        rows = [line for line in head[start:] if _has_data(line)]
        if not rows:
            raise ValueError(f"{path} has no rows of data.")
        separator = separator or next((mark for mark in _SEPARATORS if mark in rows[-1].strip()), ",")
        if separator in "\t " and len(_split(rows[0], "\t")) < 3:  # PeTrack's header need not be spaced as its rows are
            separator = " "
        start += next(skipped for skipped, line in enumerate(head[start:]) if line == rows[0])
        file.seek(0)
        for _ in range(start):
            file.readline()
        options = {"sep": r"\s+" if separator == " " else separator, "header": None, "skipinitialspace": True}
        first = _split(rows[0], separator)
        if not names and {cell for row in rows[1:50] for cell in _split(row, separator)[first[0] == "" :]} <= set(
            _CELLS
        ):
            cells = pd.read_csv(file, **options, dtype=str).iloc[
                int(not set(first) <= set(_CELLS)) :, int(first[0] == "") :
            ]
            return cells.dropna(how="all").map(_CELLS.get).to_numpy(float)
        if not names and not (any(line.startswith("#") for line in head) and len(first) >= len(_PETRACK)):
            raise ValueError(
                f"{path} has no header that names an id, a time and a position. It starts with {rows[0]!r}; "
                "name its columns with --id, --time and --position."
            )
        names = names or _PETRACK
        roles = candidates(names, chosen)
        used = {place: name for place, name in enumerate(names) if any(name in found for found in roles.values())}
        if len(set(used.values())) < len(used):
            raise ValueError(f"{path} has two columns of one name, among {names}; rename one.")
        textual = [place for place, name in used.items() if name in roles["id"] + roles["lane"]]
        decimal = "," if separator != "," and any(re.search(r"\d,\d", row) for row in rows) else "."
        if separator != " ":
            with suppress(pa.ArrowException):  # pandas is slower, but takes untidy rows and times written as text
                return select(
                    _tidied(_read_quickly(path, start, separator, decimal, used, textual), textual).rename(
                        columns=used
                    ),
                    chosen,
                )
        missing = {place: [""] if place in textual else _MISSING for place in used}
        kinds = {"usecols": list(used), "dtype": dict.fromkeys(textual, object), "decimal": decimal}
        table = pd.read_csv(file, **options, **kinds, keep_default_na=False, na_values=missing)
    return select(_tidied(table, textual).rename(columns=used), chosen)


def _read_quickly(
    path: Path, start: int, separator: str, decimal: str, used: dict[int, str], textual: list[int]
) -> pd.DataFrame:
    kinds = {
        f"f{place}": pa.dictionary(pa.int32(), pa.string()) if place in textual else pa.float64() for place in used
    }
    with _open(path, "rb") as file:
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(skip_rows=start, autogenerate_column_names=True, block_size=2**23),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                column_types=kinds, include_columns=list(kinds), null_values=_MISSING, decimal_point=decimal
            ),
        )
    return table.to_pandas(split_blocks=True).set_axis(list(used), axis=1)


def _tidied(table: pd.DataFrame, textual: list[int]) -> pd.DataFrame:
    """Names without the spaces around them."""
    for place in textual:
        column = table[place].astype("category").cat
        codes, seen = column.codes.to_numpy(), column.categories
        stripped = pd.Index(np.asarray(seen), dtype=str).str.strip()
        merged, names = stripped.where(stripped != "").factorize()
        table[place] = pd.Categorical.from_codes(np.append(merged, -1).astype(np.int32)[codes], names, validate=False)
    return table


def _find_header(head: list[str], chosen: Choices) -> tuple[int, str | None, list[str]]:
    """The line after it, its separator and its names. It may follow a title, or be a comment as in PeTrack."""
    best: tuple[int, str | None, list[str]] = 0, None, []
    most = 1
    for number, line in enumerate(head):
        for separator in _SEPARATORS if re.search("[a-zA-Z]", line) else ():
            names = _split(line.lstrip("# "), separator)
            found = candidates(names, chosen)
            roles = bool(found["id"]) + bool(found["time"]) + bool(found["position"] or found["x"])
            # A title may use the same words, but then the rows below do not split into as many cells.
            below = (row for row in itertools.islice(head, number + 1, None) if _has_data(row))
            if roles > most and (
                line.startswith("#") or _splits_into(below, separator, len(list(filter(None, names))))
            ):
                best, most = (number + 1, separator, names), roles
                if roles == 3 and not line.startswith("#"):
                    return best
    return best


def _has_data(line: str) -> bool:
    return bool(line.strip(' \t;,|"')) and not line.startswith("#")


def _splits_into(rows: Iterator[str], separator: str, cells: int) -> bool:
    return max((len(_split(row, separator)) for row in itertools.islice(rows, 5)), default=cells) >= cells
