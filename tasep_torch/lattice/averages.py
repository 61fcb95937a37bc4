"""The stationary averages that an engine hands to `measure`, and those that are known without a run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .estimates import Estimate
from .models import Model

Quantity: TypeAlias = Literal[
    "current",
    "species_current",
    "density",
    "species_density",
    "blocked",
    "travel_time",
    "species_travel_time",
    "current_variance",
    "current_profile",
    "headways",
    "correlation",
]
Estimates: TypeAlias = dict[Quantity, Estimate]


def shapes_of(species: int, length: int, extras: Collection[Quantity] = ()) -> dict[Quantity, tuple[int, ...]]:
    """For one member: of the quantities that every measurement has, and of these extra ones."""
    usual: dict[Quantity, tuple[int, ...]] = {
        "current": (),
        "species_current": (species,),
        "density": (length,),
        "species_density": (species, length),
        "blocked": (length,),
        "travel_time": (),
        "species_travel_time": (species,),
        "current_variance": (),
    }
    optional = {"current_profile": (length,), "headways": (length,), "correlation": (length, length)}
    return usual | {quantity: optional[quantity] for quantity in extras}


@dataclass
class Averages:
    """The fields of a `Measurement`. The first dimension of each array is the set of parameters."""

    estimates: Estimates
    burn_in: np.ndarray
    rows: np.ndarray

    @staticmethod
    def zeros(sets: int, species: int, length: int, extras: Collection[Quantity] = ()) -> "Averages":
        shapes = shapes_of(species, length, extras)
        estimates = {quantity: Estimate.zeros((sets, *shape)) for quantity, shape in shapes.items()}
        return Averages(estimates, burn_in=np.zeros(sets, np.int64), rows=np.zeros(sets, np.int64))

    def put(self, sets: np.ndarray, part: "Averages") -> None:
        self.burn_in[sets] = part.burn_in
        self.rows[sets] = part.rows
        self.put_estimates(sets, part.estimates)

    def put_estimates(self, sets: np.ndarray, estimates: Estimates) -> None:
        """A shorter lattice's profiles fill the first cells."""
        for quantity, estimate in estimates.items():
            cells = map(slice, estimate.value.shape[1:])
            self.estimates[quantity].put((sets, *cells), estimate)


def at_a_standstill(model: Model, members: np.ndarray) -> Estimates:
    """For members in which nothing moves. The current and its variance are 0, and so are left out."""
    never = np.full((len(members), model.species_count), np.inf)
    estimates = exact_profiles(model, members)
    estimates["travel_time"] = Estimate.exactly(never[:, 0])
    estimates["species_travel_time"] = Estimate.exactly(never)
    return estimates


def exact_profiles(model: Model, members: np.ndarray) -> Estimates:
    """For members that have an `exact_density`. Every cell then has the same shares of the species."""
    density = model.exact_density(members)
    by_species = model.species_shares(members)[..., None] * density[:, None]
    return {"density": Estimate.exactly(density), "species_density": Estimate.exactly(by_species)}
