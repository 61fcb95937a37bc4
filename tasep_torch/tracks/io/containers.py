"""Open a file of trajectories with the reader that its ending names."""

import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from .roles import candidates, main_roles
from .sumo import read_sumo
from .table import Cells, Options, Source, Table, option
from .text import Text, not_text, read_text

_PACKERS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_BAD_PACKING = gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError
_BAD_CONTENT = expat.ExpatError, pd.errors.ParserError, sqlite3.DatabaseError, pa.ArrowInvalid, CalamineError
_NOT_READ = {".json": "JSON", ".jsonl": "JSON", ".geojson": "JSON", ".h5": "HDF5", ".hdf5": "HDF5", ".hdf": "HDF5"}


def open_file(path: Path, options: Options) -> Table | np.ndarray:
    """A table, or the array of a space-time diagram."""
    name = path.stem if path.suffix.lower() in _PACKERS else path.name
    origin = str(path)
    if path.suffix.lower() == ".zip":
        with _naming_damage(path), zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        name = _choose(origin, "file", dict.fromkeys(names, True), options.table)
        origin = f"{name} in {path}"
        options = options._replace(table=None if options.table == name else options.table)
    ending = Path(name).suffix.lower()
    if ending in _NOT_READ:
        raise ValueError(
            f"{origin} is {_NOT_READ[ending]}, which has no one layout for tracks; make a table of it first. "
            "The manual's page on trajectories has a recipe."
        )
    return _READERS.get(ending, read_text)(Source(origin, partial(_unpacked, path, name)), options)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_BAD_PACKING, *_BAD_CONTENT) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error
    except UnicodeError as error:
        raise not_text(str(path)) from error


@contextmanager
def _unpacked(path: Path, name: str) -> Iterator[IO[bytes]]:
    ending = path.suffix.lower()
    with _naming_damage(path):
        if ending == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open(name) as file:
                yield file
        else:
            with _PACKERS[ending].open(path) if ending in _PACKERS else path.open("rb") as file:
                yield file


def _choose(origin: str, kind: str, could_be_tracks: Mapping[str, bool], chosen: str | None) -> str:
    """One of a container's parts."""
    if chosen in could_be_tracks:
        return str(chosen)
    likely = [name for name, could in could_be_tracks.items() if could] or list(could_be_tracks)
    if not likely:
        raise ValueError(f"{origin} holds no {kind}; pass a file with trajectories.")
    if len(likely) > 1 or (chosen is not None and len(could_be_tracks) > 1):
        raise ValueError(
            f"{origin} has the {kind}s {list(could_be_tracks)}; choose one, as with {option('table', likely[0])}."
        )
    return likely[0]


def _has_every_role(names: Sequence[str], options: Options) -> bool:
    return all(main_roles(candidates(names, options.columns)))


def _read_workbook(source: Source, options: Options) -> Table | np.ndarray:
    """A sheet may have titles and units, as text may, so it is read as that."""
    with source.open() as file:
        frames = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    options = options._replace(encoding="utf_8")
    sheets = {}
    has_tracks = dict.fromkeys(frames, False)
    for name, frame in frames.items():
        text = frame.to_csv(header=False, index=False).encode()
        sheets[name] = Source(f"sheet {name!r} of {source.origin}", partial(io.BytesIO, text))
        with suppress(ValueError):  # a sheet of notes has no rows of data
            has_tracks[name] = _has_every_role(Text(sheets[name], options).dialect.names, options)
    chosen = _choose(source.origin, "sheet", has_tracks, options.table)
    content = read_text(sheets[chosen], options)
    others = [name for name, frame in frames.items() if frame.size and name != chosen]
    if others and isinstance(content, Table):
        content.notes.append(f"The sheets {others} were not read.")
    return content


def _read_database(source: Source, options: Options) -> Table:
    with source.open() as file, closing(_connect(file)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        has_tracks = {
            table: _has_every_role(
                [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])], options
            )
            for table in tables
        }
        table = _choose(source.origin, "table", has_tracks, options.table)
        quoted = table.replace('"', '""')
        return Table.of_frame(
            f"table {table!r} of {source.origin}", pd.read_sql_query(f'SELECT * FROM "{quoted}"', database)
        )


def _connect(file: IO[bytes]) -> sqlite3.Connection:
    """A file that is not packed is opened in place, since its latest rows may be in a log beside it."""
    if isinstance(file, io.BufferedReader):
        return sqlite3.connect(Path(file.name).resolve().as_uri() + "?mode=ro", uri=True)
    database = sqlite3.connect(":memory:")
    database.deserialize(file.read())
    return database


def _read_parquet(source: Source, _: Options) -> Table:
    with source.open() as file:
        names = pq.read_schema(file).names

    def read(textual: Sequence[int], others: Sequence[int]) -> Cells:
        with source.open() as file:
            columns = pq.ParquetFile(file).read([names[number] for number in {*textual, *others}])
        return {number: columns[names[number]].to_pandas() for number in (*textual, *others)}

    return Table(source.origin, names, read)


def _read_array(source: Source, _: Options) -> np.ndarray:
    with source.open() as file:
        return np.load(file, allow_pickle=False)


_READERS: dict[str, Callable[[Source, Options], Table | np.ndarray]] = {
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _read_workbook),
    **dict.fromkeys([".sqlite", ".sqlite3", ".db"], _read_database),
    ".npy": _read_array,
    ".xml": read_sumo,
}
