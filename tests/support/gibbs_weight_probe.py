"""A Triton kernel that gives the Gibbs sampler's log-weights to a test. Importing it needs Triton."""

import triton
import triton.language as tl

from tasep_torch.species.em.totals import Totals
from tasep_torch.species.gibbs.gpu import log_weight
from tasep_torch.species.gibbs.weights import Particle


@triton.jit
def log_weights(species_at, particle_at, prior_at, out, SPECIES: tl.constexpr):
    k = tl.arange(0, SPECIES)
    species = Totals(tl.load(species_at + k), tl.load(species_at + SPECIES + k), tl.load(species_at + 2 * SPECIES + k))
    particle = Particle(tl.load(particle_at + 0 * k), tl.load(particle_at + 1 + 0 * k))
    prior = Totals(tl.load(prior_at), tl.load(prior_at + 1), tl.load(prior_at + 2))
    tl.store(out + k, log_weight(species, particle, prior))
