"""Fit random small ODE problems that lean towards the edges, and judge each fit by quadrature.

Run it as `python -m tests.surveys.odes`. Problem `n` is the same in every run with one seed. It fails if any fit is
wrong, or if more than 2% raise.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tests.oracles.ode_families import FAMILIES
from tests.oracles.small_odes import Problem
from tests.surveys.fits import (
    MOST_MEAN_ERROR,
    MOST_SD_ERROR,
    MOST_SECONDS,
    RAISED,
    RIGHT,
    WRONG,
    cpu_limit,
    family_of,
    have_failed,
    outcomes_asked_for,
)
from tests.surveys.odes_calls import Call, random_call

STANDARD_ERRORS = 4

RARE_TAIL = "rare tail"  # an sd hangs on values so rare that as many exact draws could be as far off
VERDICTS = [RIGHT, WRONG, RAISED, RARE_TAIL]


class Case(NamedTuple):
    index: int
    family: str
    problem: Problem
    data: np.ndarray
    call: Call


class Errors(NamedTuple):
    """Of one unknown, on its unconstrained scale."""

    unknown: str
    mean: float  # in posterior sds
    sd: float  # as a share of it
    sd_by_chance: float  # the standard error of `sd` for exact, independent draws

    @property
    def verdict(self):
        if abs(self.mean) < MOST_MEAN_ERROR and abs(self.sd) < MOST_SD_ERROR:
            return RIGHT
        if abs(self.mean) < MOST_MEAN_ERROR and abs(self.sd) < STANDARD_ERRORS * self.sd_by_chance:
            return RARE_TAIL
        return WRONG

    def __str__(self):
        return f"{self.unknown}: mean {self.mean:+.2f} sd, sd {self.sd:+.0%} (by chance ±{self.sd_by_chance:.1%})"


class Outcome(NamedTuple):
    case: Case
    seconds: float
    errors: list[Errors]
    warned: list[str]
    raised: Exception | None = None

    @property
    def verdict(self):
        if self.raised is not None:
            return RAISED
        verdicts = {errors.verdict for errors in self.errors}
        return next(verdict for verdict in [WRONG, RARE_TAIL, RIGHT] if verdict in verdicts)

    def __str__(self):
        facts = [str(errors) for errors in self.errors if errors.verdict != RIGHT]
        if self.raised is not None:
            facts.append(f"{type(self.raised).__name__}: {self.raised}")
        facts += [f"warned: {message}" for message in self.warned]
        family = f"{self.case.family} {self.case.problem.remark}".strip()
        heading = f"{self.verdict.upper()} --index {self.case.index} ({family}, {self.seconds:.1f} s)"
        return f"{heading} {'; '.join(facts)}".replace("\n", " ")


def case_of(index, seed=0):
    random = np.random.default_rng([seed, index])
    problem = FAMILIES[family_of(index, FAMILIES)](random)
    data = problem.draw_data(random)
    return Case(index, family_of(index, FAMILIES), problem, data, random_call(random, problem, data))


def judge(case, most_seconds=MOST_SECONDS):
    start = time.process_time()
    try:
        with cpu_limit(most_seconds), warnings.catch_warnings(record=True, action="always") as caught:
            fit = tt.fit_ode(**case.call.arguments)
    except Exception as error:
        return Outcome(case, time.process_time() - start, errors=[], warned=[], raised=error)
    seconds = time.process_time() - start
    warned = [str(warning.message) for warning in caught]
    return Outcome(case, seconds, list(_errors(case, fit)), warned)


def _errors(case, fit):
    draws = case.call.draws_by_name(fit)
    exact = case.problem.posterior(case.data)
    for (name, unknown), mean, sd, kurtosis in zip(case.problem.unknowns.items(), *exact, strict=True):
        values = unknown.unconstrained(draws[name])
        yield Errors(
            unknown=f"{name} ~ {unknown}",
            mean=(values.mean() - mean) / sd,
            sd=values.std() / sd - 1,
            sd_by_chance=np.sqrt((kurtosis - 1) / (4 * len(values))),
        )


def _print_table(outcomes):
    columns = ["Family", "Problems", *map(str.capitalize, VERDICTS), "Warned", "Worst mean, sds", "Worst sd"]
    columns += ["Median CPU s", "Most CPU s"]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for family in FAMILIES:
        if members := [outcome for outcome in outcomes if outcome.case.family == family]:
            print(_row(family, members))
    print(_row("All", outcomes))


def _row(label, outcomes):
    verdicts = [outcome.verdict for outcome in outcomes]
    errors = [errors for outcome in outcomes for errors in outcome.errors]
    judged_sds = [abs(each.sd) for each in errors if each.verdict != RARE_TAIL]
    seconds = [outcome.seconds for outcome in outcomes]
    cells = [
        label,
        len(outcomes),
        *map(verdicts.count, VERDICTS),
        sum(bool(outcome.warned) for outcome in outcomes),
        f"{max((abs(each.mean) for each in errors), default=np.nan):.2f}",
        f"{max(judged_sds, default=np.nan):.0%}",
        f"{np.median(seconds):.1f}",
        f"{max(seconds):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    outcomes = []
    for outcome in outcomes_asked_for(__doc__, FAMILIES, 200, case_of, judge):
        outcomes.append(outcome)
        if outcome.verdict != RIGHT or outcome.warned:
            print(outcome, flush=True)
    _print_table(outcomes)
    print(f"\n{time.process_time():.0f} CPU seconds")
    sys.exit(have_failed(outcomes))


if __name__ == "__main__":
    main()
