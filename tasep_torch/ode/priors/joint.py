"""A prior over many values, made of independent parts."""

from collections.abc import Sequence
from itertools import groupby

import torch

from .parts import Known, Unknown, limit_unknowns
from .plain import PlainBlock
from .scales import CentreAndWidth


class Prior:
    """Independent parts, side by side. Points are in standard coordinates, [size, chains].

    Attributes:
        parts: In order.
        sizes: Each part's number of coordinates.
        size: The number of coordinates.
        count: The number of values, known ones included.
        curvature: [size, size], roughly the energy's Hessian.
        log_scale: [size], as for an `Unknown`.
    """

    def __init__(self, parts: Sequence[Known | Unknown], device: torch.device) -> None:
        # Torch cannot join an empty list of tensors, so a prior over nothing has one part with no values.
        self.parts = list(parts) or [Known(torch.zeros(0, dtype=torch.float64, device=device))]
        self.sizes = [part.size for part in self.parts]
        self.size = sum(self.sizes)
        self.count = sum(part.shape.numel() for part in self.parts)
        limit_unknowns(self.size)
        self.curvature = torch.block_diag(*[part.curvature for part in self.parts])
        self.log_scale = torch.cat([part.log_scale for part in self.parts])
        self._blocks = _with_plain_parts_joined(self.parts)
        self._block_sizes = [block.size for block in self._blocks]

    def each(self, points: torch.Tensor) -> list[torch.Tensor]:
        """Each part's values, [chains, *shape]."""
        return [
            part.values(part_points) for part, part_points in zip(self.parts, points.split(self.sizes), strict=True)
        ]

    def values(self, points: torch.Tensor) -> torch.Tensor:
        """[count, chains]"""
        rows = [block.rows(own) for block, own in zip(self._blocks, points.split(self._block_sizes), strict=True)]
        return rows[0] if len(rows) == 1 else torch.cat(rows)

    def energy(self, points: torch.Tensor) -> torch.Tensor:
        """[chains]"""
        first, *others = (
            block.energy(own) for block, own in zip(self._blocks, points.split(self._block_sizes), strict=True)
        )
        return sum(others, start=first)

    def locate(self, values: torch.Tensor) -> torch.Tensor:
        """The point, [size], that has these values, [count]."""
        pieces = values.split([part.shape.numel() for part in self.parts])
        return torch.cat([part.locate(piece.view(part.shape)) for part, piece in zip(self.parts, pieces, strict=True)])

    def relocated(self, point: torch.Tensor, other: "Prior") -> torch.Tensor:
        """The point, [size], that has the values which this one has under the other prior."""
        return self.locate(other.values(point[:, None])[:, 0])

    def values_at(self, coordinates: Sequence[float]) -> torch.Tensor:
        """[count, len(coordinates)]: the values where every coordinate is the same number, for each of these."""
        return self.values(self.log_scale.new_tensor(coordinates).expand(self.size, -1))

    def middle_and_width(self) -> CentreAndWidth:
        """Of each value, [count], in the user's units. A known value has no width."""
        low, middle, high = self.values_at([-1, 0, 1]).unbind(1)
        return CentreAndWidth(middle, (high - low).abs() / 2)


def _with_plain_parts_joined(parts: Sequence[Known | Unknown]) -> list[PlainBlock | Unknown]:
    blocks: list[PlainBlock | Unknown] = []
    for _, neighbours in groupby(parts, key=lambda part: part.plain_form is None):
        group = list(neighbours)
        if forms := [part.plain_form for part in group if part.plain_form is not None]:
            blocks.append(PlainBlock(forms))
        else:
            blocks += [part for part in group if isinstance(part, Unknown)]
    return blocks
