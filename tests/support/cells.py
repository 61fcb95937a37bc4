"""Blocks, cells and legs on which a cell engine's stepper can be run directly."""

import numpy as np
import torch

import tasep_torch as tt
from tasep_torch.lattice.cells.records import NO_STOP, REPLICAS, BlockArrays, Legs, Records
from tests.support.lattices import CHANGING_MIX

SEED = 2**63 + 2**32 + 5
STOPS = np.array([0, NO_STOP, 1])


def blocks_of(model, members, counts):
    """Blocks of these sizes for each member."""
    sets = np.arange(len(members)).repeat(len(counts))
    all_counts = np.tile(counts, len(members))
    return BlockArrays(
        sets=sets,
        indices=np.arange(len(sets)) + 3,
        counts=all_counts,
        keys=2**32 - 1 - sets,
        starts=all_counts.cumsum() - all_counts,
        bonds=model.flat("length", members)[sets] - 1,
    )


def random_cells(model, members, blocks, dtype):
    random = np.random.default_rng(0)
    is_ring = isinstance(model, tt.Ring)
    cells = np.zeros((blocks.counts.sum(), model.longest_length + (not is_ring and not model.continuous)), dtype)
    for row, member in zip(cells, members[blocks.sets].repeat(blocks.counts), strict=True):
        length, size = (model.flat(name, np.array([member]))[0] for name in ("length", "particle_size"))
        rears = np.cumsum(size - 1 + random.geometric(0.5, length)) - size
        rears = rears[rears <= length - (size if is_ring else 1)]
        row[rears] = random.integers(model.species_count, size=len(rears)) + 1
    return torch.from_numpy(cells)


def new_records(model, cells, blocks, kinds, has_tallies):
    records = Records.of(cells, STOPS.max() + 1, keeps_cells=True)
    if not has_tallies:
        return records
    zeros = records.crossings.new_zeros
    return records._replace(
        stays=zeros(len(blocks.sets), model.species_count + 1, model.longest_length, REPLICAS),
        moves=zeros(len(cells), kinds),
        flows=zeros(len(blocks.sets) if model.continuous else 0, model.longest_length, REPLICAS),
    )


def legs_of(model, updates):
    mixes = np.arange(len(STOPS)) % (len(CHANGING_MIX) if getattr(model, "mix_step", None) else 1)
    return Legs(np.asarray(updates), mixes, STOPS, earlier=40_000)


def assert_same_records(ours, cpu):
    for own_records, cpu_records in zip(ours, cpu, strict=True):
        assert cpu_records.crossings.any()
        for name, own, expected in zip(Records._fields, own_records, cpu_records, strict=True):
            assert torch.equal(own.cpu(), expected), name
