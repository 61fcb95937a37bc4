"""What the solver's failures mean for a fit."""

from typing import NamedTuple

import torch

from ..inference.posterior import Posterior
from ..result import SamplerReport

# This share of the proposals is drawn as widely as the prior, and may lie where the posterior has no mass.
_WIDE_SHARE = 0.02
_STARTS_TO_JUDGE = 8  # a path that cannot be solved is dear

_WHY_UNSOLVED = (
    "That happens where a path oscillates very fast, or a state chatters at a threshold of f; "
    "narrow the priors of the frequencies, fit a shorter time, or make that threshold smooth."
)


class Verdict(NamedTuple):
    findings: tuple[str, ...] = ()
    failure: str | None = None


def judge_unsolved(report: SamplerReport) -> Verdict:
    """A sampler has to reject a proposal that cannot be solved, so any mass that lies there is missing."""
    if not report.unsolved:
        return Verdict()
    evidence = (
        f"The solver gave up on {report.unsolved:,} of {report.solves:,} proposals, "
        "which were not blowing up and might have fitted the data"
    )
    if report.unsolved > _WIDE_SHARE * report.solves:
        return Verdict(failure=f"{evidence}, so part of the posterior may be missing. {_WHY_UNSOLVED}")
    return Verdict(findings=(f"{evidence}, so a thin tail of the posterior may be missing. {_WHY_UNSOLVED}",))


def require_a_finite_start(posterior: Posterior, starts: torch.Tensor) -> None:
    """Of starts [starts, coordinates], with the best first. That one is tried alone, since a bad one can be slow."""
    for some in starts[:1], starts:
        if posterior.evaluate(some.T).energy.isfinite().any():
            return
    raise ValueError(_why_no_start_fits(posterior, starts))


def _why_no_start_fits(posterior: Posterior, starts: torch.Tensor) -> str:
    initial, theta = posterior.unpack(starts[:_STARTS_TO_JUDGE].T)
    solution = posterior.solver.solve(initial, theta)
    blew_up = solution.blew_up.any(0)
    is_unsolved = solution.is_unsolved.any(0) & ~blew_up
    if not (blew_up | is_unsolved).all():
        return (
            "No path that was tried gives the data a finite likelihood, though the ODE could be solved. Log-normal "
            "noise, counts and link='proportional' need positive predictions wherever there are data; check for a "
            "known initial state of 0, for states that turn negative, and for NaN from observe."
        )
    if is_unsolved.any():
        return f"The solver gave up on every path that was tried and did not blow up. {_WHY_UNSOLVED}"
    return (
        "Every path that was tried blew up, or left the range in which f is finite; check f, and move prior and "
        "initial_prior to values for which the ODE can be solved."
    )
