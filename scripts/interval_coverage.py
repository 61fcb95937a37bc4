"""Do 90% intervals cover the truth 90% of the time, over data sets drawn from the prior?"""

import argparse
from functools import partial

import numpy as np
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt

TIMES = np.linspace(0, 12, 25)
THETA = LogNormal(torch.tensor([0.7, 0.04, 0.7, 0.03]).log(), 0.4)
INITIAL = LogNormal(torch.tensor([25.0, 10.0]).log(), 0.4)
SIGMA = LogNormal(torch.full((2,), -1.8), 0.4)


def predators_and_prey(seed, hidden):
    """The true θ and its fit."""
    theta = THETA.sample()
    states = tt.solve_ode(tt.predator_prey, TIMES, INITIAL.sample(), theta, device="cpu")
    seen = states * (SIGMA.sample() * torch.randn(states.shape)).exp()
    seen[:, hidden] = torch.nan
    options = {"prior": THETA, "initial_prior": INITIAL, "noise": "lognormal", "sigma": SIGMA, "seed": seed}
    return theta, tt.fit_ode(tt.predator_prey, TIMES, seen, **options)


def report(name, experiment, data_sets):
    covered, failures = [], 0
    for seed in range(data_sets):
        torch.manual_seed(seed)
        try:
            truth, fit = experiment(seed)
        except tt.ConvergenceError:
            failures += 1
            continue
        rank = (fit.theta.cpu() < truth).double().mean((0, 1))
        covered.append(((rank > 0.05) & (rank < 0.95)).double().mean().item())
    # The parameters of one data set are correlated, so the standard error is taken over data sets.
    share, error = np.mean(covered), np.std(covered, ddof=1) / np.sqrt(len(covered))
    verdict = "within" if abs(share - 0.9) < 3 * error else "OUTSIDE"
    print(f"{name}: {share:.1%} ± {error:.1%}, {verdict} three standard errors of 90%; {failures} did not converge")


def mixture(seed, labelled):
    """Three kinds under constant growth: as counts, or as overlapping Gaussians."""
    theta, initial, sigma = Normal(torch.zeros(2), 0.2), Normal(torch.zeros(3), 0.7), LogNormal(-1.5, 0.5)
    mean, sd = Normal(torch.tensor([-3.0, 0, 3]), 0.3), LogNormal(torch.zeros(3), 0.15)
    components, times = (tt.Counts(50), TIMES) if labelled else (tt.Gaussians(3, mean, sd), np.repeat(TIMES[::2], 40))
    truth, options = theta.sample(), {"components": components, "seed": seed}
    given = {"parameters": {"mean": mean.sample(), "sd": sd.sample()}, "sigma": sigma.sample()}
    data = tt.draw_ode_mixture(tt.constant_growth, times, initial.sample(), truth, **given, **options).data
    priors = {"prior": theta, "initial_prior": initial, "sigma": sigma}
    return truth, tt.fit_ode_mixture(tt.constant_growth, times, data, **priors, **options)


EXPERIMENTS = {
    "seen": ("Predators and prey", partial(predators_and_prey, hidden=[])),
    "hidden": ("Predators never seen", partial(predators_and_prey, hidden=[1])),
    "counts": ("A mixture, as counts", partial(mixture, labelled=True)),
    "gaussians": ("A mixture of Gaussians", partial(mixture, labelled=False)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(EXPERIMENTS), help=f"of {list(EXPERIMENTS)}")
    parser.add_argument("--data-sets", type=int, default=100)
    options = parser.parse_args()
    for key in options.experiments:
        report(*EXPERIMENTS[key], options.data_sets)
