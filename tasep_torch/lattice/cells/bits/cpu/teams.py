"""A *team* is the blocks that share a vector.

A full block is a team by itself. But a batch with few lattices of each member would leave most lanes idle, so its
blocks lie side by side. Each lane has its own stream and its own probabilities, so no lattice can tell.
"""

from typing import NamedTuple

import numpy as np

from ...records import BlockArrays, Legs
from ..coins import FIRST_DIGITS
from ..tables import Tables
from ..tape import LANES, Tape

# The bytes of a team's digits, where each lane has its own.
_MOST_BYTES = 2**25
_MOST_BYTES_IN_USE = 2**21  # of the pairs that are not plain. Every step reads them, so they must stay in a cache.


class Teams(NamedTuple):
    blocks: np.ndarray  # all of them, team by team
    starts: np.ndarray  # [teams + 1], where each team begins among them

    @staticmethod
    def one_for_each(blocks: BlockArrays) -> "Teams":
        count = len(blocks.sets)
        return Teams(np.arange(count), np.arange(count + 1))

    @staticmethod
    def fewest(tape: Tape, tables: Tables, blocks: BlockArrays, legs: Legs) -> "Teams":
        """The blocks of a team are equally wide, make the same steps, and draw as many words for each pair."""
        lanes = -(-blocks.counts // tape.lattices_in_a_lane)
        team_sizes = LANES // lanes
        if np.count_nonzero(team_sizes > 1) < 2 or not _has_room_for_each_lane(tables):
            return Teams.one_for_each(blocks)
        words_drawn = np.minimum(tables.digit_counts[blocks.sets], FIRST_DIGITS)
        kinds = _kinds_of_rows(np.column_stack([lanes, legs.updates, words_drawn]))
        order = kinds.argsort(kind="stable")
        earlier_of_its_kind = np.arange(len(order)) - np.searchsorted(kinds[order], kinds[order])
        starts = np.flatnonzero(earlier_of_its_kind % team_sizes[order] == 0)
        return Teams(order, np.append(starts, len(order)))


def _has_room_for_each_lane(tables: Tables) -> bool:
    is_plain = tables.is_plain.all(0)
    for_a_pair = LANES * tables.digits[0, 0].nbytes
    return for_a_pair * len(is_plain) <= _MOST_BYTES and for_a_pair * np.count_nonzero(~is_plain) <= _MOST_BYTES_IN_USE


def _kinds_of_rows(table: np.ndarray) -> np.ndarray:
    """A number for each row, which equal rows share. Whole rows compare far quicker as bytes."""
    rows = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    return np.unique(rows, return_inverse=True)[1]
