"""What every fit says about its particles, and the order in which it numbers species."""

from dataclasses import dataclass
from functools import cached_property

import torch

from .histogram import Histogram


@dataclass(frozen=True, eq=False, repr=False)
class Labelling:
    """Species that label a particle come first, fastest first. Leading dimensions are those of the trials.

    Attributes:
        labels: [..., particles], each particle's most probable species.
        hop: [..., species], the hop probabilities.
        mix: [..., species], the shares of the traffic.
        seed: The seed that repeats this fit.
    """

    labels: torch.Tensor
    hop: torch.Tensor
    mix: torch.Tensor
    seed: int
    _histogram: Histogram
    _bin_probabilities: torch.Tensor  # [sets, species, bins]

    @cached_property
    def probabilities(self) -> torch.Tensor:
        """[..., particles, species], the probability that each particle is of each species."""
        return self._histogram.by_particle(self._bin_probabilities.mT)

    def _columns(self) -> dict[str, torch.Tensor]:
        return {}

    def __repr__(self) -> str:
        """A table of one data set's species, or the shape of a batch."""
        data = self._histogram
        title = f"{type(self).__name__} of {self.hop.shape[-1]} species to {data.particles:,} particles"
        if data.batch.numel() > 1:
            return f"{title}, in each of {list(data.batch)} data sets"
        sizes = self.labels.flatten().bincount(minlength=self.hop.shape[-1])
        table = {"species": torch.arange(len(sizes)), "particles": sizes, "hop": self.hop, "mix": self.mix}
        table |= self._columns()
        rows = [list(table), *zip(*(map(_cell, column.flatten().tolist()) for column in table.values()), strict=True)]
        return "\n".join([title, *("".join(f"{cell:>11}" for cell in row) for row in rows)])


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def label(data: Histogram, probabilities: torch.Tensor, hop: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Number the species. Gives their order, [sets, species], and the labels and probabilities in that order."""
    best = probabilities.max(1).indices
    occupied = torch.zeros_like(hop, dtype=torch.int64).scatter_add_(1, best, data.counts) > 0
    order = torch.where(occupied, -hop, 1 - hop / 2).argsort(stable=True)
    probabilities = probabilities.take_along_dim(order[..., None], 1)
    return order, data.by_particle(probabilities.max(1).indices), probabilities
