"""The species and waits of particles, drawn on a CPU as `rules` lays down."""

import numpy as np

from ..cpu.elementary import polynomial
from ..cpu.jit import inline
from ..cpu.streams import Stream, next_word, open_stream
from ..cpu.vectors import Vector, bitcast, cast, fma, gather, where
from ..seeds import HOP_STREAMS
from .rules import LOG2_SERIES, Rules


@inline
def open_block(rules: Rules, lattice: Vector, particle: Vector, block: Vector) -> tuple[Vector, Vector, Stream]:
    species_word, stream = next_word(open_stream(rules.seed, lattice, particle, block, HOP_STREAMS))
    entry_word, stream = next_word(stream)
    return species_word, entry_word, stream


@inline
def to_species(word: Vector, thresholds: np.ndarray) -> Vector:
    species = word * 0
    stride = len(thresholds) // 2
    while stride:
        species = where(word >> 1 >= gather(thresholds, species + stride), species + stride, species)
        stride //= 2
    return species


@inline
def to_wait(word: Vector, scale: Vector, dtype: np.dtype) -> Vector:
    bits = bitcast(cast(bitcast(word >> 1, np.int32), np.float32) + 0.5, np.int32)
    # u = 2^exponent * (1 + fraction), with the fraction in [-1/2, 0), so that u near 1 loses nothing.
    exponent = cast(bits >> 23, np.float32) - 157
    fraction = bitcast((bits & 0x007FFFFF) | 0x3F000000, np.float32) - 1
    return cast(fma(fma(polynomial(fraction, LOG2_SERIES), fraction, exponent), scale, 1), dtype)
