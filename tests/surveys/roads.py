"""Are the labels of `identify_tracks` right on random roads, and its probabilities honest?

Run `python -m tests.surveys.roads`. It needs scikit-learn, and SUMO on the path, from the package `eclipse-sumo`.
Every other road loses its column of lanes. The peer is a Gaussian mixture on each vehicle's top speed, whose number of
components BIC chooses. It *finds the types* if that number is right, and so are nine labels in ten.
"""

import argparse
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.mixture import GaussianMixture

import tasep_torch as tt
from tests.oracles.sumo_roads import draw_road, simulate

SURE = 0.99
_EDGES = 0, 0.6, 0.7, 0.8, 0.9, 0.95, SURE, 1


class Labels(NamedTuple):
    has_right_count: bool
    is_right: np.ndarray  # of every vehicle
    probability: np.ndarray  # NaN where undetermined

    @property
    def confident_errors(self):
        return int(np.sum((self.probability >= SURE) & ~self.is_right))


def _judged(labels, probability, species, truth, types):
    """Each species stands for one type at most."""
    shared = np.zeros((species + 1, types))
    np.add.at(shared, (labels, truth), 1)
    type_of = np.full(species + 1, -1)
    matched, their_types = linear_sum_assignment(-shared[:-1])
    type_of[matched] = their_types
    return Labels(species == types, type_of[labels] == truth, probability)


def _top_speeds(table):
    by_vehicle = table.groupby("id", sort=False)
    speeds = np.hypot(by_vehicle.x.diff(), by_vehicle.y.diff()) / by_vehicle.time.diff()
    return speeds.groupby(table.id, sort=False).max().fillna(0).to_numpy()[:, None]


def compare(number, seed):
    random = np.random.default_rng([seed, number])
    road = draw_road(random)
    table = simulate(road, random)
    truth = table.groupby("id", sort=False).type.first().to_numpy()
    found = tt.identify_tracks(table[["id", "time", "x", "y"] + ["lane"] * (number % 2)], seed=0)
    ours = _judged(found.labels.numpy(), found.probability.numpy(), found.species_count, truth, len(road.speeds))

    tops = _top_speeds(table)
    mixtures = (GaussianMixture(count, n_init=3, random_state=0).fit(tops) for count in range(1, 5))
    probabilities = min(mixtures, key=lambda each: each.bic(tops)).predict_proba(tops)
    return ours, _judged(probabilities.argmax(1), probabilities.max(1), probabilities.shape[1], truth, len(road.speeds))


def report(pairs):
    probability = np.concatenate([ours.probability for ours, _ in pairs])
    is_right = np.concatenate([ours.is_right for ours, _ in pairs])
    print(f"{len(probability):,} vehicles, of which {np.isfinite(probability).mean():.1%} were labelled")
    print(f"The number of types was right on {sum(ours.has_right_count for ours, _ in pairs)} roads", end=", ")
    print(f"and the peer's on {sum(peer.has_right_count for _, peer in pairs)}")
    print("\n| Probability | Labels | Mean probability | Right |\n|---|---|---|---|")
    for low, high in pairwise(_EDGES):
        inside = (low <= probability) & (probability < high)
        print(
            f"| {low} to {high} | {inside.sum():,} | {probability[inside].mean():.1%} | {is_right[inside].mean():.1%} |"
        )

    found = [(ours, peer) for ours, peer in pairs if peer.has_right_count and peer.is_right.mean() >= 0.9]
    leads = np.array([ours.is_right.mean() - peer.is_right.mean() for ours, peer in found])
    print(f"\nThe peer finds the types on {len(found)} roads. Our lead there: {leads.mean():.1%} on average,")
    print(
        f"{np.median(leads):.1%} at the median, and below −2% on {np.sum(leads < -0.02)}: {np.sort(leads)[:5].round(2)}"
    )
    print(
        "Confident errors there, ours and the peer's:",
        *np.sum([[each.confident_errors for each in pair] for pair in found], 0),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1, help="the method's constants were fitted to seed 0")
    options = parser.parse_args()
    report([compare(number, options.seed) for number in range(options.count)])
