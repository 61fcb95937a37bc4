"""Find the waits whose profiles fit best.

Each round makes one long run, after a proven burn-in, and then descends on short runs, whose blocked times are
corrected by what they missed at the round's start. So the short runs find the way, and the long one says where it ends.
Both grow for as long as they prove too rough.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

import numpy as np

from ..lattice.engine import Span
from .descent import Descent
from .fitted import Fitted
from .gene import Gene
from .lanes import Lanes
from .stays import density_of, on_stays
from .unknowns import Unknowns

_Item = TypeVar("_Item")

_MOST_ROUNDS = 12
_MOST_BURN_IN = 2**16
_MOST_SPARE_BURN_IN = 3  # times what is needed
_FEWEST_SHORT_ROWS = 128
_MOST_SHORT_ROWS = 2**13
_FEWEST_LONG_ROWS = 1024
_MOST_LONG_ROWS = 2**16
_GROWTH = 4  # of the short runs, after a round in which they misled
_LEAST_KEPT_PROMISE = 0.5  # the share of the short runs' gain that the long run must confirm
_LARGEST_MISS = 0.05  # of a particle's whole stay, by a short run whose burn-in will do
_QUICKER_ENTRY = 1.02
_NOISE_SHARE = 0.25  # of the data's variance, that the long run's may have
# Gains for each unknown, in units of the data's scatter. At the larger, they move by a fifth of a standard error.
_SMALL_STEP = 1e-3
_SMALL_ROUND = 2e-2


@dataclass
class _Effort:
    """The runs of one gene."""

    gene: Gene
    burn_in: int = 0
    long_rows: int = _FEWEST_LONG_ROWS
    short_rows: int = _FEWEST_SHORT_ROWS
    fitted: Fitted = field(init=False)
    correction: np.ndarray = field(init=False)  # of a short run's blocked times

    def long_span(self, proven_burn_in: float) -> Span:
        """Other rows would bring other noise, for the search to chase. So a burn-in is kept while it will do."""
        needed = int(min(proven_burn_in, _MOST_BURN_IN))
        if not needed <= self.burn_in <= _MOST_SPARE_BURN_IN * needed:
            self.burn_in = needed
        return Span(self.burn_in, max(self.long_rows, _up_to_power_of_two(self.burn_in / 2)))

    @property
    def short_span(self) -> Span:
        """A proof waits for a full jam to clear. Most lanes fill far sooner from empty, so less burn-in often does."""
        return Span(min(self.fitted.span.burn_in, self.short_rows), self.short_rows)

    def lengthen_short_runs(self, factor: int) -> None:
        self.short_rows = min(self.short_rows * factor, _MOST_SHORT_ROWS)

    def needs_more_burn_in(self) -> bool:
        can_grow = self.short_rows < min(self.fitted.span.burn_in, _MOST_SHORT_ROWS)
        return can_grow and np.abs(self.correction).sum() > _LARGEST_MISS * self.fitted.stays.sum()

    def corrected(self, blocked: np.ndarray) -> np.ndarray:
        return np.maximum(blocked + self.correction, 0)


class Search:
    """The progress of one set of unknowns. `find_best` moves it on.

    Attributes:
        values: The best so far.
    """

    def __init__(self, unknowns: Unknowns) -> None:
        self.unknowns = unknowns
        self.values = unknowns.start
        self.efforts = [_Effort(gene) for gene in unknowns.genes]
        self.has_converged = False
        self._misfit = np.inf
        self._promised_misfit = np.inf
        self._is_precise = False

    @property
    def fitted(self) -> list[Fitted]:
        return [effort.fitted for effort in self.efforts]

    def _scatter(self) -> float:
        """The variance of the data about the fit, over that of their noise. It is at least 1."""
        return max(2 * self._misfit / sum(len(effort.gene.density) for effort in self.efforts), 1)

    def judge_long_runs(self) -> None:
        misfit = sum(fitted.gene.misfit(fitted.density).value for fitted in self.fitted)
        is_comparable = self._is_precise  # with the last round's runs, since they were as long
        if is_comparable and self._misfit - misfit < _LEAST_KEPT_PROMISE * (self._misfit - self._promised_misfit):
            self._lengthen_short_runs()
        self._misfit = misfit
        scatter = self._scatter()
        for effort in self.efforts:
            fitted = effort.fitted
            noise_share = np.mean(fitted.noise / effort.gene.variances(fitted.density)) / scatter
            rows = _up_to_power_of_two(fitted.span.measured * noise_share / _NOISE_SHARE)
            effort.long_rows = min(max(rows, effort.long_rows), _MOST_LONG_ROWS)
        self._is_precise = all(effort.long_rows <= effort.fitted.span.measured for effort in self.efforts)

    def start_descent(self) -> Descent:
        scales = self.unknowns.curvature(self.values, self.fitted) ** -0.5
        return Descent(self.values, self.unknowns.lowest, scales, _SMALL_STEP * len(self.values) * self._scatter())

    def end_descent(self, descent: Descent) -> None:
        self.values = descent.best
        self._promised_misfit = descent.least_value
        has_hardly_moved = self._misfit - descent.least_value < _SMALL_ROUND * len(self.values) * self._scatter()
        # A stalled descent leaves it open whether the data or the search are to blame for a misfit.
        is_stuck = descent.has_stalled and not all(fitted.is_explained for fitted in self.fitted)
        self.has_converged = self._is_precise and has_hardly_moved and not is_stuck
        if descent.has_stalled:
            self._lengthen_short_runs()

    def _lengthen_short_runs(self) -> None:
        for effort in self.efforts:
            effort.lengthen_short_runs(_GROWTH)


def find_best(searches: Sequence[Search], lanes: Lanes) -> None:
    """Each search goes as it would alone. They only share the calls of the engine."""
    for _ in range(_MOST_ROUNDS):
        _run_long(searches, lanes)
        _correct_short_runs(_efforts_of(searches), lanes)
        _descend(searches, lanes)
        _take_last_step([search for search in searches if search.has_converged], lanes)
        searches = [search for search in searches if not search.has_converged]
        if not searches:
            return
    _run_long(searches, lanes)


def _run_long(searches: Sequence[Search], lanes: Lanes) -> None:
    efforts = _efforts_of(searches)
    waits = _waits_of(searches)
    burn_ins = lanes.burn_ins(waits, _MOST_BURN_IN)
    spans = [effort.long_span(burn_in) for effort, burn_in in zip(efforts, burn_ins, strict=True)]
    for place, (effort, blocked) in enumerate(zip(efforts, lanes.blocked(waits, spans), strict=True)):
        effort.fitted = Fitted(effort.gene, waits[place], blocked, spans[place], np.isfinite(burn_ins[place]))
    for search in searches:
        search.judge_long_runs()
    _find_entry_slopes(_efforts_of(search for search in searches if search.unknowns.has_entries), lanes)


def _find_entry_slopes(efforts: Sequence[_Effort], lanes: Lanes) -> None:
    """No formula will do, since they are far larger just below a lane's capacity, and nearly 0 above it."""
    waits = [effort.fitted.waits * _QUICKER_ENTRY for effort in efforts]  # in its own unit of time
    found = lanes.blocked(waits, [effort.fitted.span for effort in efforts])
    for effort, own_waits, blocked in zip(efforts, waits, found, strict=True):
        change = density_of(own_waits + blocked.times, effort.gene.particle_size) - effort.fitted.density
        effort.fitted = replace(effort.fitted, entry_slopes=change / (_QUICKER_ENTRY - 1))


def _correct_short_runs(efforts: Sequence[_Effort], lanes: Lanes) -> None:
    while efforts:
        found = lanes.blocked([effort.fitted.waits for effort in efforts], [effort.short_span for effort in efforts])
        for effort, blocked in zip(efforts, found, strict=True):
            effort.correction = effort.fitted.blocked.times - blocked.times
        efforts = [effort for effort in efforts if effort.needs_more_burn_in()]
        for effort in efforts:
            effort.lengthen_short_runs(2)


def _descend(searches: Sequence[Search], lanes: Lanes) -> None:
    descents = {search: search.start_descent() for search in searches}
    while descents:
        waits = _joined(search.unknowns.waits(descent.trial) for search, descent in descents.items())
        misfits = iter(_short_misfits(_efforts_of(descents), waits, lanes))
        for search, descent in descents.items():
            values, on_waits = zip(*(next(misfits) for _ in search.efforts), strict=True)
            descent.tell(sum(values), search.unknowns.gradient(descent.trial, on_waits))
            if descent.is_over:
                search.end_descent(descent)
        descents = {search: descent for search, descent in descents.items() if not descent.is_over}


def _short_misfits(
    efforts: Sequence[_Effort], waits: Sequence[np.ndarray], lanes: Lanes
) -> list[tuple[float, np.ndarray]]:
    """Each gene's misfit, and its derivatives with respect to the waits."""
    values = {}
    direct = {}

    def weigh(place: int, blocked: np.ndarray) -> np.ndarray:
        gene = efforts[place].gene
        blocked = efforts[place].corrected(blocked)
        stays = waits[place] + blocked
        values[place], on_density = gene.misfit(density_of(stays, gene.particle_size))
        direct[place] = on_stays(on_density, stays, gene.particle_size)
        return np.where(blocked > 0, direct[place], 0)

    through_blocking = lanes.gradients(waits, [effort.short_span for effort in efforts], weigh)
    return [(values[place], direct[place] + gradient) for place, gradient in enumerate(through_blocking)]


def _take_last_step(searches: Sequence[Search], lanes: Lanes) -> None:
    """It is so short that the corrected short runs are as good as a long one."""
    efforts = _efforts_of(searches)
    waits = _waits_of(searches)
    found = lanes.blocked(waits, [effort.short_span for effort in efforts])
    for effort, own_waits, short in zip(efforts, waits, found, strict=True):
        blocked = effort.fitted.blocked._replace(times=effort.corrected(short.times))
        effort.fitted = replace(effort.fitted, waits=own_waits, blocked=blocked)


def _efforts_of(searches: Iterable[Search]) -> list[_Effort]:
    return _joined(search.efforts for search in searches)


def _waits_of(searches: Iterable[Search]) -> list[np.ndarray]:
    return _joined(search.unknowns.waits(search.values) for search in searches)


def _joined(lists: Iterable[list[_Item]]) -> list[_Item]:
    return list(chain.from_iterable(lists))


def _up_to_power_of_two(rows: float) -> int:
    """Few distinct lengths let many lanes run together."""
    return 1 << int(np.ceil(np.log2(max(rows, 1))))
