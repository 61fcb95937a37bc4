"""The published and everyday models in `../shared/cases/odes`, as calls to the package."""

import json

import numpy as np
import torch

import tasep_torch as tt
from tests.oracles.formulas import Formula
from tests.oracles.reference_problems import worst_errors
from tests.support.paths import SHARED

FOLDER = SHARED / "cases" / "odes"


def names():
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def fit_ode(problem, **options):
    return tt.fit_ode(
        _right_hand_side(problem),
        problem["times"],
        np.array(problem["observations"], float),
        prior={name: _prior(entry) for name, entry in problem["prior"].items()},
        initial_prior=[_prior(entry) for entry in problem["initial"].values()],
        noise=problem["noise"],
        sigma=[_prior(entry) for entry in problem["sigma"].values()],
        **options,
    )


def errors(problem, fit):
    """How far a fit is from the reference posterior, over θ, the initial states and the noise."""
    unknowns = [
        *problem["prior"],
        *(f"init_{state}" for state in problem["initial"]),
        *(f"sigma_{state}" for state in problem["sigma"]),
    ]
    draws = torch.cat([fit.theta, fit.initial.flatten(2), fit.sigma], dim=-1)
    by_name = dict(zip(unknowns, draws.unbind(-1), strict=True))
    references = problem["reference"]["unknowns"]
    return worst_errors({name: by_name[name] for name in references}, references)


def _right_hand_side(problem):
    assignments = (line.split("=") for line in problem.get("let", []))
    terms = {name.strip(): Formula(text) for name, text in assignments}
    slopes = [Formula(text) for text in problem["rhs"]]

    def f(t, x, theta):
        values = {"t": t}
        values |= zip(problem["initial"], x.unbind(-1), strict=True)
        values |= zip(problem["prior"], theta.unbind(-1), strict=True)
        for name, term in terms.items():
            values[name] = term(values)
        return torch.stack([slope(values) for slope in slopes], dim=-1)

    return f


def _prior(entry):
    """A known value, or a torch distribution from its name and arguments."""
    if not isinstance(entry, list):
        return entry
    law, *arguments = entry
    return getattr(torch.distributions, law)(*torch.tensor(arguments, dtype=torch.float64))
