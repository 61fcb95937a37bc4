"""A model's rates, in the shapes that both cell engines start from."""

import numpy as np

from ..models import Model, Ring


def is_ring(model: Model) -> bool:
    return isinstance(model, Ring)


def reaches(model: Model, members: np.ndarray) -> np.ndarray:
    """[members], how far ahead lies the rear that would block a particle. A longer one blocks the whole lane."""
    return np.minimum(model.flat("particle_size", members), model.flat("length", members))


def entry_rates(model: Model, members: np.ndarray) -> np.ndarray:
    """[members]"""
    return np.zeros(len(members)) if is_ring(model) else model.flat("alpha", members)


def shares_up_to(model: Model, members: np.ndarray) -> np.ndarray:
    """[members, mixes, species], the share of each species and of those before it. The last is exactly 1."""
    running = model.flat("mix", members).reshape(len(members), -1, model.species_count).cumsum(-1)
    return running / running[..., -1:]
