"""Miyazawa's three fits of competitive Lotka-Volterra by gradient matching, with our default beside them."""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.distributions import LogNormal

import tasep_torch as tt

SPECIES = 3
SYSTEM = tt.competitive_lotka_volterra(SPECIES)
INITIAL = [0.5, 0.3, 0.2]
THETA = torch.tensor([1.0, 0.7, 0.5, 3.0, 4.0, 5.0, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5])  # the poster gives none
PRIOR = LogNormal(torch.tensor([0.0] * 3 + [1.0] * 3 + [-0.5] * 6), 1)
TIMES = np.linspace(0, 20, 41)
# The options of `fit_ode`, by title. φ is the poster's name for the Gaussian process's length scale and amplitude.
FITS = {
    "φ by hand, σ = 0.01": {"sigma": 0.01, "poster": tt.PosterDensity(gamma=0.01, length_scale=3, amplitude=2)},
    "φ by likelihood, σ = 0.01": {"sigma": 0.01, "poster": tt.PosterDensity(gamma=0.01)},
    "φ by likelihood, σ = 0.1": {"sigma": 0.1, "poster": tt.PosterDensity(gamma=0.01)},
    "our default, σ = 0.1": {"sigma": 0.1, "initial_prior": LogNormal(0, 1.5)},
}


def print_scores(title, fit, paths, truth):
    state_error = np.sqrt(np.mean((paths.mean.cpu().numpy() - truth) ** 2))
    share_below = (fit.theta.cpu() < THETA).double().mean((0, 1))
    covered = abs(share_below - 0.5) < 0.45
    print(f"{title:28}{state_error:20.4f}{int(covered.sum()):22} of {len(THETA)}")


def draw_against_truth(panel, title, paths, truth):
    panel.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    panel.set(title=title, xlabel="true state", ylabel="estimated state")
    mean = paths.mean.cpu().numpy()
    for k in range(SPECIES):
        panel.plot(truth[:, k], mean[:, k], ".", color=f"C{k}")


def draw_against_time(panel, paths, data):
    panel.set(xlabel="time", ylabel="state")
    for k in range(SPECIES):
        colour = f"C{k}"
        panel.fill_between(
            TIMES, paths.lower[:, k].cpu(), paths.upper[:, k].cpu(), color=colour, alpha=0.3, linewidth=0
        )
        panel.plot(TIMES, paths.mean[:, k].cpu(), color=colour)
        panel.plot(TIMES, data[:, k], ".", color=colour, markersize=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="poster-figure.png")
    path = parser.parse_args().figure

    truth = tt.solve_ode(SYSTEM, TIMES, INITIAL, THETA).cpu().numpy()
    noise = np.random.default_rng(0).standard_normal(truth.shape)
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    upper_panels, lower_panels = figure.subplots(2, len(FITS))
    print(f"{'':28}{'error of the states':>20}{'θ inside its 90% interval':>28}")
    for column, (title, options) in enumerate(FITS.items()):
        data = truth + options["sigma"] * noise
        fit = tt.fit_ode(SYSTEM, TIMES, data, prior=PRIOR, seed=0, **options)
        paths = fit.paths()
        print_scores(title, fit, paths, truth)
        draw_against_truth(upper_panels[column], title, paths, truth)
        draw_against_time(lower_panels[column], paths, data)
    figure.savefig(path, dpi=130)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
