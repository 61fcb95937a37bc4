"""The one interface of the Numba and the Triton kernels."""

from typing import Protocol

import torch

from ...core import devices
from .records import Lattices, LaunchParameters, Outputs, Segment, Walk


class Kernels(Protocol):
    """What the modules `cpu.launch` and `gpu.launch` both offer. They give the same integers."""

    def outputs(self, lattices: int, particles: int, dtype: torch.dtype, device: torch.device) -> Outputs:
        """Room for the results of `simulate`, in the order in memory that this back end writes fastest."""

    def simulate(self, parameters: LaunchParameters, lattices: Lattices, ticks: torch.dtype, out: Outputs) -> None:
        """Run open lattices from empty, and fill `out`. The recursion counts time in integers of the dtype `ticks`."""

    def advance(self, parameters: LaunchParameters, lattices: Lattices, segment: Segment) -> None:
        """Run the rows of a segment, whose tensors change in place."""

    def walk_back(self, parameters: LaunchParameters, lattices: Lattices, walk: Walk) -> None:
        """Its tensors change in place. They may be wider than the launch."""

    def cells_in_flight(self, width: int, lattices: int) -> int:
        """How many times `simulate` holds in memory at once, beside its results."""


def kernels_for(device: torch.device) -> Kernels:
    """Only the back end in use is imported, since a machine without a GPU may have no Triton."""
    if devices.runs_on_triton(device):
        from .gpu import launch as triton_kernels

        return triton_kernels
    from .cpu import launch as numba_kernels

    return numba_kernels
