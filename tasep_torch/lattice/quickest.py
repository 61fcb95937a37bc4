"""Give each member of a batch to the engine that measures it soonest.

The choice depends on the member's parameters and the goal alone. So its averages are the same in any batch, and on any
device. The costs are rough times on one CPU core, of which only the ratios matter.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..core.progress import Bar
from .averages import PAIRS, Averages, of_bonds_alike
from .cells.bits.coins import DIGITS, FIRST_DIGITS
from .cells.bits.tape import BITS
from .cells.rates import reaches
from .cells.records import CERTAIN, to_limits
from .cells.stationary.groups import BitsPlan, CellMeasurer
from .engine import Engine, Goal
from .models import TASEP, Model

# In nanoseconds, for 32 replicas.
_FOR_A_HOP = 6.4
_HOPS_FOR_A_ROWS_START = 10
_FOR_A_STEP = 25
_FOR_A_WORD = 4
_FOR_A_WORD_OF_A_SPECIES = 2
_FOR_A_DIGIT = 1.4  # of a pair's race, for two species
_FOR_AN_END = 2  # of a lattice, for two species
_LEAST_SAVING = 6e5  # which pays for setting up a second engine

# What a run is like, before anything is known of it.
_ROWS_OF_BURN_IN_FOR_A_SITE = 4
_SHARE_OF_REPLICAS_IN_THE_PROOF = 0.4
_MEASURED_FOR_A_ROW_OF_BURN_IN = 0.7
_VARIANCE_OVER_MAXIMAL_CURRENT = 0.2
_VARIANCE_OVER_CONTROLLED_CURRENT = 0.1

# Last passage looks out for rare events, and times each particle exactly, so it keeps lanes near such edges.
_MOST_NEARLY_CERTAIN = 0.95
_RAREST_SPECIES = 0.01
_ROOM_BELOW_MOST_ROWS = 100
# Of the current, in a run that is only for the headways and the correlations.
_PRECISION_BESIDE_PAIRS = 0.05


class QuickestEngine:
    """A `Measurer` that shares the members between last passage and the cell engines."""

    def __init__(self, model: Model, last_passage: Engine, cells: CellMeasurer) -> None:
        self._model = model
        self._last_passage = last_passage
        self._cells = cells

    def bytes_to_measure(self, goal: Goal) -> int:
        only_hops_forward = self._model.only_hops_forward(np.arange(self._model.member_count))
        by_cells = self._cells.bytes_to_measure(goal) if goal.extras or not only_hops_forward.all() else 0
        return max(self._last_passage.bytes_to_measure() if only_hops_forward.any() else 0, by_cells)

    def measure(self, members: np.ndarray, goal: Goal, bar: Bar) -> Iterator[tuple[np.ndarray, Averages]]:
        only_hops_forward = self._model.only_hops_forward(members)
        if not only_hops_forward.all():
            yield from self._cells.measure(members[~only_hops_forward], goal, bar)
        if not only_hops_forward.any():
            return
        for group, averages in self._measure_forward(members[only_hops_forward], goal.without_extras(), bar):
            if "current_profile" in goal.extras:
                averages.estimates |= of_bonds_alike(self._model, group, averages.estimates["current"])
            if set(PAIRS) & set(goal.extras):
                self._add_pairs(group, averages, goal, bar)
            yield group, averages

    def _measure_forward(self, members: np.ndarray, goal: Goal, bar: Bar) -> Iterator[tuple[np.ndarray, Averages]]:
        by_bits, plan = _choose_bits(self._model, members, goal)
        if not by_bits.all():
            yield from self._last_passage.measure(members[~by_bits], goal, bar)
        if by_bits.any():
            forgetting = self._last_passage.forgetting(members[by_bits], goal, bar)
            yield from self._cells.measure_after(members[by_bits], forgetting, plan.take(by_bits), goal, bar)

    def _add_pairs(self, members: np.ndarray, averages: Averages, goal: Goal, bar: Bar) -> None:
        """They need snapshots, and so a run of their own. The other averages stay as they would be without them."""
        pairs = tuple(quantity for quantity in PAIRS if quantity in goal.extras)
        own_goal = replace(
            goal,
            precision=max(goal.precision, _PRECISION_BESIDE_PAIRS),
            largest_errors={quantity: goal.largest_errors[quantity] for quantity in pairs},
            extras=pairs,
            burn_in=None,
        )
        lengths = self._model.flat("length", members)
        room = Averages.zeros(len(members), self._model.species_count, int(lengths.max()), pairs)
        # Lanes that leave nothing to chance keep the phase of their start, so unlike starts would never agree.
        is_periodic = _is_certain_lane(self._model, members)
        parts = [(members[~is_periodic], own_goal)] + [
            (members[is_periodic & (lengths == each)], replace(own_goal, burn_in=each))
            for each in np.unique(lengths[is_periodic]).tolist()
        ]
        for part, part_goal in parts:
            for group, found in self._cells.measure(part, part_goal, bar) if len(part) else ():
                places = np.searchsorted(members, group)
                room.put_estimates(places, {quantity: found.estimates[quantity] for quantity in pairs})
        averages.estimates |= {quantity: room.estimates[quantity] for quantity in pairs}


def _choose_bits(model: Model, members: np.ndarray, goal: Goal) -> tuple[np.ndarray, BitsPlan]:
    """Which members the cell bits would measure sooner, and how. They serve lanes whose burn-in has been proved."""
    none = np.zeros(len(members), bool), BitsPlan(*np.zeros((3, len(members)), int))
    if not isinstance(model, TASEP) or model.continuous or goal.burn_in is not None:
        return none
    length = model.flat("length", members)
    burn_in = _ROWS_OF_BURN_IN_FOR_A_SITE * length
    fewest_rows = _MEASURED_FOR_A_ROW_OF_BURN_IN * burn_in
    current, variance_over_current = _rough_current(model, members)
    rows = variance_over_current / BITS / goal.precision**2
    for_a_row = _FOR_A_HOP * (length + _HOPS_FOR_A_ROWS_START)
    by_last_passage = for_a_row * (burn_in + np.maximum(rows, fewest_rows))
    if by_last_passage.max() < _LEAST_SAVING:
        return none

    # [members, each choice]
    bits, blocks = (choices.ravel() for choices in np.meshgrid(2 ** np.arange(BITS.bit_length()), [1, 2]))
    controlled_rows = _VARIANCE_OVER_CONTROLLED_CURRENT / BITS / goal.precision**2
    rows_of_each = np.where(blocks > 1, controlled_rows, rows[:, None]) * bits / BITS / blocks
    steps_in_a_row = 1 / current[:, None]
    steps = steps_in_a_row * np.maximum(rows_of_each, fewest_rows[:, None])
    stepping = blocks * _cost_of_a_step(model, members, bits) * (steps_in_a_row * burn_in[:, None] + steps)
    best = stepping.argmin(1)
    by_bits = stepping.min(1) + _SHARE_OF_REPLICAS_IN_THE_PROOF * for_a_row * burn_in
    has_room = _ROOM_BELOW_MOST_ROWS * (burn_in + rows / BITS) <= goal.most_rows
    is_quicker = (by_last_passage - by_bits >= _LEAST_SAVING) & has_room & _is_far_from_edges(model, members)
    return is_quicker, BitsPlan(bits[best], blocks[best], steps[np.arange(len(members)), best])


def _cost_of_a_step(model: TASEP, members: np.ndarray, bits: np.ndarray) -> np.ndarray:
    cells = model.flat("length", members) + reaches(model, members)
    pairs = np.ceil(cells[:, None] / (2 * bits))
    couples = np.ceil(model.species_count / 2)
    limits = np.bitwise_or.reduce(to_limits(model.hop_rates(members)).astype(np.int64), (1, 2)) | 1 << DIGITS
    digits = np.minimum(DIGITS - np.log2(limits & -limits), FIRST_DIGITS)[:, None]
    for_a_pair = 2 * (_FOR_A_WORD + _FOR_A_WORD_OF_A_SPECIES * model.species_count) + couples * _FOR_A_DIGIT * digits
    return _FOR_A_STEP + pairs * for_a_pair + couples * _FOR_AN_END * BITS / bits


def _rough_current(model: TASEP, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least of what the entrance, the exit and the slowest hop let through, and its variance as a share of it.

    That share falls from 1, for particles that come one by one, as the current nears its maximum.
    """
    size = model.flat("particle_size", members)
    hop = model.hop_rates(members).min((1, 2)).clip(max=1)
    at_an_end = np.minimum(model.flat("alpha", members), model.last_hop_rates(members).min(1))
    through_an_end = 1 / (1 / at_an_end + size / hop)
    through_the_bulk = (1 - np.sqrt(1 - hop)) / size.clip(min=2)
    tiny = np.finfo(np.float32).tiny
    current = np.minimum(through_an_end, through_the_bulk).clip(min=tiny)
    return current, np.sqrt(1 - current / through_the_bulk.clip(min=tiny)).clip(min=_VARIANCE_OVER_MAXIMAL_CURRENT)


def _chances_in_a_lane(model: TASEP, members: np.ndarray) -> np.ndarray:
    """[members, species, moves], of the entry, the exit and the hops between. Those that never come have 1."""
    hops = model.hop_rates(members)
    is_inner = np.arange(hops.shape[-1]) < model.flat("length", members)[:, None, None] - 1
    ends = np.broadcast_arrays(model.flat("alpha", members)[:, None], model.last_hop_rates(members))
    chances = np.concatenate([np.stack(ends, -1), np.where(is_inner, hops, 1)], -1)
    return np.where(model.flat("mix", members)[..., None] > 0, chances, 1)


def _is_certain_lane(model: Model, members: np.ndarray) -> np.ndarray:
    if not isinstance(model, TASEP) or model.continuous:
        return np.zeros(len(members), bool)
    return (to_limits(_chances_in_a_lane(model, members)) == CERTAIN).all((1, 2))


def _is_far_from_edges(model: TASEP, members: np.ndarray) -> np.ndarray:
    """Every species is common, and some particles are held up at random often enough."""
    mix = model.flat("mix", members)
    hops = model.hop_rates(members)
    is_rarely_late = (hops > _MOST_NEARLY_CERTAIN) & (hops < 1)
    is_random = _chances_in_a_lane(model, members) <= _MOST_NEARLY_CERTAIN
    is_common = (mix == 0) | (mix >= _RAREST_SPECIES)
    return is_common.all(1) & is_random.any((1, 2)) & ~is_rarely_late.any((1, 2))
