"""The weights of the collapsed sampler, in a form that both kernels can evaluate in float32.

Take a particle of L hops and f failures out of its species. Species k then has n particles, and with its
prior h = Σ hops + η hops and g = Σ failures + η failures. The particle joins it with weight

    (n + η_mix) B(h + L, g + f) / B(h, g)

As differences of ln Γ, this cancels to nothing in a large species. So write B(h, g) as B(H, G) times a
ratio of small products, with H = h + 1, G = g + 1 and T = H + G, and put Stirling's series for ln Γ. Up to
a term that all species share, the large parts add up to the fit of one hop probability to (H, G) and (L, f):

    H ln(1 + d/H) + G ln(1 − d/G) + L ln(1 − d/L) + f ln(1 + d/f),      d = (L G − f H) / (T + L + f)

Its terms are only as large as d, however large the species. What remains is a square root, and the
remainder of Stirling's series at six places.

Continuous time needs no other weights. Counted in fine ticks, a gamma time is a negative binomial count of failures,
and a beta prior with very many failures is a gamma prior. So the prior's failures are given for each data set.
"""

from typing import NamedTuple

import numpy as np

# z (ln Γ(z) − Stirling's formula) in powers of 1 / z², highest first: a minimax fit for z ≥ 1, good to 5e-8.
STIRLING_REMAINDER = (6.6164495e-05, -0.00027573694, 0.0007036458, -0.0027653873, 0.08333282)

PRIOR_RANGE = 1e-12, 1e12  # beyond it, a weight could leave the range of float32


class Settings(NamedTuple):
    eta_mix: float
    eta_hop: float
    seed: np.uint64
    thinning: int = 1  # so many sweeps share one record, which is that of the last of them
