"""A start that each lattice draws from a density profile, and its checks."""

import zlib

import numpy as np
import torch

from ...engine import cell_type
from ..chunks import Chunk
from ..window import Window
from .base import (
    CERTAIN,
    WINDOW_STREAM,
    Certainty,
    draw_independently,
    first_mixes,
    limits_of,
    places_in,
    random_words,
)
from .long_particles import ROUNDING_IN_DENSITY, LongParticles


class DrawnRows:
    """Rows in which a cell holds the rear of each species with a given chance.

    Args:
        window: Of the model.
        profiles: [profiles, species or 1, cells or 1]. One row for all species is shared out by the model's mix.
        places: [members], the profile that each one takes.
    """

    def __init__(self, window: Window, profiles: np.ndarray, places: np.ndarray) -> None:
        self.window = window
        self.profiles = profiles
        self.places = places
        self.long_particles: LongParticles | None = None  # if None, the cells are drawn independently
        self.digests = np.array([zlib.crc32(profile.tobytes()) for profile in profiles])[places]

    def chances(self, members: np.ndarray) -> np.ndarray:
        """[members, species, cells]"""
        chances = self.profiles[self.places[members]]
        if chances.shape[1] == 1:
            chances = chances * first_mixes(self.window.model, members)[:, :, None]
        return chances * self.window.has_cell(members)[:, None]

    def rows(self, chunk: Chunk, seed: int) -> np.ndarray:
        chances = self.chances(chunk.member_indices)
        dtype = cell_type(self.window.model)
        if self.long_particles is not None:
            return self.long_particles.draw(chunk, seed, chances, dtype)
        return draw_independently(random_words(chunk, seed, WINDOW_STREAM, self.window.width), chances, dtype)

    def certainty(self) -> Certainty:
        limits = limits_of(self.chances(np.arange(len(self.places)))).astype(np.int64)
        by_species = -np.diff(limits, axis=1, append=0)
        return Certainty(limits[:, 0] % CERTAIN == 0, by_species % CERTAIN == 0)


def read_profiles(name: str, density: torch.Tensor, window: Window) -> DrawnRows:
    """From `density` [..., species or 1, cells or 1], whose shape has been checked."""
    model = window.model
    profiles = density.to("cpu", torch.float64).numpy().reshape(-1, *density.shape[-2:])
    is_valid = (profiles >= 0) & (profiles <= 1)
    if not is_valid.all():
        raise ValueError(f"{name} holds {profiles[~is_valid][0]:g}; pass chances from 0 to 1.")
    totals = profiles.sum(1)
    if totals.max() > 1 + ROUNDING_IN_DENSITY:
        raise ValueError(f"{name} adds up to {totals.max():g} in one cell; keep the sum over species at most 1.")
    places = places_in(density.shape[:-2], model.batch)
    members = np.arange(model.member_count)
    is_uniform = profiles.shape[-1] == 1
    if not is_uniform and ((totals > 0)[places] & ~window.has_cell(members)).any():
        raise ValueError(f"{name} is above 0 past the end of a shorter member; pass 0 in the cells that it lacks.")
    start = DrawnRows(window, profiles, places)
    if np.max(model.particle_size) > 1:
        start.long_particles = LongParticles(name, totals[places] * window.has_cell(members), window)
    return start
