"""Yamazaki's experiments, beside the published values: L = 20, α = 0.8, p = (0.9, 0.6), 100 particles."""

import argparse

import numpy as np
import torch

import tasep_torch as tt
from tasep_torch import plots
from tasep_torch.cli.demo import PAPER, PARTICLES

ITERATIONS = 100
SHOWN = 40


def papers_em(trials, species):
    """One random start and 100 plain steps, without the restarts and momentum of our default."""
    start = np.random.default_rng(species).uniform(0.3, 0.99, (len(trials), species))
    return tt.fit_em(trials, PAPER.length, species, initial_hop=start, iterations=ITERATIONS, accelerate=False)


def papers_gibbs(trials, species, eta_mix):
    return tt.fit_gibbs(
        trials, PAPER.length, species, eta_mix=eta_mix, start="random", chains=1, sweeps=ITERATIONS, seed=1
    )


def print_labels(run):
    for species, eta_mix in (2, 1.0), (5, 0.01):
        print(f"\nThe first {SHOWN} labels, K = {species}, η_π = {eta_mix:g}")
        rows = {
            "true": run.species[0],
            "EM": papers_em(run.trials[:1], species).labels[0],
            "Gibbs": papers_gibbs(run.trials[:1], species, eta_mix).last_labels[0, 0],
        }
        for name, labels in rows.items():
            print(f"  {name:6}", *labels[:SHOWN].tolist())


def print_accuracies(run):
    em, gibbs = papers_em(run.trials, 2), papers_gibbs(run.trials, 2, 1.0)
    truth = run.species.long()
    print(f"\n{'Correct of 100, K = 2':44}{'here':>14}   paper")
    for name, right, published in (
        ("EM, the most probable label", em.labels == truth, "96.0"),
        ("EM, a sampled label", em.probabilities.gather(2, truth[..., None])[..., 0], ""),
        ("Gibbs, the last sweep", gibbs.last_labels[:, 0] == truth, "95.7"),
        ("Gibbs, the most probable label", gibbs.labels == truth, ""),
        ("The best rule, with the parameters known", (run.trials > 25) == truth, ""),
    ):
        counts = right.double().sum(1)
        print(f"  {name:42}{counts.mean():7.2f} ± {counts.std() / len(counts) ** 0.5:.2f}   {published}")


def print_pruning(run):
    used = papers_em(run.trials, 5).labels.amax(1) + 1
    shares = ", ".join(f"{k} in {(used == k).double().mean():.0%}" for k in range(2, 6))
    print(f"\nSpecies that EM uses, K = 5: {shares}. The paper: 2 to 4.")
    print("\nGibbs at two species, K = 5. The paper: all 10 diagrams by sweep 100, sooner with a small η_π.")
    sweeps = torch.tensor([10, 25, 50, 100])
    print(f"  {'η_π':8}" + "".join(f"{f'sweep {sweep}':>11}" for sweep in sweeps))
    for eta_mix in 1, 0.1, 0.01, 0.001:
        at_two = papers_gibbs(run.trials, 5, eta_mix).occupied[:, 0, sweeps - 1] == 2
        print(f"  {eta_mix:<8g}" + "".join(f"{share:11.0%}" for share in at_two.double().mean(0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diagrams", type=int, default=4000, help="the paper used 10")
    parser.add_argument("--figure", default="paper-figure.png")
    options = parser.parse_args()

    run = tt.simulate(PAPER, PARTICLES, options.diagrams, seed=0)
    steps, trials = run.exit_time[:, -1].double().mean(), run.trials.double().mean()
    print(f"{options.diagrams} diagrams, of {steps:.1f} steps and {trials:.3f} trials a particle on average")
    print_labels(run)
    print_accuracies(run)
    print_pruning(run)

    diagram = tt.simulate(PAPER, 10, seed=0).diagram().cpu().numpy()
    figure = plots.space_time({"Ten particles, as they are seen": diagram > 0, "Their species": diagram})
    figure.axes[0].images[0].set_cmap("binary")
    figure.savefig(options.figure, dpi=150)
    print(f"\nSaved the paper's figure as {options.figure}")


if __name__ == "__main__":
    main()
