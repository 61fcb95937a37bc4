"""One file of a run: a Parquet table of whole lattices, whose footer says which they are and holds a checksum."""

import io
from enum import Enum
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core import checksums
from ...core.files import new_file
from ..engine import Particles
from ..run import FIELDS

Columns: TypeAlias = dict[str, np.ndarray]
"""Each of a run's `FIELDS`, as [lattices, particles]."""

_RUN_KEY = b"tasep_torch.run"
_FIRST_KEY = b"tasep_torch.first_lattice"
_CHECKSUM_KEY = b"tasep_torch.checksum"


class Fault(Enum):
    """Why a chunk cannot be used. Each value ends a sentence about its file."""

    MISSING = "is missing"
    DAMAGED = "is cut short, damaged or rewritten"
    MISPLACED = "holds other lattices than its name says"
    WRONG_SIZE = "holds more or fewer lattices or particles than it should"
    FOREIGN = "belongs to another run"


def columns_of(particles: Particles) -> Columns:
    trials, entry_time, exit_time = particles.times.cpu().numpy()
    species = particles.species.cpu().numpy()
    return {"trials": trials, "species": species, "entry_time": entry_time, "exit_time": exit_time}


def counters(lattices: range, particles: int) -> dict[str, np.ndarray]:
    """The columns that say which particle of which lattice each row is."""
    lattice, particle = np.indices((len(lattices), particles), np.int32).reshape(2, -1)
    return {"lattice": lattice + lattices.start, "particle": particle}


def write_chunk(path: Path, columns: Columns, lattices: range, identity: str) -> None:
    particles = columns["trials"].shape[1]
    table = pa.table(counters(lattices, particles) | {name: columns[name].ravel() for name in FIELDS})
    # Counters and times mostly rise, so their differences are small.
    encodings = {field.name: "DELTA_BINARY_PACKED" for field in table.schema if pa.types.is_integer(field.type)}
    options = {"use_dictionary": False, "compression": "none", "write_page_checksum": True}
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, table.schema, column_encoding=encodings, **options) as writer:
        writer.write_table(table)
        footer = {_RUN_KEY: identity, _FIRST_KEY: str(lattices.start), _CHECKSUM_KEY: checksums.BLANK}
        writer.add_key_value_metadata(footer)
    checksums.fill_in(buffer.getbuffer())
    with new_file(path) as file:
        file.write(buffer.getbuffer())


def fault_by_footer(file: BinaryIO, first: int, identity: str) -> Fault | None:
    """Reads the bytes, and decodes no column."""
    if not checksums.is_intact(file):
        return Fault.DAMAGED
    try:
        footer = pq.read_metadata(file).metadata
    except pa.ArrowInvalid:  # a saved result, which has the same kind of checksum
        return Fault.FOREIGN
    if footer[_RUN_KEY].decode() != identity:
        return Fault.FOREIGN
    if int(footer[_FIRST_KEY]) != first:
        return Fault.MISPLACED
    return None


def read_columns(file: BinaryIO, particles: int) -> Columns:
    """Of a chunk that is known to be sound."""
    return columns_in(pq.ParquetFile(file).read(list(FIELDS)), particles)


def columns_in(table: pa.Table, particles: int) -> Columns:
    return {name: table[name].to_numpy().reshape(-1, particles) for name in FIELDS}
