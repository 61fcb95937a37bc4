"""Check the chunks of format version 1, which do not say whose they are, against a replay from the seed.

A cheap chunk is replayed whole. Of a dearer one only a sample is, provided that the sample would tell another seed from
this one. In a run that is nearly deterministic it would not, and the whole chunk is replayed after all.
"""

import math
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from ...core.devices import CPU
from ..run import FIELDS, members_of
from ..simulate import Job, Simulator
from .chunks import Columns, Fault, columns_in, columns_of, counters

_CHEAP_WAITS = 2**24  # a few milliseconds of simulation
_SAMPLED_SHARE = 1 / 64
# Where another seed changes this many independent numbers, the chance that a foreign chunk changes none is about e⁻¹⁶.
_TELLING_DIFFERENCES = 16


class _Sample(NamedTuple):
    positions: np.ndarray  # of lattices in the chunk
    rows: int


class ReplayCheck:
    def __init__(self, job: Job, device: torch.device) -> None:
        self._job = job
        self._device = device
        self._whole = Simulator(job, device)
        self._simulators = {(job.rows, job.seed): self._whole}

    def read(self, file: BinaryIO, lattices: range) -> Columns | Fault:
        """The chunk's columns, if they are those of these lattices."""
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read()
            table.validate(full=True)
            is_table_of_a_run = table.column_names == ["lattice", "particle", *FIELDS]
        except (pa.ArrowException, OSError, ValueError):
            return Fault.DAMAGED
        if not is_table_of_a_run or any(column.null_count for column in table.columns):
            return Fault.DAMAGED
        particles = self._whole.particles
        if table["lattice"][:1].to_pylist() != [lattices.start]:
            return Fault.MISPLACED
        if len(table) != len(lattices) * particles:
            return Fault.WRONG_SIZE
        if not all(np.array_equal(table[name], values) for name, values in counters(lattices, particles).items()):
            return Fault.MISPLACED
        stored = columns_in(table, particles)
        if not (self._has_dtypes_of_run(stored) and self._replays(stored, lattices)):
            return Fault.FOREIGN
        return stored

    def tells_seeds_apart(self, lattices: range) -> bool:
        """Whether a chunk of these lattices that passes is evidence of the seed."""
        sample = _Sample(np.arange(len(lattices)), self._job.rows)
        return self._is_telling(self._replay(lattices, sample, self._job.seed), lattices, sample)

    def _has_dtypes_of_run(self, stored: Columns) -> bool:
        empty = columns_of(self._whole.run(range(0)))
        return all(stored[name].dtype == empty[name].dtype for name in FIELDS)

    def _replays(self, stored: Columns, lattices: range) -> bool:
        is_told = False
        for sample in self._samples(lattices):
            replayed = self._replay(lattices, sample, self._job.seed)
            if not _agree(stored, replayed, sample):
                return False
            is_told = is_told or self._is_telling(replayed, lattices, sample)
        if is_told:
            return True
        whole = _Sample(np.arange(len(lattices)), self._job.rows)
        return _agree(stored, self._replay(lattices, whole, self._job.seed), whole)

    def _samples(self, lattices: range) -> list[_Sample]:
        """Together they reach the last row and each member of the batch. There are none of a cheap chunk."""
        job = self._job
        count = len(lattices)
        if count * job.rows * self._whole.width <= _CHEAP_WAITS:
            return []
        spread = np.linspace(0, count - 1, math.ceil(count * _SAMPLED_SHARE), dtype=np.int64)
        if job.model.row_argument == "hops":
            # A ring's results are totals over all its hops, so it can only be replayed to the end.
            members = members_of(job.model, job.shape, torch.arange(lattices.start, lattices.stop, device=CPU))
            _, one_of_each = np.unique(members.numpy(), return_index=True)
            positions = np.union1d(spread, one_of_each)
            return [_Sample(positions, job.rows)] if len(positions) < count else []
        # An open lattice's first particles do not depend on those that follow.
        first_particles = _Sample(np.arange(count), math.ceil(job.rows * _SAMPLED_SHARE))
        mix_changes_in_time = getattr(job.model, "mix_step", None) is not None
        if count == 1 and not mix_changes_in_time:
            return [first_particles]
        return [first_particles, _Sample(spread, job.rows)]

    def _is_telling(self, replayed: Columns, lattices: range, sample: _Sample) -> bool:
        """One long wait shifts all of a lattice's later times, so count what is independent: trials, or lattices."""
        control = self._replay(lattices, sample, self._job.seed ^ 1)
        trials = np.count_nonzero(replayed["trials"] != control["trials"])
        differs = np.any([(replayed[name] != control[name]).any(1) for name in FIELDS], axis=0)
        return bool(max(trials, np.count_nonzero(differs)) >= _TELLING_DIFFERENCES)

    def _replay(self, lattices: range, sample: _Sample, seed: int) -> Columns:
        key = sample.rows, seed
        if key not in self._simulators:
            self._simulators[key] = Simulator(replace(self._job, rows=sample.rows, seed=seed), self._device)
        simulator = self._simulators[key]
        simulator.require_memory(len(sample.positions), 0, "free some, so that a chunk can be checked by a replay")
        return columns_of(simulator.run(lattices.start + sample.positions))


def _agree(stored: Columns, replayed: Columns, sample: _Sample) -> bool:
    return all(
        np.array_equal(stored[name][sample.positions, : values.shape[1]], values) for name, values in replayed.items()
    )
