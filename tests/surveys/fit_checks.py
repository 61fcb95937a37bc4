"""How often a fit's checks find fault with a model that is right: python -m tests.surveys.fit_checks

The first part fits straight lines, whose posterior can be drawn exactly, and so tries the tests of the residuals on
many sizes. The second makes whole fits of decays, with the truth drawn from the priors.
"""

import argparse
import warnings

import numpy as np
import torch
from torch.distributions import Gamma, LogNormal, Uniform

import tasep_torch as tt
from tasep_torch.ode.checks.residuals import Column, check_residuals
from tests.support.odes import decay

DRAWS = 31
SIZES = [(1, 4), (1, 10), (1, 30), (1, 1000), (5, 10), (5, 100), (30, 20)]  # columns, and points in each
NOISES = ["normal", "lognormal", "poisson", "negative_binomial"]


def residuals_of_a_line(points, sigma_is_known, random):
    """[draws, points], at draws from the posterior under flat priors on the line and on log sigma."""
    basis, _ = np.linalg.qr(np.vander(np.linspace(0, 1, points), 2))
    noise = random.normal(size=points)
    misfit = noise - basis @ (basis.T @ noise)
    sigma = 1 if sigma_is_known else np.sqrt(misfit @ misfit / random.chisquare(points - 2, (DRAWS, 1)))
    return torch.from_numpy(misfit / sigma + random.normal(size=(DRAWS, 2)) @ basis.T)


def lines_have_a_finding(columns, points, random):
    sigma_is_known = random.random() < 0.5
    series = torch.zeros(points, dtype=torch.int64)
    times = torch.arange(points)
    residuals = [residuals_of_a_line(points, sigma_is_known, random) for _ in range(columns)]
    return bool(check_residuals([Column("y", "normal", sigma_is_known, series, times, own) for own in residuals]))


def warnings_of_a_fit(case):
    random = np.random.default_rng(case)
    noise = NOISES[case % len(NOISES)]
    columns = random.choice([1, 3])
    times = np.linspace(0, 4, random.choice([5, 15, 40]))
    if random.random() < 0.5:
        prior = Uniform(0.2, 0.8)
        rate = random.uniform(0.2, 0.8)
    else:
        prior = Gamma(4.0, 8.0)
        rate = random.gamma(4, 1 / 8)
    mean = random.lognormal(4, 0.5, columns) * np.exp(-rate * times)[:, None]
    sigma = random.lognormal(-2, 0.5, columns)
    data = {
        "normal": random.normal(mean, sigma),
        "lognormal": random.lognormal(np.log(mean), sigma),
        "poisson": random.poisson(mean),
        "negative_binomial": random.negative_binomial(1 / sigma, 1 / (1 + sigma * mean)),
    }[noise]
    options = {"prior": prior, "initial_prior": LogNormal(4.0, 0.5), "noise": noise, "seed": case}
    if noise != "poisson":
        options["sigma"] = sigma.tolist() if random.random() < 0.5 else LogNormal(-2.0, 0.5)
    with warnings.catch_warnings(action="ignore", category=tt.FitWarning):
        return tt.fit_ode(decay, times, data, **options).warnings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2000, help="of each size")
    parser.add_argument("--fits", type=int, default=400)
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    for columns, points in SIZES:
        count = sum(lines_have_a_finding(columns, points, random) for _ in range(arguments.lines))
        print(f"{columns} columns of {points} points: {count} of {arguments.lines} have a finding")
    found = {case: sentences for case in range(arguments.fits) if (sentences := warnings_of_a_fit(case))}
    print(f"{len(found)} of {arguments.fits} whole fits have a finding")
    for case, sentences in found.items():
        print(case, *sentences)


if __name__ == "__main__":
    main()
