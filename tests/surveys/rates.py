"""Does `fit_rates` find the rates that made a profile, and do its intervals hold them?

Run `python -m tests.surveys.rates`. Small profiles come from the master equation, in any phase, and long ones from a
precise `measure` with another seed. A score is one wait's error, in units of its interval. The tables at the end have
the errors of precise profiles, and the share of all the rates that 90% intervals held.
"""

import warnings
from collections import defaultdict

import numpy as np
from scipy.stats import norm

import tasep_torch as tt
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import solve
from tests.surveys import random_lattices as draw
from tests.surveys.scores import Survey

_HALF_WIDTH = norm.ppf(0.95)

errors = defaultdict(list)  # each case's median, by kind
held = defaultdict(list)  # each case's share, by kind


def _log_uniform(random, low, high, size=None):
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def _size(random):
    return int(random.choice([1, 2, 3, 9, 10, 10]))


def _low_density_rates(random, waits, size):
    """The entry is so slow that neither the slowest site nor the slowest stretch comes near its capacity."""
    stretches = np.convolve(waits, np.ones(min(3 * size, len(waits))), "valid") / min(3 * size, len(waits))
    capacity = 1 / max(stretches.max() * (1 + np.sqrt(size)) ** 2, 2 * waits.max())
    return 1 / (waits * capacity * random.uniform(0.05, 0.9))


def _long_gene(random, shortest, longest):
    size = _size(random)
    length = int(_log_uniform(random, min(shortest, longest), longest))
    waits = np.exp(random.normal(0, random.uniform(0, 1), length))
    return _low_density_rates(random, waits, size), size


def _profiles(random, rates, size, mean_waits=False):
    """With `mean_waits`, each site's free time is its exact mean, since an entry rate would show its noise."""
    model = tt.TASEP([len(row) for row in rates], 1, site_rates=rates, particle_size=size, update="continuous")
    found = tt.measure(model, precision=1e-3, seed=draw.seed(random), device="cpu")
    profiles = []
    for member, row in enumerate(rates):
        stays = 1 / row + (found.blocked[member, : len(row)] / found.current[member]).numpy()
        profiles.append(stays / (1 + stays[:size].sum()) if mean_waits else found.density[member, : len(row)].numpy())
    return profiles


def _fit(random, verdict, profile, can_be_explained=True, **options):
    with warnings.catch_warnings(action="ignore", category=tt.FitWarning):
        fit = tt.fit_rates(profile, seed=draw.seed(random), device="cpu", **options)
    verdict.require(fit.has_converged.all(), "the search did not converge")
    verdict.require(fit.is_explained.all() or not can_be_explained, "a true profile was rejected")
    return fit


def _judge_intervals(random, verdict, kind, truth, rates, lower, upper):
    truth, rates, lower, upper = (np.asarray(each).ravel() for each in (truth, rates, lower, upper))
    verdict.require(((lower <= rates) & (rates <= upper)).all(), "an interval lacks its own estimate")
    held[kind].append(np.mean((lower <= truth) & (truth <= upper)))
    one = random.integers(len(truth))
    end = upper[one] if truth[one] > rates[one] else lower[one]
    if np.isfinite(end):
        verdict.scores[kind] = _HALF_WIDTH * (1 / truth[one] - 1 / rates[one]) / abs(1 / end - 1 / rates[one])


def exact_profile(random, verdict, longest):
    size = int(random.integers(1, 5))
    rates = np.exp(random.normal(random.uniform(-1, 3), random.uniform(0, 1), random.integers(1, 7 + 3 * size)))
    verdict.case = Lattice(len(rates), alpha=1.0, site_rates=tuple(rates), size=size, continuous=True)
    truth = solve(verdict.case)
    fit = _fit(random, verdict, truth.species_density[0], particle_size=size, precision=0.002)
    off = abs(fit.site_rates.numpy() / rates - 1)
    errors["exact, up to 18 sites, any phase"].append(np.median(off))
    verdict.require(np.median(off) < 0.02, f"the rates are off by {off}")
    verdict.require(abs(fit.current / truth.current - 1) < 0.02, f"the current is {fit.current}, not {truth.current}")


def precise_profile(random, verdict, longest):
    rates, size = _long_gene(random, 200, longest)
    verdict.case = f"{len(rates)} sites and size {size}"
    (profile,) = _profiles(random, [rates], size)
    off = np.median(abs(_fit(random, verdict, profile, particle_size=size).site_rates.numpy() / rates - 1))
    errors["measured, from 200 sites, low density"].append(off)
    verdict.require(off < 0.02, f"the median rate is off by {off:.1%}")


def _judge_reads(random, verdict, kind, rates, size, depth):
    verdict.case = f"{len(rates)} sites, size {size}, {depth:.3g} reads on each"
    (profile,) = _profiles(random, [rates], size)
    reads = random.poisson(depth * profile / profile.mean())
    if reads.any():
        fit = _fit(random, verdict, reads, mean_density=profile.mean(), particle_size=size)
        _judge_intervals(random, verdict, kind, rates, fit.site_rates, fit.lower, fit.upper)


def reads(random, verdict, longest):
    fewest, most = [(0.2, 2), (2, 20), (20, 200), (200, 5000)][random.integers(4)]
    rates, size = _long_gene(random, 10, longest)
    kind = f"free rates, {fewest:g} to {most:g} reads on a site"
    _judge_reads(random, verdict, kind, rates, size, _log_uniform(random, fewest, most))


def reads_of_a_queue(random, verdict, longest):
    """A slow site, which may be the exit, limits the current."""
    rates, size = _long_gene(random, 10, min(longest, 200))
    rates[random.integers(len(rates) // 2, len(rates))] = _log_uniform(random, 0.3, 1.5)
    _judge_reads(random, verdict, "free rates, behind a slow site", rates, size, _log_uniform(random, 10, 5000))


def _judge_ties(random, verdict, longest, kind, scatter=0, crowded=0):
    size = _size(random)
    genes = int(_log_uniform(random, 1, 40))
    label_waits = np.exp(random.normal(0, random.uniform(0.1, 0.8), random.choice([4, 20, 61])))
    lengths = _log_uniform(random, min(100, longest), longest, genes).astype(int)
    labels = [random.integers(len(label_waits), size=length) for length in lengths]
    label_waits /= label_waits[np.concatenate(labels)].mean()
    rates = [_low_density_rates(random, label_waits[own], size) for own in labels]
    rates = [row / random.uniform(2, 20) if random.random() < crowded else row for row in rates]
    profiles = _profiles(random, rates, size, mean_waits=True)
    depths = _log_uniform(random, 0.3, 100) * _log_uniform(random, 0.3, 3, genes)
    verdict.case = f"{genes} genes, {len(label_waits)} labels, size {size}, {depths.mean():.3g} reads on a site"

    means = [depth * profile / profile.mean() for depth, profile in zip(depths, profiles, strict=True)]
    if scatter:
        means = [mean * random.gamma(scatter**-2, scatter**2, len(mean)) for mean in means]
    options = {"mean_density": [profile.mean() for profile in profiles], "particle_size": size, "labels": labels}
    fit = _fit(random, verdict, [random.poisson(mean) for mean in means], can_be_explained=not scatter, **options)

    truth = 1 / label_waits[[int(label) for label in fit.labels]]
    _judge_intervals(random, verdict, f"{kind}, labels", truth, fit.label_rates, fit.label_lower, fit.label_upper)
    sites = fit.to_frame()
    _judge_intervals(random, verdict, f"{kind}, sites", np.concatenate(rates), sites.rate, sites.lower, sites.upper)
    entries = fit.gene_frame()
    truth = [1 / (label_waits[own[0]] * row[0]) for own, row in zip(labels, rates, strict=True)]
    found = entries.entry_rate, entries.entry_lower, entries.entry_upper
    _judge_intervals(random, verdict, f"{kind}, entries", truth, *found)


def tied_reads(random, verdict, longest):
    _judge_ties(random, verdict, longest, "tied rates")


def tied_reads_of_crowded_genes(random, verdict, longest):
    """Half of the entries are so quick that they hardly limit the current."""
    _judge_ties(random, verdict, min(longest, 200), "tied rates of crowded genes", crowded=0.5)


def tied_reads_with_scatter(random, verdict, longest):
    """Each site's reads have a factor of their own, as real ones do."""
    _judge_ties(random, verdict, longest, "tied rates with scatter", scatter=random.uniform(0.2, 1))


SURVEY = Survey(
    [
        exact_profile,
        precise_profile,
        reads,
        reads,
        reads,
        reads_of_a_queue,
        tied_reads,
        tied_reads_of_crowded_genes,
        tied_reads_with_scatter,
    ],
    __doc__,
    usual_count=900,
    usual_longest=1000,
)


def tables():
    lines = ["| Profile | Cases | Typical median error | Worst median error |", "|---" * 4 + "|"]
    lines += [f"| {kind} | {len(each)} | {np.median(each):.2%} | {max(each):.2%} |" for kind, each in errors.items()]
    lines += ["", "| Intervals | Cases | Held | Standard error |", "|---" * 4 + "|"]
    for kind, shares in sorted(held.items()):
        error = np.std(shares) / np.sqrt(max(len(shares) - 1, 1))
        lines.append(f"| {kind} | {len(shares)} | {np.mean(shares):.1%} | {error:.1%} |")
    return "\n".join(lines)


if __name__ == "__main__":
    try:
        SURVEY.run_from_the_command_line()
    finally:
        print(f"\n{tables()}")
