"""Kernels that expose parts of the package's kernels to the tests."""

import triton
import triton.language as tl

from tasep_torch.species.gibbs_gpu import log_weight


@triton.jit
def gibbs_weights(given, settings, out, WIDTH: tl.constexpr):
    lane = tl.arange(0, WIDTH)
    size, total, failures = tl.load(given + lane), tl.load(given + WIDTH + lane), tl.load(given + 2 * WIDTH + lane)
    hops, eta_mix, eta_hop = tl.load(settings), tl.load(settings + 1), tl.load(settings + 2)
    tl.store(out + lane, log_weight(size, total, failures, hops, eta_mix, eta_hop))
