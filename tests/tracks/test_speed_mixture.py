"""The lattice's EM, used as a gamma mixture, against SciPy's gamma law."""

import numpy as np
import torch
from scipy import special, stats

from tasep_torch.tracks.speed_mixture import fit_speeds


def test_the_probabilities_are_those_of_a_gamma_mixture_of_the_paces():
    random = np.random.default_rng(0)
    paces = random.gamma(100, 1 / 100, 500) / random.choice([30, 20], 500)
    mixture = fit_speeds(1 / paces, species=2, least_spread=0, seed=0, device=torch.device("cpu"))
    shape = round(mixture.spread**-2)
    log_joint = np.log(mixture.mix) + stats.gamma.logpdf(paces[:, None], shape, scale=1 / (shape * mixture.speed))
    # The two laws' variances differ by the share shape / 10⁷.
    np.testing.assert_allclose(mixture.probabilities(), special.softmax(log_joint, 1), atol=1e-4)
