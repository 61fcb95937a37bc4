"""Write files whole, or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise FileExistsError(f"{path} exists; remove it, or choose another name.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist; make it, or choose another name.")


@contextmanager
def new_file(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears under its name only once it is complete and on the disk."""
    path = Path(path)
    refuse_existing(path)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno, f"The disk has no room for {path}; free some, and run again. Finished files are kept."
        ) from error
    finally:
        draft.unlink(missing_ok=True)
