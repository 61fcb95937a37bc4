"""Are the gradients of `measure` those of the master equation?

Run `python -m tests.surveys.gradients`. For each field of a small lattice, a loss has random weights on its elements.
Its gradient in the logarithms of all the rates is found for several seeds, whose scatter gives a score. The table at
the end has the distance of one seed's gradient from the truth, as a share of the truth's length.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from scipy import stats

import tasep_torch as tt
from tests.oracles.rate_derivatives import log_derivatives, rates_of
from tests.support.lattices import model_of
from tests.surveys import random_lattices as draw
from tests.surveys.scores import Survey

FIELDS = "current", "species_current", "density", "species_density", "blocked", "travel_time", "species_travel_time"
SEEDS = 8
_ROUNDING = 1e-5  # of the oracle's differences, and of the waits to ticks, as a share of the field

distances = defaultdict(list)  # by kind of lattice and field


def log_gradients(lattice, weights, **options):
    """For each field that has weights, in the order of `rates_of`."""
    logs = {name: torch.tensor(np.log(rates), requires_grad=True) for name, rates in rates_of(lattice).items()}
    found = tt.measure(model_of(lattice).replace(**{name: log.exp() for name, log in logs.items()}), **options)
    gradients = {}
    for field, weight in weights.items():
        loss = (getattr(found, field).cpu() * torch.tensor(weight)).nansum()
        parts = torch.autograd.grad(loss, list(logs.values()), retain_graph=True)
        gradients[field] = np.concatenate([part.numpy().ravel() for part in parts])
    return gradients, found


def judge(random, verdict, lattice, kind):
    verdict.case = lattice
    slopes = log_derivatives(lattice, FIELDS)
    weights = {field: random.normal(size=each.shape[1:]) * np.isfinite(each[0]) for field, each in slopes.items()}
    runs = [log_gradients(lattice, weights, seed=draw.seed(random), device="cpu") for _ in range(SEEDS)]
    for field, weight in weights.items():
        truth = np.nan_to_num(slopes[field] * weight).reshape(len(slopes[field]), -1).sum(1)
        gradients = np.array([run[field] for run, _ in runs])
        # A lone particle is never blocked, but for the rounding of its stays.
        size = getattr(runs[0][1], "density" if field == "blocked" else field).detach().numpy()
        rounding = _ROUNDING * np.nansum(abs(size * weight))
        errors = np.hypot(gradients.std(0, ddof=1) / np.sqrt(SEEDS), rounding + 1e-300)
        scores = stats.norm.ppf(stats.t.cdf((gradients.mean(0) - truth) / errors, SEEDS - 1))
        verdict.require(
            np.isfinite(gradients).all() and abs(scores).max() < 6, f"{field} is {gradients[0]}, not {truth}"
        )
        if np.linalg.norm(truth) > 100 * rounding:
            verdict.scores[field] = float(scores[errors.argmax()])
            distances[kind, field].append(np.linalg.norm(gradients[0] - truth) / np.linalg.norm(truth))


def lane(random, verdict, longest):
    lattice = draw.small_lattice(random, continuous=True, is_ring=False)
    judge(random, verdict, replace(lattice, alpha=lattice.alpha or 1, beta=lattice.beta or None), "lane")


def _ring(random):
    while True:
        ring = draw.small_lattice(random, continuous=True, is_ring=True)
        if ring.holes:
            return ring


def ring(random, verdict, longest):
    ring = _ring(random)
    species = draw.nested(random.integers(len(ring.hop), size=ring.particles))
    judge(random, verdict, replace(ring, species=species, mix=(1 / len(ring.hop),) * len(ring.hop)), "ring")


def ring_that_draws(random, verdict, longest):
    ring = draw.with_rates(random, _ring(random), draw.ordinary, is_ring=True)
    judge(random, verdict, replace(ring, species=None), "ring that draws its species")


SURVEY = Survey([lane, lane, lane, ring, ring, ring_that_draws], __doc__, usual_count=120, usual_longest=13)


def table_of_distances():
    lines = ["| Lattice | Field | Cases | Median | Within 2% | Worst |", "|---" * 6 + "|"]
    for (kind, field), found in distances.items():
        figures = f"{np.median(found):.2%} | {np.mean(np.less(found, 0.02)):.0%} | {max(found):.1%}"
        lines.append(f"| {kind} | {field} | {len(found)} | {figures} |")
    return "\n".join(lines)


if __name__ == "__main__":
    try:
        SURVEY.run_from_the_command_line()
    finally:
        print(f"\n{table_of_distances()}")
