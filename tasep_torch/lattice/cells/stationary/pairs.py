"""Headways and two-point correlations, from snapshots of the cells."""

from collections.abc import Collection

import numpy as np
import torch

from ....core.devices import from_host
from ...averages import Estimates, Quantity
from ...estimates import Estimate, mean, ratio
from ...ordered_sums import ordered_mean, ordered_sum

_SQUARE_OF_TWO_ERRORS = 2**2 / 2  # so that two errors of a square reach as far as the square of two errors


class PairSums:
    """Whole-number sums for some sets of one length, [sets, lattices, ...]. Those that are not wanted have no columns.

    Attributes:
        snapshots: [sets], how many have been added.
    """

    def __init__(
        self,
        wanted: Collection[Quantity],
        sizes: np.ndarray,
        lattices: int,
        length: int,
        is_ring: bool,
        device: torch.device,
    ) -> None:
        def sums(*shape: int) -> torch.Tensor:
            return torch.zeros(len(sizes), lattices, *shape, dtype=torch.float64, device=device)

        self.snapshots = np.zeros(len(sizes))
        self._gaps = sums(length if "headways" in wanted else 0)
        self._products = sums(length if "correlation" in wanted else 0, length)
        self._sizes = from_host(sizes, device)
        self._is_ring = is_ring

    def add(self, snapshots: torch.Tensor) -> None:
        """[sets, lattices, times, sites]. There are under 2²⁴ times, so float32 counts them exactly."""
        has_rear = snapshots > 0
        self.snapshots += has_rear.shape[2]
        if self._gaps.numel():
            self._gaps += self._count_gaps(has_rear)
        if self._products.numel():
            occupations = has_rear.float()
            self._products += occupations.mT @ occupations

    def _count_gaps(self, has_rear: torch.Tensor) -> torch.Tensor:
        _, lattices, times, length = has_rear.shape
        rows, sites = has_rear.reshape(-1, length).nonzero().unbind(1)
        is_last = torch.ones_like(rows, dtype=torch.bool)
        is_last[:-1] = rows[:-1] != rows[1:]
        ahead = sites.roll(-1)
        if self._is_ring:
            ahead[is_last] = sites[is_last.roll(1)] + length
        lattice = rows // times
        gaps = ahead - sites - self._sizes[lattice // lattices]
        places = lattice * length + gaps
        return torch.bincount(places if self._is_ring else places[~is_last], minlength=self._gaps.numel()).view_as(
            self._gaps
        )

    def keep(self, is_kept: np.ndarray) -> None:
        places = from_host(np.flatnonzero(is_kept), self._sizes.device)
        self.snapshots = self.snapshots[is_kept]
        self._gaps = self._gaps[places]
        self._products = self._products[places]
        self._sizes = self._sizes[places]

    def clear(self, places: np.ndarray) -> None:
        on_device = from_host(places, self._sizes.device)
        self.snapshots[places] = 0
        self._gaps[on_device] = 0
        self._products[on_device] = 0

    def estimates(
        self, places: np.ndarray, weights: torch.Tensor, is_homogeneous: np.ndarray, is_quenched: bool
    ) -> Estimates:
        """For the sets at these places. A pair that was never seen has the error of missing one.

        `weights` has a column for each lattice, or under quenched disorder for each pair of twins.
        """
        on_device = from_host(places, weights.device)
        snapshots = self.snapshots[places]
        found: Estimates = {}
        if self._gaps.numel():
            gaps = self._gaps[on_device]
            gaps = (gaps[:, 0::2] + gaps[:, 1::2] if is_quenched else gaps) * weights[..., None]
            headways = ratio(gaps, ordered_sum(gaps, 2)[..., None])
            found["headways"] = headways.allowing_for(np.ones(1))
        if self._products.numel():
            products = self._products[on_device] / from_host(snapshots, weights.device)[:, None, None, None]
            correlation = _covariance(products, weights, from_host(is_homogeneous, weights.device), is_quenched)
            found["correlation"] = correlation.allowing_for(1 / snapshots[:, None, None])
        return found


def _covariance(
    products: torch.Tensor, weights: torch.Tensor, is_homogeneous: torch.Tensor, is_quenched: bool
) -> Estimate:
    """From each lattice's mean products, [sets, lattices, sites, sites]."""
    if is_homogeneous.any():
        products[is_homogeneous] = _averaged_over_rotations(products[is_homogeneous])
    densities = products.diagonal(dim1=2, dim2=3)
    if is_quenched:
        # Each ring has its own densities. Those of twins are independent, so their product has no bias.
        across = _outer(densities[:, 0::2], densities[:, 1::2])
        return mean((products[:, 0::2] + products[:, 1::2] - (across + across.mT)) * 0.5, weights)
    centre = ordered_mean(densities, 1)[:, None]
    across = _outer(densities, centre)
    covariance = mean(products - (across + across.mT) + _outer(centre, centre), weights)
    # The scatter misses the product of two densities' errors, which is all the error of a variance at half filling.
    errors = mean(densities, weights).error
    return covariance._replace(
        error=np.hypot(covariance.error, _SQUARE_OF_TWO_ERRORS * errors[..., None] * errors[:, None])
    )


def _outer(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return first[..., :, None] * second[..., None, :]


def _averaged_over_rotations(products: torch.Tensor) -> torch.Tensor:
    length = products.shape[-1]
    sites = torch.arange(length, device=products.device)
    by_distance = ordered_mean(products[..., sites[:, None], (sites[:, None] + sites) % length], -2)
    distances = (sites - sites[:, None]).abs()
    return by_distance[..., torch.minimum(distances, length - distances)]
