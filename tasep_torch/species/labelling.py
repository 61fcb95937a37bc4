"""What every fit says about its particles, and the order in which it numbers species."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch

from ..core.checks import Data, whole_number
from ..core.devices import slices
from ..core.results import Result, frame_of
from ..core.tables import format_table
from .histogram import Histogram
from .packing import UNDETERMINED, joined
from .reading import Group, batch_of, read_groups

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_POINTS_ON_A_CURVE = 400
_DATA_SETS_TO_NAME = 10


@dataclass(frozen=True, eq=False, repr=False)
class Labelling(Result):
    """Species that label a particle come first, fastest first. Leading dimensions are those of the trials.

    Attributes:
        labels: [..., particles], each particle's most probable species, or −1 for one with no trials.
        hop: [..., species], the hop probabilities, or the rates in continuous time.
        mix: [..., species], the shares of the traffic.
        seed: The seed that repeats this fit.
    """

    labels: torch.Tensor
    hop: torch.Tensor
    mix: torch.Tensor
    seed: int
    _histogram: Histogram
    _bin_probabilities: torch.Tensor  # [sets, species, bins]

    @property
    def update(self) -> str:
        """Whether the trials were taken as steps, "parallel", or as times, "continuous"."""
        return self._histogram.update

    @cached_property
    def probabilities(self) -> torch.Tensor:
        """[..., particles, species], the probability that each particle is of each species."""
        return self._histogram.by_particle(self._bin_probabilities.mT, padding=self.mix[..., None, :])

    def _draws(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Of `hop` and `mix`, each [..., draws, species]."""
        return self.hop[..., None, :], self.mix[..., None, :]

    def _log_odds(self, hop: torch.Tensor) -> torch.Tensor:
        # A species that is not there has no share, so any number serves for its NaN.
        return self._histogram.law.log_odds(hop.nan_to_num(0.5))

    def classify(self, trials: Data, hops: Data) -> "Labelling":
        """Label new particles by this fit, under its `update`. If it is a batch, they need its leading dimensions."""
        groups = read_groups(trials, hops, self.update, self.hop.device)
        batch = batch_of(groups)
        if self.hop.shape[:-1].numel() > 1 and batch != self.hop.shape[:-1]:
            raise ValueError(
                f"trials has the leading shape {list(batch)}; pass the fit's, {list(self.hop.shape[:-1])}."
            )
        labelling = joined(groups, [self._classify(group) for group in groups])
        return replace(labelling, hop=self.hop, mix=self.mix)

    def _classify(self, group: Group) -> "Labelling":
        hop, mix = (draws.reshape(-1, *draws.shape[-2:]) for draws in self._draws())
        if group.rows is not None and len(hop) > 1:
            hop = hop[group.rows]
            mix = mix[group.rows]
        probabilities = mean_probabilities(group.data, mix.log(), self._log_odds(hop))
        hop, mix = (draws.mean(1).expand(len(probabilities), -1) for draws in (hop, mix))
        return Labelling(labels_of(group.data, probabilities), hop, mix, self.seed, group.data, probabilities)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each particle, with its species and the probability of that."""
        data = self._histogram
        columns = {
            "species": self.labels,
            "hops": data.by_particle(data.hops),
            "trials": data.by_particle(data.law.trials(data.hops, data.failures)),
            "probability": data.by_particle(self._bin_probabilities.amax(1), padding=self.mix.amax(-1, keepdim=True)),
        }
        return frame_of(
            {name: values.reshape(-1, data.particles) for name, values in columns.items()}, ["data_set", "particle"]
        )

    def plot(self, data_set: int = 0) -> "Figure":
        """One data set's trials, for the particles that made the most hops, beside each species' law."""
        from .. import plots

        sets = math.prod(self._histogram.batch)
        data_set = whole_number("data_set", data_set, -sets, sets - 1)
        data = self._histogram.bins_of(data_set)
        law = data.law
        hops = data.hops[data.counts > 0].max()
        shown = (data.hops == hops) & (data.counts > 0)
        grid = torch.linspace(0, 1, _POINTS_ON_A_CURVE, dtype=torch.float64, device=hops.device)
        longest = data.failures[shown].max()
        grid = grid * longest if law.continuous else (grid * (longest + 1)).long().unique()
        # One fit may have classified a whole batch.
        hop, mix = (values.reshape(-1, values.shape[-1]).expand(sets, -1)[data_set] for values in (self.hop, self.mix))
        log_curves = law.log_weights(hops[None], grid, mix.log(), self._log_odds(hop)) + law.log_constant(hops, grid)
        curves = log_curves[mix > 0].exp()
        arrays = law.trials(hops, data.failures[shown]), data.counts[shown], law.trials(hops, grid), curves
        return plots.trials(*(array.cpu().numpy() for array in arrays))

    def _columns(self) -> dict[str, torch.Tensor]:
        return {}

    def __repr__(self) -> str:
        data = self._histogram
        species = self.hop.shape[-1]
        title = f"{type(self).__name__} of {species} species to {data.particles:,} particles"
        if data.law.continuous:
            title += " in continuous time"
        if math.prod(data.batch) > 1:
            return f"{title}, in each of {list(data.batch)} data sets"
        sizes = (self.labels.flatten() + 1).bincount(minlength=species + 1)[1:]
        table = {
            "species": torch.arange(species),
            "particles": sizes,
            "hop": self.hop,
            "mix": self.mix,
        } | self._columns()
        return f"{title}\n{format_table({name: column.flatten().tolist() for name, column in table.items()})}"


def name_data_sets(chosen: torch.Tensor) -> str:
    """Such as "2 of 20 data sets (3, 17)", for a mask over a batch."""
    places = chosen.nonzero()
    names = [str(place[0] if len(place) == 1 else place) for place in places[:_DATA_SETS_TO_NAME].tolist()]
    if len(places) > _DATA_SETS_TO_NAME:
        names.append("...")
    return f"{len(places):,} of {chosen.numel():,} data sets ({', '.join(names)})"


def mean_probabilities(data: Histogram, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
    """[sets, species, bins], over draws of the parameters [sets, draws, species]."""
    total = log_mix.new_zeros(len(data.counts), log_mix.shape[-1], data.counts.shape[-1])
    for draws in slices(log_mix.shape[1], total.numel(), total.device):
        total += data.log_weights(log_mix[:, draws], log_odds[:, draws]).softmax(2).sum(1)
    return total / log_mix.shape[1]


def labels_of(data: Histogram, probabilities: torch.Tensor) -> torch.Tensor:
    top, best = probabilities.max(1)
    return data.by_particle(torch.where((data.counts > 0) & (top > 0), best, UNDETERMINED))


def in_order(data: Histogram, probabilities: torch.Tensor, hop: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Number the species. Gives their order, [sets, species], and the probabilities in that order."""
    best = probabilities.max(1).indices
    unused = torch.zeros_like(hop, dtype=torch.int64).scatter_add_(1, best, data.counts) == 0
    by_speed = hop.argsort(descending=True, stable=True)
    order = by_speed.gather(1, unused.gather(1, by_speed).argsort(stable=True))
    return order, probabilities.take_along_dim(order[..., None], 1)
