"""Simulate lanes of any lengths, each for rows of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..core.progress import Bar
from ..lattice.engine import Blocking, LaneRunner, Span, lane_runner_for
from ..lattice.models import TASEP

REPLICAS = 32  # of a lane whose gradient or noise is wanted

_LEAST_WAIT = 1e-8  # that is simulated. A shorter one would need so many ticks that a long lane's times overflowed.


class Blocked(NamedTuple):
    """A lane's mean blocked times."""

    times: np.ndarray  # [sites]
    variances: np.ndarray  # [sites], of their noise
    variance_of_sum: float


@dataclass(frozen=True)
class Lanes:
    """Every run draws the same random numbers, so its results change smoothly with the waits."""

    particle_size: int
    seed: int
    device: torch.device
    bar: Bar

    def burn_ins(self, waits: Sequence[np.ndarray], most_rows: int) -> np.ndarray:
        """[lanes], as `LaneRunner.burn_ins`."""
        rows = np.empty(len(waits))
        for places in _alike([_length_class(each) for each in waits]):
            rows[places] = self._runner(waits, places).burn_ins(most_rows, self.bar)
        return rows

    def blocked(self, waits: Sequence[np.ndarray], spans: Sequence[Span]) -> list[Blocked]:
        found = {}
        for places, run in self._runs(waits, spans, REPLICAS, differentiable=False):
            for place, padded in zip(places, run.times, strict=True):
                times = padded[:, : len(waits[place])]
                variances = times.var(0, ddof=1) / REPLICAS
                found[place] = Blocked(times.mean(0), variances, times.sum(1).var(ddof=1) / REPLICAS)
        return [found[place] for place in range(len(waits))]

    def changes_in_blocking(
        self, waits: Sequence[np.ndarray], variants: Sequence[np.ndarray], spans: Sequence[Span]
    ) -> list[np.ndarray]:
        """For other waits [variants, sites] of each lane, by how much the blocked times of one replica change."""
        families = [np.vstack(family) for family in zip(waits, variants, strict=True)]
        members = [member for family in families for member in family]
        their_spans = [span for span, family in zip(spans, families, strict=True) for _ in family]
        found = {}
        for places, run in self._runs(members, their_spans, replicas=1, differentiable=False):
            for place, padded in zip(places, run.times, strict=True):
                found[place] = padded[0, : len(members[place])]
        in_order = (found[place] for place in range(len(members)))
        blocked = (np.stack([next(in_order) for _ in family]) for family in families)
        return [times[1:] - times[0] for times in blocked]

    def gradients(
        self, waits: Sequence[np.ndarray], spans: Sequence[Span], weigh: Callable[[int, np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        """For each lane, the derivatives of a loss with respect to its waits, through its blocked times alone.

        `weigh(place, blocked)` gives the derivatives of that loss with respect to the blocked times of one lane.
        """
        found = {}
        for places, run in self._runs(waits, spans, REPLICAS, differentiable=True):
            weights = np.zeros_like(run.times[:, 0])
            for place, padded, own_weights in zip(places, run.times, weights, strict=True):
                length = len(waits[place])
                own_weights[:length] = weigh(place, padded[:, :length].mean(0))
            for place, padded in zip(places, run.gradient(weights), strict=True):
                found[place] = padded[: len(waits[place])]
        return [found[place] for place in range(len(waits))]

    def _runs(
        self, waits: Sequence[np.ndarray], spans: Sequence[Span], replicas: int, differentiable: bool
    ) -> Iterator[tuple[np.ndarray, Blocking]]:
        """Each with the places of its lanes."""
        for places in _alike([(*span, _length_class(each)) for span, each in zip(spans, waits, strict=True)]):
            span = spans[places[0]]
            runner = self._runner(waits, places)
            for part in runner.parts(np.arange(len(places)), span, replicas, differentiable):
                yield places[part], runner.run(part, span, replicas, differentiable)
                self.bar.refresh_if_due()

    def _runner(self, waits: Sequence[np.ndarray], places: np.ndarray) -> LaneRunner:
        model = _model_of([waits[place] for place in places], self.particle_size)
        return lane_runner_for(model, self.seed, self.device)


def _model_of(waits: Sequence[np.ndarray], particle_size: int) -> TASEP:
    lengths = np.array([len(each) for each in waits])
    rates = np.ones((len(waits), lengths.max()))
    rates[np.arange(lengths.max()) < lengths[:, None]] = 1 / np.maximum(np.concatenate(waits), _LEAST_WAIT)
    return TASEP(lengths, alpha=1.0, site_rates=rates, particle_size=particle_size, update="continuous")


def _length_class(waits: np.ndarray) -> int:
    """Lanes within a factor of two share their tables, which are padded to the longest."""
    return len(waits).bit_length()


def _alike(keys: Sequence[object]) -> list[np.ndarray]:
    """The places of each distinct key."""
    places: dict[object, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return [np.array(each) for each in places.values()]
