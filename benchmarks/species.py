"""`fit_em` and `fit_gibbs` on the paper's two species, from trials to labels."""

from functools import partial

import numpy as np
import torch

import tasep_torch as tt

from .baselines.plain_fits import numba_gibbs, torch_em
from .harness import Row, agree, require_gpu, threads, timed
from .simulation import traffic


def accuracy(labels, truth):
    """With each group of labels named after the true species that most of it is."""
    labels = torch.as_tensor(labels, device=truth.device).long()
    counts = labels.new_zeros(len(labels), 10).scatter_add_(1, 2 * labels + truth[: len(labels)], labels * 0 + 1)
    return counts.view(-1, 5, 2).amax(-1).sum().item() / labels.numel()


def em_on_cpu():
    from sklearn.mixture import GaussianMixture

    def peer(trials):
        return np.stack([GaussianMixture(2, random_state=0).fit_predict(row[:, None]) for row in trials])

    for length, particles in (20, 100), (1000, 2000):
        for shape, target in ((particles, 1), 2), ((particles, 2000), 30), ((10**6, 1), 30):
            run = traffic(length, *shape, "cpu")
            few = run.trials[:50].double().numpy()
            with threads(1):
                ours, fit = timed(partial(tt.fit_em, run.trials, length, 2, seed=0, device="cpu"), 9)
                theirs, labels = timed(partial(peer, few), 3)
            agree("accuracy", accuracy(fit.labels, run.species), accuracy(labels, run.species), 0.05)
            job = f"EM, {shape[1]:,} × (L = {length}, N = {shape[0]:,}), one core"
            yield Row(job, "fits/s", shape[1] / ours, "scikit-learn", len(few) / theirs, target)


def em_on_gpu():
    require_gpu()
    for length, particles, sets in (20, 100, 2**20), (1000, 2000, 2**15):
        run = traffic(length, particles, sets, "cuda")
        ours, fit = timed(partial(tt.fit_em, run.trials, length, 2, seed=0))
        theirs, labels = timed(partial(torch_em, run.trials, length), 1)
        agree("accuracy", accuracy(fit.labels, run.species), accuracy(labels, run.species), 0.01)
        job = f"EM, {sets:,} × (L = {length}, N = {particles:,}), GPU"
        yield Row(job, "fits/s", sets / ours, "plain torch, 1 start", sets / theirs, 20)


def gibbs_row(length, particles, sets, device, target):
    run, chains, sweeps = traffic(length, particles, sets, device), 4, 100
    few = run.trials[: 20_000 // particles].cpu().numpy()
    options = {"eta_mix": 0.01, "chains": chains, "sweeps": sweeps, "seed": 0, "device": device}
    with threads(1):
        ours, fit = timed(lambda: tt.fit_gibbs(run.trials, length, 5, **options))
        theirs, labels = timed(lambda: np.stack([numba_gibbs(row, length, 5, 0.01, sweeps) for row in few]), 3)
    tolerance = 1.2 / few.size**0.5  # four standard errors
    agree("accuracy", accuracy(fit.last_labels[:, 0], run.species), accuracy(labels, run.species), tolerance)
    job = f"Gibbs, K = 5, {sets:,} × (L = {length}, N = {particles:,}), {'one core' if device == 'cpu' else 'GPU'}"
    rate = sets * particles * chains * sweeps / ours
    return Row(job, "updates/s", rate, "plain Numba", few.size * sweeps / theirs, target)


def gibbs_on_cpu():
    for shape in (20, 100, 1), (20, 100, 1000), (1000, 2000, 1), (1000, 2000, 64):
        yield gibbs_row(*shape, "cpu", 5)


def gibbs_on_gpu():
    require_gpu()
    for shape in (20, 100, 2**17), (1000, 2000, 2**15):
        yield gibbs_row(*shape, "cuda", None)


def em_against_pomegranate():
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    def peer(row):
        model = GeneralMixtureModel([Normal(covariance_type="diag", min_cov=1e-3) for _ in range(2)], random_state=0)
        return model.fit(row).predict(row)[None]

    for particles in 100, 10**6:
        run = traffic(20, particles, 1, "cpu")
        with threads(1):
            ours, fit = timed(partial(tt.fit_em, run.trials, 20, 2, seed=0, device="cpu"), 9)
            theirs, labels = timed(partial(peer, run.trials.T.float()), 3)
        agree("accuracy", accuracy(fit.labels, run.species), accuracy(labels, run.species), 0.06)
        yield Row(f"EM, 1 × (L = 20, N = {particles:,}), one core", "fits/s", 1 / ours, "pomegranate", 1 / theirs, 2)


def identify_on_cpu():
    from sklearn.mixture import GaussianMixture

    def peer(rows):
        return [
            min(GaussianMixture(k, random_state=0).fit(row[:, None]).bic(row[:, None]) for k in range(1, 6))
            for row in rows
        ]

    for particles, sets in (150, 1000), (10**6, 1):
        trials = traffic(20, particles, sets, "cpu").trials
        few = trials[:20].double().numpy()
        with threads(1):
            ours, found = timed(partial(tt.identify, trials, 20, seed=0, device="cpu"), 3)
            theirs, _ = timed(partial(peer, few), 1)
        agree("the share with two species", (found.species_count == 2).double().mean().item(), 1, 0.1)
        yield Row(
            f"identify, {sets:,} × (N = {particles:,})",
            "sets/s",
            sets / ours,
            "scikit-learn by BIC",
            len(few) / theirs,
            10,
        )


def other_shapes():
    """Many species, too many species, wide histograms, and one chain or very many."""
    from sklearn.mixture import GaussianMixture

    for name, hop, length, species, particles, sets in (
        ("1 species", [0.6], 20, 1, 100, 500),
        ("16 species", np.linspace(0.2, 0.95, 16), 5000, 16, 2000, 20),
        ("2 species fitted as 5", [0.9, 0.6], 20, 5, 100, 500),
        ("2 species fitted as 5, L = 1000", [0.9, 0.6], 1000, 5, 2000, 20),
        ("a wide histogram", [1e-5, 1e-6], 20, 2, 10**5, 1),
    ):
        trials = tt.simulate(tt.TASEP(length, 0.8, hop), particles, sets, seed=0, device="cpu").trials
        few, mixture = trials[:10].double().numpy(), GaussianMixture(species, random_state=0)
        with threads(1):
            ours, fit = timed(partial(tt.fit_em, trials, length, species, seed=0, device="cpu"), 3)
            theirs, _ = timed(lambda few=few, mixture=mixture: [mixture.fit_predict(row[:, None]) for row in few], 3)
        agree(
            "the mean trials",
            (fit.mix * length / fit.hop).sum(1).mean().item() / trials.double().mean().item(),
            1,
            1e-4,
        )
        yield Row(
            f"EM, {name}, {sets} × (N = {particles:,})", "fits/s", sets / ours, "scikit-learn", len(few) / theirs, 2
        )
    for species, chains, particles, sweeps in (
        (5, 1, 2000, 200),
        (5, 100_000, 100, 10),
        (1, 4, 2000, 200),
        (16, 4, 2000, 100),
    ):
        trials = traffic(20, particles, 1, "cpu").trials[0]
        with threads(1):
            ours, _ = timed(
                partial(tt.fit_gibbs, trials, 20, species, chains=chains, sweeps=sweeps, seed=0, device="cpu"), 1
            )
            theirs, _ = timed(partial(numba_gibbs, trials.numpy(), 20, species, 1.0, 100), 3)
        rates = particles * chains * sweeps / ours, particles * 100 / theirs
        yield Row(
            f"Gibbs, K = {species}, {chains:,} chains, N = {particles:,}",
            "updates/s",
            rates[0],
            "plain Numba",
            rates[1],
            2,
        )
