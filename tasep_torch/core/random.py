"""Seeds and random tensors. No call touches a global generator."""

import secrets

import numpy as np
import torch

from .checks import whole_number

# The last word of each Philox counter, so that jobs given the same seed share no random numbers.
HOP_STREAMS = 0
GIBBS_STREAMS = 1


def choose_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


class Random:
    """Draws in float64 on one device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        # Torch's CPU generator reads only 32 bits of a seed, so hash all 64 into them.
        hashed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        self.device = device
        self.generator = torch.Generator(device).manual_seed(hashed)
        self.host = np.random.default_rng(seed)  # for single numbers, which should not wait for a GPU

    def uniform(self, *shape: int) -> torch.Tensor:
        """In (0, 1]."""
        return 1 - torch.rand(shape, dtype=torch.float64, device=self.device, generator=self.generator)

    def normal(self, *shape: int) -> torch.Tensor:
        # Only float32 normals are vectorised on a CPU.
        return torch.randn(shape, dtype=torch.float32, device=self.device, generator=self.generator).double()

    def gamma(self, shape: torch.Tensor) -> torch.Tensor:
        # The public Gamma distribution takes no generator.
        return torch._standard_gamma(shape, self.generator)

    def log_gamma(self, shape: torch.Tensor) -> torch.Tensor:
        """Gamma(a) is Gamma(a + 1) times U^(1/a). As a logarithm, that cannot underflow for a small shape."""
        return self.gamma(shape + 1).log() + self.uniform(*shape.shape).log() / shape

    def choice(self, weights: torch.Tensor, count: int) -> torch.Tensor:
        """[..., count] indices, drawn with replacement by weights [..., options]."""
        running = weights.cumsum(-1).contiguous()
        return torch.searchsorted(running, self.uniform(*weights.shape[:-1], count) * running[..., -1:])

    def accepts(self, log_ratio: torch.Tensor) -> torch.Tensor:
        """The Metropolis test. NaN fails it."""
        return self.uniform(*log_ratio.shape).log() < log_ratio
