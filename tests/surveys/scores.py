"""What the surveys of lattices share. A score is a standard normal number if the package is right."""

import argparse
import sys
import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import kstest

from tests.surveys.fits import cpu_limit

FAR = 8  # a score. Even with the errors of only 32 replicas, chance gives it five times in a billion tries.


class Outcome(NamedTuple):
    number: int
    kind: str
    scores: dict  # by what was checked
    faults: list  # answers that chance cannot explain, in words
    ending: str
    seconds: float


class Survey(NamedTuple):
    """A kind is a function that draws a case from a generator, and judges it into a `Verdict`."""

    kinds: list  # each comes as often as it is listed
    description: str
    usual_count: int
    usual_longest: int  # sites

    def judge(self, number, seed, longest, most_seconds=60):
        """Each case has a generator of its own, so that one can be repeated alone."""
        kind = self.kinds[number % len(self.kinds)]
        verdict = Verdict()
        start = time.process_time()
        try:
            with cpu_limit(most_seconds):
                kind(np.random.default_rng([seed, number]), verdict, longest)
        except Exception as error:
            verdict.faults.append(repr(error))
        for name, score in verdict.scores.items():
            verdict.require(not abs(score) > FAR, f"{name} scores {score:.1f}")
        faults = [f"{'; '.join(verdict.faults)}, for {verdict.case}"] if verdict.faults else []
        scores = {name: score for name, score in verdict.scores.items() if not np.isnan(score)}
        return Outcome(number, kind.__name__, scores, faults, verdict.ending, time.process_time() - start)

    def run_from_the_command_line(self):
        parser = argparse.ArgumentParser(description=self.description)
        parser.add_argument("--count", type=int, default=self.usual_count)
        parser.add_argument("--longest", type=int, default=self.usual_longest, help="the most sites")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--only", nargs="+", choices={kind.__name__ for kind in self.kinds}, help="these kinds")
        parser.add_argument("--index", nargs="+", type=int, help="run just these cases")
        parser.add_argument("--most-seconds", type=float, default=60, help="of CPU for one case")
        options = parser.parse_args()
        torch.set_num_threads(1)
        outcomes = []
        for number in options.index or range(options.count):
            if not options.only or self.kinds[number % len(self.kinds)].__name__ in options.only:
                outcomes.append(self.judge(number, options.seed, options.longest, options.most_seconds))
                print(_line(outcomes[-1]), file=sys.stderr)
        print(tables(outcomes))
        sys.exit(any(outcome.faults for outcome in outcomes))


class Verdict:
    def __init__(self):
        self.case = None  # what a fault shows, to tell how to repeat it
        self.scores = {}
        self.faults = []
        self.ending = "answered"  # or "refused", or "gave up" at a limit that the survey set

    def require(self, holds, fault):
        if not holds:
            self.faults.append(fault)


def _line(outcome):
    scores = " ".join(f"{name}={score:.2f}" for name, score in outcome.scores.items())
    faults = "".join(f"\n      FAULT {fault}" for fault in outcome.faults)
    return f"{outcome.number:5} {outcome.kind} {outcome.ending} in {outcome.seconds:.2f} s  {scores}{faults}"


def scores_by_check(outcomes):
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.scores)
    return {name: np.array([each.scores[name] for each in outcomes if name in each.scores]) for name in names}


def tables(outcomes):
    """In Markdown: one row for each check, and one for each kind of case."""
    lines = ["| Check | Scores | Within 2 | Mean | Worst | p of normality |", "|---" * 6 + "|"]
    for name, scores in scores_by_check(outcomes).items():
        lines.append(f"| {name} | {_summary(scores)} | {kstest(scores, 'norm').pvalue:.2f} |")
    lines += ["", "| Kind | Cases | Refused | Gave up | Scores | Within 2 | Mean | Worst | Faults |", "|---" * 9 + "|"]
    for kind in dict.fromkeys(outcome.kind for outcome in outcomes):
        group = [outcome for outcome in outcomes if outcome.kind == kind]
        scores = np.array([score for outcome in group for score in outcome.scores.values()] or [0])
        faults = sum(bool(outcome.faults) for outcome in group)
        endings = Counter(outcome.ending for outcome in group)
        counts = f"{len(group)} | {endings['refused']} | {endings['gave up']}"
        lines.append(f"| {kind} | {counts} | {_summary(scores)} | {faults} |")
    return "\n".join(lines)


def _summary(scores):
    return f"{len(scores)} | {np.mean(abs(scores) < 2):.1%} | {scores.mean():.2f} | {abs(scores).max():.1f}"
