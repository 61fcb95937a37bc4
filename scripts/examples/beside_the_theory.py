"""Five classic results of exclusion processes in continuous time, each simulated and drawn beside its theory.

All but the ring's current hold in the limit of a long time or a long lane. So each comparison allows for the size of
its leading correction, as well as for the standard errors.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

import tasep_torch as tt

STANDARD_ERRORS = 4
TIME = 200
LATTICES = 2000
OPTIONS = {"seed": 0, "device": "cpu"}

# Inside the fan, the mean of the Tracy-Widom law shifts the density by about TIME^(-2/3). Its edges are rounded more.
FAN_INTERIOR = 0.8
FAN_CORRECTION = 1.5 * TIME ** (-2 / 3)


class Comparison(NamedTuple):
    title: str
    x_name: str
    y_name: str
    x: np.ndarray
    simulated: np.ndarray
    error: np.ndarray
    theory: np.ndarray
    correction: float  # by which the theory may be off, in a finite system
    is_checked: np.ndarray | bool = True

    def misfit(self) -> float:
        """The largest difference from the theory, as a share of what is allowed."""
        allowed = STANDARD_ERRORS * self.error + self.correction
        return (abs(self.simulated - self.theory) / allowed).max(where=self.is_checked, initial=0)


def rarefaction_fan() -> Comparison:
    """A jam that is let go spreads into a straight ramp (Rost, 1981)."""
    step = tt.Step(round(1.3 * TIME), update="continuous")
    states = tt.evolve(step, TIME, lattices=LATTICES, keep_cells=False, **OPTIONS)
    speeds = (states.sites.numpy() - 0.5) / TIME  # the jam ends between the sites 0 and 1
    return Comparison(
        title="Rarefaction fan",
        x_name="site / time",
        y_name="density",
        x=speeds,
        simulated=states.density[0].numpy(),
        error=states.density_error[0].numpy(),
        theory=np.clip((1 - speeds) / 2, 0, 1),
        correction=FAN_CORRECTION,
        is_checked=abs(speeds) < FAN_INTERIOR,
    )


def moving_shock() -> Comparison:
    """Thin traffic runs into dense. The front moves at 1 − behind − ahead, and diffuses (Ferrari and Fontes, 1994)."""
    behind, ahead = 0.1, 0.6
    length = 300
    sites = np.arange(length) - length // 3 + 0.5
    lane = tt.TASEP(length, alpha=behind, beta=1 - ahead, update="continuous")  # ends that keep those densities
    start = np.where(sites < 0, behind, ahead)
    states = tt.evolve(lane, TIME, initial_density=start, lattices=LATTICES, keep_cells=False, **OPTIONS)
    jump = ahead - behind
    width = np.sqrt(TIME * (behind * (1 - behind) + ahead * (1 - ahead)) / jump)
    return Comparison(
        title="Moving shock",
        x_name="sites from where it began",
        y_name="density",
        x=sites,
        simulated=states.density[0].numpy(),
        error=states.density_error[0].numpy(),
        theory=behind + jump * norm.cdf(sites, loc=(1 - behind - ahead) * TIME, scale=width),
        correction=jump * norm.pdf(0, scale=width),  # what a shift of one site would change
    )


def second_class_particle() -> Comparison:
    """At the front of a jam, a particle that all others pass picks a uniform speed (Ferrari and Kipnis, 1995)."""
    middle = round(1.4 * TIME)
    lane = tt.TASEP(2 * middle + 1, alpha=0, hop=[1, 1], overtake=[[0, 1], [0, 0]], update="continuous")
    start = [1] * middle + [2] + [0] * middle
    states = tt.evolve(lane, TIME, initial=start, lattices=LATTICES, keep_cells=False, **OPTIONS)
    speeds = (np.arange(lane.length) - middle + 0.5) / TIME
    slower = states.species_density[0, 1].cumsum(0).numpy()
    uniform = np.clip((1 + speeds) / 2, 0, 1)
    return Comparison(
        title="Second-class particle in the fan",
        x_name="speed",
        y_name="share that are slower",
        x=speeds,
        simulated=slower,
        error=np.sqrt(uniform * (1 - uniform) / LATTICES),
        theory=uniform,
        correction=FAN_CORRECTION,
        is_checked=abs(speeds) < FAN_INTERIOR,
    )


def ring_current() -> Comparison:
    """With backward hops (the ASEP), all arrangements on a ring are still equally likely. So the current is exact."""
    length = 20
    forward, back = 1, 0.4
    particles = np.arange(1, length)
    rings = tt.Ring(length, particles, forward, back=back, update="continuous")
    stats = tt.measure(rings, precision=0.003, **OPTIONS)
    return Comparison(
        title="Ring with backward hops",
        x_name="density",
        y_name="current",
        x=particles / length,
        simulated=stats.current.numpy(),
        error=stats.current_error.numpy(),
        theory=(forward - back) * particles * (length - particles) / (length * (length - 1)),
        correction=0,
    )


def langmuir_kinetics() -> Comparison:
    """Equal rates of attachment and detachment pull the middle of a lane to 1/2 (Parmeggiani, Franosch, Frey, 2003)."""
    length = 400
    alpha, beta = 0.1, 0.2
    slope = 1.4  # each of the two rates, times the length
    lane = tt.TASEP(length, alpha, beta=beta, attach=slope / length, detach=slope / length, update="continuous")
    stats = tt.measure(lane, precision=0.01, density_precision=0.002, **OPTIONS)
    places = (np.arange(length) + 0.5) / length
    from_entrance = alpha + slope * places
    from_exit = 1 - beta - slope * (1 - places)
    theory = np.median([from_entrance, np.full(length, 0.5), from_exit], axis=0)
    # The two corners are rounded, over densities of about the cube root of the slope for each site.
    rounding = (slope / length) ** (1 / 3)
    return Comparison(
        title="Langmuir kinetics",
        x_name="site / length",
        y_name="density",
        x=places,
        simulated=stats.density.numpy(),
        error=stats.density_error.numpy(),
        theory=theory,
        correction=rounding / 4,
    )


def draw(comparisons: list[Comparison]) -> Figure:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    for number, each in enumerate(comparisons, start=1):
        panel = figure.add_subplot(2, 3, number, title=each.title, xlabel=each.x_name, ylabel=each.y_name)
        panel.plot(each.x, each.simulated, "o", markersize=3, label="simulation")
        panel.plot(each.x, each.theory, color="black", linewidth=1, label="theory")
    figure.legend(handles=list(panel.lines), loc="center", bbox_to_anchor=(5 / 6, 1 / 4), frameon=False)
    return figure


comparisons = [rarefaction_fan(), moving_shock(), second_class_particle(), ring_current(), langmuir_kinetics()]
draw(comparisons).savefig("beside-the-theory.png")
for comparison in comparisons:
    print(f"{comparison.title}: the largest difference is {comparison.misfit():.0%} of what is allowed")
if not all(comparison.misfit() <= 1 for comparison in comparisons):
    raise SystemExit("A simulation disagrees with its theory.")
