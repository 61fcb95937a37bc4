"""Baseline: the paper's two species, stepped cell by cell in torch."""

import torch
from torch.nn.functional import pad


def step(hop, tried, left, trials, exit_time, now):
    """`hop` is each cell's hop probability, or 0. The results' last column takes the writes that are not wanted."""
    particles = trials.shape[1] - 1
    full = hop > 0
    leaves = full[:, -1] & (left < particles)
    column = torch.where(leaves, left, particles)[:, None]
    trials.scatter_(1, column, tried[:, -1:])
    exit_time.scatter_(1, column, now.expand(len(hop), 1))

    draws = torch.rand(len(hop), hop.shape[1] + 1, device=hop.device)
    free = full[:, :-1] & ~full[:, 1:]
    moves = free & (draws[:, 2:] < hop[:, :-1])
    enters = torch.where(~full[:, :1] & (draws[:, :1] < 0.8), torch.where(draws[:, 1:2] < 0.5, 0.9, 0.6), 0.0)
    hop, tried = hop[:, :-1], tried[:, :-1] + free
    hop = pad(hop * ~moves, (0, 1)) + torch.cat([enters, hop * moves], 1)
    return hop, pad(tried * ~moves, (0, 1)) + pad(tried * moves, (1, 0)), left + leaves


def sweep(step, length, particles, lattices, device):
    """Trials and exit times, [lattices, particles], with `step` plain or compiled."""
    hop = torch.zeros(lattices, length + 1, device=device)
    tried, left = torch.zeros_like(hop, dtype=torch.int32), torch.zeros(lattices, dtype=torch.int64, device=device)
    trials, exit_time = (tried.new_zeros(lattices, particles + 1) for _ in range(2))
    now = tried.new_zeros(1, 1)
    while left.min() < particles:
        for _ in range(16):  # between waits for the GPU
            now += 1
            hop, tried, left = step(hop, tried, left, trials, exit_time, now)
    return trials[:, :-1], exit_time[:, :-1]
