"""The species and waits of particles, drawn on a CPU as `rules` lays down."""

from typing import NamedTuple

import numpy as np

from ....core.random import HOP_STREAMS
from ....kernels.cpu.elementary import polynomial
from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import Vector, bitcast, cast, fma, full, gather, repeat, scalars, where
from ....kernels.cpu.streams import Stream, next_word, open_stream
from ..records import LOG2_SERIES, Lattices, LaunchParameters

LANES = 32


@inline
def open_block(
    rules: LaunchParameters, lattice: Vector, particle: Vector, block: Vector
) -> tuple[Vector, Vector, Stream]:
    species_word, stream = next_word(open_stream(rules.seed, lattice, particle, block, HOP_STREAMS))
    entry_word, stream = next_word(stream)
    return species_word, entry_word, stream


@inline
def to_species(word: Vector, thresholds: np.ndarray, row: Vector) -> Vector:
    """`row` numbers the rows of all the sets' mixes."""
    start = found = row * thresholds.shape[2]
    stride = thresholds.shape[2] // 2
    while stride:
        found = where(word >> 1 >= gather(thresholds, found + stride), found + stride, found)
        stride //= 2
    return found - start


@inline
def to_wait(word: Vector, scale: Vector, offset: float, dtype: np.dtype) -> Vector:
    bits = bitcast(cast(bitcast(word >> 1, np.int32), np.float32) + 0.5, np.int32)
    # u = 2^exponent * (1 + fraction), with the fraction in [-1/2, 0), so that u near 1 loses nothing.
    exponent = cast(bits >> 23, np.float32) - 157
    fraction = bitcast((bits & 0x007FFFFF) | 0x3F000000, np.float32) - 1
    return cast(fma(fma(polynomial(fraction, LOG2_SERIES), fraction, exponent), scale, offset), dtype)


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
