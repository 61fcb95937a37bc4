"""Miyazawa's three fits of competitive Lotka-Volterra by gradient matching, with our default beside them."""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.distributions import LogNormal

import tasep_torch as tt

SYSTEM = tt.competitive_lotka_volterra(3)
THETA = torch.tensor([1.0, 0.7, 0.5, 3.0, 4.0, 5.0, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5])  # the poster gives none
PRIOR = LogNormal(torch.tensor([0.0] * 3 + [1.0] * 3 + [-0.5] * 6), 1)
TIMES = np.linspace(0, 20, 41)
FITS = {
    "φ by hand, σ = 0.01": {"sigma": 0.01, "poster": tt.PosterDensity(gamma=0.01, length_scale=3, amplitude=2)},
    "φ by likelihood, σ = 0.01": {"sigma": 0.01, "poster": tt.PosterDensity(gamma=0.01)},
    "φ by likelihood, σ = 0.1": {"sigma": 0.1, "poster": tt.PosterDensity(gamma=0.01)},
    "our default, σ = 0.1": {"sigma": 0.1, "initial_prior": LogNormal(0, 1.5)},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="poster-figure.png")
    path = parser.parse_args().figure

    truth = tt.solve_ode(SYSTEM, TIMES, [0.5, 0.3, 0.2], THETA).cpu().numpy()
    noise = np.random.default_rng(0).standard_normal(truth.shape)
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    print(f"{'':28}{'error of the states':>20}{'θ inside its 90% interval':>28}")
    for (title, options), (above, below) in zip(FITS.items(), figure.subplots(2, len(FITS)).T, strict=True):
        data = truth + options["sigma"] * noise
        fit = tt.fit_ode(SYSTEM, TIMES, data, prior=PRIOR, seed=0, **options)
        mean, lower, upper = (curve.cpu().numpy() for curve in fit.paths())
        rank = (fit.theta.cpu() < THETA).double().mean((0, 1))
        print(f"{title:28}{np.sqrt(np.mean((mean - truth) ** 2)):20.4f}{int((abs(rank - 0.5) < 0.45).sum()):22} of 12")
        above.axline((0, 0), slope=1, color="grey", linewidth=0.5)
        above.set(title=title, xlabel="true state", ylabel="estimated state")
        below.set(xlabel="time", ylabel="state")
        for k in range(3):
            above.plot(truth[:, k], mean[:, k], ".", color=f"C{k}")
            below.fill_between(TIMES, lower[:, k], upper[:, k], color=f"C{k}", alpha=0.3, linewidth=0)
            below.plot(TIMES, mean[:, k], f"C{k}-", TIMES, data[:, k], f"C{k}.", markersize=3)
    figure.savefig(path, dpi=130)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
