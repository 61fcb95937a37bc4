"""The names of the files in a run's folder, and the files that do not belong there."""

import logging
import secrets
from collections.abc import Iterator
from pathlib import Path

from .settings import SETTINGS, Settings

CHUNKS = "lattices-*.parquet"
_DIGITS = 10  # of a chunk's first lattice, in its name
_CHUNK_NAMES = CHUNKS.replace("*", "[0-9]" * _DIGITS)
_HIDDEN = "_", "."  # Parquet readers pass over names that start so
_PARQUET_MAGIC = b"PAR1"

_log = logging.getLogger(__name__)


def chunk_path(folder: Path, first: int) -> Path:
    return folder / CHUNKS.replace("*", f"{first:0{_DIGITS}}")


def set_aside(path: Path) -> Path:
    """Rename a file so that Parquet readers pass over it. It may be someone's only copy, so it is never deleted."""
    return path.rename(path.with_name(f"_{path.name}.{secrets.token_hex(4)}.set-aside"))


def check_strays(folder: Path, settings: Settings) -> None:
    """A Parquet reader would take any other Parquet file in the folder, or below it, for part of the run."""
    strays = sorted(path for path in _visible_files(folder) if not _is_chunk(path, folder, settings))
    # One with a chunk's name may show that the settings are wrong. Any other is the user's own, and does us no harm.
    if chunks := [path.name for path in strays if path.parent == folder and path.match(_CHUNK_NAMES)]:
        raise ValueError(
            f"{folder} holds chunks that are no part of the run in its {SETTINGS}: {listed(chunks)}. Readers "
            "would mix them in; move them out, or start their names with _."
        )
    if tables := [str(path.relative_to(folder)) for path in strays if _is_parquet(path)]:
        _log.warning("Other Parquet readers will take %s for part of the run in %s.", listed(tables), folder)


def listed(names: list[str], most: int = 5) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _visible_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith(_HIDDEN):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _visible_files(path)
        elif path.is_file():
            yield path


def _is_chunk(path: Path, folder: Path, settings: Settings) -> bool:
    digits = path.stem.rpartition("-")[2]
    return digits.isdecimal() and int(digits) in settings.firsts and path == chunk_path(folder, int(digits))


def _is_parquet(path: Path) -> bool:
    if path.suffix == ".parquet":
        return True
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
