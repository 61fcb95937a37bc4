"""How Triton kernels are launched."""

from collections.abc import Iterator
from typing import Any

import torch

WARP = 32  # threads

_SECONDS_BETWEEN_WAITS = 0.25


def launch(kernel: Any, programs: int, *arguments: Any, **keywords: Any) -> None:
    """Run so many programs of a kernel, on the GPU that holds its first argument, which need not be the current one."""
    if not programs:
        return
    with torch.cuda.device_of(arguments[0]):
        kernel[(programs,)](*arguments, **keywords)


class Pace:
    """Cuts a long run into launches, and waits for the GPU now and then, so that Ctrl-C is heard.

    The host would otherwise queue hours of work in a moment. A short run never waits.
    """

    def __init__(self, seconds_each: float, device: torch.device) -> None:
        """`seconds_each` is the rough time of one unit of the work."""
        self._most_queued = max(int(_SECONDS_BETWEEN_WAITS / seconds_each), 1)
        self._queued = 0
        self._device = device

    def pieces(self, units: int) -> Iterator[range]:
        """So many more units, in one range for each launch."""
        start = 0
        while start < units:
            if self._queued == self._most_queued:
                self._wait()
            piece = range(start, min(start + self._most_queued - self._queued, units))
            yield piece
            self._queued += len(piece)
            start = piece.stop

    def _wait(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self._queued = 0
