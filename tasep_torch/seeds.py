"""Seeds. No call touches a global generator."""

import secrets

import numpy as np
import torch

from .checks import whole_number

# The last word of each Philox counter, so that jobs given the same seed share no random numbers.
HOP_STREAMS = 0
GIBBS_STREAMS = 1


def choose_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


def generator(seed: int, device: torch.device) -> torch.Generator:
    # Torch's CPU generator reads only 32 bits of a seed, so hash all 64 into them.
    hashed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    return torch.Generator(device).manual_seed(hashed)
