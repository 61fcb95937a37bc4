"""How Triton kernels are launched."""

from typing import Any

import torch

WARP = 32  # threads


def launch(kernel: Any, programs: int, *arguments: Any, **keywords: Any) -> None:
    """Run so many programs of a kernel, on the GPU that holds its first argument, which need not be the current one."""
    if not programs:
        return
    with torch.cuda.device_of(arguments[0]):
        kernel[(programs,)](*arguments, **keywords)
