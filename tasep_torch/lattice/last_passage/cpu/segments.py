"""A `Segment` as the Numba kernels see it, and the records that open lattices and rings keep alike."""

from typing import NamedTuple

import numpy as np
import torch

from ....kernels.cpu.jit import copy_into, inline
from ....kernels.cpu.simd import Vector, gather, scalars, scatter, where
from ..records import Segment
from .waits import Lanes


class SegmentArrays(NamedTuple):
    """NumPy views of the tensors of a `Segment`.

    In place of None there is an empty array, since Numba would compile a kernel anew for each choice of Nones.
    """

    first_row: int
    end_row: int
    last_row: np.ndarray
    history: np.ndarray
    species: np.ndarray
    checkpoint_times: np.ndarray
    checkpoint_interval: int  # rows
    particle_counts: np.ndarray
    stays: np.ndarray
    blocked: np.ndarray
    trials: np.ndarray
    total_trials: np.ndarray
    all_rows: np.ndarray  # [rows, columns], of the first lattice alone, for a replay


def as_arrays(segment: Segment, all_rows: torch.Tensor | None = None) -> SegmentArrays:
    last_row = segment.last_row.numpy()

    def array(tensor: torch.Tensor | None, dimensions: int) -> np.ndarray:
        return np.empty((0,) * dimensions, last_row.dtype) if tensor is None else tensor.numpy()

    history, species = segment.ring or (None, None)
    checkpoint_times = array(segment.checkpoint_times, 2)
    return SegmentArrays(
        first_row=segment.rows.start,
        end_row=segment.rows.stop,
        last_row=last_row,
        history=array(history, 2),
        species=array(species, 2),
        checkpoint_times=checkpoint_times,
        checkpoint_interval=len(segment.rows) // max(checkpoint_times.shape[1], 1),
        particle_counts=array(segment.particle_counts, 2),
        stays=array(segment.stays, 3),
        blocked=array(segment.blocked, 2),
        trials=array(segment.trials, 2),
        total_trials=np.empty((0, 0), np.int64) if segment.total_trials is None else segment.total_trials.numpy(),
        all_rows=array(all_rows, 2),
    )


@inline
def load_columns(array: np.ndarray, lanes: Lanes, vectors: np.ndarray) -> None:
    """Put the columns of an array [lattices, columns] in vectors, up to the lanes' width.

    Lanes that repeat a lattice get its values too. So they stay equal to it, and a `scatter` may write them all.
    """
    for column in range(lanes.width):
        vectors[column] = gather(array, lanes.positions * array.shape[1] + column)


@inline
def tape_places(tape: np.ndarray, lanes: Lanes, row: int, block: int) -> Vector:
    """Of each lane's word, for a row that counts from the tape's first."""
    _, rows, blocks = tape.shape
    return lanes.positions * (rows * blocks) + (row * blocks + block)


@inline
def with_bit(bits: Vector, bit: int, is_set: Vector) -> Vector:
    return where(is_set, bits | (1 << bit), bits)


@inline
def store_profiles(stays: np.ndarray, waits: np.ndarray, segment: SegmentArrays, first: int, stop: int) -> None:
    """Fill the `stays` and `blocked` of the lattices from `first` on. It overwrites both arrays of vectors.

    `waits` is [sites]. `stays` is [species × sites], but with the sum of all the species in place of the first one,
    because that sum needs no mask.
    """
    sites = len(waits)
    species_count = segment.stays.shape[1]
    for site in range(sites):
        waits[site] = stays[site] - waits[site]
        for k in range(1, species_count):
            stays[site] -= stays[k * sites + site]
    copy_into(scalars(waits).T, segment.blocked[first:stop])
    for k in range(species_count):
        copy_into(scalars(stays)[k * sites : (k + 1) * sites].T, segment.stays[first:stop, k])


@inline
def record_row(segment: SegmentArrays, lanes: Lanes, number: int, row: np.ndarray, last_time: Vector) -> None:
    """Keep the last time of the row with this number if it is a checkpoint, and the whole row for a replay."""
    earlier_rows = number - segment.first_row
    checkpoints = segment.checkpoint_times.shape[1]
    if checkpoints and (earlier_rows + 1) % segment.checkpoint_interval == 0:
        checkpoint = earlier_rows // segment.checkpoint_interval
        scatter(segment.checkpoint_times, lanes.positions * checkpoints + checkpoint, last_time)
    if len(segment.all_rows):
        copy_into(scalars(row).T[:1], segment.all_rows[earlier_rows:])
