"""The lock that gives a run's folder one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...core.files import drafts_of
from .folders import CHUNKS
from .settings import SETTINGS, Settings, read_settings, write_settings

_LOCK = ".simulate_to.lock"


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
            write_settings(folder, settings)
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


def leftovers(folder: Path) -> list[Path]:
    """The lock and the drafts of a writer that is at work, or was killed."""
    return [*folder.glob(_LOCK), *_drafts(folder)]


def _drafts(folder: Path) -> list[Path]:
    return drafts_of(folder, CHUNKS) + drafts_of(folder, SETTINGS)


def _has_chunks(folder: Path) -> bool:
    return any(folder.glob(CHUNKS))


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
