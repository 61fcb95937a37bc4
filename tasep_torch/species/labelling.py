"""What every fit says about its particles, and the order in which it numbers species."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch

from ..checks import Data
from ..devices import slices
from ..results import Result, frame_of
from ..tables import format_table
from .family import log_binomial, log_weights
from .histogram import Histogram, histogram_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

UNDETERMINED = -1


@dataclass(frozen=True, eq=False, repr=False)
class Labelling(Result):
    """Species that label a particle come first, fastest first. Leading dimensions are those of the trials.

    Attributes:
        labels: [..., particles], each particle's most probable species, or −1 for one with no trials.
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

    def _draws(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Of `hop` and `mix`, each [..., draws, species]."""
        return self.hop[..., None, :], self.mix[..., None, :]

    def classify(self, trials: Data, hops: Data) -> "Labelling":
        """Label new particles by this fit. If it is a batch, they need its leading dimensions."""
        data = histogram_of(trials, hops, self.hop.device)
        if self.hop.shape[:-1].numel() > 1 and data.batch != self._histogram.batch:
            raise ValueError(
                f"trials has the leading shape {list(data.batch)}; pass the fit's, {list(self.hop.shape[:-1])}."
            )
        hop, mix = (draws.reshape(-1, *draws.shape[-2:]) for draws in self._draws())
        probabilities = mean_probabilities(data, mix.log(), -hop.nan_to_num(0.5).logit())
        return Labelling(labels_of(data, probabilities), self.hop, self.mix, self.seed, data, probabilities)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each particle, with its species and the probability of that."""
        data = self._histogram
        columns = {
            "hops": data.hops,
            "trials": data.hops + data.failures,
            "probability": self._bin_probabilities.amax(1),
        }
        columns = {"species": self.labels} | {name: data.by_particle(values) for name, values in columns.items()}
        return frame_of(
            {name: values.reshape(-1, data.particles) for name, values in columns.items()}, ["data_set", "particle"]
        )

    def plot(self, data_set: int = 0) -> "Figure":
        """One data set's trials, for the particles that made the most hops, beside each species' law."""
        from .. import plots

        data = self._histogram
        hops, failures, counts = (values[data_set] for values in (data.hops, data.failures, data.counts))
        whole = (hops == hops.max()) & (counts > 0)
        grid = torch.linspace(0, int(failures[whole].max()) + 1, 400, device=hops.device).long().unique()
        hop, mix = (values.reshape(-1, values.shape[-1])[data_set] for values in (self.hop, self.mix))
        laws = log_weights(hops.max()[None], grid, mix.log(), -hop.nan_to_num(0.5).logit()) + log_binomial(
            hops.max(), grid
        )
        arrays = failures[whole] + hops.max(), counts[whole], grid + hops.max(), laws[mix > 0].exp()
        return plots.trials(*(array.cpu().numpy() for array in arrays))

    def _columns(self) -> dict[str, torch.Tensor]:
        return {}

    def __repr__(self) -> str:
        data, species = self._histogram, self.hop.shape[-1]
        title = f"{type(self).__name__} of {species} species to {data.particles:,} particles"
        if len(data.counts) > 1:
            return f"{title}, in each of {list(data.batch)} data sets"
        sizes = (self.labels.flatten() + 1).bincount(minlength=species + 1)[1:]
        table = {
            "species": torch.arange(species),
            "particles": sizes,
            "hop": self.hop,
            "mix": self.mix,
        } | self._columns()
        return f"{title}\n{format_table({name: column.flatten().tolist() for name, column in table.items()})}"


def mean_probabilities(data: Histogram, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
    """[sets, species, bins], over draws of the parameters [sets, draws, species]."""
    total = log_mix.new_zeros(len(data.counts), log_mix.shape[-1], data.counts.shape[-1])
    for draws in slices(log_mix.shape[1], total.numel(), total.device):
        total += (
            log_weights(data.hops[:, None], data.failures[:, None], log_mix[:, draws], log_odds[:, draws])
            .softmax(2)
            .sum(1)
        )
    return total / log_mix.shape[1]


def labels_of(data: Histogram, probabilities: torch.Tensor) -> torch.Tensor:
    top, best = probabilities.max(1)
    return data.by_particle(torch.where((data.counts > 0) & (top > 0), best, UNDETERMINED))


def in_order(data: Histogram, probabilities: torch.Tensor, hop: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Number the species. Gives their order, [sets, species], and the probabilities in that order."""
    best = probabilities.max(1).indices
    occupied = torch.zeros_like(hop, dtype=torch.int64).scatter_add_(1, best, data.counts) > 0
    order = torch.where(occupied, -hop, 1 - hop / 2).argsort(stable=True)
    return order, probabilities.take_along_dim(order[..., None], 1)
