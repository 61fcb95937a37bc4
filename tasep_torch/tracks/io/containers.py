"""Open a file of trajectories with the reader that its ending names."""

import gzip
from io import BufferedReader
from pathlib import Path
from typing import TypeAlias
from xml.parsers import expat

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from .columns import Choices, candidates, select
from .sumo import read_sumo
from .text import read_text

_Bytes: TypeAlias = BufferedReader | gzip.GzipFile


def read_file(path: Path, chosen: Choices) -> pd.DataFrame | np.ndarray:
    """A table of tracks with the columns of `select`, or the array of a space-time diagram."""
    try:
        with _open(path) as file:
            content = _read(file, path, chosen)
    except (expat.ExpatError, pd.errors.ParserError, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error
    return select(content, chosen) if isinstance(content, pd.DataFrame) else content


def _open(path: Path) -> _Bytes:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read(file: _Bytes, path: Path, chosen: Choices) -> pd.DataFrame | np.ndarray:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in (".parquet", ".pq"):
        return _read_parquet(file, chosen)
    if ending == ".npy":
        return np.load(file, allow_pickle=False)
    if ending == ".xml":
        return read_sumo(file, path)
    return read_text(file, path, chosen)


def _read_parquet(file: _Bytes, chosen: Choices) -> pd.DataFrame:
    """Only the columns that could play a role. If none could, all of them, for the error to list."""
    names = pq.read_schema(file).names
    wanted = [name for found in candidates(names, chosen).values() for name in found]
    return pd.read_parquet(file, columns=wanted or names).reset_index()
