"""Fit random decays under wide priors, and judge them by quadrature: python -m tests.surveys.odes

A Runge-Kutta step that is too long for a fast rate can mimic a slow decay. So these easy problems are the ones in which
a solver's error makes a false mode.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from torch import distributions

import tasep_torch as tt
from tests.support.odes import decay

# Each prior of the rate, in torch and in SciPy.
PRIORS = [
    (distributions.LogNormal(0.0, 1.0), stats.lognorm(1)),
    (distributions.LogNormal(0.0, 2.5), stats.lognorm(2.5)),
    (distributions.Uniform(0.0, 20.0), stats.uniform(0, 20)),
    (distributions.HalfCauchy(2.0), stats.halfcauchy(scale=2)),
    (distributions.Exponential(0.3), stats.expon(scale=1 / 0.3)),
]
START = 10.0
START_SD = 3.0

# A converged fit has a Monte Carlo error of at most 0.025 sd, and these are four times that.
MOST_MEAN_ERROR = 0.1
MOST_SD_ERROR = 0.1


class Errors(NamedTuple):
    mean: float  # in posterior sds
    sd: float  # as a share of it

    @property
    def is_right(self):
        return abs(self.mean) < MOST_MEAN_ERROR and abs(self.sd) < MOST_SD_ERROR


def errors_of(case):
    random = np.random.default_rng(case)
    count = random.integers(6, 26)
    span = random.uniform(4, 10)
    times = np.linspace(0, span, count) if case % 3 else np.append(0, np.sort(random.uniform(0, span, count - 1)))
    true_rate = random.uniform(1, 4) / span
    sigma = float(random.choice([0.03, 0.1, 0.3]))
    amounts = START * np.exp(-true_rate * times) + sigma * random.normal(size=count)
    prior, same_prior = PRIORS[case % len(PRIORS)]

    rate, start = np.ix_(np.linspace(true_rate / 2, 2 * true_rate, 1500), np.linspace(START - 2, START + 2, 400))
    log_density = same_prior.logpdf(rate) + stats.norm.logpdf(start, START, START_SD)
    for time, amount in zip(times, amounts, strict=True):
        log_density = log_density - ((amount - start * np.exp(-rate * time)) / sigma) ** 2 / 2
    weights = special.softmax(log_density)
    mean = (weights * rate).sum()
    sd = np.sqrt((weights * (rate - mean) ** 2).sum())

    start_prior = distributions.Normal(START, START_SD)
    fit = tt.fit_ode(decay, times, amounts, prior=prior, initial_prior=start_prior, sigma=sigma, seed=case)
    return Errors(mean=(fit.theta.mean().item() - mean) / sd, sd=fit.theta.std().item() / sd - 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    errors = [errors_of(case) for case in range(parser.parse_args().cases)]
    print("Wrong cases:", [case for case, error in enumerate(errors) if not error.is_right])
    print(f"The worst mean is {max(abs(error.mean) for error in errors):.3f} sd off.")
    print(f"The worst sd is {max(abs(error.sd) for error in errors):.1%} off.")
