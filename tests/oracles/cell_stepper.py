"""The paper's model as it is stated: every cell, step by step. It shares nothing with the package."""

import numpy as np


def step_cells(length, alpha, hop, mix, particles, lattices, seed):
    """Trials, species, entry times and exit times, each [lattices, particles]."""
    random = np.random.default_rng(seed)
    species = random.choice(len(hop), (lattices, particles), p=mix)
    trials, entry, leave = np.zeros((3, lattices, particles), int)
    cells = np.full((lattices, length + 1), -1)  # the particle in each cell
    entered = np.zeros(lattices, int)
    step = 0
    while not leave.all():
        step += 1
        before = cells.copy()
        (lane,) = np.nonzero(before[:, length] >= 0)
        leave[lane, before[lane, length]] = step
        cells[lane, length] = -1
        for cell in range(length):
            (lane,) = np.nonzero((before[:, cell] >= 0) & (before[:, cell + 1] < 0))
            trials[lane, before[lane, cell]] += 1
            lane = lane[random.random(len(lane)) < np.take(hop, species[lane, before[lane, cell]])]
            cells[lane, cell + 1], cells[lane, cell] = before[lane, cell], -1
        (lane,) = np.nonzero((before[:, 0] < 0) & (entered < particles) & (random.random(lattices) < alpha))
        cells[lane, 0] = entered[lane]
        entry[lane, entered[lane]] = step
        entered[lane] += 1
    return trials, species, entry, leave
