"""The main job from end to end: simulate the paper's traffic, and identify it from bare occupancy."""

from pathlib import Path

from .. import TASEP, count_trials, fit_em, fit_gibbs, plots, simulate
from ..core.checks import Data

PAPER = TASEP(length=20, alpha=0.8, hop=[0.9, 0.6], mix=[0.5, 0.5])
PARTICLES = 100


def run_demo(picture: Path, seed: int, device: str | None) -> None:
    run = simulate(PAPER, PARTICLES, seed=seed, device=device)
    diagram = run.diagram(0)
    trials = count_trials(diagram > 0)
    fits = {
        name: fit(trials, hops=PAPER.length, species=2, seed=seed, device=device)
        for name, fit in (("EM", fit_em), ("Gibbs", fit_gibbs))
    }

    print(f"{PARTICLES} particles crossed a lane of length {PAPER.length} in {len(diagram) - 1} steps.\n")
    print(f"{'':8}{'hop':>14}{'mix':>14}{'right':>8}")
    print(f"{'true':8}{_pair(PAPER.hop)}{_pair(PAPER.mix)}")
    for name, fit in fits.items():
        right = int((fit.labels == run.species[0]).sum())
        print(f"{name:8}{_pair(fit.hop)}{_pair(fit.mix)}{right:>8}")

    found = {f"Found by {name}": run.diagram(0, labels=fit.labels) for name, fit in fits.items()}
    panels = {title: cells.cpu().numpy() for title, cells in {"True species": diagram, **found}.items()}
    plots.save(plots.space_time(panels), picture)
    print(f"\nSaved the space-time diagram as {picture}")


def _pair(values: Data) -> str:
    return f"{values[0]:8.3f}{values[1]:6.3f}"
