"""Fit random small ODE problems that lean towards the edges, and judge each fit by quadrature.

Run it as `python -m tests.surveys.odes`. Problem `n` is the same in every run with one seed. It fails if any fit is
wrong, or if more than 2% raise.
"""

import argparse
import signal
import sys
import time
import warnings
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

import tasep_torch as tt
from tests.oracles.ode_families import FAMILIES
from tests.oracles.small_odes import Problem
from tests.surveys.odes_calls import Call, random_call

# A converged fit has a Monte Carlo error of at most 0.025 sd, and these are four times that.
MOST_MEAN_ERROR = 0.1
MOST_SD_ERROR = 0.1
MOST_SHARE_RAISED = 0.02
MOST_SECONDS = 60  # of CPU, after which a fit counts as having raised
STANDARD_ERRORS = 4

RIGHT = "right"
WRONG = "wrong"
RAISED = "raised"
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


def family_of(index):
    return list(FAMILIES)[index % len(FAMILIES)]


def case_of(index, seed=0):
    random = np.random.default_rng([seed, index])
    problem = FAMILIES[family_of(index)](random)
    data = problem.draw_data(random)
    return Case(index, family_of(index), problem, data, random_call(random, problem, data))


@contextmanager
def _cpu_limit(seconds):
    def stop(*_):
        raise TimeoutError(f"no answer in {seconds} CPU seconds")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def judge(case, most_seconds=MOST_SECONDS):
    start = time.process_time()
    try:
        with _cpu_limit(most_seconds), warnings.catch_warnings(record=True, action="always") as caught:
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="how many problems, over all the families")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=FAMILIES, help="skip the other families")
    parser.add_argument("--index", nargs="+", type=int, help="run just these problems")
    parser.add_argument("--most-seconds", type=float, default=MOST_SECONDS, help="of CPU for one fit")
    options = parser.parse_args()
    torch.set_num_threads(1)

    outcomes = []
    for index in options.index or range(options.count):
        if family_of(index) in options.only:
            outcome = judge(case_of(index, options.seed), options.most_seconds)
            outcomes.append(outcome)
            if outcome.verdict != RIGHT or outcome.warned:
                print(outcome, flush=True)
    _print_table(outcomes)
    print(f"\n{time.process_time():.0f} CPU seconds")

    verdicts = [outcome.verdict for outcome in outcomes]
    sys.exit(WRONG in verdicts or verdicts.count(RAISED) > MOST_SHARE_RAISED * len(verdicts))


if __name__ == "__main__":
    main()
