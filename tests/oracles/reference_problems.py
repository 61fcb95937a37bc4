"""The reference problems in `../shared/ode`, as calls to the package. Only their data and priors are used."""

import json
from typing import NamedTuple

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


FAMILIES = {"normal": Normal, "lognormal": LogNormal, "positive_normal": PositiveNormal}


class Errors(NamedTuple):
    """The worst over some unknowns, or over their logarithms where the reference gives those."""

    of_mean: float  # in reference sds
    of_sd: float  # relative


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def _prior(problem, name):
    entry = problem["priors"][name]
    return FAMILIES[entry["family"]](torch.tensor(entry["loc"], dtype=torch.float64), entry["scale"])


def _theta_prior(problem):
    return {name: _prior(problem, name) for name in problem["parameter_names"]}


def fit_ode(problem, **options):
    """Fit a problem of observed states. The options replace the problem's own arguments."""
    f = tt.competitive_lotka_volterra(3) if problem["model"] == "competitive_lv" else getattr(tt, problem["model"])
    arguments = {
        "prior": _theta_prior(problem),
        "initial_prior": _prior(problem, "x0"),
        "noise": problem["noise"]["model"],
        "sigma": problem["noise"]["sigma"] or _prior(problem, "sigma"),
        "seed": 0,
    }
    return tt.fit_ode(f, problem["times"], problem["observations"], **arguments | options)


def fit_mixture(problem, **options):
    """Fit a problem of counts or of Gaussian items. The options replace the problem's own arguments."""
    arguments = {"prior": _theta_prior(problem), "sigma": _prior(problem, "sigma"), "seed": 0} | options
    initial = _prior(problem, "x0")
    if "counts" in problem:
        return tt.fit_ode_mixture(
            tt.constant_growth,
            problem["times"],
            problem["counts"][0],
            components=tt.Counts(),
            initial_prior=[0.0, initial, initial],
            **arguments,
        )
    series, time_index, _ = np.indices(np.shape(problem["items"])).reshape(3, -1)
    return tt.fit_ode_mixture(
        tt.competitive_lotka_volterra(3),
        np.take(problem["times"], time_index),
        np.ravel(problem["items"]),
        components=tt.Gaussians(3, mean=_prior(problem, "mean"), sd=_prior(problem, "sd")),
        series=series,
        initial_prior=initial,
        **arguments,
    )


def errors(problem, fit):
    """How far a fit's θ is from the reference posterior."""
    draws = dict(zip(problem["parameter_names"], fit.theta.unbind(-1), strict=True))
    return worst_errors(draws, problem["posterior"])


def worst_errors(draws_by_name, references):
    of_means = []
    of_sds = []
    for name, draws in draws_by_name.items():
        reference = references[name]
        if "log_sd" in reference:
            draws = draws.log()
            reference = {"mean": reference["log_mean"], "sd": reference["log_sd"]}
        of_means.append(abs(draws.mean().item() - reference["mean"]) / reference["sd"])
        of_sds.append(abs(draws.std().item() / reference["sd"] - 1))
    return Errors(of_mean=float(np.max(of_means)), of_sd=float(np.max(of_sds)))
