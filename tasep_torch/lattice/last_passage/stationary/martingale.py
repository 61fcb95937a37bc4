"""The variance of the current on a homogeneous ring, from the steps of a martingale over short runs.

The variance is a limit of long times, and a long ring takes very long to reach it. But the time of a far later hop is
the maximum over the frontier of (time so far + passage time still to come), and the times to come, a *future*, are a
stationary frontier of the reversed ring. The mean of that maximum over futures is a martingale. So its steps are
uncorrelated, and each has the long-time variance for its rows, however few those are. Two independent futures see the
same step through independent noise, so the covariance of what they see is that variance, without bias.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ....kernels.cpu.threads import HALT
from ...estimates import Estimate, mean, pooled
from ..plan import Plan
from .frontiers import FrontierSource, for_each_set, start_stationary
from .rare_events import ring_failures
from .replicas import Purpose, Replicas, plan_of
from .segments import run_on

_STEPS = 8  # of the martingale, in each replica
_FEWEST_ROWS_IN_A_STEP = 256  # a longer step stands out more from the futures' noise, and costs more
_FAILURES_IN_A_STEP = 2  # so the steps of all the replicas see about 500
_FEWEST_FUTURES = 2  # a covariance needs a pair
_GROWTH_OF_FUTURES = 0.25  # the power of the ring's size


class _Frontiers(NamedTuple):
    """Times since the start, [..., replicas, steps + 1, columns]: at the start, and after each step."""

    last_rows: np.ndarray
    histories: np.ndarray


def current_variance(
    replicas: Replicas, precision: float, most_rows: int, show_progress: Callable[[], None]
) -> Estimate:
    """To within `precision` of itself. A set that falls short gets twice the rows and futures, as often as it needs."""
    failures = ring_failures(replicas)
    first_rows = _rows_in_a_step(failures)
    variance = Estimate.zeros(failures.shape)
    is_unfinished = failures > 0  # certain hops leave no variance
    attempt = 0
    while is_unfinished.any():
        effort = 2**attempt
        if _STEPS * int(first_rows[is_unfinished].max()) * effort > most_rows:
            raise RuntimeError(f"{most_rows:,} rows were too few to find the current's variance; raise most_rows.")
        for rows in np.unique(first_rows[is_unfinished]).tolist():
            chosen = is_unfinished & (first_rows == rows)
            fresh = _restarted(replicas.only(chosen), attempt)
            latest = _variance_from_steps(fresh, rows * effort, effort, show_progress)
            # Both get a first dimension of size 1, over which they are pooled.
            both = pooled(variance.take((None, chosen)), latest.take(None))
            variance.put(chosen, both.take(0))
        is_unfinished &= ~variance.is_within(precision)
        attempt += 1
    return variance._replace(weight=replicas.weights.sum(1))


def _rows_in_a_step(failures: np.ndarray) -> np.ndarray:
    """[sets], at the first attempt. They are powers of two, so that many sets can run together."""
    for_failures = _FAILURES_IN_A_STEP / np.where(failures > 0, failures, np.inf)
    rows = np.maximum(for_failures, _FEWEST_ROWS_IN_A_STEP)
    return 2 ** np.ceil(np.log2(rows)).astype(int)


def _restarted(replicas: Replicas, attempt: int) -> Replicas:
    """The same rings in a fresh stationary state, with other random numbers."""
    old_plan = replicas.plan
    seeds = np.random.SeedSequence([int(old_plan.seed), Purpose.WAITS, attempt])
    plan = plan_of(old_plan.geometry, old_plan.members, seed=int(seeds.generate_state(1, np.uint64)[0]))
    state = replace(replicas.state, plan=plan, rows_done=0)  # a stationary history starts at column 0
    fresh = replace(replicas, state=state)
    start_stationary(fresh)
    return fresh


def _variance_from_steps(replicas: Replicas, rows: int, effort: int, show_progress: Callable[[], None]) -> Estimate:
    """From steps of so many rows. `effort` multiplies the futures, and the weight of the result."""
    frontiers = _run_steps(replicas, rows, show_progress)
    species = replicas.by_set_on_host(replicas.state.species)
    futures = effort * _futures_needed(replicas.plan)[replicas.sets]
    variances = np.empty(replicas.weights.shape)

    def estimate(index: int, signals: np.ndarray) -> None:
        source = FrontierSource(replicas, index, species[index], Purpose.FUTURES)
        own = _Frontiers(
            last_rows=frontiers.last_rows[index, ..., : source.particles],
            histories=frontiers.histories[index, ..., : source.holes],
        )
        far_times = _far_times(own, rows, source, futures[index], signals)
        if not signals[HALT]:
            steps = np.diff(far_times)
            time_of_a_row = steps.mean((0, 2)) / rows
            variances[index] = _covariance_of_pairs(steps) / rows / time_of_a_row**3

    for_each_set(replicas, estimate, draws=int(futures.max()))
    to_user_units = replicas.crossings() ** 2 * replicas.plan.ticks[replicas.sets]
    return mean(torch.from_numpy(variances), torch.from_numpy(replicas.weights * effort)).scaled(to_user_units)


def _futures_needed(plan: Plan) -> np.ndarray:
    """Two futures have to leave the frontier at nearby places, which is rarer on a larger ring."""
    size = np.minimum(plan.tables.widths, plan.tables.holes)
    return _FEWEST_FUTURES + np.ceil(size**_GROWTH_OF_FUTURES).astype(int)


def _run_steps(replicas: Replicas, rows: int, show_progress: Callable[[], None]) -> _Frontiers:
    """The frontiers of all the sets."""
    state = replicas.state
    origins = np.zeros((*replicas.weights.shape, 1))
    last_rows = []
    histories = []
    for rows_to_run in [0] + [rows] * _STEPS:
        for restart in run_on(state, rows_to_run):
            origins += replicas.by_set_on_host(restart)
            show_progress()
        last_rows.append(origins + replicas.by_set_on_host(state.last_row))
        histories.append(origins + replicas.by_set_on_host(state.history))
    return _Frontiers(np.stack(last_rows, 2), np.stack(histories, 2))


def _far_times(
    frontiers: _Frontiers, rows: int, source: FrontierSource, futures: int, signals: np.ndarray
) -> np.ndarray:
    """[futures, replicas, steps + 1], the time of a far later hop, as each future sees it from one set's frontiers."""
    particles = source.particles
    holes = source.holes
    oldest_first = (np.arange(_STEPS + 1)[:, None] * rows + np.arange(holes)) % holes
    histories = np.take_along_axis(frontiers.histories, oldest_first[None], -1)
    # A step is seen with least noise if the future keeps in line with what moves freely, which is the holes where they
    # are few. Holes are all alike, so their increments may be taken in any order.
    order_of_holes = oldest_first if particles > holes else oldest_first[:1]
    far_times = []
    for _ in range(futures):
        if signals[HALT]:
            break
        increments = source.increments()
        after_particles = _sums_from_end(increments[:, None, :particles])
        after_holes = _sums_from_end(increments[:, particles + order_of_holes])
        through_particles = (frontiers.last_rows + after_particles).max(-1)
        through_holes = (histories + after_holes).max(-1)
        # A future is known up to a constant, and this one does not depend on the order of the holes.
        far_times.append(np.maximum(through_particles, through_holes) - after_holes.mean(-1))
    return np.array(far_times)


def _sums_from_end(increments: np.ndarray) -> np.ndarray:
    return increments[..., ::-1].cumsum(-1)[..., ::-1]


def _covariance_of_pairs(steps: np.ndarray) -> np.ndarray:
    """[replicas], over steps [futures, replicas, steps], between each future and each other."""
    futures = len(steps)
    excess = steps - steps.mean(-1, keepdims=True)
    products = np.square(excess.sum(0)) - np.square(excess).sum(0)
    return products.sum(-1) / (futures * (futures - 1) * (_STEPS - 1))
