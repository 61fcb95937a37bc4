"""Draw data from a mixture whose weights follow an ODE."""

from collections.abc import Mapping

import torch

from ..core.checks import Data, as_tensor, number
from ..core.devices import Device, choose_device
from ..core.random import Random, choose_seed
from ..ode.solve import solve_ode
from ..ode.systems import RightHandSide
from .components.base import Family, MixtureSample, require_family
from .dates import Calendar, Dates, on_clock
from .groups import number_series
from .links import Link, is_logarithmic

_LARGEST_SIGMA = 1e3  # by then the noise alone picks the component


@torch.no_grad()
def draw_ode_mixture(
    f: RightHandSide,
    times: Data | Dates,
    initial: Data,
    theta: Data,
    *,
    components: Family,
    parameters: Mapping[str, Data] | None = None,
    series: Data | None = None,
    link: Link = "softmax",
    sigma: float = 0.0,
    seed: int | None = None,
    device: Device = None,
) -> MixtureSample:
    """Draw one row of data for each time, from the model that `fit_ode_mixture` fits.

    The states follow dx/dt = f(t, x, θ). At each time they gain noise, y ~ N(x, σ²), and the weights are softmax(y).

    Args:
        f: As for `fit_ode`, with one state for each component.
        times: [rows], in any order: numbers, or dates, for a clock of days since the first.
            Rows of one time and series share their y.
        initial: [states] or [series, states], at the earliest time.
        theta: [parameters]
        components: `Counts(total)`, `Gaussians(k)`, `Topics(k)`, `Species(k, hops)`, or your own `Components`, which
            must have a `draw` method.
        parameters: The components', each [components, ...], such as `{"mean": [0, 3], "sd": [1, 1]}`.
        series: [rows], names or numbers. Series share θ, and are numbered in the sorted order of their names.
        link: "softmax", or "proportional" for weights in proportion to the states, with the noise on their logarithms.
        sigma: The noise's sd.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        A named tuple of `data`, [rows, ...], the `weights` that each row met, [rows, components], and each item's
        component as `labels`, [rows], which is None for counts.

    Raises:
        ValueError: If the shapes disagree, a parameter is missing, a path blows up, or a state is negative under
            "proportional".

    Example:
        >>> times = [0, 0, 5, 5, 10, 10]
        >>> truth = {"mean": [0, 3], "sd": [1, 1]}
        >>> sample = tt.draw_ode_mixture(
        ...     tt.constant_growth, times, [0, -2], [0.4], components=tt.Gaussians(2), parameters=truth, seed=0
        ... )
        >>> [round(weight, 2) for weight in sample.weights[:, 1].tolist()]
        [0.12, 0.12, 0.5, 0.5, 0.88, 0.88]
    """
    require_family(components)
    device = choose_device(device)
    random = Random(choose_seed(seed), device)
    sigma = number("sigma", sigma, 0, _LARGEST_SIGMA)
    row_times = on_clock("times", times, Calendar.of("times", times))
    distinct_times, time_of_row = as_tensor("times", row_times).to(device).unique(return_inverse=True)
    if time_of_row.ndim != 1:
        raise ValueError(f"times has shape {list(time_of_row.shape)}; pass one time for each row, as a flat list.")
    series_of_row = number_series(series, len(time_of_row), device)

    states = solve_ode(f, distinct_times, initial, theta, device=device)
    if states.isnan().any():
        raise ValueError("The path of a series blows up, or cannot be solved; ask for earlier times.")
    states = _for_each_series(states, series_count=int(series_of_row.max()) + 1)
    scores = states.log() if is_logarithmic(link) else states
    noisy_scores = scores + sigma * random.normal(*scores.shape)
    weights = noisy_scores.softmax(-1)[series_of_row, time_of_row]
    if weights.isnan().any():
        raise ValueError("The states are negative, so they are no abundances; pass link='softmax'.")

    given = {name: as_tensor(name, values).to(weights) for name, values in (parameters or {}).items()}
    return components.sample(weights, given, random)


def _for_each_series(states: torch.Tensor, series_count: int) -> torch.Tensor:
    """[series, times, states], from that or from one path that all series share."""
    if states.ndim == 3 and len(states) != series_count:
        raise ValueError(
            f"initial has {len(states)} rows, but series names {series_count}; pass one row for each series."
        )
    return states.expand(series_count, -1, -1)
