"""Simulated surveillance: twelve variants that take over in turn, counted for 600 days in three regions."""

from typing import NamedTuple

import numpy as np
from scipy import special
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tests.oracles.reference_problems import worst_errors

VARIANTS = 12
DAYS = 600
SIGMA = 0.15
ADVANTAGES = (0.04, 0.12)  # per day, of each variant over the one before

# The explicit priors. The first variant is the reference, and its state stays at zero.
RATE_SD = 1.0
INITIAL_SD = 500.0  # the last variant starts some 250 below the first
MEAN_LOG_SIGMA = -2.0
SD_LOG_SIGMA = 1.0

# Under those priors, by benchmarks/baselines/numpyro_variants.py.
REFERENCE_ESS = 2341
POSTERIOR = {
    "theta[0]": {"mean": 0.088675, "sd": 0.001227},
    "theta[1]": {"mean": 0.149790, "sd": 0.001473},
    "theta[2]": {"mean": 0.193823, "sd": 0.001579},
    "theta[3]": {"mean": 0.236569, "sd": 0.001694},
    "theta[4]": {"mean": 0.341728, "sd": 0.002196},
    "theta[5]": {"mean": 0.456004, "sd": 0.002701},
    "theta[6]": {"mean": 0.544876, "sd": 0.003032},
    "theta[7]": {"mean": 0.644826, "sd": 0.003309},
    "theta[8]": {"mean": 0.728058, "sd": 0.003512},
    "theta[9]": {"mean": 0.841026, "sd": 0.003857},
    "theta[10]": {"mean": 0.947624, "sd": 0.004128},
    "sigma": {"mean": 0.139172, "sd": 0.005523},
}


class Region(NamedTuple):
    lag: float  # in days
    depth: float  # sequences on a usual day
    days_a_week: int  # on which it reports


REGIONS = [
    Region(lag=0, depth=300, days_a_week=6),
    Region(lag=9, depth=100, days_a_week=5),
    Region(lag=20, depth=30, days_a_week=5),
]


class Surveillance(NamedTuple):
    days: np.ndarray  # [rows]
    regions: np.ndarray  # [rows]
    counts: np.ndarray  # [rows, variants]
    rates: np.ndarray  # [variants], the true ones
    initial: np.ndarray  # [regions, variants], the true states on day 0


def simulate():
    random = np.random.default_rng(0)
    advantages = random.uniform(*ADVANTAGES, VARIANTS - 1)
    usual_takeovers = DAYS / VARIANTS * np.arange(1, VARIANTS) + random.uniform(-20, 0, VARIANTS - 1)
    takeovers = np.array([usual_takeovers + region.lag + random.normal(0, 4, VARIANTS - 1) for region in REGIONS])
    rates = np.pad(advantages.cumsum(), (1, 0))
    initial = np.pad(-(advantages * takeovers).cumsum(1), [(0, 0), (1, 0)])

    reports = np.array([np.arange(DAYS) % 7 < region.days_a_week for region in REGIONS])
    regions, days = reports.nonzero()
    usual_depths = np.array([region.depth for region in REGIONS])[regions]
    depths = random.poisson(usual_depths * random.lognormal(0, 0.4, len(days)))
    states = initial[regions] + days[:, None] * rates
    weights = special.softmax(random.normal(states, SIGMA), 1)
    return Surveillance(days, regions, random.multinomial(depths, weights), rates, initial)


def fit(surveillance, explicit_priors, **options):
    """With the explicit priors, or with the defaults of the initial states and of σ."""
    if explicit_priors:
        options["initial_prior"] = [0.0] + [Normal(0, INITIAL_SD)] * (VARIANTS - 1)
        options["sigma"] = LogNormal(MEAN_LOG_SIGMA, SD_LOG_SIGMA)
    return tt.fit_ode_mixture(
        tt.constant_growth,
        surveillance.days,
        surveillance.counts,
        components=tt.Counts(),
        series=surveillance.regions,
        prior=[Normal(0, RATE_SD)] * (VARIANTS - 1),
        **options,
    )


def errors(fit):
    """How far a fit's θ and σ are from the reference posterior."""
    return worst_errors(dict(zip(POSTERIOR, [*fit.theta.unbind(-1), fit.sigma], strict=True)), POSTERIOR)
