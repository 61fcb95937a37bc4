"""Kernels that expose parts of the package's kernels to the tests."""

import triton
import triton.language as tl

from tasep_torch.species.gibbs.gpu import log_weight


@triton.jit
def gibbs_weights(given, priors, out, WIDTH: tl.constexpr):
    at = given + tl.arange(0, WIDTH)
    species = tl.load(at), tl.load(at + WIDTH), tl.load(at + 2 * WIDTH)
    prior = tl.load(priors), tl.load(priors + 1), tl.load(priors + 2)
    weights = log_weight(species, tl.load(at + 3 * WIDTH), tl.load(at + 4 * WIDTH), prior)
    tl.store(out + tl.arange(0, WIDTH), weights)
