"""Write files whole, or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

# How FAT and many network mounts refuse a hard link.
_NO_LINKS = errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EMLINK
_NAME_IN_A_DRAFT = 50  # characters, so that a draft's name is never too long where the file's is not


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise _name_taken(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist; make it, or choose another name.")


@contextmanager
def new_file(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears under its name only once it is complete and on the disk, and never in place of another."""
    path = Path(path)
    refuse_existing(path)
    draft = path.with_name(f".{path.name[:_NAME_IN_A_DRAFT]}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _publish(draft, path)
    except FileExistsError:
        raise _name_taken(path) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno, f"The disk has no room for {path}; free some, and run again. Finished files are kept."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(folder: Path, pattern: str) -> list[Path]:
    """What `new_file` is writing, or left when it was killed, for the names that match a glob pattern."""
    return list(folder.glob(f".{pattern}.*.partial"))


def _publish(draft: Path, path: Path) -> None:
    """Unlike a rename, a link fails if the name was taken meanwhile, even from another machine."""
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        # Claiming the name first is as exclusive, though the file is then empty for a moment.
        path.touch(exist_ok=False)
        draft.replace(path)


def _name_taken(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} exists; remove it, or choose another name.")
