"""What every kind of start can do, and the random numbers of those that are drawn."""

import hashlib
import struct
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...models import Model
from ..chunks import Chunk

CERTAIN = 2**31  # a random word is below this, so a chance times this is the limit below which the thing happens

# The streams of a member.
WINDOW_STREAM = 0
MARGIN_STREAM = 1


class Certainty(NamedTuple):
    """Where a start leaves nothing to chance. Both broadcast to the shapes given."""

    density: np.ndarray  # [members, cells]
    species_density: np.ndarray  # [members, species, cells]


class Start(Protocol):
    """The state at time 0 of every lattice of every member.

    Attributes:
        digests: [members], 32 bits that tell one start from another. They go into the keys of the engine's random
            numbers, so that a run that is continued with the same seed does not meet the same noise again.
    """

    digests: np.ndarray

    def rows(self, chunk: Chunk, seed: int) -> np.ndarray:
        """[members, lattices, cells], where one row may stand for all of a member's lattices."""

    def certainty(self) -> Certainty: ...


def first_mixes(model: Model, members: np.ndarray) -> np.ndarray:
    """[members, species], the shares at time 0, with any rounding taken out of their sum."""
    mixes = model.flat("mix", members).reshape(len(members), -1, model.species_count)[:, 0]
    return mixes / mixes.sum(1, keepdims=True)


def random_words(chunk: Chunk, seed: int, stream: int, each: int) -> np.ndarray:
    """uint32 below `CERTAIN`, [members, lattices, each].

    A member's stream serves its lattices in turn, so their words do not depend on how they are cut into chunks.
    """
    members, lattices = chunk.shape
    draws_each = -(-each // 2)  # a draw has 64 bits
    generator = np.random.PCG64DXSM(0)
    draws = []
    for member in range(chunk.members.start, chunk.members.stop):
        generator.state = _state_of(seed, member, stream)
        if chunk.lattices.start:
            generator.advance(chunk.lattices.start * draws_each)
        draws.append(generator.random_raw(lattices * draws_each))
    words = (np.concatenate(draws) if members > 1 else draws[0]).view(np.uint32)
    words >>= 1
    return words.reshape(members, lattices, -1)[..., :each]


def _state_of(seed: int, member: int, stream: int) -> Any:
    """From a hash. Seeding a new generator would take several times as long, for each member of a large batch."""
    hashed = hashlib.sha256(struct.pack("<3Q", seed, member, stream)).digest()
    state = {"state": int.from_bytes(hashed[:16], "little"), "inc": int.from_bytes(hashed[16:], "little") | 1}
    return {"bit_generator": "PCG64DXSM", "state": state, "has_uint32": 0, "uinteger": 0}


def limits_of(chances: np.ndarray) -> np.ndarray:
    """From each species' chances [members, species, cells], the limits for that species or a later one."""
    from_last = chances[:, ::-1].cumsum(1)[:, ::-1]
    return np.rint(np.minimum(from_last, 1) * CERTAIN).astype(np.uint32)


def draw_independently(words: np.ndarray, chances: np.ndarray, dtype: type[np.signedinteger]) -> np.ndarray:
    """[members, lattices, cells], in which each cell makes its own choice from `chances` [members, species, cells]."""
    limits = limits_of(chances)[:, None]
    rows = (words < limits[:, :, 0]).view(np.int8).astype(dtype, copy=False)
    for species in range(1, chances.shape[1]):
        rows += (words < limits[:, :, species]).view(np.int8)
    return rows


def places_in(shape: tuple[int, ...], batch: tuple[int, ...]) -> np.ndarray:
    """[members], each one's place in a flattened array whose shape broadcasts to the batch."""
    places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return np.broadcast_to(places, batch).ravel()


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)
