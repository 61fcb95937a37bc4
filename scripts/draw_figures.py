"""Draw the manual's pictures again. Run it as `python scripts/draw_figures.py`, and look at what changed.
With the names of pages, such as `variants.md`, it draws only theirs.

A picture that a page's own Python blocks save is taken from there, so it shows what the reader will get. The README's
is that of `tasep-torch demo`. The two that explain the rules and the trials are drawn here.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from PIL import Image

import tasep_torch as tt

DOCS = Path(__file__).resolve().parents[1] / "docs"

COLOURS_IN_A_FILE = 256  # a palette keeps the files small
DOTS_PER_INCH = 110
FAST = "tab:blue"
SLOW = "tab:orange"


def draw_rules() -> Figure:
    """A lane of length 10, with one particle for each rule."""
    length = 10
    figure = Figure(figsize=(9, 1.9), layout="constrained")
    panel = figure.add_subplot(xlim=(-2, length + 2), ylim=(-1.2, 1.7), aspect="equal")
    panel.set_axis_off()
    for cell in range(length + 1):
        panel.add_patch(Rectangle((cell - 0.5, -0.5), 1, 1, facecolor="white", edgecolor="0.3"))
    panel.text(0, -0.95, "first cell", ha="center")
    panel.text(length, -0.95, "last cell", ha="center")

    for cell, species in {2: 0, 6: 0, 7: 1, length: 1}.items():
        panel.add_patch(Circle((cell, 0), 0.34, color=[FAST, SLOW][species]))
    draw_move(panel, -1, "enters with\nprobability alpha", "black")
    draw_move(panel, 2, "fast: hops with\nprobability hop[0]", FAST)
    draw_move(panel, 7, "slow: hops with\nprobability hop[1]", SLOW)
    draw_move(panel, length, "always\nleaves", "black")
    panel.text(6, -0.95, "blocked", ha="center", color=FAST)
    return figure


def draw_move(panel: Axes, cell: int, words: str, colour: str) -> None:
    arrow = FancyArrowPatch(
        (cell, 0.55), (cell + 1, 0.55), connectionstyle="arc3,rad=-0.6", arrowstyle="-|>", mutation_scale=14
    )
    arrow.set_color(colour)
    panel.add_patch(arrow)
    panel.text(cell + 0.5, 1.0, words, ha="center", va="bottom", color=colour)


def draw_trials() -> Figure:
    """A short run, in which the state at the start of each step is marked with what the last particle then did."""
    particles = 4
    length = 8
    run = tt.simulate(tt.TASEP(length, alpha=0.8, hop=0.6), particles, seed=9, device="cpu")
    diagram = run.diagram(labels=[0] * (particles - 1) + [1]).numpy()

    steps, cells = np.nonzero(diagram[:, :length] == 2)
    is_blocked = diagram[steps, cells + 1] > 0
    hops = diagram[steps + 1, cells + 1] == 2
    fails = ~is_blocked & ~hops

    figure = Figure(figsize=(9, 3.3), layout="constrained")
    panel = figure.add_subplot(xlabel="time", ylabel="cell")
    panel.imshow(diagram.T, ListedColormap(["white", "0.8", "moccasin"]), origin="lower", aspect="auto")
    panel.plot(steps[hops], cells[hops], "^", color="black", label=f"{hops.sum()} trials that are hops")
    panel.plot(steps[fails], cells[fails], "o", color="black", mfc="none", label=f"{fails.sum()} trials that fail")
    panel.plot(steps[is_blocked], cells[is_blocked], "x", color="tab:red", label=f"{is_blocked.sum()} blocked steps")
    panel.set_title(f"The last particle needs {run.trials[0, -1]} trials for its {length} hops", loc="left")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def run_python_blocks(page: Path) -> None:
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(blocks), {})


def pictures_of(page: Path) -> list[str]:
    return re.findall(r"\]\(figures/([^)]+)\)", page.read_text(encoding="utf-8"))


def keep(drawn: str, destination: Path) -> None:
    picture = Image.open(drawn).convert("RGB")
    picture.quantize(COLOURS_IN_A_FILE, Image.Quantize.FASTOCTREE).save(destination, optimize=True)


def main() -> None:
    chosen = [DOCS / name for name in sys.argv[1:]]
    matplotlib.rcParams["savefig.dpi"] = DOTS_PER_INCH
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if not chosen:
            subprocess.run([sys.executable, "-m", "tasep_torch", "demo", "--out", "demo.png"], check=True)
            keep("demo.png", DOCS / "demo.png")

        draw_rules().savefig("rules.png")
        draw_trials().savefig("trials.png")
        for page in chosen or sorted(DOCS.glob("*.md")):
            pictures = pictures_of(page)
            if pictures:
                run_python_blocks(page)
            for name in pictures:
                keep(name, DOCS / "figures" / name)


if __name__ == "__main__":
    main()
