"""Draw data from a mixture whose weights follow an ODE."""

from collections.abc import Mapping
from typing import NamedTuple

import torch

from ..core.checks import Data, as_tensor, number
from ..core.devices import Device, choose_device
from ..core.random import Random, choose_seed
from ..ode.solve import solve_ode
from ..ode.systems import RightHandSide
from .components.base import Components
from .components.counts import Counts
from .groups import number_series
from .links import is_logarithmic


class MixtureSample(NamedTuple):
    data: torch.Tensor
    weights: torch.Tensor  # [rows, components], with the noise
    labels: torch.Tensor | None  # [rows], or None for counts


def draw_ode_mixture(
    f: RightHandSide,
    times: Data,
    initial: Data,
    theta: Data,
    *,
    components: Components | Counts,
    parameters: Mapping[str, Data] | None = None,
    series: Data = None,
    link: str = "softmax",
    sigma: float = 0.0,
    seed: int | None = None,
    device: Device = None,
) -> MixtureSample:
    """One row of data for each time, from the model that `fit_ode_mixture` fits. Other arguments are as there.

    Args:
        initial: [states] or [series, states], at the earliest time.
        theta: [parameters]
        parameters: The components', each [components, ...], such as `{"mean": [0, 3], "sd": [1, 1]}`.
        sigma: The noise's sd.
    """
    device = choose_device(device)
    random, sigma = Random(choose_seed(seed), device), number("sigma", sigma, 0, 1e3)
    distinct, time_of_row = as_tensor("times", times).to(device).unique(return_inverse=True)
    if time_of_row.ndim != 1:
        raise ValueError(f"times has shape {list(time_of_row.shape)}; pass one time for each row, as a flat list.")
    series_of_row = number_series(series, len(time_of_row), device)
    states = solve_ode(f, distinct, initial, theta, device=device)
    count = int(series_of_row.max()) + 1
    if states.ndim == 3 and len(states) != count:
        raise ValueError(f"initial has {len(states)} rows, but series names {count}; pass one row for each series.")
    scores = (states.log() if is_logarithmic(link) else states).expand(count, -1, -1)
    weights = (scores + sigma * random.normal(*scores.shape)).softmax(-1)[series_of_row, time_of_row]
    if weights.isnan().any():
        raise ValueError("The states are negative, so they are no abundances; pass link='softmax'.")
    if isinstance(components, Counts):
        return MixtureSample(components.draw(weights, random), weights, None)
    if weights.shape[1] != components.count:
        raise ValueError(f"initial has {weights.shape[1]} states; pass one for each of {components.count} components.")
    labels = random.choice(weights, 1)[:, 0]
    given = {name: as_tensor(name, values).to(weights) for name, values in (parameters or {}).items()}
    return MixtureSample(components.draw(labels, given, random), weights, labels)
