"""The steps of EM that both kernels follow.

A state is each species' expected particles, then each one's hops, then each one's failures: the M-step is no more
than their ratios. A run stops when a step gains no more log-likelihood than the tolerance.

Where species overlap, plain EM needs tens of thousands of steps. So a run that outlasts `plain_steps` adds
Nesterov's momentum. A step with momentum is dropped unless it raises the likelihood, and a plain one follows.
"""

from typing import NamedTuple

# Keep logarithms finite: for a species that nothing belongs to, and for one that never fails or never hops.
LOWEST_LOG_WEIGHT = -600.0  # also where `exp64` stops
FEWEST = 1e-280


class Settings(NamedTuple):
    iterations: int
    plain_steps: int
    tolerance: float
    continuous: bool = False  # whether the failures are gamma times, and not negative binomial counts
