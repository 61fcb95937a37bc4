"""The exact posterior of a dynamic mixture, with the noisy scores y as latent variables.

Each chain keeps its y as z, the number of sds from where the surrogate (`likelihood`) expects it. That is only a change
of variables, so any surrogate leaves the density exact. A good one makes z nearly N(0, I) wherever the point is, so the
point can move far while z is held. Between such moves, z is renewed by Metropolis steps. The parameters of a conjugate
family follow each move of either kind, and put it to a further test.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from ..core.devices import slices
from ..core.random import Random
from ..mcmc.base import infinite_unless_finite
from ..mcmc.chains import concatenate, select, take
from .items import Parameters
from .links import as_log_weights

if TYPE_CHECKING:
    from ..ode.inference.posterior import Posterior
    from .likelihood import LaplaceSurrogate

_FIRST_Z_UPDATES = 2
# Some proposals of z are wide, for groups whose likelihood has long tails. Some are short, for groups that the
# surrogate fits poorly.
_WIDE_SHARE = 0.25
_WIDE_VARIANCE = 3.0  # is added for a single axis, and is shared out among several
_SHORT_SHARE = 0.2
_SHORT_STEP = 0.5

_CHAINS_PER_BATCH = 16  # at least, so that products over the axes are quick...
_NUMBERS_PER_BATCH = 2**22  # ... unless the weights of so many chains would be more than this


class Latent(NamedTuple):
    """What each chain keeps beside its point."""

    z: torch.Tensor  # [shared groups, axes, chains]
    conjugate: Parameters  # each [..., chains]. Empty for most families.
    energies: torch.Tensor  # [shared groups + 1, chains]. The last is that of the prior and the lone items.


@dataclass(frozen=True)
class ExactDensity:
    """It is also a `Correction` for `mcmc.delayed_acceptance`. Points are [coordinates, chains]."""

    posterior: "Posterior[LaplaceSurrogate]"
    z_update_share: float = 0.35  # of the steps. An update meets every item once more, and z need not move often.

    def start(self, points: torch.Tensor, random: Random) -> Latent:
        surrogate = self.posterior.likelihood
        chains = points.shape[1]
        z = _normal_z(random, *surrogate.noise_map.shape, chains)
        starts = surrogate.model.mixture.conjugate
        conjugate = {name: values[..., None].expand(*values.shape, chains) for name, values in starts.items()}
        latent = self.carry_to(points, Latent(z, conjugate, energies=points.new_zeros(1, chains)))
        for _ in range(_FIRST_Z_UPDATES if len(z) else 0):
            latent = self._with_new_z(points, latent, random)
        return latent

    def carry_to(self, points: torch.Tensor, latent: Latent) -> Latent:
        energies = [self.energies(some, self.path_scores(some), own) for some, own in self.batches(points, latent)]
        return latent._replace(energies=concatenate(energies))

    def energy(self, latent: Latent) -> torch.Tensor:
        return infinite_unless_finite(latent.energies.sum(0))

    def update(self, points: torch.Tensor, latent: Latent, random: Random) -> Latent:
        """It gives the very same record back if it has changed nothing."""
        if len(latent.z) and random.host.random() < self.z_update_share:
            latent = self._with_new_z(points, latent, random)
        return latent

    def confirm(
        self, points: torch.Tensor, latent: Latent, new_points: torch.Tensor, new_latent: Latent, random: Random
    ) -> tuple[torch.Tensor, Latent]:
        if not latent.conjugate:
            return torch.ones_like(points[0], dtype=torch.bool), new_latent
        passed, conjugate = self._follow(points, latent, new_points, new_latent, by_group=False, random=random)
        return passed[0], select(passed[0], new_latent, latent)._replace(conjugate=conjugate)

    @property
    def numbers_per_chain(self) -> int:
        """In its weights, or in its path if that has more."""
        model = self.posterior.likelihood.model
        weights = model.pooling.true_groups.count * model.mixture.items.component_count
        return max(weights, self.posterior.numbers_per_path)

    def batches(self, points: torch.Tensor, latent: Latent) -> Iterator[tuple[torch.Tensor, Latent]]:
        """As many chains at a time as suit the device."""
        numbers = self.numbers_per_chain
        fewest = min(_NUMBERS_PER_BATCH // numbers + 1, _CHAINS_PER_BATCH)
        for chains in slices(points.shape[1], numbers, points.device, fewest):
            yield points[:, chains], take(latent, chains)

    def path_scores(self, points: torch.Tensor) -> torch.Tensor:
        """[times, components, series, chains]"""
        return self.posterior.likelihood.model.scores(self.posterior.path(points))

    def energies(self, points: torch.Tensor, path_scores: torch.Tensor, latent: Latent) -> torch.Tensor:
        """As in a `Latent`. Torch can differentiate them by the points and the scores."""
        model = self.posterior.likelihood.model
        scores, of_noise = self.noisy_scores(points, path_scores, latent)
        log_weights = as_log_weights(model.pooling.in_true_groups(scores))
        log_likelihood = model.mixture.items.log_likelihood(log_weights, self.parameters(points, latent))
        of_shared, of_lone = log_likelihood.tensor_split([len(of_noise)], 1)
        of_rest = self.posterior.prior.energy(points) - of_lone.sum(1)
        return torch.cat([of_noise - of_shared.T, of_rest[None]])

    def noisy_scores(
        self, points: torch.Tensor, path_scores: torch.Tensor, latent: Latent
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """In the groups of the grid, with the energy of their noise."""
        surrogate = self.posterior.likelihood
        nuisance = points[self.posterior.layout.nuisance]
        scores = surrogate.model.pooling.by_group(path_scores, surrogate.sigma(nuisance))
        return surrogate.add_noise(scores, nuisance, latent.z)

    def parameters(self, points: torch.Tensor, latent: Latent) -> Parameters:
        """All the components' parameters, each [chains, ...]."""
        mixture = self.posterior.likelihood.model.mixture
        sampled = mixture.sampled_parameters(points[self.posterior.layout.other_nuisance])
        return sampled | {name: values.movedim(-1, 0) for name, values in latent.conjugate.items()}

    def _with_new_z(self, points: torch.Tensor, latent: Latent, random: Random) -> Latent:
        """By Crank-Nicolson proposals. The groups are independent given the rest, so each accepts for itself."""
        kind = random.uniform(points.shape[1]).float()
        variance = 1 + (kind < _WIDE_SHARE) * _WIDE_VARIANCE / latent.z.shape[1]
        step = torch.ones_like(kind).masked_fill(kind > 1 - _SHORT_SHARE, _SHORT_STEP)
        fresh = _normal_z(random, *latent.z.shape).mul_(step * variance.sqrt())
        proposed = self.carry_to(points, latent._replace(z=fresh.addcmul_(latent.z, (1 - step**2).sqrt())))

        log_proposal_ratio = (proposed.z.square().sum(1) - latent.z.square().sum(1)) / (2 * variance)
        accepted = random.accepts(latent.energies[:-1] - proposed.energies[:-1] + log_proposal_ratio)
        if latent.conjugate:
            moved = latent._replace(z=torch.where(accepted[:, None], proposed.z, latent.z))
            passed, conjugate = self._follow(points, latent, points, moved, by_group=True, random=random)
            accepted &= passed[: len(accepted)]
            latent = latent._replace(conjugate=conjugate)
        energies = latent.energies.clone()
        energies[:-1] = torch.where(accepted, proposed.energies[:-1], energies[:-1])
        return latent._replace(z=torch.where(accepted[:, None], proposed.z, latent.z), energies=energies)

    def _follow(
        self,
        points: torch.Tensor,
        latent: Latent,
        new_points: torch.Tensor,
        new_latent: Latent,
        by_group: bool,
        random: Random,
    ) -> tuple[torch.Tensor, Parameters]:
        """As `Items.follow`, with the chains last."""
        items = self.posterior.likelihood.model.mixture.items
        both = self.log_weights(torch.cat([points, new_points], 1), concatenate([latent, new_latent]))
        log_weights, proposed = both.chunk(2)
        followed = items.follow(log_weights, proposed, self.parameters(points, latent), by_group, random)
        return followed.passed.T, {name: values.movedim(0, -1) for name, values in followed.parameters.items()}

    def log_weights(self, points: torch.Tensor, latent: Latent) -> torch.Tensor:
        scores, _ = self.noisy_scores(points, self.path_scores(points), latent)
        return as_log_weights(self.posterior.likelihood.model.pooling.in_true_groups(scores))


def _normal_z(random: Random, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.float32, device=random.device, generator=random.generator)
