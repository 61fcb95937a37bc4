"""Do the 90% intervals of `fit_ode` cover the truth 90% of the time, over data sets drawn from the prior?"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch.distributions import LogNormal

import tasep_torch as tt

TIMES = np.linspace(0, 12, 25)


def predators_and_prey(seed, hidden_states):
    """The true θ, and its fit to states that are seen with lognormal noise."""
    prior = LogNormal(torch.tensor([0.7, 0.04, 0.7, 0.03]).log(), 0.4)
    initial_prior = LogNormal(torch.tensor([25.0, 10.0]).log(), 0.4)
    sigma_prior = LogNormal(torch.full((2,), -1.8), 0.4)

    theta = prior.sample()
    states = tt.solve_ode(tt.predator_prey, TIMES, initial_prior.sample(), theta, device="cpu")
    log_noise = sigma_prior.sample() * torch.randn(states.shape)
    seen = states * log_noise.exp()
    seen[:, hidden_states] = torch.nan

    fit = tt.fit_ode(
        tt.predator_prey,
        TIMES,
        seen,
        prior=prior,
        initial_prior=initial_prior,
        noise="lognormal",
        sigma=sigma_prior,
        seed=seed,
    )
    return theta, fit


class Experiment(NamedTuple):
    title: str
    draw_and_fit: Callable  # from a seed


EXPERIMENTS = {
    "seen": Experiment("Predators and prey", partial(predators_and_prey, hidden_states=[])),
    "hidden": Experiment("Predators never seen", partial(predators_and_prey, hidden_states=[1])),
}


def share_covered(truth, fit):
    """Of the parameters, the share whose central 90% interval holds the truth."""
    share_below = (fit.theta.cpu() < truth).double().mean((0, 1))
    covered = (share_below > 0.05) & (share_below < 0.95)
    return covered.double().mean().item()


def report(experiment, data_sets):
    shares = []
    failures = 0
    for seed in range(data_sets):
        torch.manual_seed(seed)
        try:
            truth, fit = experiment.draw_and_fit(seed)
        except tt.ConvergenceError:
            failures += 1
        else:
            shares.append(share_covered(truth, fit))

    coverage = np.mean(shares)
    # The parameters of one data set are correlated, so the standard error is taken over data sets.
    error = np.std(shares, ddof=1) / np.sqrt(len(shares))
    verdict = "within" if abs(coverage - 0.9) < 3 * error else "OUTSIDE"
    print(
        f"{experiment.title}: {coverage:.1%} ± {error:.1%}, {verdict} three standard errors of 90%; "
        f"{failures} did not converge"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(EXPERIMENTS), help=f"of {list(EXPERIMENTS)}")
    parser.add_argument("--data-sets", type=int, default=100)
    options = parser.parse_args()
    for name in options.experiments:
        report(EXPERIMENTS[name], options.data_sets)


if __name__ == "__main__":
    main()
