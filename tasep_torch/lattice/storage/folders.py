"""The folder of a run: its settings, the names of its files, and the lock that gives it one writer at a time."""

import hashlib
import json
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ...core.checks import whole_number
from ...core.files import drafts_of, new_file
from ..models import model_from
from ..simulate import Job

FORMAT = "tasep_torch run"
VERSION = 2  # in version 1, neither the settings nor the chunks have a checksum or an identity

# Parquet readers pass over names that start with _ or a dot.
_HIDDEN = "_", "."
SETTINGS = "_run.json"
_LOCK = ".simulate_to.lock"
_CHUNKS = "lattices-*.parquet"
_CHUNK_NAMES = _CHUNKS.replace("*", "[0-9]" * 10)
_PARQUET_MAGIC = b"PAR1"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """What `_run.json` holds."""

    job: Job
    chunk: int
    identity: str  # a digest of the job and the chunk, which each of the run's files repeats
    version: int = VERSION

    @staticmethod
    def of(job: Job, chunk: int) -> "Settings":
        return Settings(job, chunk, _digest(_plain(job, chunk)))

    @property
    def firsts(self) -> range:
        """The first lattice of each chunk."""
        return range(0, self.job.count, self.chunk)

    def lattices_from(self, first: int) -> range:
        return range(first, min(first + self.chunk, self.job.count))

    def differences(self, job: Job, chunk: int) -> list[str]:
        """What another call would change, in the caller's words."""
        ours = _plain(self.job, self.chunk)
        theirs = _plain(job, chunk)
        return ["particles or hops" if key == "rows" else key for key in ours if ours[key] != theirs[key]]


def _plain(job: Job, chunk: int) -> dict[str, Any]:
    model = job.model.settings()
    return {"model": model, "lattices": list(job.shape), "rows": job.rows, "seed": job.seed, "chunk": chunk}


def _digest(plain: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def read_settings(folder: Path) -> Settings | None:
    """None if the folder holds no run."""
    path = folder / SETTINGS
    try:
        return _parse_settings(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged, or is newer than format version {VERSION} ({error}); restore it from a copy, upgrade "
            "tasep_torch, or simulate to another folder. The chunks are untouched, and Parquet readers still open them."
        ) from error


def _parse_settings(text: bytes) -> Settings:
    plain = json.loads(text)
    if not isinstance(plain, dict) or plain.pop("format", None) != FORMAT:
        raise ValueError("it does not describe a run")
    version = whole_number("version", plain.pop("version", None), high=VERSION)
    identity = plain.pop("identity", None)
    if version == 1 and identity is None:
        identity = _digest(plain)
    elif identity != _digest(plain):
        raise ValueError("it fails its checksum")
    model = model_from(plain["model"])
    shape = tuple(whole_number("lattices", size) for size in plain["lattices"])
    if not shape or np.broadcast_shapes(shape, model.batch) != shape:
        raise ValueError("its lattices do not fit its model's batch")
    seed = whole_number("seed", plain["seed"], 0, 2**64 - 1)
    job = Job(model, shape, whole_number("rows", plain["rows"]), seed)
    job.check_counters()
    return Settings(job, whole_number("chunk", plain["chunk"]), identity, version)


def _write_settings(folder: Path, settings: Settings) -> None:
    header = {"format": FORMAT, "version": VERSION, "identity": settings.identity}
    with new_file(folder / SETTINGS) as file:
        file.write(json.dumps(header | _plain(settings.job, settings.chunk)).encode())


def chunk_path(folder: Path, first: int) -> Path:
    return folder / _CHUNKS.replace("*", f"{first:010}")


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


def leftovers(folder: Path) -> list[Path]:
    """The lock and the drafts of a writer that is at work, or was killed."""
    return [*folder.glob(_LOCK), *_drafts(folder)]


def _drafts(folder: Path) -> list[Path]:
    return drafts_of(folder, _CHUNKS) + drafts_of(folder, SETTINGS)


@contextmanager
def sole_writer(folder: Path, settings: Settings, is_new: bool) -> Iterator[None]:
    """Hold the folder for this run. If a new run fails before its first chunk, nothing of it is left.

    The lock turns a second writer away early. Should a file system ignore locks, still only one writer can publish
    `_run.json`, no chunk replaces another, and each chunk says whose it is.
    """
    with _made(folder), _locked(folder):
        stored = read_settings(folder)
        found = stored.identity if stored else None
        expected = None if is_new else settings.identity
        if found != expected:
            raise _busy(folder)
        if is_new and set(folder.iterdir()) - set(leftovers(folder)):
            raise FileExistsError(f"{folder} holds other files, and no {SETTINGS}; pass a new or empty folder.")
        if is_new:
            _write_settings(folder, settings)
        # Where locks are ignored a draft may be a live writer's, who must not be made to give up the folder.
        if _has_chunks(folder):
            _remove_drafts(folder)
        try:
            yield
        except BaseException:
            if is_new and not _has_chunks(folder):
                (folder / SETTINGS).unlink()
            raise
        _remove_drafts(folder)


def _has_chunks(folder: Path) -> bool:
    return any(folder.glob(_CHUNKS))


def _remove_drafts(folder: Path) -> None:
    for draft in _drafts(folder):
        draft.unlink(missing_ok=True)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder and its parents. On a failure, remove those that were made and are still empty."""
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file; pass a new or empty folder.")
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, and frees it when its process ends in any way."""
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    try:
        yield
    finally:
        # Removed while it is held, so that it cannot be the next writer's. Windows refuses, and removes it on release.
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def _busy(folder: Path) -> FileExistsError:
    return FileExistsError(f"Another writer is using {folder}; call again once it has ended, or pass another folder.")
