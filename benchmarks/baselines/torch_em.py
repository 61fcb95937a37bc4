"""Baseline: EM for our negative binomial mixture in plain torch, from one start, with a term for every particle."""

import torch


def torch_em(trials, hops, iterations=100):
    """The labels of two species, for a batch of trials [sets, particles]."""
    trials = trials.T.float()[..., None]  # [particles, sets, 1], against parameters [sets, species]
    hop = trials.new_tensor([0.8, 0.5])
    mix = trials.new_tensor([0.5, 0.5])
    for _ in range(iterations):
        log_joint = mix.log() + hops * hop.log() + (trials - hops) * torch.log1p(-hop)
        responsibilities = log_joint.softmax(-1)
        members = responsibilities.sum(0)
        hop = hops * members / (responsibilities * trials).sum(0)
        mix = members / len(trials)
    return responsibilities.argmax(-1).T
