"""Known values and independent normals and log-normals, which most priors consist of, as one block.

A prior that is given as a dict has a part for each value. Taken one by one, they would cost more than the ODE's solve.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch


class PlainForm(NamedTuple):
    """Each value is `centre + width × its coordinate`, or the exponential of that. A known value has no width."""

    centre: torch.Tensor  # [count]
    width: torch.Tensor  # [count]
    is_logarithm: torch.Tensor  # [count]
    linear_term: torch.Tensor  # [size], of the energy, beside half the sum of squares


class PlainBlock:
    """Neighbouring parts that have plain forms. Points are [size, chains]."""

    def __init__(self, forms: Sequence[PlainForm]) -> None:
        joined = PlainForm._make(torch.cat(fields) for fields in zip(*forms, strict=True))
        self.size = len(joined.linear_term)
        self._centre = joined.centre[:, None]
        self._width = joined.width[:, None]
        self._linear_term = joined.linear_term
        (self._unknown_rows,) = joined.width.nonzero(as_tuple=True)
        (self._logarithm_rows,) = joined.is_logarithm.nonzero(as_tuple=True)

    def rows(self, points: torch.Tensor) -> torch.Tensor:
        """The values, [count, chains]."""
        count = len(self._centre)
        if self.size < count:
            points = points.new_zeros(count, points.shape[1]).index_copy(0, self._unknown_rows, points)
        free = torch.addcmul(self._centre, self._width, points)
        if len(self._logarithm_rows) == count:
            return free.exp()
        if len(self._logarithm_rows):
            return free.index_copy(0, self._logarithm_rows, free[self._logarithm_rows].exp())
        return free

    def energy(self, points: torch.Tensor) -> torch.Tensor:
        """[chains]"""
        return torch.addmv(points.square().sum(0), points.T, self._linear_term, beta=0.5)
