"""What every fit says about its particles, and the order in which it numbers species."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch

from ..core.checks import Data, Update, whole_number
from ..core.devices import slices
from ..core.results import Result, frame_of
from ..core.tables import format_table
from .histogram import Histogram
from .packing import UNDETERMINED, joined
from .reading import Group, batch_of, read_groups
from .short_rows import ascending_order

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_POINTS_ON_A_CURVE = 400
_DATA_SETS_TO_NAME = 10  # keeps a message to a line or two


@dataclass(frozen=True, eq=False, repr=False)
class Labelling(Result):
    """A mixture of species, and the species of each particle under it.

    The results of `fit_em`, `fit_gibbs` and `identify` all have these attributes and methods. Species that label a
    particle come first, fastest first. Leading dimensions are those of the trials.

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
    def update(self) -> Update:
        """Whether the trials were taken as steps, "parallel", or as times, "continuous"."""
        return self._histogram.update

    @cached_property
    def probabilities(self) -> torch.Tensor:
        """[..., particles, species], the probability that each particle is of each species."""
        return self._histogram.by_particle(self._bin_probabilities.mT, padding=self.mix[..., None, :])

    def classify(self, trials: Data, hops: Data) -> "Labelling":
        """Label new particles by this fit, without fitting again.

        Args:
            trials: [..., particles], under this fit's `update`. If the fit is a batch, they need its leading
                dimensions. One fit labels a batch of any shape.
            hops: How many hops each particle made in its trials: one number, or [..., particles].

        Returns:
            The new particles' labels and probabilities, with this fit's `hop` and `mix`.

        Raises:
            ValueError: If the fit is a batch, and the trials are a batch of another shape.

        Example:
            >>> fit = tt.fit_em([21, 22, 20, 38, 35, 33], hops=20, species=2, seed=0)
            >>> fit.classify([40, 21], hops=20).labels.tolist()
            [1, 0]
        """
        groups = read_groups(trials, hops, self.update, self.hop.device)
        batch = batch_of(groups)
        own_batch = self.hop.shape[:-1]
        if own_batch.numel() > 1 and batch != own_batch:
            raise ValueError(f"trials has the leading shape {list(batch)}; pass the fit's, {list(own_batch)}.")
        labelling = joined(groups, [self._classify(group) for group in groups])
        return replace(labelling, hop=self.hop, mix=self.mix)

    def _classify(self, group: Group) -> "Labelling":
        hop, mix = self._draws()
        hop = hop.reshape(-1, *hop.shape[-2:])  # [sets, draws, species]
        mix = mix.reshape(hop.shape)
        if group.rows is not None and len(hop) > 1:
            hop = hop[group.rows]
            mix = mix[group.rows]
        probabilities = mean_probabilities(group.data, mix.log(), self._log_odds(hop))
        sets = len(probabilities)
        return Labelling(
            labels=labels_of(group.data, probabilities),
            hop=hop.mean(1).expand(sets, -1),
            mix=mix.mean(1).expand(sets, -1),
            seed=self.seed,
            _histogram=group.data,
            _bin_probabilities=probabilities,
        )

    def _draws(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The values of `hop` and `mix` that `classify` averages over, each [..., draws, species]."""
        return self.hop[..., None, :], self.mix[..., None, :]

    def _log_odds(self, hop: torch.Tensor) -> torch.Tensor:
        # A species that is not there has no share, so any number serves for its NaN.
        return self._histogram.law.log_odds(hop.nan_to_num(0.5))

    def to_frame(self) -> "pd.DataFrame":
        """The particles as a table.

        Returns:
            A row for each particle, with the columns data_set, particle, species, hops, trials, and the probability
            of that species.
        """
        data = self._histogram
        columns = {
            "species": self.labels,
            "hops": data.by_particle(data.hops),
            "trials": data.by_particle(data.law.trials(data.hops, data.failures)),
            "probability": data.by_particle(self._bin_probabilities.amax(1), padding=self.mix.amax(-1, keepdim=True)),
        }
        by_data_set = {name: values.reshape(-1, data.particles) for name, values in columns.items()}
        return frame_of(by_data_set, ["data_set", "particle"])

    def plot(self, data_set: int = 0) -> "Figure":
        """Draw a histogram of one data set's trials, beside each species' law.

        The law depends on the hops, so only the particles that made the most hops are shown.

        Args:
            data_set: Which one, counted through all the leading dimensions.

        Returns:
            A Matplotlib figure.
        """
        from .. import plots

        sets = math.prod(self._histogram.batch)
        data_set = whole_number("data_set", data_set, -sets, sets - 1)
        data = self._histogram.bins_of(data_set)
        law = data.law
        hops = data.hops[data.counts > 0].max()
        shown = (data.hops == hops) & (data.counts > 0)
        grid = _grid_of_failures(data.failures[shown].max(), law.continuous)

        # One fit may have classified a whole batch.
        species = self.hop.shape[-1]
        hop = self.hop.reshape(-1, species).expand(sets, -1)[data_set]
        mix = self.mix.reshape(-1, species).expand(sets, -1)[data_set]
        log_curves = law.log_weights(hops[None], grid, mix.log(), self._log_odds(hop)) + law.log_constant(hops, grid)
        return plots.trials(
            law.trials(hops, data.failures[shown]).cpu().numpy(),
            data.counts[shown].cpu().numpy(),
            law.trials(hops, grid).cpu().numpy(),
            log_curves[mix > 0].exp().cpu().numpy(),
        )

    def _columns(self) -> dict[str, torch.Tensor]:
        """What a kind of fit adds to the printed table, each [species]."""
        return {}

    def __repr__(self) -> str:
        data = self._histogram
        species = self.hop.shape[-1]
        title = f"{type(self).__name__} of {species} species to {data.particles:,} particles"
        if data.law.continuous:
            title += " in continuous time"
        if math.prod(data.batch) > 1:
            return f"{title}, in each of {list(data.batch)} data sets"
        particles = self.labels[self.labels != UNDETERMINED].bincount(minlength=species)
        columns = {"species": torch.arange(species), "particles": particles, "hop": self.hop, "mix": self.mix}
        columns |= self._columns()
        table = format_table({name: column.flatten().tolist() for name, column in columns.items()})
        return f"{title}\n{table}"


def _grid_of_failures(most: torch.Tensor, continuous: bool) -> torch.Tensor:
    """Where to evaluate a law that is to be drawn from 0 to `most`."""
    fractions = torch.linspace(0, 1, _POINTS_ON_A_CURVE, dtype=torch.float64, device=most.device)
    if continuous:
        return fractions * most
    return (fractions * (most + 1)).long().unique()


def name_data_sets(chosen: torch.Tensor) -> str:
    """Such as "2 of 20 data sets (3, 17)", for a mask over a batch."""
    places = chosen.nonzero()
    names = [str(place[0] if len(place) == 1 else place) for place in places[:_DATA_SETS_TO_NAME].tolist()]
    if len(places) > _DATA_SETS_TO_NAME:
        names.append("...")
    return f"{len(places):,} of {chosen.numel():,} data sets ({', '.join(names)})"


def mean_probabilities(data: Histogram, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
    """[sets, species, bins], each species' probability, averaged over parameters [sets, draws, species]."""
    sets, bins = data.counts.shape
    _, draws, species = log_mix.shape
    total = log_mix.new_zeros(sets, species, bins)
    for some in slices(draws, total.numel(), total.device):
        total += data.probabilities(log_mix[:, some], log_odds[:, some]).sum(1)
    return total.div_(draws)


def labels_of(data: Histogram, probabilities: torch.Tensor) -> torch.Tensor:
    """[..., particles], the most probable species, for probabilities [sets, species, bins] that are NaN with no fit."""
    highest, species = probabilities.max(1)
    determined = (data.counts > 0) & (highest > 0)
    return data.by_particle(torch.where(determined, species, UNDETERMINED))


def number_species(
    data: Histogram, probabilities: torch.Tensor, hop: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Number the species: first those that label a particle, then the rest, and each of the two fastest first.

    Returns:
        Their order, [sets, species], and the probabilities in that order.
    """
    bin_labels = probabilities.max(1).indices
    particles = torch.zeros_like(hop, dtype=torch.int64).scatter_add_(1, bin_labels, data.counts)
    by_speed = ascending_order(-hop)
    is_unused = particles.gather(1, by_speed) == 0
    order = by_speed.gather(1, ascending_order(is_unused))
    return order, probabilities.gather(1, order[..., None].expand_as(probabilities))
