"""One iteration of EM, with its stopping rule and its momentum.

A mixture is carried as its species' `Totals`, so the M-step is no more than their ratios. A species' share is its part
of all the particles, and its odds are its failures over its hops. The E-step then divides each bin's particles among
the species, in proportion to their weights. That gives the mixture's *score*, which is its log-likelihood less a
constant, and the next totals.

Where species overlap, plain EM needs tens of thousands of iterations. So a start that is still running after
`plain_iterations` of them adds Nesterov's momentum, with adaptive restarts. A proposal that does not raise the score is
dropped, and a plain iteration follows, so the likelihood never falls. A start has converged when a plain iteration
gains no more than the tolerance.

Both kernels use the functions here, which keep to the rules of `kernels.gpu.translate`.
"""

from typing import Generic, NamedTuple

from ...kernels.cpu.jit import inline
from ...kernels.cpu.simd import Vector, where
from .back_ends import Settings
from .totals import SMALLEST_TOTAL, Amount

_SMALLEST_FRACTION = 0.5  # of a total that momentum may leave, so that it stays positive


class Coefficients(NamedTuple, Generic[Amount]):
    """Of a species' log-weight for a particle, which is `constant + per_hop × hops + per_failure × failures`.

    The constant is ln(mix). The others are ln p and ln(1 − p) for a hop probability p, or ln r and −r for a rate r.
    """

    constant: Amount
    per_hop: Amount
    per_failure: Amount


class Progress(NamedTuple):
    """How far each start has come."""

    best_score: Vector
    improved: Vector  # whether the latest proposal is the one with that score
    running: Vector  # whether it has yet to converge
    iterations: Vector
    streak: Vector  # gains in a row since momentum was allowed; at 0 the next iteration is a plain one


@inline
def judge(progress: Progress, score: Vector, settings: Settings) -> Progress:
    """The progress once a proposal has been scored."""
    improved = progress.running & (score > progress.best_score)
    # The first score has none before it to be compared with.
    gained = (score - progress.best_score > settings.tolerance) | (progress.iterations == 0)
    had_momentum = progress.streak > 0
    running = progress.running & (gained | had_momentum)
    may_have_momentum = progress.iterations >= settings.plain_iterations
    return Progress(
        best_score=where(improved, score, progress.best_score),
        improved=improved,
        running=running,
        iterations=where(running, progress.iterations + 1, progress.iterations),
        streak=where(gained & may_have_momentum, progress.streak + 1, 0),
    )


@inline
def advance(progress: Progress, expected: Vector, previous: Vector) -> tuple[Vector, Vector]:
    """For one total: where EM itself has led, and the next proposal, which goes beyond that by the momentum.

    Args:
        progress: From `judge`.
        expected: What the E-step made of the proposal that was judged. It is dropped unless that one improved.
        previous: Where EM itself had led before.
    """
    latest = where(progress.improved, max(expected, SMALLEST_TOTAL), previous)
    momentum = progress.streak / (progress.streak + 3)  # Nesterov's schedule
    extrapolated = latest + momentum * (latest - previous)
    lowest = latest * _SMALLEST_FRACTION
    proposed = where(extrapolated > lowest, extrapolated, lowest)  # `max` would cost a GPU more, to look after NaN
    return latest, proposed
