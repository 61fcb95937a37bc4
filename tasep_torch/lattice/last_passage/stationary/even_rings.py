"""Rings whose sites are all alike: their stationary start, and the variance of their current from short runs.

The variance is a limit of long times, and a long ring takes very long to reach it. But the time of a far later hop is
the maximum over the frontier of (time so far + passage time still to come), and the times to come are a stationary
frontier of the reversed ring. The mean of that maximum over futures is a martingale. So its steps are uncorrelated, and
each has the long-time variance for its rows, however few those are. Two independent futures see the same step through
independent noise, so the covariance of what they see is that variance, without bias.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, takewhile

import numpy as np
import torch

from ....kernels.cpu.threads import HALT, run_in_chunks
from ..plan import Plan
from .estimates import Estimate, mean, pooled
from .product_form import draw_increments
from .replicas import FUTURES, START, WAITS, Replicas, plan_of, run_on
from .sightings import ring_failures

_STEPS = 8  # of the martingale, in each replica
_FEWEST_ROWS_IN_A_STEP = 256
_FAILURES_IN_A_STEP = 2  # so the steps of all the replicas see about 500
_SECONDS_FOR_A_SITE = 1e-7


def start_stationary(replicas: Replicas) -> None:
    """Put the rings in their stationary state."""
    state, tables = replicas.state, replicas.plan.tables
    species = replicas.by_set(state.species)
    last_row = np.zeros(species.shape, np.int64)
    history = np.zeros((*species.shape[:2], tables.holes.max()), np.int64)

    def draw(index: int, signals: np.ndarray) -> None:
        particles, holes = tables.widths[replicas.sets[index]], tables.holes[replicas.sets[index]]
        increments = _increments(replicas, index, species[index], _generator(replicas, index, START))
        last_row[index, :, :particles] = increments[:, :particles].cumsum(1).round()
        history[index, :, :holes] = increments[:, particles:].cumsum(1).round()

    _for_each_set(replicas, draw, draws=1)
    state.last_row = torch.from_numpy(last_row).flatten(0, 1).to(state.last_row.device)
    state.history = torch.from_numpy(history).flatten(0, 1).to(state.last_row.device)


def current_variance(replicas: Replicas, precision: float, most_rows: int, tick: Callable[[], None]) -> Estimate:
    """To within `precision` of itself. A set that falls short gets twice the rows and futures, as often as it needs."""
    failures = ring_failures(replicas)
    rows = np.maximum(_FAILURES_IN_A_STEP / np.where(failures > 0, failures, np.inf), _FEWEST_ROWS_IN_A_STEP)
    rows = 2 ** np.ceil(np.log2(rows)).astype(int)
    found = Estimate(*np.zeros((3, len(rows))))
    unfinished = failures > 0  # certain hops leave no variance
    for attempt in count():
        if not unfinished.any():
            break
        if _STEPS * (int(rows[unfinished].max()) << attempt) > most_rows:
            raise RuntimeError(f"{most_rows:,} rows were too few to find the current's variance; raise most_rows.")
        for step in np.unique(rows[unfinished]):
            chosen = unfinished & (rows == step)
            fresh = _afresh(replicas.only(chosen), attempt)
            latest = _variance_from(fresh, int(step) << attempt, 1 << attempt, tick)
            # Both get a first dimension of size 1, over which they are pooled.
            both = pooled(found.take((None, chosen)), latest.take(None))
            for field, values in zip(found, both, strict=True):
                field[chosen] = values[0]
        unfinished &= ~found.is_within(precision)
    return found._replace(weight=replicas.weights.sum(1))


def _afresh(replicas: Replicas, attempt: int) -> Replicas:
    """The same rings, with other random numbers."""
    old = replicas.state
    seed = int(np.random.SeedSequence([int(old.plan.seed), WAITS, attempt]).generate_state(1, np.uint64)[0])
    plan = plan_of(old.plan.model, old.plan.members, seed)
    fresh = replace(replicas, state=replace(old, plan=plan, rows_done=0))  # a stationary history starts at slot 0
    start_stationary(fresh)
    return fresh


def _variance_from(replicas: Replicas, rows: int, effort: int, tick: Callable[[], None]) -> Estimate:
    """From steps of so many rows. `effort` multiplies the futures, and the weight of the result."""
    plan = replicas.plan
    states, histories = (np.stack(times, 2) for times in zip(*_frontiers(replicas, rows, tick), strict=True))
    species = replicas.by_set(replicas.state.species)
    futures = effort * _futures_needed(plan)[replicas.sets]
    variances = np.empty(replicas.weights.shape)

    def estimate(index: int, signals: np.ndarray) -> None:
        particles = plan.tables.widths[replicas.sets[index]]
        holes = plan.tables.holes[replicas.sets[index]]
        random = _generator(replicas, index, FUTURES)
        wanted = takewhile(lambda _: not signals[HALT], range(futures[index]))
        drawn = (_increments(replicas, index, species[index], random) for _ in wanted)
        steps = np.diff(_far_times(states[index, ..., :particles], histories[index, ..., :holes], rows, drawn))
        row_time = steps.mean((0, 2)) / rows
        variances[index] = _covariance_of_pairs(steps) / rows / row_time**3

    _for_each_set(replicas, estimate, int(futures.max()))
    return mean(variances, replicas.weights * effort).scaled(replicas.crossings() ** 2 * plan.ticks[replicas.sets])


def _far_times(state: np.ndarray, history: np.ndarray, rows: int, futures: Iterator[np.ndarray]) -> np.ndarray:
    """[futures, replicas, steps + 1], the time of a far later hop, from frontiers [replicas, steps + 1, ...]."""
    particles, holes = state.shape[-1], history.shape[-1]
    oldest_first = (np.arange(_STEPS + 1)[:, None] * rows + np.arange(holes)) % holes
    history = np.take_along_axis(history, oldest_first[None], -1)
    # A step is seen with least noise if the future keeps in line with what moves freely, which is the holes where they
    # are few. Holes are all alike, so their increments may be taken in any order.
    order = oldest_first if particles > holes else oldest_first[:1]
    times = []
    for increments in futures:
        after_particles = _sums_from_end(increments[:, None, :particles])
        after_holes = _sums_from_end(increments[:, particles + order])
        latest = np.maximum((state + after_particles).max(-1), (history + after_holes).max(-1))
        times.append(latest - after_holes.mean(-1))  # a future is known up to a constant, and this one ignores order
    return np.array(times)


def _futures_needed(plan: Plan) -> np.ndarray:
    """Two futures have to leave the frontier at nearby places, which is rarer on a larger ring."""
    return 2 + np.ceil(np.minimum(plan.tables.widths, plan.tables.holes) ** 0.25).astype(int)


def _frontiers(replicas: Replicas, rows: int, tick: Callable[[], None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The state and the history, [sets, replicas, ...], at the start and after each step."""
    state = replicas.state
    origin = np.zeros((*replicas.weights.shape, 1))
    yield origin + replicas.by_set(state.last_row), origin + replicas.by_set(state.history)
    for _ in range(_STEPS):
        for shift in run_on(state, rows):
            origin += replicas.by_set(shift)
            tick()
        yield origin + replicas.by_set(state.last_row), origin + replicas.by_set(state.history)


def _sums_from_end(increments: np.ndarray) -> np.ndarray:
    return increments[..., ::-1].cumsum(-1)[..., ::-1]


def _covariance_of_pairs(steps: np.ndarray) -> np.ndarray:
    """[replicas], over steps [futures, replicas, steps], between each future and each other."""
    futures = len(steps)
    excess = steps - steps.mean(-1, keepdims=True)
    products = np.square(excess.sum(0)) - np.square(excess).sum(0)
    return products.sum(-1) / (futures * (futures - 1) * (_STEPS - 1))


def _increments(replicas: Replicas, index: int, species: np.ndarray, random: np.random.Generator) -> np.ndarray:
    plan, row = replicas.plan, replicas.sets[index]
    model, member = plan.model, plan.members[row, None]
    factor = 1 if model.site_rates is None else model.flat("site_rates", member)[0, 0]
    rates = model.flat("hop", member)[0] * factor / plan.ticks[row]
    return draw_increments(
        random, species[:, : plan.tables.widths[row]], rates, plan.tables.holes[row], model.continuous
    )


def _generator(replicas: Replicas, index: int, purpose: int) -> np.random.Generator:
    """A set's own, so that its result does not depend on the others."""
    first_lattice = replicas.state.lattices.numbers[index * replicas.count]
    return np.random.default_rng([int(replicas.plan.seed), purpose, first_lattice])


def _for_each_set(replicas: Replicas, work: Callable[[int, np.ndarray], None], draws: int) -> None:
    def some_sets(start: int, stop: int, signals: np.ndarray) -> None:
        for index in range(start, stop):
            if not signals[HALT]:
                work(index, signals)

    sites = draws * replicas.count * int(replicas.plan.lengths.max())
    run_in_chunks(some_sets, len(replicas.sets), sites * _SECONDS_FOR_A_SITE)
