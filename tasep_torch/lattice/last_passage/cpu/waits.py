"""What the Numba kernels need to draw species and waits, for one lattice in each lane of a vector."""

from typing import NamedTuple

import numpy as np

from ....kernels.cpu.jit import inline
from ....kernels.cpu.simd import Vector, arange, cast, full, gather, repeat, scalars, where
from ..records import Lattices, LaunchParameters

LANES = 32  # several registers wide, so that the CPU has independent work while it waits for a result


class FirstScales(NamedTuple):
    """Those of the first two species, which spare most models a slow gather for each particle."""

    first: Vector
    second: Vector  # the same, if the table has one column


class Lanes(NamedTuple):
    """The lattices in the lanes of a vector."""

    positions: Vector  # among the lattices of the launch
    numbers: Vector
    sets: Vector
    widths: Vector
    entry_scales: Vector
    hop_scales: FirstScales
    exit_scales: FirstScales
    width: int  # the greatest
    plain_hops: int  # how many hops come before any lattice's exit or end


@inline
def lanes_of(parameters: LaunchParameters, lattices: Lattices, first: int, stop: int) -> Lanes:
    """The lattices from `first` on. Where they end at `stop`, the other lanes repeat the last one."""
    tables = parameters.tables
    positions = min(arange(LANES, np.int64) + first, stop - 1)
    sets = cast(gather(lattices.sets, positions), np.int32)
    widths = gather(tables.widths, sets)
    each_width = scalars(repeat(widths, 1))
    plain_hops = each_width.min()
    if parameters.has_exit:
        plain_hops -= 1
    return Lanes(
        positions=positions,
        numbers=cast(gather(lattices.numbers, positions), np.int32),
        sets=sets,
        widths=widths,
        entry_scales=gather(tables.entry_scales, sets),
        hop_scales=_first_scales(tables.hop_scales, sets),
        exit_scales=_first_scales(tables.exit_scales, sets),
        width=each_width.max(),
        plain_hops=plain_hops,
    )


@inline
def _first_scales(table: np.ndarray, sets: Vector) -> FirstScales:
    columns = table.shape[1]
    return FirstScales(gather(table, sets * columns), gather(table, sets * columns + min(1, columns - 1)))


@inline
def to_species(word: Vector, thresholds: np.ndarray, mix: Vector) -> Vector:
    """By a binary search in each lane's mix. `mix` counts through the mixes of all the sets."""
    start = mix * thresholds.shape[2]
    found = start
    stride = thresholds.shape[2] // 2
    while stride:
        found = where(word >> 1 >= gather(thresholds, found + stride), found + stride, found)
        stride //= 2
    return found - start


@inline
def scale_of_species(table: np.ndarray, first_scales: FirstScales, sets: Vector, species: Vector) -> Vector:
    """From a table [sets, species], or [sets, 1] where the species share a scale."""
    columns = table.shape[1]
    if columns <= len(first_scales):
        return where(species == 0, first_scales.first, first_scales.second)
    return gather(table, sets * columns + species)


@inline
def site_vectors(parameters: LaunchParameters, lanes: Lanes) -> np.ndarray:
    """The lanes' site scales as vectors, [sites × species], since a gather for each hop would be slow."""
    site_scales = parameters.tables.site_scales
    _, species_count, sites = site_scales.shape
    vectors = repeat(full(LANES, 0, np.float32), sites * species_count)
    for site in range(sites):
        for species in range(species_count):
            kind = cast(lanes.sets, np.int64) * species_count + species
            vectors[site * species_count + species] = gather(site_scales, kind * sites + site)
    return vectors


@inline
def scale_on_site(site_scales: np.ndarray, species_count: int, site: int, species: Vector) -> Vector:
    """The scale of a hop from one site, for each lane's species. `site_scales` comes from `site_vectors`."""
    scale = site_scales[site * species_count]
    for other in range(1, species_count):
        scale = where(species == other, site_scales[site * species_count + other], scale)
    return scale
