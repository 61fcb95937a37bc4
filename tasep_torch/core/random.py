"""Seeds and random tensors. No call touches a global generator."""

import secrets

import numpy as np
import torch

from .checks import whole_number

# The last word of each Philox counter, so that jobs given the same seed share no random numbers.
HOP_STREAMS = 0
GIBBS_STREAMS = 1
COIN_STREAMS = 2
TIE_STREAMS = 3
ATTEMPT_STREAMS = 4
# These go into the seed of a generator on the host.
SPECIES_STREAMS = 16
START_STREAMS = 17
REDRAW_STREAMS = 18


def choose_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


class Random:
    """A seeded source of random tensors, in float64 on one device.

    A fit or a draw makes one from its seed, and passes it to the methods of your own `Components`. Take every random
    number from it, so that the seed repeats the result.

    Args:
        seed: From 0 to 2⁶⁴ − 1.
        device: Where its tensors are made.

    Attributes:
        generator: A `torch.Generator` on that device, for torch's own sampling functions.
        host: A NumPy generator, for single numbers, which should not wait for a GPU.

    Example:
        >>> tt.Random(0, torch.device("cpu")).normal(2, 3).shape
        torch.Size([2, 3])
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        # Torch's CPU generator reads only 32 bits of a seed, so hash all 64 into them.
        hashed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        self.device = device
        self.generator = torch.Generator(device).manual_seed(hashed)
        self.host = np.random.default_rng(seed)

    def uniform(self, *shape: int) -> torch.Tensor:
        """Uniform draws in (0, 1].

        Args:
            *shape: The sizes of the result.
        """
        return 1 - torch.rand(shape, dtype=torch.float64, device=self.device, generator=self.generator)

    def normal(self, *shape: int) -> torch.Tensor:
        """Standard normal draws.

        Args:
            *shape: The sizes of the result.
        """
        # Only float32 normals are vectorised on a CPU.
        return torch.randn(shape, dtype=torch.float32, device=self.device, generator=self.generator).double()

    def gamma(self, shape: torch.Tensor) -> torch.Tensor:
        """Gamma draws of rate 1.

        Args:
            shape: [...], the shape parameter of each draw.
        """
        # The public Gamma distribution takes no generator.
        return torch._standard_gamma(shape, self.generator)

    def log_gamma(self, shape: torch.Tensor) -> torch.Tensor:
        """The logarithms of gamma draws of rate 1, which do not underflow for a small shape.

        Args:
            shape: [...], the shape parameter of each draw.
        """
        # Gamma(a) is Gamma(a + 1) times U^(1/a).
        return self.gamma(shape + 1).log() + self.uniform(*shape.shape).log() / shape

    def choice(self, weights: torch.Tensor, count: int) -> torch.Tensor:
        """Indices drawn with replacement, [..., count].

        Args:
            weights: [..., options], in proportion to the chances.
            count: How many to draw for each row of weights.
        """
        running = weights.cumsum(-1).contiguous()
        return torch.searchsorted(running, self.uniform(*weights.shape[:-1], count) * running[..., -1:])

    def accepts(self, log_ratio: torch.Tensor) -> torch.Tensor:
        """The Metropolis test: true with probability min(1, exp(log_ratio)).

        Args:
            log_ratio: [...]. NaN fails the test.
        """
        return self.uniform(*log_ratio.shape).log() < log_ratio
