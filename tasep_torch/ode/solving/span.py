"""The span of one step: how far it may go before f switches, and f over it."""

import math
from collections.abc import Sequence

from .allowances import gap_at
from .calculus import derivatives, magnitudes
from .graph import STATE, TIME, Node, Substitution, Value, if_below, larger, smaller, where
from .records import Progress, Settings
from .switches import Switches
from .tracing import Trace

_PROBE_GROWTH = 4  # for as long as rounding in f keeps a landmark at the probe
_WIDEST_PROBE = 1e-10  # of the next stop, that it may grow to
_LAST_SLIVER = 1e-10  # of a step, in which rounding may put the switch that the step ends at
_APPROACH = 0.95  # of the way to a jump in the state, so that the step falls short of it
_CROSSING = 0.01  # of the tolerance times the next stop: how closely a jump in the state is located
_POLE_CROSSING = 1e-9  # of the next stop, for a denominator whose terms do not show how near to zero it is


class Span:
    """It is the `System` that a method steps.

    f's clock runs from the probe, a moment after the start, so a pole or a root at a switch does no harm.

    Attributes:
        size: The step's. It ends at the next stop or landmark, if that comes before the size that is wanted.
        probe_gap: How far the probe is after the start.
    """

    def __init__(
        self, traced: Trace, state: Sequence[Node], theta: Sequence[Node], progress: Progress, settings: Settings
    ) -> None:
        graph = state[0].graph
        self._time = graph.input(TIME)
        self._state = graph.inputs(len(state), STATE)
        own_inputs = zip([traced.time, *traced.state, *traced.theta], [self._time, *self._state, *theta], strict=True)
        slopes = Substitution(dict(own_inputs)).each(traced.slopes)

        self.probe_gap = larger(gap_at(progress.time, settings.stop, settings.origin), progress.least_probe)
        self._probe = settings.origin + (progress.time + self.probe_gap)
        self._switches = Switches(self._time, self._state, slopes, self._probe)
        self._stop = settings.stop
        self._wanted_size = progress.size
        self._crossing_size = _CROSSING * settings.tolerance * settings.stop + 2 * self.probe_gap

        self.size = smaller(progress.size, settings.stop - progress.time)
        beyond_the_end = self.size + 2 * self.probe_gap
        reach = self._switches.reach(self._probe, beyond_the_end, slack=self.probe_gap / 2)
        self._last_moment = larger(reach - self.probe_gap / 2, 0.0)
        if reach is not beyond_the_end:
            self.size = smaller(self.size, self.probe_gap + reach)

        self._start_state = state
        self._crosses_jump: Value = 0.0
        self._crosses_pole: Value = 0.0
        for ahead in self._switches.times_to_thresholds(state, self.slopes(0.0, state)):
            aim = larger(_APPROACH * ahead, self._crossing_size / 2)
            self.size = if_below(0.0, ahead, smaller(self.size, aim), self.size)

    def slopes(self, elapsed: Value, state: Sequence[Value]) -> list[Value]:
        """It also notes whether this stage is across a jump or a pole in the state."""
        at_start = self._at(0.0, self._start_state)
        at_stage = self._at(elapsed, state)
        if state is not self._start_state:
            for branch in self._switches.branches:
                change = abs(at_stage(branch.taken) - at_start(branch.taken))
                self._crosses_jump = self._crosses_jump + change * at_stage(branch.is_clear)
            self._note_poles(at_start, at_stage)
        return at_stage.each(self._switches.slopes)

    def jacobian(self, state: Sequence[Value]) -> list[list[Value]]:
        at_start = self._at(0.0, state)
        columns = [derivatives(self._switches.slopes, {variable: 1.0}) for variable in [*self._state, self._time]]
        return [at_start.each(row) for row in zip(*columns, strict=True)]

    def magnitudes(self, state: Sequence[Value]) -> list[Value]:
        """Those of the slopes at the start, with what rounding of the time adds."""
        at_start = self._at(0.0, state)
        of_terms = at_start.each(magnitudes(self._switches.slopes))
        by_time = at_start.each(derivatives(self._switches.slopes, {self._time: 1.0}))
        return [terms + abs(self._probe * rate) for terms, rate in zip(of_terms, by_time, strict=True)]

    def judge_jumps(self, excess: Value) -> Value:
        """The method's excess of error, overruled if the step held a jump or a pole, which an error estimate can miss.

        A jump in time can be inside only where its landmark is curved, so that its zero was misjudged.
        """
        excess = where(self._crosses_jump, if_below(self.size, self._crossing_size, 0.0, math.inf), excess)
        excess = where(self._crosses_pole, math.inf, excess)
        elapsed = larger(self.size * (1 - _LAST_SLIVER) - 2 * self.probe_gap, 0.0)
        return where(self._switches.has_switched(self._probe + elapsed), math.inf, excess)

    def next_least_probe(self) -> Value:
        is_held_at_probe = if_below(self.size, smaller(self._wanted_size, 2 * self.probe_gap), 1.0, 0.0)
        return is_held_at_probe * smaller(_PROBE_GROWTH * self.probe_gap, _WIDEST_PROBE * self._stop)

    def _note_poles(self, at_start: Substitution, at_stage: Substitution) -> None:
        """A step may cross a pole only from right beside it. It has to where the numerator vanishes too."""
        is_brief = if_below(self.size, _POLE_CROSSING * self._stop, 1.0, 0.0)
        for factor, is_cancelling in self._switches.poles.items():
            may_cross = is_brief if is_cancelling is None else at_start(is_cancelling)
            crosses = if_below(at_stage(factor) * at_start(factor), 0.0, 1 - may_cross, 0.0)
            self._crosses_pole = self._crosses_pole + crosses

    def _at(self, elapsed: Value, state: Sequence[Value]) -> Substitution:
        if self._switches.has_frozen_jumps and elapsed != 0:
            elapsed = smaller(elapsed, self._last_moment)  # a frozen branch may be undefined past its switch
        return Substitution({self._time: self._probe + elapsed, **dict(zip(self._state, state, strict=True))})
