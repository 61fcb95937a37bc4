"""What a kind of component has to say about its items."""

from abc import ABC, abstractmethod
from typing import TypeAlias

import torch
from torch.distributions import Distribution

from ...core.checks import Data, as_tensor, whole_number
from ...core.random import Random

Parameters: TypeAlias = dict[str, torch.Tensor]

MOST_COMPONENTS = 32


class Components(ABC):
    """`count` distributions of one family. A new family needs only `priors` and `log_density`."""

    def __init__(self, count: int) -> None:
        self.count = whole_number("The number of components", count, 2, MOST_COMPONENTS)

    @abstractmethod
    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        """Each parameter's prior. Its shape is the parameter's, [components, ...], or it is a single number's."""

    @abstractmethod
    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """[draws, components, items], for parameters [draws, components, ...]. Constants may be left out."""

    def read(self, data: Data) -> torch.Tensor:
        """The data, checked, with one item in each row."""
        items = as_tensor("data", data).double()
        if items.ndim == 0 or not items.isfinite().all():
            raise ValueError("data must have one item in each row, with no NaN or infinity; leave such rows out.")
        return items

    def start(self, items: torch.Tensor, random: Random) -> Parameters | None:
        """Rough parameters, [components, ...]. It is called several times. None starts from the prior."""
        return None

    def rank(self, parameters: Parameters) -> torch.Tensor:
        """[components], by which they are put in ascending order where the model does not tell them apart."""
        return next(iter(parameters.values())).reshape(self.count, -1)[:, 0]

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        """One item for each label, for parameters [components, ...]."""
        raise NotImplementedError(f"{type(self).__name__} cannot draw items; give it a draw method.")


class ConjugateComponents(Components):
    """Components with too many parameters for a dense sampler, which are drawn given the labels instead."""

    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        return {}

    @abstractmethod
    def tally(self, items: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        """Statistics that add up over items, for their shares in each component, [draws, components, items]."""

    @abstractmethod
    def draw_parameters(self, tally: torch.Tensor, random: Random) -> Parameters:
        """From their posterior, [draws, components, ...]."""


def check_counts(counts: torch.Tensor) -> None:
    bad = (counts < 0) | (counts.frac() != 0)
    if bad.any():
        raise ValueError(f"data holds {float(counts[bad][0]):g}; pass counts: whole numbers from 0 up, not shares.")


def parameter(parameters: Parameters, name: str, count: int) -> torch.Tensor:
    if name not in parameters or parameters[name].shape[:1] != (count,):
        raise ValueError(f"parameters needs {name!r}, with one entry for each of the {count} components.")
    return parameters[name]
