"""The start that a model has of itself: an empty lane, or a jam with its leader on site 0."""

import numpy as np

from ...engine import cell_type
from ...models import Ring, Step
from ..window import Window, first_site
from .base import Start
from .profiles import DrawnRows
from .rows import GivenRows


def own_start(window: Window) -> Start:
    model = window.model
    members = np.arange(model.member_count)
    if not isinstance(model, Ring | Step):
        return GivenRows(np.zeros((1, 1, window.width), cell_type(model)), np.zeros_like(members))
    sites = np.arange(window.width) + first_site(model)
    behind_leader = -sites % model.flat("length", members)[:, None] if isinstance(model, Ring) else -sites
    particles, within_particle = np.divmod(behind_leader, model.flat("particle_size", members)[:, None])
    is_rear = (within_particle == 0) & (particles >= 0) & window.has_cell(members)
    if isinstance(model, Ring):
        is_rear &= particles < model.flat("particles", members)[:, None]
        if model.species is not None:
            species = np.take_along_axis(model.flat("species", members), particles * is_rear, 1)
            return GivenRows(((species + 1) * is_rear).astype(cell_type(model))[None], members)
    if model.species_count == 1:
        return GivenRows(is_rear.astype(cell_type(model))[None], members)
    return DrawnRows(window, is_rear[:, None].astype(float), members)
