"""A checksum of a whole file, kept inside it, near its end.

The writer puts `BLANK` where the file's format allows free text, and `fill_in` overwrites its digits. The checksum
covers every other byte, so it also guards the headers and the index, which a format's own checksums leave out.
"""

import os
import zlib
from typing import BinaryIO

_LABEL = b"tasep_torch crc32 "
_DIGITS = 8
BLANK = _LABEL + b"0" * _DIGITS

_TAIL = 2**14  # the last bytes, which hold the label: a Parquet footer has under 1 kB after it
_BLOCK = 2**20


def fill_in(content: memoryview) -> None:
    """Overwrite the digits of the last `BLANK`, in place."""
    tail = bytes(content[-_TAIL:])
    start = len(content) - len(tail) + tail.rindex(BLANK) + len(_LABEL)
    stop = start + _DIGITS
    checksum = zlib.crc32(content[stop:], zlib.crc32(content[:start]))
    content[start:stop] = _as_digits(checksum)


def is_intact(file: BinaryIO) -> bool:
    """Whether the file holds a checksum, and agrees with it."""
    tail_start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
    label = file.read().rfind(_LABEL)
    if label < 0:
        return False
    digits_start = tail_start + label + len(_LABEL)
    file.seek(0)
    checksum = 0
    for position in range(0, digits_start, _BLOCK):
        checksum = zlib.crc32(file.read(min(_BLOCK, digits_start - position)), checksum)
    digits = file.read(_DIGITS)
    return digits == _as_digits(zlib.crc32(file.read(), checksum))


def _as_digits(checksum: int) -> bytes:
    return f"{checksum:0{_DIGITS}x}".encode()
