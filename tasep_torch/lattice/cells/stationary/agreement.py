"""Whether the replicas from the two starts can still be told apart.

No coupling proves that the start is forgotten once particles change their order. So each even lattice is compared with
its odd *twin*, by what is slowest to change: how many particles of each species are in each quarter of the lattice.
"""

import numpy as np
import torch

QUARTERS = 4

# In standard errors, beyond the largest of as many normal differences. A drift that is found late costs a new run.
_LEEWAY_AT_ONE_TIME = 0.3
_LEEWAY_FOR_A_DRIFT = 1.8


def quarter_of_each(sites: int, device: torch.device) -> torch.Tensor:
    return torch.arange(sites, device=device) * QUARTERS // sites


def agree_now(cells: torch.Tensor, species: int, is_homogeneous: np.ndarray) -> np.ndarray:
    """[sets], for cells [sets, lattices, sites]."""
    places = cells.long() * QUARTERS + quarter_of_each(cells.shape[-1], cells.device)
    counts = places.new_zeros(*cells.shape[:2], (species + 1) * QUARTERS).scatter_add_(
        2, places, torch.ones_like(places)
    )
    by_symbol = counts.unflatten(2, (species + 1, QUARTERS)).cpu().numpy()
    # A jam may lie anywhere on a ring, so it shows in the square of a wave's amplitude, and not in its mean.
    across = by_symbol[..., :2] - by_symbol[..., 2:]
    clumping = np.square(across).sum(-1, keepdims=True)
    return _agree(np.concatenate([_slow_modes(by_symbol, is_homogeneous), clumping], -1), _LEEWAY_AT_ONE_TIME)


def agree_on_average(stays: torch.Tensor, crossings: torch.Tensor, is_homogeneous: np.ndarray) -> np.ndarray:
    """[sets], for the sums over time: stays [sets, lattices, rows, sites] and crossings [sets, lattices]."""
    by_quarter = stays.new_zeros(*stays.shape[:-1], QUARTERS)
    by_quarter.index_add_(3, quarter_of_each(stays.shape[-1], stays.device), stays)
    modes = _slow_modes(by_quarter.cpu().numpy(), is_homogeneous).reshape(*crossings.shape, -1)
    return _agree(np.concatenate([modes, crossings.cpu().numpy()[..., None]], -1), _LEEWAY_FOR_A_DRIFT)


def _slow_modes(by_quarter: np.ndarray, is_homogeneous: np.ndarray) -> np.ndarray:
    """The total, and the two longest waves. Those do not matter on a homogeneous ring, whose sites are averaged."""
    first, second, third, fourth = np.moveaxis(by_quarter, -1, 0)
    has_places = ~is_homogeneous[:, None, None]
    waves = (first + second - third - fourth) * has_places, (first - second - third + fourth) * has_places
    return np.stack([first + second + third + fourth, *waves], -1)


def _agree(values: np.ndarray, leeway: float) -> np.ndarray:
    """For values [sets, lattices, ...]."""
    sets, lattices = values.shape[:2]
    by_lattice = np.ascontiguousarray(values.reshape(sets, lattices, -1).swapaxes(1, 2), float)
    differences = by_lattice[..., 0::2] - by_lattice[..., 1::2]
    errors = differences.std(-1, ddof=1) / np.sqrt(lattices / 2)
    largest_by_chance = np.sqrt(2 * np.log(by_lattice.shape[1]))
    return (np.abs(differences.mean(-1)) <= (largest_by_chance + leeway) * errors).all(1)
