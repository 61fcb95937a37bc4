"""A species' sufficient statistics, which are all that EM and the Gibbs sampler keep of it."""

from typing import Generic, NamedTuple, TypeVar

import torch

Amount = TypeVar("Amount")  # a tensor, a kernel's vector, or an array of those

SMALLEST_TOTAL = 1e-280  # keeps EM's logarithms finite for a species that is empty, never fails or never hops


class Totals(NamedTuple, Generic[Amount]):
    """How many particles a species has, and the sums of their hops and failures. In EM they are expected values.

    The totals of a whole mixture are stored *field after field*, in 3 × species numbers: every species' particles, then
    every species' hops, then every species' failures.
    """

    particles: Amount
    hops: Amount
    failures: Amount


def split_totals(stored: torch.Tensor) -> Totals[torch.Tensor]:
    """Views [..., species] of totals that are stored field after field, [..., 3 × species]."""
    particles, hops, failures = stored.chunk(3, -1)
    return Totals(particles, hops, failures)
