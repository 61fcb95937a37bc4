"""The endless jam behind a step's window."""

import numpy as np

from ..chunks import Chunk
from ..window import Window
from .base import MARGIN_STREAM, draw_independently, first_mixes, random_words


def jam_behind(rows: np.ndarray, window: Window, chunk: Chunk, seed: int) -> np.ndarray:
    """[members, lattices or 1, margin], the cells before these rows of the window.

    The jam stands nose to tail with a particle at the window's edge. If there is none, it ends at the edge.
    """
    model = window.model
    members = chunk.member_indices
    sizes = model.flat("particle_size", members)[:, None, None]
    first_rears = (rows[..., : sizes.max()] != 0).argmax(-1, keepdims=True)
    phases = np.where(first_rears < sizes, first_rears, 0)
    is_rear = np.arange(-window.margin, 0) % sizes == phases
    if model.species_count == 1:
        return is_rear.astype(rows.dtype)
    words = random_words(chunk, seed, MARGIN_STREAM, window.margin)
    return draw_independently(words, first_mixes(model, members)[:, :, None], rows.dtype.type) * is_rear
