"""Whether the replicas have forgotten their starts.

No coupling proves that once particles change their order. So two tests look at what is slowest to change, the *modes*:
how many particles of each species are in each quarter of the lattice, and on a ring how they clump.

- Each even lattice must agree with its odd *twin*, which started unlike it.
- No lattice may remember its own modes of half the run ago. That shows a slow mode in which the starts were alike.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

QUARTERS = 4
_REACHES_OF_CLUMPS = 4, 32  # as parts of a ring

# In standard errors, beyond the largest of as many normal differences. A drift that is found late costs a new run.
_LEEWAY_AT_ONE_TIME = 0.3
_LEEWAY_FOR_A_DRIFT = 1.8


class Modes(NamedTuple):
    """Of some sets at one time. Each is [sets, lattices, modes], in whole numbers."""

    of_all: np.ndarray
    to_forget: np.ndarray  # all but those that may last, since the start drew them fairly


def quarter_of_each(sites: int, device: torch.device) -> torch.Tensor:
    return torch.arange(sites, device=device) * QUARTERS // sites


def modes_of(cells: torch.Tensor, species: int, is_ring: bool, is_homogeneous: np.ndarray) -> Modes:
    """For cells [sets, lattices, sites]."""
    places = cells.long() * QUARTERS + quarter_of_each(cells.shape[-1], cells.device)
    counts = places.new_zeros(*cells.shape[:2], (species + 1) * QUARTERS).scatter_add_(
        2, places, torch.ones_like(places)
    )
    by_symbol = _waves(counts.unflatten(2, (species + 1, QUARTERS)).cpu().numpy(), is_homogeneous)
    if not is_ring:
        waves = by_symbol.reshape(*cells.shape[:2], -1)
        return Modes(waves, waves)
    # A ring's leader is drawn, so how far its species have gone round does not matter, and may take very long.
    totals = by_symbol[..., 0]
    to_forget = np.concatenate([totals, by_symbol[:, :, 0, 1:], _clumps(cells, species)], 2)
    return Modes(np.concatenate([to_forget, by_symbol[:, :, 1:, 1:].reshape(*cells.shape[:2], -1)], 2), to_forget)


def _clumps(cells: torch.Tensor, species: int) -> np.ndarray:
    """How often each species has each species within a reach ahead. They do not change as a ring turns."""
    sites = cells.shape[-1]
    reaches = [math.ceil(sites / part) for part in _REACHES_OF_CLUMPS]
    symbols = torch.arange(1, species + 1, device=cells.device)
    rears = (cells[..., None, :] == symbols[:, None]).double()  # whose sums are exact
    so_far = torch.cat([rears, rears[..., : max(reaches)]], -1).cumsum(-1)
    pairs = [rears @ (so_far[..., reach : reach + sites] - so_far[..., :sites]).mT for reach in reaches]
    return torch.cat(pairs, -1).flatten(2).cpu().numpy()


def has_forgotten(now: Modes, earlier: np.ndarray, is_quenched: bool) -> np.ndarray:
    """[sets], given the modes that were to be forgotten. Under quenched disorder only twins have the same means."""
    before, after = (_deviations(values, is_quenched) for values in (earlier, now.to_forget))
    products = before * after
    if is_quenched:  # a ring that drew more of a species has larger modes at both times, so each counts by itself
        errors = np.sqrt(np.square(products).sum(-1))
    else:
        errors = np.sqrt(np.square(before).sum(-1) * np.square(after).sum(-1) / after.shape[-1])
    is_independent = _are_within_chance(products.sum(-1), errors, _LEEWAY_AT_ONE_TIME)
    return is_independent & _agree(now.of_all, _LEEWAY_AT_ONE_TIME)


def agree_on_average(stays: torch.Tensor, crossings: torch.Tensor, is_homogeneous: np.ndarray) -> np.ndarray:
    """[sets], for the sums over time: stays [sets, lattices, rows, sites] and crossings [sets, lattices, kinds]."""
    by_quarter = stays.new_zeros(*stays.shape[:-1], QUARTERS)
    by_quarter.index_add_(3, quarter_of_each(stays.shape[-1], stays.device), stays)
    modes = _waves(by_quarter.cpu().numpy(), is_homogeneous).reshape(*crossings.shape[:2], -1)
    return _agree(np.concatenate([modes, crossings.cpu().numpy()], -1), _LEEWAY_FOR_A_DRIFT)


def _waves(by_quarter: np.ndarray, is_homogeneous: np.ndarray) -> np.ndarray:
    """The total, and the two longest waves. Those do not matter on a homogeneous ring, whose sites are averaged."""
    first, second, third, fourth = np.moveaxis(by_quarter, -1, 0)
    has_places = ~is_homogeneous[:, None, None]
    waves = (first + second - third - fourth) * has_places, (first - second - third + fourth) * has_places
    return np.stack([first + second + third + fourth, *waves], -1)


def _agree(values: np.ndarray, leeway: float) -> np.ndarray:
    """For values [sets, lattices, modes]."""
    differences = _deviations(values, from_twin=True)
    errors = differences.std(-1, ddof=1) / np.sqrt(differences.shape[-1])
    return _are_within_chance(differences.mean(-1), errors, leeway)


def _deviations(values: np.ndarray, from_twin: bool) -> np.ndarray:
    """[sets, modes, lattices or twins], from the twin or from the mean."""
    by_lattice = np.ascontiguousarray(values.swapaxes(1, 2), float)
    if from_twin:
        return by_lattice[..., 0::2] - by_lattice[..., 1::2]
    return by_lattice - by_lattice.mean(-1, keepdims=True)


def _are_within_chance(values: np.ndarray, errors: np.ndarray, leeway: float) -> np.ndarray:
    """[sets], for [sets, modes]. A mode that cannot vary does not count."""
    largest_by_chance = np.sqrt(2 * np.log((errors > 0).sum(1, keepdims=True).clip(min=QUARTERS)))
    return (np.abs(values) <= (largest_by_chance + leeway) * errors).all(1)
