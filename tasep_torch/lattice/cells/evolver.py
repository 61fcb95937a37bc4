"""The cell engines behind the interface that `evolve` knows."""

from typing import NamedTuple

import numpy as np
import torch

from ..engine import Blocks, Snapshots
from ..models import TASEP, Model
from .records import NO_STOP, BlockArrays, Legs, Records
from .stepper import cell_engine_for


class _Route(NamedTuple):
    """Legs in the user's time. Each field is [legs]."""

    durations: np.ndarray
    mixes: np.ndarray
    stops: np.ndarray


class CellEvolver:
    """An `Evolver` for any lane or ring."""

    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        self._model = model
        self._engine = cell_engine_for(model, seed, device)

    def block_sizes(self, members: np.ndarray) -> np.ndarray:
        return self._engine.block_sizes(members)

    def updates_in_unit_time(self, members: np.ndarray) -> np.ndarray:
        return self._engine.updates_in_unit_time(members)

    def evolve(self, blocks: Blocks, start: torch.Tensor, times: np.ndarray, bonds: np.ndarray) -> Snapshots:
        route = _route_through(self._model, times)
        records = Records.of(start.clone(memory_format=torch.contiguous_format), len(times), keeps_cells=True)
        starts = blocks.counts.cumsum() - blocks.counts
        for stepper in self._engine.steppers(np.unique(blocks.members)):
            own = np.isin(blocks.members, stepper.members)
            arrays = BlockArrays(
                sets=np.searchsorted(stepper.members, blocks.members[own]),
                indices=blocks.indices[own],
                counts=blocks.counts[own],
                keys=blocks.keys[own],
                starts=starts[own],
                bonds=bonds[own],
            )
            legs = Legs(stepper.updates_in(route.durations, arrays), route.mixes, route.stops, earlier=0)
            stepper.run(arrays, legs, records)
        return Snapshots(records.snapshots, records.crossings)


def _route_through(model: Model, times: np.ndarray) -> _Route:
    changes = _changes_of_mix(model)
    changes = changes[changes < times[-1]]
    ends = np.concatenate([times, changes])
    stops = np.concatenate([np.arange(len(times)), np.full(len(changes), NO_STOP)])
    order = ends.argsort(kind="stable")
    is_change = stops[order] == NO_STOP
    return _Route(np.diff(ends[order], prepend=0), mixes=is_change.cumsum() - is_change, stops=stops[order])


def _changes_of_mix(model: Model) -> np.ndarray:
    """The times after which each later row of the mix holds."""
    if not isinstance(model, TASEP) or model.mix_step is None:
        return np.empty(0)
    changes = model.mix_step * np.arange(1, model.mix.shape[-2])
    # A step's particle enters at its end, so the step that reaches a change already has the new mix.
    return changes if model.continuous else np.ceil(changes) - 1
