"""The second stage of a mixture's likelihood: what delayed acceptance needs to make the Laplace surrogate exact.

The surrogate (`likelihood`) has integrated out the noisy scores y, which are normal under it. Each chain keeps its y
as z, the number of sds from that normal's mean. Then the exact posterior of a point and z is

    surrogate posterior × N(z | 0, I) × exp(the items' exact log-likelihood at y − its expansion)

So with z held, the weight in the second Metropolis test is the last factor, less any refinement that the surrogate had
already added. Between tests, z is updated by Metropolis steps, and conjugate parameters by Gibbs steps.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from ..core.random import Random
from ..mcmc.chains import Chains
from ..ode.inference.surrogate import SurrogateTerms
from .items import Parameters

if TYPE_CHECKING:
    from .likelihood import LaplaceSurrogate

_Z_UPDATE_SHARE = 0.4  # of the steps. An update meets every item once more, and z need not move often.
# Some proposals of z are wide, to serve groups whose likelihood has long tails.
_WIDE_SHARE = 0.3
_WIDE_SD = 2.0


class Latent(NamedTuple):
    """What each chain keeps beside its point."""

    z: torch.Tensor  # [times, axes, series, chains]
    conjugate: Parameters  # each [components, ..., chains]. Empty for most families.
    expansion_error: torch.Tensor  # [groups, chains], at those and the chain's point


@dataclass(frozen=True)
class ItemCorrection:
    """A `Correction` for `mcmc.delayed_acceptance`."""

    surrogate: "LaplaceSurrogate"

    def start(self, chains: Chains[SurrogateTerms], random: Random) -> Latent:
        z = random.normal(*chains.by_products.residuals.shape)
        starts = self.surrogate.model.mixture.conjugate
        conjugate = {name: values[..., None].expand(*values.shape, z.shape[-1]) for name, values in starts.items()}
        return self._latent_at(chains.by_products, z, conjugate)

    def carry_to(self, chains: Chains[SurrogateTerms], latent: Latent) -> Latent:
        return self._latent_at(chains.by_products, latent.z, latent.conjugate)

    def log_weight(self, chains: Chains[SurrogateTerms], latent: Latent) -> torch.Tensor:
        return latent.expansion_error.sum(0) - chains.by_products.refinement

    def update(self, chains: Chains[SurrogateTerms], latent: Latent, is_first: bool, random: Random) -> Latent:
        has_shared_noise = self.surrogate.model.average is None
        if has_shared_noise and (is_first or random.host.random() < _Z_UPDATE_SHARE):
            latent = self._update_z(chains.by_products, latent, random)
        if latent.conjugate:
            latent = self._update_conjugate(chains.by_products, latent, random)
        return latent

    def parameters(self, nuisance: torch.Tensor, conjugate: Parameters) -> Parameters:
        """All the components' parameters, each [chains, components, ...]."""
        sampled = self.surrogate.model.mixture.sampled_parameters(self.surrogate.component_points(nuisance))
        return sampled | {name: values.movedim(-1, 0) for name, values in conjugate.items()}

    def _latent_at(self, terms: SurrogateTerms, z: torch.Tensor, conjugate: Parameters) -> Latent:
        parameters = self.parameters(terms.nuisance, conjugate)
        return Latent(z, conjugate, self.surrogate.expansion_error(terms.residuals, terms.nuisance, z, parameters))

    def _update_z(self, terms: SurrogateTerms, latent: Latent, random: Random) -> Latent:
        """Independence Metropolis. The groups are independent given the rest, so each accepts for itself."""
        sd = _WIDE_SD if random.host.random() < _WIDE_SHARE else 1.0
        proposed = self._latent_at(terms, sd * random.normal(*latent.z.shape), latent.conjugate)
        log_prior_over_proposal = (1 - sd**-2) / 2 * sum_by_group(latent.z.square() - proposed.z.square())
        accepted = random.accepts(proposed.expansion_error - latent.expansion_error + log_prior_over_proposal)
        times, _, series, chains = latent.z.shape
        return latent._replace(
            z=torch.where(accepted.view(times, 1, series, chains), proposed.z, latent.z),
            expansion_error=torch.where(accepted, proposed.expansion_error, latent.expansion_error),
        )

    def _update_conjugate(self, terms: SurrogateTerms, latent: Latent, random: Random) -> Latent:
        log_weights = self.surrogate.log_weights(terms.residuals, terms.nuisance, latent.z)
        parameters = self.parameters(terms.nuisance, latent.conjugate)
        drawn = self.surrogate.model.mixture.items.gibbs_step(log_weights, parameters, random)
        conjugate = {name: drawn[name].movedim(0, -1) for name in latent.conjugate}
        return self._latent_at(terms, latent.z, conjugate)


def sum_by_group(values: torch.Tensor) -> torch.Tensor:
    """[groups, chains] from [times, axes, series, chains]."""
    return values.sum(1).flatten(0, 1)
