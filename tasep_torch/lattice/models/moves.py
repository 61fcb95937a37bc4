"""The moves beside the forward hop: overtaking, backward hops, attachment and detachment."""

from typing import NamedTuple

import numpy as np

from ...core.checks import Data
from .parameters import Rates, read_rates

OWN_DIMENSIONS = {"overtake": 2, "back": 1, "attach": 0, "detach": 1}


class MoveRates(NamedTuple):
    """The rates of some members of a batch. A move that the model lacks has the rate 0."""

    overtake: np.ndarray  # [members, species behind, species ahead]. Its diagonal is 0, since that changes nothing.
    back: np.ndarray  # [members, species]
    attach: np.ndarray  # [members]
    detach: np.ndarray  # [members, species]

    @property
    def overtakes(self) -> np.ndarray:
        """[members]"""
        return self.overtake.max((1, 2)) > 0

    @property
    def keeps_particles(self) -> np.ndarray:
        """[members], whether none attaches or detaches."""
        return (self.attach == 0) & ~self.detach.any(1)


def read_move(name: str, data: Data, species: int, continuous: bool) -> Rates:
    """The rates of one of the moves. A single rate for `back` or `detach` serves every species."""
    if not continuous:
        raise ValueError(f"{name} is a move in continuous time; pass update='continuous', which takes rates.")
    rates = read_rates(name, data, continuous, may_be_zero=True)
    if name == "attach":
        return rates
    if name == "overtake":
        if np.shape(rates)[-2:] != (species, species):
            raise ValueError(
                f"overtake has shape {list(np.shape(rates))}, and hop has {species} species; pass a hop rate for each "
                "species, and a square table in which overtake[a][b] is the rate at which a passes b."
            )
        return rates
    rates = np.atleast_1d(rates)
    if rates.shape[-1] not in (1, species):
        raise ValueError(
            f"hop has length {species} and {name} {rates.shape[-1]}; pass one rate, or one for each species. "
            f"For a batch of models, write {name}=values[:, None]."
        )
    return rates
