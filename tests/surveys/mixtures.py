"""Fit random small dynamic mixtures, and judge each fit by its exact posterior and by what its intervals cover.

Run it as `python -m tests.surveys.mixtures`. Problem `n` is the same in every run with one seed. It fails if any fit is
wrong, if more than 2% raise, or if the 90% intervals of θ cover the truth too seldom or too often.

It also gives each mean's distance from the maximum: with σ near 0, from logistic regression under the same prior of θ.
That is no verdict, since the exact mean of a skewed posterior is some way from there too.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tests.oracles.mixture_components import Counts
from tests.oracles.small_mixtures import NEAR_ZERO, Problem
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
from tests.surveys.mixtures_families import FAMILIES

LEVEL = 0.9
COVERAGE_ERRORS = 3  # standard errors that the coverage may be from the level
ORACLE_ERRORS = 2  # standard errors of the oracle's own, which are allowed on top of a fit's
LEAST_ORACLE_ESS = 500
FEWEST_SEEN = 10  # of each component in the first series, so that the data determine its rate

UNJUDGED = "unjudged"  # there is no exact posterior, and the fit counts only towards the coverage
VERDICTS = [RIGHT, WRONG, RAISED, UNJUDGED]


class Case(NamedTuple):
    index: int
    family: str
    problem: Problem
    data: np.ndarray
    seed: int


class Errors(NamedTuple):
    """Of one unknown, on its unconstrained scale."""

    unknown: str
    mean: float  # in posterior sds
    sd: float  # as a share of it
    allowance: float  # for the oracle's own error
    from_maximum: float  # of the fit's mean, in standard errors
    exact_from_maximum: float

    @property
    def is_right(self):
        return abs(self.mean) < MOST_MEAN_ERROR + self.allowance and abs(self.sd) < MOST_SD_ERROR + self.allowance


class Outcome(NamedTuple):
    case: Case
    seconds: float
    errors: list[Errors]
    covered: list[bool]  # for each of θ, if it was drawn from the prior that the fit had
    warned: list[str]
    raised: Exception | None = None

    @property
    def verdict(self):
        if self.raised is not None:
            return RAISED
        if not self.errors:
            return UNJUDGED
        return RIGHT if all(errors.is_right for errors in self.errors) else WRONG

    @property
    def regression_errors(self):
        if self.case.problem.sigma != NEAR_ZERO:
            return []
        return [errors for errors in self.errors if errors.unknown.startswith("theta")]

    def __str__(self):
        facts = []
        if self.errors:
            of_mean = max(self.errors, key=lambda errors: abs(errors.mean))
            of_sd = max(self.errors, key=lambda errors: abs(errors.sd))
            facts.append(f"mean of {of_mean.unknown} {of_mean.mean:+.2f} sd, sd of {of_sd.unknown} {of_sd.sd:+.0%}")
        if self.regression_errors:
            facts.append(f"from the maximum {_from_maximum(self.regression_errors)}")
        if self.covered:
            facts.append(f"covers {sum(self.covered)} of {len(self.covered)}")
        if self.raised is not None:
            facts.append(f"{type(self.raised).__name__}: {self.raised}")
        facts += [f"warned: {message}" for message in self.warned]
        about = ", ".join([self.case.family, *self.case.problem.remarks, f"{self.seconds:.1f} s"])
        return f"{self.verdict.upper()} --index {self.case.index} ({about}) {'; '.join(facts)}".replace("\n", " ")


class Coverage(NamedTuple):
    share: float
    standard_error: float

    @classmethod
    def of(cls, outcomes):
        """The intervals of one case hit or miss together, so the cases are what is counted as independent."""
        cases = [outcome.covered for outcome in outcomes if outcome.covered]
        if not cases:
            return cls(np.nan, np.nan)
        shares = [np.mean(covered) for covered in cases]
        # A few cases that all cover would otherwise seem to have no error.
        least_variance = np.mean([LEVEL * (1 - LEVEL) / len(covered) for covered in cases])
        variance = max(np.var(shares), least_variance)
        return cls(np.mean(shares), np.sqrt(variance / len(shares)))

    @property
    def is_wrong(self):
        return abs(self.share - LEVEL) > COVERAGE_ERRORS * self.standard_error

    def __str__(self):
        return f"{self.share:.1%} ± {self.standard_error:.1%}"


def case_of(index, seed=0):
    random = np.random.default_rng([seed, index])
    while True:
        problem = FAMILIES[family_of(index, FAMILIES)](random)
        data = problem.draw_data(random)
        if not isinstance(problem.components, Counts) or data[problem.series == 0].sum(0).min() >= FEWEST_SEEN:
            return Case(index, family_of(index, FAMILIES), problem, data, seed=int(random.integers(2**63)))


def judge(case, most_seconds=MOST_SECONDS):
    start = time.process_time()
    try:
        with cpu_limit(most_seconds), warnings.catch_warnings(record=True, action="always") as caught:
            fit = tt.fit_ode_mixture(**case.problem.arguments(case.data), seed=case.seed)
    except Exception as error:
        return Outcome(case, time.process_time() - start, errors=[], covered=[], warned=[], raised=error)
    seconds = time.process_time() - start
    warned = [str(warning.message) for warning in caught]
    draws = case.problem.draws_by_name(fit)
    return Outcome(case, seconds, list(_errors(case, draws)), list(_covered(case.problem, draws)), warned)


def _errors(case, draws):
    exact = case.problem.posterior(case.data)
    if exact is None or exact.ess < LEAST_ORACLE_ESS:
        return
    for name, marginal in exact.marginals.items():
        values = case.problem.unknowns[name].unconstrained(draws[name])
        yield Errors(
            unknown=name,
            mean=(values.mean() - marginal.mean) / marginal.sd,
            sd=values.std() / marginal.sd - 1,
            allowance=ORACLE_ERRORS / np.sqrt(exact.ess),
            from_maximum=(values.mean() - marginal.maximum) / marginal.sd_at_maximum,
            exact_from_maximum=(marginal.mean - marginal.maximum) / marginal.sd_at_maximum,
        )


def _covered(problem, draws):
    if problem.theta_is_from_prior:
        for index, unknown in enumerate(problem.path.theta):
            share_below = np.mean(draws[f"theta[{index}]"] < unknown.truth)
            yield abs(share_below - 0.5) < LEVEL / 2


def _worst(values):
    return max(map(abs, values), default=np.nan)


def _from_maximum(errors):
    of_fit = _worst(each.from_maximum for each in errors)
    of_exact = _worst(each.exact_from_maximum for each in errors)
    return f"{of_fit:.2f} (exact {of_exact:.2f})"


def _print_table(outcomes):
    columns = ["Family", "Problems", *map(str.capitalize, VERDICTS), "Warned", "Worst mean, sds", "Worst sd"]
    columns += ["Farthest from the maximum, sds", "Coverage", "Median CPU s", "Most CPU s"]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for family in FAMILIES:
        if members := [outcome for outcome in outcomes if outcome.case.family == family]:
            print(_row(family, members))
    print(_row("All", outcomes))


def _row(label, outcomes):
    verdicts = [outcome.verdict for outcome in outcomes]
    errors = [errors for outcome in outcomes for errors in outcome.errors]
    seconds = [outcome.seconds for outcome in outcomes]
    cells = [
        label,
        len(outcomes),
        *map(verdicts.count, VERDICTS),
        sum(bool(outcome.warned) for outcome in outcomes),
        f"{_worst(each.mean for each in errors):.2f}",
        f"{_worst(each.sd for each in errors):.0%}",
        _from_maximum([errors for outcome in outcomes for errors in outcome.regression_errors]),
        Coverage.of(outcomes),
        f"{np.median(seconds):.1f}",
        f"{max(seconds):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    outcomes = []
    for outcome in outcomes_asked_for(__doc__, FAMILIES, 104, case_of, judge):
        outcomes.append(outcome)
        print(outcome, flush=True)
    _print_table(outcomes)
    print(f"\n{time.process_time():.0f} CPU seconds")
    sys.exit(bool(have_failed(outcomes) or Coverage.of(outcomes).is_wrong))


if __name__ == "__main__":
    main()
