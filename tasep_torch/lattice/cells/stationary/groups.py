"""Measure members of a batch on a cell engine, in groups that have one length and fit in memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ....core.devices import from_host, in_parts, scaled_to
from ....core.progress import Bar
from ....core.random import START_STREAMS
from ...averages import Averages
from ...engine import Forgetting, Goal, dtype_of_cells
from ...models import Model, Ring
from ...stationary.epochs import run_to_goal
from ...stationary.quenched_disorder import Draws, QuenchedRing
from ...stationary.strata import RINGS_IN_A_BLOCK
from ..bits.stepper import BitStepper, CellBits
from ..bits.tape import BITS, STEPS_BETWEEN_LOOKS
from ..moves.attempts import KINDS
from ..moves.stepper import CellMoves
from ..moves.tables import symbol_bits_of
from ..records import REPLICAS
from .averaging import lap_times
from .ensemble import CellEnsemble, Start
from .meters import BitMeter, Meter, MoveMeter
from .starts import keeps_its_particles, unlike_starts
from .time_scales import check_orders_forget_start, rows_to_forget, rows_to_see_each_species

_LATTICES = 2 * REPLICAS  # from two unlike starts. They need no second error, so control variates can serve them.
_DRAWN_LATTICES = 2 * RINGS_IN_A_BLOCK  # each ring runs from both starts
_ROWS_OF_A_KNOWN_BURN_IN = 64  # the cell bits count their rows so, which makes the shortest runs just two epochs more
_LARGEST_SHARE_OF_BURN_IN = 1 / 16  # of a long run. Longer rows mean fewer epochs.

# A rough count of what a set holds at the peak of an epoch.
_NUMBERS_AT_ONCE = {"cpu": 2**20, "cuda": 2**28}  # on a CPU, so that they stay in its cache
_BYTES_PER_NUMBER = 48  # in int64, and several times as much for temporaries
_NUMBERS_FOR_CHECKPOINTS = 64


class BitsPlan(NamedTuple):
    """How the cell bits are to measure some lanes. Each is [members]."""

    bits: np.ndarray  # as in a `Tape`
    blocks: np.ndarray  # one, or two where control variates repay their burn-in
    steps: np.ndarray  # a guess of how many the precision will take

    def take(self, index: np.ndarray) -> "BitsPlan":
        return BitsPlan(*(field[index] for field in self))


class CellMeasurer:
    """Stationary averages of one model, by the cell engine of its kind of time."""

    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        self._model = model
        self._seed = seed
        self._device = device

    def bytes_to_measure(self, goal: Goal) -> int:
        model = self._model
        lattices = _DRAWN_LATTICES if isinstance(model, Ring) else _LATTICES
        for_one = self._numbers_in_a_set(model.longest_length, lattices, lattices, goal)
        at_once = scaled_to(self._device, _NUMBERS_AT_ONCE)
        return _BYTES_PER_NUMBER * max(for_one, min(for_one * model.member_count, at_once))

    def measure(self, members: np.ndarray, goal: Goal, bar: Bar) -> Iterator[tuple[np.ndarray, Averages]]:
        """Of any members. Their burn-in ends when replicas from unlike starts agree."""
        model = self._model
        check_orders_forget_start(model, members)
        is_quenched = _draws_its_species(model) & keeps_its_particles(model, members)
        lengths = model.flat("length", members)
        for length in np.unique(lengths).tolist():
            at_once = self._sets_at_once(length, _LATTICES, _LATTICES, goal)
            for group in in_parts(members[(lengths == length) & ~is_quenched], at_once):
                for meter in self._meters(group):
                    sets = np.arange(len(meter.stepper.members))
                    yield meter.stepper.members, self._from_unlike_starts(meter, sets, goal, bar)
        for member in members[is_quenched, None]:
            yield member, self._average_over_draws(member, goal, bar)

    def measure_after(
        self, members: np.ndarray, forgetting: Forgetting, plan: BitsPlan, goal: Goal, bar: Bar
    ) -> Iterator[tuple[np.ndarray, Averages]]:
        """Of lanes in parallel time, in order, whose burn-in from empty is known. Rows in the result are particles."""
        model = self._model
        burn_in_steps = np.maximum(forgetting.times, _LARGEST_SHARE_OF_BURN_IN * plan.steps)
        steps_in_a_row = np.ceil(burn_in_steps / _ROWS_OF_A_KNOWN_BURN_IN).astype(np.int64)
        rows_in_a_step = forgetting.rows / forgetting.times
        for blocks in np.unique(plan.blocks).tolist():
            for stepper in self._bit_steppers(members, plan, blocks, goal):
                own = np.searchsorted(members, stepper.members)
                meter = BitMeter(model, stepper, steps_in_a_row[own])
                averages = self._from_empty(meter, blocks, stepper.tape.length, goal, bar)
                particles_in_a_row = steps_in_a_row[own] * averages.estimates["current"].value
                averages.rows = np.rint(averages.rows * particles_in_a_row * stepper.tape.lattices_in_a_lane)
                averages.burn_in = np.rint(averages.burn_in * steps_in_a_row[own] * rows_in_a_step[own])
                yield stepper.members, averages

    def _bit_steppers(self, members: np.ndarray, plan: BitsPlan, blocks: int, goal: Goal) -> Iterator[BitStepper]:
        """For the members that have so many blocks."""
        own = np.flatnonzero(plan.blocks == blocks)
        replicas = blocks * REPLICAS
        lattices = replicas * BITS // int(plan.bits[own].min())
        for part in in_parts(own, self._sets_at_once(self._model.longest_length, lattices, replicas, goal)):
            yield from CellBits(self._model, self._seed, self._device).steppers(members[part], plan.bits[part])

    def _from_empty(self, meter: BitMeter, blocks: int, length: int, goal: Goal, bar: Bar) -> Averages:
        sets = np.arange(len(meter.stepper.members))
        shape = len(sets), blocks * meter.block_size, length
        cells = torch.zeros(shape, dtype=dtype_of_cells(self._model), device=self._device)
        start = Start(sets, np.zeros_like(sets), cells, weights=None, burn_in=_ROWS_OF_A_KNOWN_BURN_IN)
        no_limit = np.zeros(len(sets))
        return self._run(CellEnsemble(self._model, meter, start, goal.extras, no_limit, no_limit), length, goal, bar)

    def _meters(self, members: np.ndarray) -> Iterator[Meter]:
        model = self._model
        if model.continuous:
            for moves in CellMoves(model, self._seed, self._device).steppers(members):
                yield MoveMeter(model, moves)
            return
        for bits in CellBits(model, self._seed, self._device).steppers(members, np.full(len(members), BITS)):
            yield BitMeter(model, bits, np.full(len(bits.members), _steps_out_of_time_with(bits.tape.reach + 1)))

    def _average_over_draws(self, member: np.ndarray, goal: Goal, bar: Bar) -> Averages:
        (meter,) = self._meters(member)

        def measure_blocks(draws: Draws, block_goal: Goal, wants_variance: bool) -> Averages:
            sets = np.zeros_like(draws.turns)
            return self._from_unlike_starts(meter, sets, block_goal, bar, draws, wants_variance)

        length = int(self._model.flat("length", member)[0])
        at_once = self._sets_at_once(length, _DRAWN_LATTICES, _DRAWN_LATTICES, goal)
        ring = QuenchedRing(self._model, int(member[0]), self._seed, measure_blocks, takes_reciprocals=False)
        averages = ring.measure(goal, at_once)
        averages.estimates |= lap_times(self._model, member, averages.estimates)
        return averages

    def _from_unlike_starts(
        self,
        meter: Meter,
        sets: np.ndarray,
        goal: Goal,
        bar: Bar,
        draws: Draws | None = None,
        wants_variance: bool = True,
    ) -> Averages:
        model = self._model
        members = meter.stepper.members[sets]
        lattices = _LATTICES if draws is None else _DRAWN_LATTICES
        turns = np.zeros_like(sets) if draws is None else draws.turns
        fewest_rows = rows_to_see_each_species(model, members, meter.time_in_a_row[sets] * lattices, goal)
        soonest = rows_to_forget(model, members, meter.time_in_a_row[sets], goal)

        starts = []
        for index, (member, turn) in enumerate(zip(members, turns, strict=True)):
            random = np.random.default_rng([self._seed, START_STREAMS, member, turn])
            starts.append(
                unlike_starts(model, member, lattices, random, None if draws is None else draws.species[index])
            )
        cells = from_host(np.stack(starts), self._device).to(dtype_of_cells(model))
        weights = None if draws is None else draws.weights
        start = Start(sets, turns * (lattices // meter.block_size), cells, weights, goal.burn_in)
        ensemble = CellEnsemble(model, meter, start, goal.extras, fewest_rows, soonest)
        if goal.burn_in:
            ensemble.skip(goal.burn_in)
        return self._run(ensemble, cells.shape[-1], goal, bar, wants_variance)

    def _run(self, ensemble: CellEnsemble, length: int, goal: Goal, bar: Bar, wants_variance: bool = True) -> Averages:
        averages = Averages.zeros(len(ensemble.sets), self._model.species_count, length, ("traffic", *goal.extras))
        run_to_goal(ensemble, averages, goal, bar, wants_variance)
        return averages

    def _sets_at_once(self, length: int, lattices: int, replicas: int, goal: Goal) -> int:
        at_once = scaled_to(self._device, _NUMBERS_AT_ONCE)
        return max(at_once // self._numbers_in_a_set(length, lattices, replicas, goal), 1)

    def _numbers_in_a_set(self, length: int, lattices: int, replicas: int, goal: Goal) -> int:
        model = self._model
        kinds = KINDS * 4 ** symbol_bits_of(model) if model.continuous else model.species_count
        on_a_site = model.species_count + 1 + len(goal.extras) + length * ("correlation" in goal.extras)
        return lattices * (kinds + _NUMBERS_FOR_CHECKPOINTS) + replicas * length * on_a_site


def _draws_its_species(model: Model) -> bool:
    return isinstance(model, Ring) and model.species is None and model.species_count > 1


def _steps_out_of_time_with(period: int) -> int:
    """Between snapshots, so that they see every phase of a lane whose hops are certain."""
    steps = 16 * STEPS_BETWEEN_LOOKS - 1
    while math.gcd(steps, period) > 1:
        steps += 1
    return steps
