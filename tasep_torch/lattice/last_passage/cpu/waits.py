"""The species and waits of particles, drawn on a CPU as `rules` lays down."""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import Vector, cast, full, gather, repeat, scalars, where
from ..records import Lattices, LaunchParameters

LANES = 32


@inline
def to_species(word: Vector, thresholds: np.ndarray, row: Vector) -> Vector:
    """`row` numbers the rows of all the sets' mixes."""
    start = found = row * thresholds.shape[2]
    stride = thresholds.shape[2] // 2
    while stride:
        found = where(word >> 1 >= gather(thresholds, found + stride), found + stride, found)
        stride //= 2
    return found - start


class Lanes(NamedTuple):
    """The lattices in the lanes of a vector."""

    numbers: Vector
    sets: Vector
    widths: Vector
    entry_scales: Vector
    exit_scales: Vector
    width: int  # the most
    plain_hops: int  # the first hops, none of which is any lattice's exit or past its end


@inline
def lanes_of(rules: LaunchParameters, lattices: Lattices, index: Vector) -> Lanes:
    tables, sets = rules.tables, cast(gather(lattices.sets, index), np.int32)
    numbers, widths = cast(gather(lattices.numbers, index), np.int32), gather(tables.widths, sets)
    ends = gather(tables.entry_scales, sets), gather(tables.exit_scales, sets)
    each = scalars(repeat(widths, 1))
    plain_hops = each.min() - 1 if rules.has_exit else each.min()
    return Lanes(numbers, sets, widths, ends[0], ends[1], each.max(), plain_hops)


@inline
def site_vectors(rules: LaunchParameters) -> np.ndarray:
    """Room for `load_sites` to fill."""
    return repeat(full(LANES, 0, np.float32), rules.tables.site_scales[0].size)


@inline
def load_sites(rules: LaunchParameters, lanes: Lanes, sites: np.ndarray) -> None:
    """Lay the lanes' site scales out as vectors, [sites × species], since a gather for each hop would be slow."""
    _, species, count = rules.tables.site_scales.shape
    for site in range(count):
        for k in range(species):
            sites[site * species + k] = gather(
                rules.tables.site_scales, (cast(lanes.sets, np.int64) * species + k) * count + site
            )


@inline
def scale_on(site: int, species: Vector, sites: np.ndarray, count: int) -> Vector:
    scale = sites[site * count]
    for k in range(1, count):
        scale = where(species == k, sites[site * count + k], scale)
    return scale
