"""The probabilities of lattices in parallel time, in the form that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from ...models import Model
from ..rates import entry_rates, shares_up_to
from ..records import CERTAIN, to_limits
from .coins import DIGITS, FIRST_DIGITS
from .tape import Tape

# A whole word for each lattice's exit costs less than a long race, if a lane has no more lattices than this.
_MOST_EXITS_APART = 8


class Tables(NamedTuple):
    """Arrays of uint32.

    Attributes:
        sites: [words], the bits that are sites, and not spare cells.
        digits: [sets, pairs, species, DIGITS + 1, 2], each binary digit of each site's hop probability, for the two
            words of a pair. After the last digit comes a 0, and a probability of 1 has nothing but ones.
        digit_counts: [sets, pairs], how many digits it takes until the rest are all alike.
        is_plain: [sets, pairs], whether the pair has a long race, and each of its sites the probabilities of site 0.
            Then both its words get the same coins.
        plain_digits: [sets, species, FIRST_DIGITS + 1], the first digits of site 0, each in every bit of a word.
        entry_limits: [sets, mixes, species], for an entry of that species or of an earlier one.
        exit_limits: [sets, species]. It has no species if the exit takes part in its pair's race.
    """

    sites: Any
    digits: Any
    digit_counts: Any
    is_plain: Any
    plain_digits: Any
    entry_limits: Any
    exit_limits: Any


def tables_of(model: Model, members: np.ndarray, tape: Tape) -> Tables:
    """For members that share this tape."""
    limits = np.empty((len(members), model.species_count, tape.length), np.uint32)
    limits[:] = to_limits(model.hop_rates(members)[..., : tape.length])
    exit_limits = to_limits(model.last_hop_rates(members))
    if has_exit_apart(tape):
        limits[..., -1] = 0
    else:
        limits[..., -1] = exit_limits
        exit_limits = exit_limits[:, :0]

    digits = _binary_digits(limits)
    digit_counts = _digit_counts(tape, limits)
    is_like_first_site = _bits_in_each_pair(tape, limits ^ limits[..., :1]) == 0
    return Tables(
        sites=tape.words_of(np.ones((tape.length, 1), np.uint32))[:, 0].copy(),
        digits=_by_pair(tape.words_of(digits)),
        digit_counts=digit_counts,
        is_plain=(is_like_first_site & (digit_counts >= FIRST_DIGITS)).astype(np.uint32),
        plain_digits=-digits[:, :, 0, : FIRST_DIGITS + 1].astype(np.uint32),
        entry_limits=to_limits(entry_rates(model, members)[:, None, None] * shares_up_to(model, members)),
        exit_limits=np.ascontiguousarray(exit_limits),
    )


def has_exit_apart(tape: Tape) -> bool:
    """It spares the last pair a long race where the hops' probabilities are round numbers, such as 1 or 3/4."""
    return not tape.is_ring and tape.lattices_in_a_lane <= _MOST_EXITS_APART


def bytes_of_tables(model: Model, tape: Tape) -> int:
    """For one set, with their temporaries."""
    return 8 * (DIGITS + 1) * model.species_count * tape.bits * tape.words


def _binary_digits(limits: np.ndarray) -> np.ndarray:
    """[..., DIGITS + 1], from the highest."""
    fractions = np.where(limits == CERTAIN, np.iinfo(np.uint32).max, limits << 1)
    return np.unpackbits(fractions.astype(">u4")[..., None].view(np.uint8), axis=-1)


def _by_pair(words: np.ndarray) -> np.ndarray:
    """[sets, pairs, species, digits, 2], from [sets, species, words, digits]."""
    sets, species, count, digits = words.shape
    pairs = np.empty((sets, count // 2, species, digits, 2), words.dtype)
    for parity in 0, 1:
        pairs[..., parity] = words[:, :, parity::2].swapaxes(1, 2)
    return pairs


def _digit_counts(tape: Tape, limits: np.ndarray) -> np.ndarray:
    """The digits up to the last 1. A certain limit has none, since its only bit is shifted out."""
    ones = _bits_in_each_pair(tape, limits << 1)
    from_last_one_up = ones | -ones
    return np.bitwise_count(from_last_one_up).astype(np.uint32)


def _bits_in_each_pair(tape: Tape, values: np.ndarray) -> np.ndarray:
    """[sets, pairs], those that are set for any of its sites and species, in values [sets, species, length]."""
    cells = np.zeros((len(values), tape.bits * tape.words), np.uint32)
    cells[:, : tape.length] = np.bitwise_or.reduce(values, 1)
    words = np.bitwise_or.reduce(cells.reshape(-1, tape.bits, tape.words), 1)
    return words[:, 0::2] | words[:, 1::2]
