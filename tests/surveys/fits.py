"""What the surveys of `fit_ode` and of `fit_ode_mixture` share: their limits, verdicts and command line."""

import argparse
import signal
from contextlib import contextmanager

import torch

# A converged fit has a Monte Carlo error of at most 0.025 sd, and these are four times that.
MOST_MEAN_ERROR = 0.1
MOST_SD_ERROR = 0.1
MOST_SHARE_RAISED = 0.02
MOST_SECONDS = 60  # of CPU, after which a fit counts as having raised

RIGHT = "right"
WRONG = "wrong"
RAISED = "raised"


@contextmanager
def cpu_limit(seconds):
    def stop(*_):
        raise TimeoutError(f"no answer in {seconds} CPU seconds")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def outcomes_asked_for(description, families, default_count, case_of, judge):
    """Judge the cases that the command line names, one by one. Case `n` is of the family `n`, counted in a circle."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--count", type=int, default=default_count, help="how many problems, over all the families")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=families, default=families, help="skip the other families")
    parser.add_argument("--index", nargs="+", type=int, help="run just these problems")
    parser.add_argument("--most-seconds", type=float, default=MOST_SECONDS, help="of CPU for one fit")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for index in options.index or range(options.count):
        if family_of(index, families) in options.only:
            yield judge(case_of(index, options.seed), options.most_seconds)


def family_of(index, families):
    return list(families)[index % len(families)]


def have_failed(outcomes):
    verdicts = [outcome.verdict for outcome in outcomes]
    return WRONG in verdicts or verdicts.count(RAISED) > MOST_SHARE_RAISED * len(verdicts)
