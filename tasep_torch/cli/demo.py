"""`tasep-torch demo`: simulate the paper's traffic, and find its species from the bare occupancy of the cells."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from .. import TASEP, EMFit, GibbsFit, count_trials, fit_em, fit_gibbs, plots, simulate
from ..core.devices import Device
from ..core.tables import format_table

# The experiment of the paper (Yamazaki).
LENGTH = 20
PARTICLES = 100
PAPER = TASEP(length=LENGTH, alpha=0.8, hop=[0.9, 0.6], mix=[0.5, 0.5])


def run_demo(picture: Path, seed: int, device: Device) -> None:
    """Print the true parameters beside those that EM and Gibbs find, and save the space-time diagrams."""
    run = simulate(PAPER, PARTICLES, seed=seed, device=device)
    diagram = run.diagram(0)
    trials = count_trials(diagram > 0)
    fits: dict[str, EMFit | GibbsFit] = {
        "EM": fit_em(trials, hops=LENGTH, species=2, seed=seed, device=device),
        "Gibbs": fit_gibbs(trials, hops=LENGTH, species=2, seed=seed, device=device),
    }

    print(f"{PARTICLES} particles crossed a lane of length {LENGTH} in {len(diagram) - 1} steps.\n")
    print(_table(fits, true_species=run.species[0]))

    panels = {"True species": diagram.cpu().numpy()}
    for name, fit in fits.items():
        panels[f"Found by {name}"] = run.diagram(0, labels=fit.labels).cpu().numpy()
    plots.save(plots.space_time(panels), picture)
    print(f"\nSaved the space-time diagram as {picture}")


def _table(fits: Mapping[str, EMFit | GibbsFit], true_species: torch.Tensor) -> str:
    """The parameters, true and fitted, and how many particles each fit labels rightly."""
    names = ["true"]
    hop = [_each_species(PAPER.hop)]
    mix = [_each_species(PAPER.mix)]
    right = [""]
    for name, fit in fits.items():
        matches = int((fit.labels == true_species).sum())
        names.append(name)
        hop.append(_each_species(fit.hop))
        mix.append(_each_species(fit.mix))
        right.append(f"{matches:6}")
    return format_table({"": [name.ljust(8) for name in names], "hop": hop, "mix": mix, "right": right})


def _each_species(values: np.ndarray | torch.Tensor) -> str:
    return "".join(f"{value:6.3f}" for value in values.tolist())
