"""Refuse a job that would take too long."""

import numpy as np

from ..models import TASEP, Model

_MOST_UPDATES_OF_A_LATTICE = 1e13  # hours on one core, and no other core can help
_MOST_UPDATES = 1e17  # days on a GPU
_FAR_APART = 1e3  # the fastest rate over the slowest, from which a message points it out


def check_work(model: Model, updates_in_unit_time: np.ndarray, last_time: float, lattices: int) -> None:
    """`updates_in_unit_time` is [members], and each member has so many lattices."""
    updates = updates_in_unit_time * last_time
    total = updates.sum() * lattices
    if updates.max() > _MOST_UPDATES_OF_A_LATTICE:
        excess = f"One lattice would take {updates.max():.2g} updates, and the limit is {_MOST_UPDATES_OF_A_LATTICE:g}"
        remedy = "pass earlier times, or a shorter lattice"
    elif total > _MOST_UPDATES:
        excess = f"The lattices would take {total:.2g} updates in all, and the limit is {_MOST_UPDATES:g}"
        remedy = "pass fewer lattices, or earlier times"
    else:
        return
    raise ValueError(f"{excess}; {remedy}.{_note_on_rates(model, int(updates.argmax()))}")


def _note_on_rates(model: Model, member: int) -> str:
    if not model.continuous:
        return ""
    members = np.array([member])
    tables = [model.hop_rates(members), model.last_hop_rates(members), *model.move_rates(members)]
    if isinstance(model, TASEP):
        tables.append(model.flat("alpha", members))
    rates = np.concatenate([table[table > 0] for table in tables])
    if rates.max() < _FAR_APART * rates.min():
        return ""
    return f" The rates run from {rates.min():g} to {rates.max():g}, and the fastest sets the cost; try a slower one."
