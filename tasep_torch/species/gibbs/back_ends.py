"""What the Numba and Triton kernels of the Gibbs sampler have in common, and the choice between them."""

from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from ...core import devices

Array = TypeVar("Array")  # a tensor, or what a kernel sees of one

NO_LABEL = -1  # of a particle before its first label is drawn, and of one with no trials ever after


class Arrays(NamedTuple, Generic[Array]):
    """What a kernel reads and writes. Each is contiguous.

    Attributes:
        particles: [particles, (hops, failures), sets] in int64, with the failures in ticks.
        labels: [particles, sets, chains] in int8, which the kernel changes in place.
        totals: [sets, chains, records, 3 × species] in int64, to which it writes the `Totals` after each sweep, field
            after field.
    """

    particles: Array
    labels: Array
    totals: Array


class Settings(NamedTuple):
    """What is the same for every chain."""

    eta_mix: float
    eta_hop: float
    seed: np.uint64
    thinning: int = 1  # so many sweeps share one record, which is that of the last of them


class Kernels(Protocol):
    """The modules `cpu` and `gpu`, which draw the same random numbers."""

    def sample(
        self, arrays: Arrays[torch.Tensor], prior_failures: torch.Tensor, sweeps: range, settings: Settings
    ) -> None:
        """Run these sweeps of every chain. The prior adds `prior_failures`, [sets] in float32, to each species.

        A first pass over the particles sums each species' totals, and draws the missing labels uniformly. Each sweep of
        each chain has a random stream of its own, so it does not matter how a run is cut into calls.
        """


def kernels_for(device: torch.device) -> Kernels:
    """Only the back end in use is imported, since each is slow to load and Triton may be missing."""
    if devices.runs_on_triton(device):
        from . import gpu

        return gpu
    from . import cpu

    return cpu
