"""Posterior moments of one to three unknowns, by Simpson's rule on cells that are halved where it matters.

The coordinates are normal scores, in which every prior is a standard normal. So one box covers any prior, however wide
or heavy-tailed. A cell is halved if it could hide a peak, or if the density bends across it. A node of zero density
gives no sign of a peak beside it, so the likelihood must stay positive near the posterior.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

REACH = 6.0  # the prior has 2e-9 of its mass beyond this score
FIRST_CELLS = {1: 600, 2: 48, 3: 10}  # along each axis, by the number of unknowns
NODES = np.array([-1.0, 0.0, 1.0])
WEIGHTS = np.array([1.0, 4.0, 1.0]) / 3

FIRST_TOLERANCE = 1e-3  # of one cell's error, as a share of the mass or of a variance
AGREEMENT = 0.005  # in sds, between one tolerance and a quarter of it: a twentieth of what a fit may be off
MOST_CELLS = 400_000
MOST_SHARE_AT_EDGE = 1e-3  # of the mass, within one prior sd of the box's edge
DEEPEST = 1e100  # in nats below the peak. A density of zero is put there.


class Moments(NamedTuple):
    """Each is [unknowns]."""

    mean: np.ndarray
    sd: np.ndarray
    kurtosis: np.ndarray


class Cells(NamedTuple):
    centres: np.ndarray  # [cells, unknowns]
    half_widths: np.ndarray  # [cells, unknowns]
    values: np.ndarray  # [cells, unknowns, 3], of the quantities at the nodes
    log_density: np.ndarray  # [cells, 3, ..., 3]

    def where(self, chosen):
        return Cells(*(field[chosen] for field in self))

    def joined(self, other):
        return Cells(*map(np.concatenate, zip(self, other, strict=True)))


def posterior_moments(log_likelihood, quantities, anchor, first_cells=None):
    """The moments of one quantity for each unknown, once a finer tolerance no longer moves them.

    Args:
        log_likelihood: A function of a list of the unknowns' scores, which are arrays that broadcast together.
        quantities: For each unknown, a function from its score to the quantity whose moments are wanted.
        anchor: The scores of a point that fits the data. It is a node, so that its mode cannot be missed.
        first_cells: The number of cells along each axis at the start.
    """

    def evaluate(centres, half_widths):
        nodes = centres[..., None] + half_widths[..., None] * NODES
        values = np.stack([quantity(nodes[:, axis]) for axis, quantity in enumerate(quantities)], axis=1)
        scores = [_along(nodes[:, axis], axis, len(anchor)) for axis in range(len(anchor))]
        log_density = log_likelihood(scores) - sum(score**2 for score in scores) / 2
        return Cells(centres, half_widths, values, log_density)

    cells = evaluate(*_first_grid(anchor, first_cells or [FIRST_CELLS[len(anchor)]] * len(anchor)))
    tolerance = FIRST_TOLERANCE
    coarser = None
    while len(cells.centres) < MOST_CELLS:
        moments = _moments(cells)
        errors = _possible_errors(cells, moments)
        while errors.max() < tolerance:
            if coarser is not None and _agree(coarser, moments):
                _check_edges(cells)
                return moments
            coarser = moments
            tolerance /= 4
        rough = errors.max(1) >= tolerance
        halves = evaluate(*_halves(cells.where(rough), errors[rough].argmax(1)))
        cells = cells.where(~rough).joined(halves)
    raise ArithmeticError(f"The quadrature has not converged in {MOST_CELLS:,} cells.")


def _along(at_nodes, axis, dimensions):
    """[cells, 3] as [cells, 1, ..., 3, ..., 1]."""
    shape = [3 if other == axis else 1 for other in range(dimensions)]
    return at_nodes.reshape(-1, *shape)


def _first_grid(anchor, counts):
    widths = 2 * REACH / np.array(counts)
    shifts = (np.array(anchor) + widths / 2) % widths - widths / 2
    axes = [
        shift + width * (np.arange(count) - count // 2 + 0.5)
        for shift, width, count in zip(shifts, widths, counts, strict=True)
    ]
    centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(anchor))
    return centres, np.tile(widths / 2, (len(centres), 1))


def _halves(cells, axes):
    offsets = cells.half_widths * np.eye(cells.centres.shape[1])[axes] / 2
    centres = np.concatenate([cells.centres - offsets, cells.centres + offsets])
    return centres, np.tile(cells.half_widths - offsets, (2, 1))


def _masses(cells):
    """[cells, 3, ..., 3], in units of the highest density."""
    weights = reduce(np.multiply.outer, [WEIGHTS] * cells.centres.shape[1])
    density = np.exp(cells.log_density - cells.log_density.max())
    return np.multiply.outer(cells.half_widths.prod(1), weights) * density


def _moments(cells):
    masses = _masses(cells)
    axes = range(1, masses.ndim)
    margins = np.stack([masses.sum(tuple(other for other in axes if other != axis)) for axis in axes], axis=1)
    shares = margins / masses.sum()
    mean = (shares * cells.values).sum((0, 2))
    squares = (cells.values - mean[:, None]) ** 2
    variance = np.maximum((shares * squares).sum((0, 2)), 1e-100)  # at first, one node may hold all the mass
    return Moments(mean, np.sqrt(variance), kurtosis=(shares * squares**2).sum((0, 2)) / variance**2)


def _possible_errors(cells, moments):
    """[cells, unknowns]: the share of the mass or of a variance that each cell could have wrong, along each axis."""
    inside = tuple(range(1, cells.log_density.ndim))
    depth = cells.log_density.max() - cells.log_density
    possible = depth < DEEPEST
    # The distance from the peak, in sds, is about linear even across a peak that is far narrower than the cell. So no
    # point is nearer than the nearest node, less half a step along each axis.
    distance = np.sqrt(2 * np.where(possible, depth, np.nan))
    steps = np.stack([np.fmax.reduce(abs(np.diff(distance, axis=axis)), inside, initial=0) for axis in inside], axis=1)
    nearest_node = np.fmin.reduce(distance, inside, initial=np.inf)
    nearest = np.maximum(nearest_node - steps.sum(1) / 2, 0)
    most_share = (2 * cells.half_widths).prod(1) * np.exp(-(nearest**2) / 2) / _masses(cells).sum()

    leverage = 1 + (((cells.values - moments.mean[:, None]) / moments.sd[:, None]) ** 2).max((1, 2))
    # Simpson's error falls as the fourth power of the step, and is small while a step is under about one sd.
    roughness = (steps / (1 + steps)) ** 4
    return (most_share * leverage)[:, None] * roughness


def _agree(coarser, finer):
    changes = np.maximum(abs(coarser.mean - finer.mean), abs(coarser.sd - finer.sd))
    return (changes < AGREEMENT * finer.sd).all()


def _check_edges(cells):
    masses = _masses(cells)
    at_edge = (abs(cells.centres) > REACH - 1).any(1)
    if masses[at_edge].sum() > MOST_SHARE_AT_EDGE * masses.sum():
        raise ArithmeticError("The posterior reaches the edge of the quadrature's box.")
