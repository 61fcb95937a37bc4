"""The kernel that makes some steps of one leg."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ...records import BlockArrays
from .counters import counters_of
from .in_memory import run_in_memory
from .in_registers import run_in_registers
from .memory import LANES, row
from .sweep import Block
from .tables import DeviceTables, load_tape
from .tosses import WORDS_OF_DIGITS, Source, open_coins

WORDS_OF_A_STREAM = tl.constexpr(3)

_ANY_VALUE = ["seed", "earlier_runs", "mix", "mixes", "planes", "has_exit_apart", "levels", "words_of_stays"]


class State(NamedTuple):
    """All that blocks keep from one launch to the next, in uint32."""

    planes: Any  # [blocks, planes, words, lanes]
    occupied: Any  # [blocks, words, lanes], if the planes stay in memory
    streams: Any  # [blocks, WORDS_OF_A_STREAM, lanes]
    last_hops: Any  # counters
    stays: Any


@triton.jit(do_not_specialize=[*_ANY_VALUE, "leg_starts", "leg_ends", "first_in_leg", "stop_in_leg"])
def run_steps(
    tape_numbers: tl.tensor,
    state: State,
    tables: DeviceTables,
    blocks: BlockArrays,
    seed: tl.uint64,
    earlier_runs: tl.int32,
    leg_starts: tl.tensor,
    leg_ends: tl.tensor,
    first_in_leg: tl.int64,
    stop_in_leg: tl.int64,
    mix: tl.int32,
    mixes: tl.int32,
    planes: tl.int32,
    has_exit_apart: tl.int32,
    levels: tl.int32,
    words_of_stays: tl.int32,
    PAIRS_IN_REGISTERS: tl.constexpr,
    SPECIES: tl.constexpr,
    LOOKS: tl.constexpr,
) -> None:
    """Make those of these steps that each block's leg has. `leg_starts` and `leg_ends` are [blocks], in steps.

    `SPECIES` are those of one sweep. With no pairs in registers, the planes stay in memory.
    """
    if PAIRS_IN_REGISTERS:
        planes = tl.full([], SPECIES, tl.int32)
    index = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, LANES)
    tape = load_tape(tape_numbers)
    source = Source(
        seed=seed,
        lanes=(tl.load(blocks.indices + index) * LANES + lane).to(tl.uint32),
        key=tl.load(blocks.keys + index).to(tl.uint32),
        earlier_runs=earlier_runs.to(tl.uint32),
    )
    block = Block(
        tape=tape,
        tables=_tables_of_set(tables, tl.load(blocks.sets + index), mix, mixes, tape.words // 2, planes),
        source=source,
        has_exit_apart=has_exit_apart != 0,
        planes=planes,
        memory=row(state.planes + lane, index * planes * tape.words),
        last_hops=counters_of(state.last_hops, index, lane, levels, planes),
        stays=counters_of(state.stays, index, lane, levels, words_of_stays),
    )

    leg_start = tl.load(leg_starts + index)
    first_step = leg_start + first_in_leg
    stop_step = tl.minimum(leg_start + stop_in_leg, tl.load(leg_ends + index))
    saved = row(state.streams + lane, index * WORDS_OF_A_STREAM)
    if first_step == 0:
        stream = open_coins(seed, source.lanes, source.key, source.earlier_runs)
    else:
        stream = tl.load(saved), tl.load(row(saved, 1)), tl.load(row(saved, 2))
    if PAIRS_IN_REGISTERS:
        stream = run_in_registers(block, first_step, stop_step, stream, PAIRS_IN_REGISTERS, SPECIES, LOOKS)
    else:
        occupied = row(state.occupied + lane, index * tape.words)
        stream = run_in_memory(block, first_step, stop_step, stream, occupied, SPECIES, LOOKS)
    for word in tl.static_range(WORDS_OF_A_STREAM):
        tl.store(row(saved, word), stream[word])


@triton.jit
def _tables_of_set(
    tables: DeviceTables, own_set: tl.tensor, mix: tl.tensor, mixes: tl.tensor, pairs: tl.tensor, planes: tl.tensor
) -> DeviceTables:
    return DeviceTables(
        sites=tables.sites,
        digits=tables.digits + own_set * pairs * planes * WORDS_OF_DIGITS,
        digit_counts=tables.digit_counts + own_set * pairs,
        is_plain=tables.is_plain + own_set * pairs,
        entry_limits=tables.entry_limits + (own_set * mixes + mix) * planes,
        exit_limits=tables.exit_limits + own_set * planes,
    )
