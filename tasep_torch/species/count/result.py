"""What `identify` returns."""

from dataclasses import dataclass

import torch

from ...core.tables import format_table
from ..labelling import Labelling, name_data_sets

MOST_SPECIES_TO_COUNT = 16  # the highest `most_species`

_NOT_SAVED = torch.empty(0)  # stands for a field that the files of version 0.1.0 lack


@dataclass(frozen=True, eq=False, repr=False)
class Identification(Labelling):
    """The number of species, and the maximum-likelihood mixture of that many.

    Past that number `mix` is 0 and `hop` is NaN. Where no mixture fits, `species_count` is 0, the labels are −1, and
    one of `continuum`, `wrong_shape` and `more_species` says why.

    Attributes:
        labels: [..., particles], each particle's most probable species, or −1.
        hop: [..., most_species], the hop probabilities, or the rates in continuous time.
        mix: [..., most_species], the shares of the traffic.
        seed: The seed that repeats this fit.
        species_count: [...], the most probable number, less any species that adds under 2 to the log-likelihood.
        count_probabilities: [..., most_species], the posterior probabilities of 1, 2, and so on species, supposing
            that some such mixture is right.
        continuum: [...], whether one continuous spread of hop probabilities does as well as the species.
        wrong_shape: [...], whether the trials fail a test of goodness of fit, as when hops are not independent.
        more_species: [...], whether the trials are a mixture of distinct species, but of more than `most_species`.
    """

    species_count: torch.Tensor
    count_probabilities: torch.Tensor
    continuum: torch.Tensor
    wrong_shape: torch.Tensor
    more_species: torch.Tensor = _NOT_SAVED

    def __post_init__(self) -> None:
        if self.more_species is _NOT_SAVED:
            object.__setattr__(self, "more_species", torch.zeros_like(self.continuum))

    @property
    def fits(self) -> torch.Tensor:
        """[...], whether a mixture of at most `most_species` explains the trials."""
        return self.species_count > 0

    def __repr__(self) -> str:
        if self.species_count.numel() > 1:
            return self._describe_batch()
        if self.more_species:
            return f"There are {self._more_than_allowed()}."
        if self.continuum:
            return f"No mixture of a few species fits: a continuum of {self._histogram.law.hop_name} does as well."
        if self.wrong_shape:
            return "No mixture of a few species fits: the hops may not be independent."
        return self._describe_species()

    def _describe_species(self) -> str:
        count = int(self.species_count)
        probabilities = self.count_probabilities.flatten().tolist()
        listed = ", ".join(f"{species}: {probability:.2f}" for species, probability in enumerate(probabilities, 1))
        columns = {
            "species": range(count),
            "hop": self.hop.flatten()[:count].tolist(),
            "mix": self.mix.flatten()[:count].tolist(),
        }
        in_time = " in continuous time" if self._histogram.law.continuous else ""
        text = f"{count} species{in_time} (probabilities {listed})\n{format_table(columns)}"
        most_probable = self.count_probabilities.argmax() + 1
        if most_probable > count:
            text += "\nThe priors favour more species, but those would be twins of these and fit no better."
        return text

    def _describe_batch(self) -> str:
        sets_by_count = self.species_count.flatten().bincount().tolist()
        found = ", ".join(f"{count or 'no fit'} in {sets:,}" for count, sets in enumerate(sets_by_count) if sets)
        text = f"Identification of {list(self.species_count.shape)} data sets. Species: {found}"
        if self.more_species.any():
            text += f"\n{name_data_sets(self.more_species)} hold {self._more_than_allowed()}."
        return text

    def _more_than_allowed(self) -> str:
        most = self.count_probabilities.shape[-1]
        remedy = "raise most_species" if most < MOST_SPECIES_TO_COUNT else "pass their number to fit_em"
        return f"more species than most_species={most}: {remedy}"
