"""The tape and the tables, as the Triton kernels read them."""

from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl

from ..tables import Tables
from ..tape import Place, Tape


class DeviceTables(NamedTuple):
    """Those of `Tables`, with as many species as the kernel has planes. The added ones never enter.

    Attributes:
        digit_counts: int32, [sets, pairs].
        is_plain: int32, [sets, pairs]. The digits of those pairs stay in registers.
        exit_limits: [sets, species], which are 0 if the exit takes part in its pair's race.
    """

    sites: Any
    digits: Any
    digit_counts: Any
    is_plain: Any
    entry_limits: Any
    exit_limits: Any

    @staticmethod
    def of(tables: Tables, species: int) -> "DeviceTables":
        return DeviceTables(
            sites=tables.sites,
            digits=_padded(tables.digits, 2, species),
            digit_counts=tables.digit_counts.astype(np.int32),
            is_plain=tables.is_plain.astype(np.int32),
            entry_limits=_padded(tables.entry_limits, 2, species),
            exit_limits=_padded(tables.exit_limits, 1, species),
        )


def _padded(table: np.ndarray, axis: int, size: int) -> np.ndarray:
    widths = [(0, 0)] * table.ndim
    widths[axis] = 0, size - table.shape[axis]
    return np.pad(table, widths)


def numbers_of(tape: Tape) -> np.ndarray:
    """For `load_tape`. As a kernel's arguments, they would make Triton compile it anew for many a length."""
    return np.hstack(tape).astype(np.int64)


@triton.jit
def load_tape(numbers: tl.tensor) -> Tape:
    return Tape(
        length=_number(numbers, 0),
        reach=_number(numbers, 1),
        words=_number(numbers, 2),
        bits=_number(numbers, 3),
        lattices_in_a_lane=_number(numbers, 4),
        first_bits=_number(numbers, 5).to(tl.uint32),
        is_ring=_number(numbers, 6) != 0,
        last_site=Place(_number(numbers, 7), _number(numbers, 8)),
        first_spare=Place(_number(numbers, 9), _number(numbers, 10)),
        at_reach=Place(_number(numbers, 11), _number(numbers, 12)),
    )


@triton.jit
def _number(numbers: tl.tensor, INDEX: tl.constexpr) -> tl.tensor:
    return tl.load(numbers + INDEX).to(tl.int32)
