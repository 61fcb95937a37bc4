"""The stationary averages that an engine hands to `measure`, and those that are known without a run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .estimates import Estimate
from .models import Model, Ring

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
    "traffic",  # the crossings of a bond in either direction. It is no field of a `Measurement`.
    "gradient",  # as in `Engine.gradients`. Nor is this.
]
Estimates: TypeAlias = dict[Quantity, Estimate]
Weights: TypeAlias = dict[Quantity, np.ndarray]  # the derivatives of a loss with respect to averages, [members, ...]

DIFFERENTIABLE: tuple[Quantity, ...] = (
    "current",
    "species_current",
    "density",
    "species_density",
    "blocked",
    "travel_time",
    "species_travel_time",
)
PAIRS: tuple[Quantity, ...] = "headways", "correlation"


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
    optional: dict[Quantity, tuple[int, ...]] = {
        "traffic": (),
        "current_profile": (length,),
        "headways": (length,),
        "correlation": (length, length),
    }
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
        """Those that it has room for. A shorter lattice's profiles fill the first cells."""
        for quantity in estimates.keys() & self.estimates.keys():
            estimate = estimates[quantity]
            cells = map(slice, estimate.value.shape[1:])
            self.estimates[quantity].put((sets, *cells), estimate)


def at_a_standstill(model: Model, members: np.ndarray) -> Estimates:
    """For members in which nothing moves. The currents, their variance and the correlations are 0, and are left out."""
    never = np.full((len(members), model.species_count), np.inf)
    estimates = exact_profiles(model, members)
    estimates["travel_time"] = Estimate.exactly(never[:, 0])
    estimates["species_travel_time"] = Estimate.exactly(never)

    # Whatever particles there are stand nose to tail, and only the one at a lane's exit has none ahead.
    blocked = estimates["density"].value.copy()
    if not isinstance(model, Ring):
        blocked[np.arange(len(members)), model.flat("length", members) - 1] = 0
    estimates["blocked"] = Estimate.exactly(blocked)
    no_gap = np.arange(model.longest_length) == 0
    estimates["headways"] = Estimate.exactly(np.where(blocked.any(1, keepdims=True), no_gap, np.nan))
    return estimates


def of_bonds_alike(model: Model, members: np.ndarray, current: Estimate) -> Estimates:
    """The current's profile, for members in which no particle attaches or detaches."""
    return {"current_profile": current.take(np.s_[:, None]).scaled(model.has_site(members))}


def exact_profiles(model: Model, members: np.ndarray) -> Estimates:
    """For members that have an `exact_density`. Every cell then has the same shares of the species."""
    density = model.exact_density(members)
    by_species = model.species_shares(members)[..., None] * density[:, None]
    return {"density": Estimate.exactly(density), "species_density": Estimate.exactly(by_species)}
