"""What the Numba and Triton kernels of EM have in common, and the choice between them."""

from typing import Generic, NamedTuple, Protocol, TypeVar

import torch

from ...core import devices

Array = TypeVar("Array")  # a tensor, or what a kernel sees of one

MOST_SPECIES_TO_FIT = 64  # the GPU kernels of EM and Gibbs hold a mixture in the registers of one warp


class Settings(NamedTuple):
    """When EM stops, and when it adds momentum.

    Attributes:
        iterations: The most from one start.
        plain_iterations: How many of the first iterations have no momentum.
        tolerance: A start has converged when an iteration gains no more log-likelihood than this.
    """

    iterations: int
    plain_iterations: int
    tolerance: float


class Arrays(NamedTuple, Generic[Array]):
    """What a kernel reads and writes. Each is contiguous.

    Attributes:
        totals: [3 × species, sets, starts] in float64, each start's `Totals`, field after field. The kernel moves them
            to the best that it reaches.
        bins: [(hops, failures, count), sets, bins] in float64, the histograms.
        score: [sets, starts] in float64, to which it writes the log-likelihood less the law's constant.
        iterations: [sets, starts] in int64, to which it writes how many it made, or one more than the limit where it
            did not converge.
    """

    totals: Array
    bins: Array
    score: Array
    iterations: Array


class Kernels(Protocol):
    """The modules `cpu` and `gpu`."""

    def iterate(self, arrays: Arrays[torch.Tensor], settings: Settings, continuous: bool) -> None:
        """Run EM from every start. The failures are gamma times if `continuous`, and else negative binomial counts."""


def kernels_for(device: torch.device) -> Kernels:
    """Only the back end in use is imported, since each is slow to load and Triton may be missing."""
    if devices.runs_on_triton(device):
        from . import gpu

        return gpu
    from . import cpu

    return cpu
