"""Baseline: the paper's two species, with every cell of every lattice updated at each time step in torch.

As in the paper, a lattice has L + 1 cells, and the last one always empties.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import pad

from tasep_torch.cli.bench.workloads import ALPHA, HOP

FAST, SLOW = HOP
STEPS_BETWEEN_CHECKS = 16  # asking whether all particles have left makes the host wait for the GPU


class Lattices(NamedTuple):
    hop: torch.Tensor  # [lattices, cells], the hop probability of the particle in each cell, or 0 if it is empty
    tried: torch.Tensor  # [lattices, cells], that particle's trials so far
    exits: torch.Tensor  # [lattices], how many particles have left


class Results(NamedTuple):
    """Each [lattices, particles]. During a sweep one more column takes the writes that are not wanted."""

    trials: torch.Tensor
    exit_time: torch.Tensor


def step(lattices, results, now):
    """One parallel update. It records the particles that leave, and returns the lattices' next state."""
    count, cells = lattices.hop.shape
    particles = results.trials.shape[1] - 1
    full = lattices.hop > 0

    leaves = full[:, -1] & (lattices.exits < particles)
    column = torch.where(leaves, lattices.exits, particles)[:, None]
    results.trials.scatter_(1, column, lattices.tried[:, -1:])
    results.exit_time.scatter_(1, column, now.expand(count, 1))

    draws = torch.rand(count, cells + 1, device=full.device)
    enters = ~full[:, :1] & (draws[:, :1] < ALPHA)
    entering_hop = torch.where(enters, torch.where(draws[:, 1:2] < 0.5, FAST, SLOW), 0.0)

    # Masks multiply here, as is usual in torch, where no single lattice can branch.
    hop = lattices.hop[:, :-1]
    free = full[:, :-1] & ~full[:, 1:]
    moves = free & (draws[:, 2:] < hop)
    tried = lattices.tried[:, :-1] + free
    return Lattices(
        hop=pad(hop * ~moves, (0, 1)) + torch.cat([entering_hop, hop * moves], 1),
        tried=pad(tried * ~moves, (0, 1)) + pad(tried * moves, (1, 0)),
        exits=lattices.exits + leaves,
    )


def sweep(step, length, particles, count, device):
    """Run `count` empty lattices until so many particles have left each, with `step` plain or compiled."""
    lattices = Lattices(
        hop=torch.zeros(count, length + 1, device=device),
        tried=torch.zeros(count, length + 1, dtype=torch.int32, device=device),
        exits=torch.zeros(count, dtype=torch.int64, device=device),
    )
    results = Results(
        trials=torch.zeros(count, particles + 1, dtype=torch.int32, device=device),
        exit_time=torch.zeros(count, particles + 1, dtype=torch.int32, device=device),
    )
    now = torch.zeros(1, 1, dtype=torch.int32, device=device)
    while lattices.exits.min() < particles:
        for _ in range(STEPS_BETWEEN_CHECKS):
            now += 1
            lattices = step(lattices, results, now)
    return Results(results.trials[:, :-1], results.exit_time[:, :-1])
