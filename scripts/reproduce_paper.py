"""Yamazaki's experiments, beside the published values: L = 20, α = 0.8, p = (0.9, 0.6), 100 particles."""

import argparse

import numpy as np
import torch

import tasep_torch as tt
from tasep_torch import plots
from tasep_torch.cli.demo import LENGTH, PAPER, PARTICLES

ITERATIONS = 100  # of EM, and sweeps of Gibbs, as in the paper
LABELS_SHOWN = 40
MOST_TRIALS_IF_FAST = 25  # up to here the fast species is the likelier, under the true parameters


def papers_em(trials, species):
    """One random start and 100 plain steps, without the restarts and momentum of our default."""
    start = np.random.default_rng(species).uniform(0.3, 0.99, (len(trials), species))
    return tt.fit_em(trials, LENGTH, species, initial_hop=start, iterations=ITERATIONS, accelerate=False)


def papers_gibbs(trials, species, eta_mix):
    """One chain from random labels, without the start from EM of our default."""
    return tt.fit_gibbs(trials, LENGTH, species, eta_mix=eta_mix, start="random", chains=1, sweeps=ITERATIONS, seed=1)


def print_labels(run, species, eta_mix):
    print(f"\nThe first {LABELS_SHOWN} labels, K = {species}, η_π = {eta_mix:g}")
    first_diagram = run.trials[:1]
    rows = {
        "true": run.species[0],
        "EM": papers_em(first_diagram, species).labels[0],
        "Gibbs": papers_gibbs(first_diagram, species, eta_mix).last_labels[0, 0],
    }
    for name, labels in rows.items():
        print(f"  {name:6}", *labels[:LABELS_SHOWN].tolist())


def print_accuracies(run):
    em = papers_em(run.trials, species=2)
    gibbs = papers_gibbs(run.trials, species=2, eta_mix=1.0)
    truth = run.species.long()
    probability_of_truth = em.probabilities.gather(2, truth[..., None])[..., 0]
    best_labels = torch.where(run.trials <= MOST_TRIALS_IF_FAST, 0, 1)

    print(f"\n{'Correct of 100, K = 2':44}{'here':>14}   paper")
    print_accuracy("EM, the most probable label", em.labels == truth, published="96.0")
    print_accuracy("EM, a sampled label", probability_of_truth)
    print_accuracy("Gibbs, the last sweep", gibbs.last_labels[:, 0] == truth, published="95.7")
    print_accuracy("Gibbs, the most probable label", gibbs.labels == truth)
    print_accuracy("The best rule, with the parameters known", best_labels == truth)


def print_accuracy(method, right, published=""):
    """`right` is [diagrams, particles]: whether each label is right, or the probability that it is."""
    counts = right.double().sum(1)
    standard_error = counts.std() / len(counts) ** 0.5
    print(f"  {method:42}{counts.mean():7.2f} ± {standard_error:.2f}   {published}")


def print_pruning(run):
    """How each method empties the needless species, when two are fitted as five."""
    species_used = papers_em(run.trials, species=5).labels.amax(1) + 1
    shares = ", ".join(f"{count} in {(species_used == count).double().mean():.0%}" for count in range(2, 6))
    print(f"\nSpecies that EM uses, K = 5: {shares}. The paper: 2 to 4.")

    print("\nGibbs at two species, K = 5. The paper: all 10 diagrams by sweep 100, sooner with a small η_π.")
    sweeps = torch.tensor([10, 25, 50, 100])
    headings = [f"sweep {sweep}".rjust(11) for sweep in sweeps]
    print(f"  {'η_π':8}" + "".join(headings))
    for eta_mix in 1, 0.1, 0.01, 0.001:
        occupied = papers_gibbs(run.trials, species=5, eta_mix=eta_mix).occupied[:, 0, sweeps - 1]
        shares_at_two = (occupied == 2).double().mean(0)
        print(f"  {eta_mix:<8g}" + "".join(f"{share:11.0%}" for share in shares_at_two))


def draw_figure(path):
    diagram = tt.simulate(PAPER, particles=10, seed=0).diagram().cpu().numpy()
    figure = plots.space_time({"Ten particles, as they are seen": diagram > 0, "Their species": diagram})
    figure.axes[0].images[0].set_cmap("binary")
    figure.savefig(path, dpi=150)
    print(f"\nSaved the paper's figure as {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diagrams", type=int, default=4000, help="the paper used 10")
    parser.add_argument("--figure", default="paper-figure.png")
    options = parser.parse_args()

    run = tt.simulate(PAPER, PARTICLES, options.diagrams, seed=0)
    steps = run.exit_time[:, -1].double().mean()
    trials = run.trials.double().mean()
    print(f"{options.diagrams} diagrams, of {steps:.1f} steps and {trials:.3f} trials a particle on average")
    print_labels(run, species=2, eta_mix=1.0)
    print_labels(run, species=5, eta_mix=0.01)
    print_accuracies(run)
    print_pruning(run)
    draw_figure(options.figure)


if __name__ == "__main__":
    main()
