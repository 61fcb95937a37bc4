"""What a family of components supplies to a dynamic mixture.

A `Family` turns data into `Items` for a fit, and draws samples. There are two kinds. `Counts` is the family of items
whose components are known. `Components` is the family of unlabelled items, and the one to subclass: it needs only
priors and a log density.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import torch

from ...core.checks import Data, as_tensor, whole_number
from ...core.random import Random
from ...ode.priors import SinglePrior
from ..groups import Groups
from ..items import Items, Parameters
from .densities import ExponentialForm
from .unlabelled import UnlabelledItems

MOST_COMPONENTS = 32
_FEWEST_ITEMS_PER_COMPONENT = 2


class MixtureSample(NamedTuple):
    """Data drawn by `draw_ode_mixture`, with the truth behind them.

    Attributes:
        data: [rows, ...], as `fit_ode_mixture` takes them.
        weights: [rows, components], the weights that each row met, noise included.
        labels: [rows], each item's component. None for counts.
    """

    data: torch.Tensor
    weights: torch.Tensor
    labels: torch.Tensor | None


class Family(ABC):
    """A kind of data that a mixture can give: all that `fit_ode_mixture` and `draw_ode_mixture` know of it."""

    @abstractmethod
    def read(self, data: Data) -> torch.Tensor:
        """Check the user's data, and return them as a float64 tensor, [rows, ...]."""

    @abstractmethod
    def bind(self, rows: torch.Tensor, groups: Groups) -> Items:
        """The likelihood of rows that `read` returned, in their groups of one time and series."""

    @abstractmethod
    def sample(self, weights: torch.Tensor, parameters: Parameters, random: Random) -> MixtureSample:
        """Draw a row of data for each row of weights, [rows, components]."""


class Components(Family):
    """The base class for a mixture of unlabelled items, with one item in each row of data.

    To fit a family of your own, subclass this with `priors` and `log_density`. Add `draw` to use it in
    `draw_ode_mixture` too. `read`, `start` and `rank` have defaults that you may replace, and the other methods serve
    the fit.

    Args:
        count: The number of components, from 2 to 32.

    Attributes:
        count: The number of components.

    Example:
        >>> from torch.distributions import LogNormal
        >>> class Poissons(tt.Components):
        ...     def priors(self, items):
        ...         return {"rate": LogNormal(1.0, 2.0)}
        ...
        ...     def log_density(self, items, parameters):
        ...         rate = parameters["rate"][..., None]
        ...         return items * rate.log() - rate
        ...
        ...     def draw(self, labels, parameters, random):
        ...         return torch.poisson(parameters["rate"][labels], random.generator)
        >>> sample = tt.draw_ode_mixture(
        ...     tt.constant_growth, range(10), [0, -2], [0.4], components=Poissons(2), parameters={"rate": [2, 12]}
        ... )
        >>> sample.data.shape
        torch.Size([10])
    """

    def __init__(self, count: int) -> None:
        self.count = whole_number("The number of components", count, 2, MOST_COMPONENTS)

    @abstractmethod
    def priors(self, items: torch.Tensor) -> Mapping[str, SinglePrior]:
        """Name the components' parameters, and give their priors.

        Args:
            items: [items, ...], the data, from which a prior may take its scale.

        Returns:
            A torch distribution for each parameter. Its shape is the parameter's, [components, ...], or that of a
            single number, which then serves every component.
        """

    @abstractmethod
    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The log density of each item under each component, in torch operations that can be differentiated twice.

        Args:
            items: [items, ...], some of the data.
            parameters: Each [draws, components, ...], under the names that `priors` gave.

        Returns:
            [draws, components, items]. Terms that depend on the item alone may be left out.
        """

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        """Draw one item from the component that each label names. Only `draw_ode_mixture` needs this.

        Args:
            labels: [items], the components' numbers.
            parameters: Each [components, ...], as they were given to `draw_ode_mixture`.
            random: The `Random` to draw from, so that the call's seed repeats the items. Its `generator` is a
                `torch.Generator`, and its `host` is a NumPy one.

        Returns:
            [items, ...]
        """
        raise NotImplementedError(f"{type(self).__name__} cannot draw items; give it a draw method.")

    def read(self, data: Data) -> torch.Tensor:
        """Check the user's data.

        Args:
            data: [rows, ...], with one item in each row.

        Returns:
            The same as a float64 tensor.

        Raises:
            ValueError: If the data hold NaN or infinity.
        """
        items = as_tensor("data", data).double()
        if items.ndim == 0 or not items.isfinite().all():
            raise ValueError("data must have one item in each row, with no NaN or infinity; leave such rows out.")
        return items

    def start(self, items: torch.Tensor, random: Random) -> Parameters | None:
        """Guess the parameters. A fit calls this several times, refines each guess, and keeps the best.

        Args:
            items: [items, ...], some of the data.
            random: The `Random` to draw from.

        Returns:
            Each parameter, [components, ...]. None, the default, starts from the clusters of k-means.
        """
        return None

    def rank(self, parameters: Parameters) -> torch.Tensor:
        """The key by which components are put in ascending order, where the model does not tell them apart.

        Args:
            parameters: Each [components, ...].

        Returns:
            [components]. The default is the first number of the first parameter.
        """
        first_parameter = next(iter(parameters.values()))
        return first_parameter.reshape(self.count, -1)[:, 0]

    def exponential_form(self, items: torch.Tensor) -> ExponentialForm | None:
        """`log_density` of these items as one matrix product, which is quicker, if the family has such a form."""
        return None

    def bind(self, rows: torch.Tensor, groups: Groups) -> Items:
        """The likelihood of these items, in which each one's unknown component is summed over."""
        self._require_enough(rows)
        return UnlabelledItems(self, rows, groups)

    def sample(self, weights: torch.Tensor, parameters: Parameters, random: Random) -> MixtureSample:
        """Draw a label for each row of weights, [rows, components], and then its item by `draw`."""
        if weights.shape[1] != self.count:
            raise ValueError(f"initial has {weights.shape[1]} states; pass one for each of {self.count} components.")
        labels = random.choice(weights, 1)[:, 0]
        return MixtureSample(data=self.draw(labels, parameters, random), weights=weights, labels=labels)

    def _require_enough(self, rows: torch.Tensor) -> None:
        if len(rows) < _FEWEST_ITEMS_PER_COMPONENT * self.count:
            raise ValueError(f"There are too few items, {len(rows)}, for {self.count} components; pass more.")


def require_family(components: object) -> None:
    if not isinstance(components, Family):
        raise TypeError(f"components is {components!r}; pass one such as tt.Counts() or tt.Gaussians(3).")


def require_counts(data: torch.Tensor) -> None:
    is_bad = (data < 0) | (data.frac() != 0)
    if is_bad.any():
        raise ValueError(f"data holds {float(data[is_bad][0]):g}; pass counts: whole numbers from 0 up, not shares.")


def given_parameter(parameters: Parameters, name: str, component_count: int) -> torch.Tensor:
    """One of the parameters that the user gave to `draw_ode_mixture`, checked to be [components, ...]."""
    if name not in parameters or parameters[name].shape[:1] != (component_count,):
        raise ValueError(f"parameters needs {name!r}, with one entry for each of the {component_count} components.")
    return parameters[name]
