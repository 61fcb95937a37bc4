"""The reference problems in `../shared/ode`, as calls to the package. Only their data and priors are used."""

import json

import numpy as np
import torch
from torch.distributions import LogNormal, Normal, constraints

import tasep_torch as tt
from tests.support.paths import SHARED

FOLDER = SHARED / "ode"
WELL_IDENTIFIED = ["lv3_three_starts_sigma0.1", "lv3_three_starts_sigma0.01", "fitzhugh_nagumo", "lynx_hare"]


class PositiveNormal(Normal):
    """Cut at zero. Its constant is wrong, which no sampler minds."""

    support = constraints.positive


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def distribution(family, loc, scale):
    kind = {"normal": Normal, "lognormal": LogNormal, "positive_normal": PositiveNormal}[family]
    return kind(torch.tensor(loc, dtype=torch.float64), scale)


def priors_of(problem):
    priors = {name: distribution(**prior) for name, prior in problem["priors"].items()}
    return {name: priors.pop(name) for name in problem["parameter_names"]}, priors


def fit_ode(problem, **options):
    f = tt.competitive_lotka_volterra(3) if problem["model"] == "competitive_lv" else getattr(tt, problem["model"])
    theta, others = priors_of(problem)
    noise = {"noise": problem["noise"]["model"], "sigma": problem["noise"]["sigma"] or others["sigma"]}
    data = problem["times"], problem["observations"]
    return tt.fit_ode(f, *data, prior=theta, initial_prior=others["x0"], **{"seed": 0, **noise, **options})


def fit_mixture(problem, **options):
    theta, others = priors_of(problem)
    options = {"prior": theta, "sigma": others["sigma"], "seed": 0, **options}
    if "counts" in problem:
        initial = [0.0, others["x0"], others["x0"]]
        data = problem["times"], problem["counts"][0]
        return tt.fit_ode_mixture(tt.constant_growth, *data, components=tt.Counts(), initial_prior=initial, **options)
    series, time, _ = np.indices(np.shape(problem["items"])).reshape(3, -1)
    data = np.take(problem["times"], time), np.ravel(problem["items"])
    options |= {
        "components": tt.Gaussians(3, others["mean"], others["sd"]),
        "series": series,
        "initial_prior": others["x0"],
    }
    return tt.fit_ode_mixture(tt.competitive_lotka_volterra(3), *data, **options)


def errors(problem, fit):
    """Over θ: the worst error of a mean in reference sds, and the worst relative error of an sd.

    They are of the logarithms where the reference gives those.
    """
    worst = []
    for name, draws in zip(problem["parameter_names"], fit.theta.cpu().unbind(-1), strict=True):
        entry = problem["posterior"][name]
        draws, mean, sd = (
            (draws.log(), entry["log_mean"], entry["log_sd"])
            if "log_sd" in entry
            else (draws, entry["mean"], entry["sd"])
        )
        worst.append([abs(draws.mean().item() - mean) / sd, abs(draws.std().item() / sd - 1)])
    return np.max(worst, 0)
