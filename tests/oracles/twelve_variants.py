"""Simulated surveillance: twelve variants that take over in turn, counted for 600 days in three regions."""

from typing import NamedTuple

import numpy as np
from scipy import special
from torch.distributions import LogNormal, Normal

import tasep_torch as tt

VARIANTS = 12
DAYS = 600
SIGMA = 0.15
ADVANTAGES = (0.04, 0.12)  # per day, of each variant over the one before

# The explicit priors. The first variant is the reference, and its state stays at zero.
RATE_SD = 1.0
INITIAL_SD = 500.0  # the last variant starts some 250 below the first
MEAN_LOG_SIGMA = -2.0
SD_LOG_SIGMA = 1.0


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


def simulate(seed=0):
    random = np.random.default_rng(seed)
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
