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
