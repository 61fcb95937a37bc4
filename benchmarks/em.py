"""`fit_em`, from trials to labels.

On a CPU the peers are general libraries. They fit Gaussian mixtures from one start, and so do other work than we do:
we fit negative binomial mixtures from several. Only the GPU's peer fits our model.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax, xlog1py, xlogy

import tasep_torch as tt
from tasep_torch.cli.bench.timing import time_median
from tasep_torch.cli.bench.workloads import ALPHA, HOP

from .baselines.gaussian_mixtures import pomegranate_em, scikit_learn_em
from .baselines.torch_em import torch_em
from .checks import agree, at_least, equally_accurate
from .machine import require_gpu, threads
from .table import Row


class Case(NamedTuple):
    length: int
    particles: int
    sets: int
    target: float = 2
    hop: Sequence[float] = HOP  # of the true species, which have equal shares
    species: int = 2  # to fit
    tolerance: float = 0.05  # between the two sides' accuracies. A Gaussian fit labels a few percent fewer rightly.
    name: str = ""

    def simulate(self, device):
        return tt.simulate(tt.TASEP(self.length, ALPHA, self.hop), self.particles, self.sets, seed=0, device=device)

    def __str__(self):
        shape = f"{self.sets:,} × (L = {self.length}, N = {self.particles:,})"
        return f"EM, {self.name}, {shape}" if self.name else f"EM, {shape}"


TWO_SPECIES = [
    Case(length=20, particles=100, sets=1),
    Case(length=20, particles=100, sets=2000, target=30),
    Case(length=20, particles=10**6, sets=1, target=30),
    Case(length=1000, particles=2000, sets=1),
    Case(length=1000, particles=2000, sets=2000, target=30),
    Case(length=1000, particles=10**6, sets=1, target=30),
]
FOR_POMEGRANATE = [
    Case(length=20, particles=100, sets=1, tolerance=0.06),
    Case(length=20, particles=10**6, sets=1, tolerance=0.06),
]
SIXTEEN_HOPS = np.linspace(0.2, 0.95, 16).tolist()
OTHER_SHAPES = [
    Case(name="1 species", length=20, particles=100, sets=500, hop=[0.6], species=1),
    # From its one start the peer merges neighbouring species, and each such pair costs it a sixteenth of the labels.
    Case(name="16 species", length=5000, particles=2000, sets=20, hop=SIXTEEN_HOPS, species=16, tolerance=2 / 16),
    Case(name="2 species fitted as 5", length=20, particles=100, sets=500, species=5),
    Case(name="2 species fitted as 5", length=1000, particles=2000, sets=20, species=5),
    Case(name="a wide histogram", length=20, particles=10**5, sets=1, hop=[1e-5, 1e-6]),
]
ON_A_GPU = [
    Case(length=20, particles=100, sets=2**20, target=20, tolerance=0.01),
    Case(length=1000, particles=2000, sets=2**15, target=20, tolerance=0.01),
]

SETS_TO_CHECK = 10  # the first of a batch, whose maxima are checked in NumPy
NEGLIGIBLE_GAIN = 1e-4  # of log-likelihood: well above our tolerance of 1e-8, and far too small to move an estimate


def em_on_cpu():
    for case in TWO_SPECIES:
        yield _against_scikit_learn(case, sets_for_peer=50, repeats=9)


def em_other_shapes():
    """One species, many, more than there are, and trials that hardly ever repeat."""
    for case in OTHER_SHAPES:
        yield _against_scikit_learn(case, sets_for_peer=10, repeats=3)


def _against_scikit_learn(case, sets_for_peer, repeats):
    """The peer fits one data set after another, so the first few give its rate."""
    run = case.simulate("cpu")
    first_sets = run.trials[:sets_for_peer].double().numpy()
    with threads(1):
        our_seconds, fit = _our_fit(case, run, "cpu", repeats)
        their_seconds, theirs = time_median(partial(scikit_learn_em, first_sets, case.species), repeats=3)
    if case.species == 1:  # the labels are all alike, so they say nothing
        our_means = case.length / fit.hop[:sets_for_peer].numpy()
        agree("The peer's largest error in a mean", abs(theirs.means - our_means).max(), 0, tolerance=1e-6)
    else:
        equally_accurate(fit.labels, theirs.labels, run.species, case.tolerance)
    ours = case.sets / our_seconds
    peer = "scikit-learn, Gaussians"
    return Row(f"{case}, one core", "fits/s", ours, peer, len(first_sets) / their_seconds, case.target)


def em_against_pomegranate():
    for case in FOR_POMEGRANATE:
        run = case.simulate("cpu")
        column = run.trials.T.float()
        with threads(1):
            our_seconds, fit = _our_fit(case, run, "cpu", repeats=9)
            their_seconds, labels = time_median(partial(pomegranate_em, column, case.species), repeats=3)
        equally_accurate(fit.labels, labels[None], run.species, case.tolerance)
        peer = "pomegranate, Gaussians"
        yield Row(f"{case}, one core", "fits/s", 1 / our_seconds, peer, 1 / their_seconds, case.target)


def em_on_gpu():
    require_gpu()
    for case in ON_A_GPU:
        yield _against_torch(case, "cuda")


def _against_torch(case, device, sets_to_compare=1000):
    run = case.simulate(device)
    our_seconds, fit = _our_fit(case, run, device, repeats=5)
    their_seconds, labels = time_median(partial(torch_em, run.trials, case.length), repeats=1)
    equally_accurate(fit.labels, labels[:sets_to_compare], run.species, case.tolerance)
    peer = "plain torch, 1 start"
    return Row(f"{case}, GPU", "fits/s", case.sets / our_seconds, peer, case.sets / their_seconds, case.target)


def _our_fit(case, run, device, repeats):
    timed = time_median(partial(tt.fit_em, run.trials, case.length, case.species, seed=0, device=device), repeats)
    fit = timed.answer
    for index in range(min(case.sets, SETS_TO_CHECK)):
        found = Mixture(hop=fit.hop[index].cpu().numpy(), mix=fit.mix[index].cpu().numpy())
        _check_maximum(found, case, run.trials[index].cpu().numpy())
    return timed


def _check_maximum(found, case, trials):
    """A maximum is at least as likely as the truth, and a further step of EM gains nothing from it."""
    true_species = len(case.hop)
    truth = Mixture(hop=np.array(case.hop), mix=np.full(true_species, 1 / true_species))
    stepped = found.em_step(trials, case.length)
    ours = found.log_likelihood(trials, case.length)
    at_least("Our log-likelihood", ours, truth.log_likelihood(trials, case.length))
    agree("The log-likelihood after one more step", stepped.log_likelihood(trials, case.length), ours, NEGLIGIBLE_GAIN)


class Mixture(NamedTuple):
    """A mixture of negative binomials, in NumPy. It leaves out the binomial coefficient, which no parameter changes."""

    hop: np.ndarray
    mix: np.ndarray

    def log_joint(self, trials, hops):
        """[particles, species]"""
        failures = trials[:, None] - hops
        return xlogy(1, self.mix) + hops * np.log(self.hop) + xlog1py(failures, -self.hop)

    def log_likelihood(self, trials, hops):
        return logsumexp(self.log_joint(trials, hops), axis=1).sum()

    def em_step(self, trials, hops):
        responsibilities = softmax(self.log_joint(trials, hops), axis=1)
        responsibilities = responsibilities[:, responsibilities.any(axis=0)]  # an empty species has no hop
        members = responsibilities.sum(axis=0)
        hop = hops * members / (trials @ responsibilities)
        return Mixture(hop=np.minimum(hop, 1), mix=members / len(trials))
