"""States that are seen only through the items of a mixture.

With the items' log-likelihood expanded to second order, the noisy state y integrates out. What is left is an ODE with
normal pseudo-observations, which costs nothing for each item. The items are met again in `correct`, where each chain
keeps its y as standard noise about the expansion's. So the posterior is exact.
"""

import torch

from ..core.random import Random
from ..mcmc.base import Chains, Latent
from ..ode.likelihoods import Observations
from ..ode.priors import Prior
from .items import Parameters
from .laplace import Mixture
from .links import NoiseAveragedSoftmax, helmert_basis

_LITTLE_INFORMATION = 100  # over all cells, about the contrast that is known least
_ITEMS_FOR_A_SOLVE = 1500  # densities that cost about as much


class MixedStates(Observations):
    """A misfit is the distance of the states' contrasts from the expansion's centre, along each cell's axes."""

    exact = False

    def __init__(
        self,
        times: torch.Tensor,
        mixture: Mixture,
        noise: Prior,
        logarithmic: bool,
        average: NoiseAveragedSoftmax | None,
        contrasts: torch.Tensor,
        point: torch.Tensor,
    ) -> None:
        """With an `average`, no two items share their noise, which then only blurs the weights."""
        self.times, self.mixture, self.noise, self.logarithmic, self.average = (
            times,
            mixture,
            noise,
            logarithmic,
            average,
        )
        self.prior = Prior([*noise.parts, *mixture.prior.parts], times.device)
        self.basis = helmert_basis(mixture.count, times.device)
        self._expand(contrasts, point)

    def _expand(self, contrasts: torch.Tensor, point: torch.Tensor) -> None:
        local, cost = self.mixture.expand(contrasts, point), self.mixture.items.density_count / _ITEMS_FOR_A_SOLVE
        information = ((local.axes * local.curvature[:, None]) @ local.axes.mT).sum(0)
        self.refines = cost < 10 and bool(torch.linalg.eigvalsh(information)[0] < _LITTLE_INFORMATION)
        self.thin = 1 if self.refines else min(int(cost) + 1, 20)
        if (
            self.refines
        ):  # a cell that says little has a likelihood with flat tails, so its y must be free to reach them
            trust = local.curvature / (local.curvature + 2)
            local = local._replace(
                slope=local.slope * trust, curvature=local.curvature * trust, coupling=local.coupling * trust[..., None]
            )
        self.local, self.point = local, point[:, None]
        # [times, series, axes, components]
        self.onto_axes = (self.local.axes.mT @ self.basis).unflatten(0, (len(self.times), -1))
        self.centre, self.slope, self.curvature = (
            self._by_time(values[..., None])
            for values in ((contrasts[:, None] @ self.local.axes)[:, 0], self.local.slope, self.local.curvature)
        )
        self.coupling = self._by_time(self.local.coupling)

    def _by_time(self, values: torch.Tensor) -> torch.Tensor:
        """[times, axes, series, ...] from [cells, axes, ...]."""
        return values.unflatten(0, (len(self.times), -1)).transpose(1, 2).contiguous()

    def misfit(self, path: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        scores = path.log() if self.logarithmic else path
        if self.average:
            scores = self.average(scores, self.noise.values(own[: self.noise.size])).log()
        return (self.onto_axes[: len(path)] @ scores.transpose(1, 2)).transpose(1, 2) - self.centre[: len(path)]

    def _terms(self, own: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The cells' slopes at these parameters, the variance of y, and the parameters' own log-likelihood."""
        shift = own[self.noise.size :] - self.point
        slope = self.slope - self.coupling @ shift if len(shift) else self.slope
        variance = self.noise.values(own[: self.noise.size])[0].square() * (self.average is None)
        return slope, variance, (shift * (self.local.own_slope[:, None] - self.local.own_curvature @ shift / 2)).sum(0)

    def energy(self, misfit: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        slope, variance, rest = self._terms(own)
        widening = 1 + self.curvature * variance
        squares = (torch.addcmul(-2 * slope, self.curvature, misfit) * misfit).addcmul(slope.square(), -variance)
        return widening.log().addcdiv(squares, widening).flatten(0, 2).sum(0) / 2 - rest

    def noisy_states(
        self, misfit: torch.Tensor, own: torch.Tensor, noise: torch.Tensor | float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """At y, for its standard noise: the log-weights, and the expansion's log-likelihood, [chains, cells]."""
        slope, variance, rest = self._terms(own)
        widening = 1 + self.curvature * variance
        offset = (misfit + variance * slope) / widening + (variance / widening).sqrt() * noise
        expanded = _by_cell(offset * (slope - self.curvature * offset / 2))
        scores = self.onto_axes.mT @ (offset + self.centre).transpose(1, 2)
        return scores.log_softmax(2).flatten(0, 1).permute(2, 1, 0), (expanded + rest / len(expanded)).T

    def recentre(self, misfit: torch.Tensor, own: torch.Tensor) -> None:
        log_weights = self.noisy_states(misfit, own, 0)[0].nanmean(0)
        self._expand(log_weights.T @ self.basis.T, own[self.noise.size :].mean(1))

    def parameters(self, own: torch.Tensor, conjugate: Latent) -> Parameters:
        named = {name: values.movedim(-1, 0) for name, values in zip(self.mixture.conjugate, conjugate, strict=False)}
        return self.mixture.parameters(own[self.noise.size :], named)

    def _excess(self, extras: Latent, noise: torch.Tensor | float, conjugate: Latent) -> torch.Tensor:
        """The true log-likelihood less the expansion's: [cells, chains]."""
        misfit, own = extras[:2]
        log_weights, expanded = self.noisy_states(misfit, own, noise)
        return (self.mixture.items.log_likelihood(log_weights, self.parameters(own, conjugate)) - expanded).T

    def refinement(self, misfit: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        # Where items say little, their likelihood is far from normal, and the expansion would never propose its tails.
        return self._excess((misfit, own), 0, ()).sum(0) if self.refines else super().refinement(misfit, own)

    def correct(self, old: Chains, new: Chains, latent: Latent, random: Random) -> tuple[Chains, Latent]:
        """The latent state is y's standard noise, each cell's excess, and any conjugate parameters."""
        shape = old.extras[0].shape
        if not latent:
            noise = random.normal(*shape)
            conjugate = tuple(
                values[..., None].expand(*values.shape, shape[-1]) for values in self.mixture.conjugate.values()
            )
            excess = self._excess(old.extras, noise, conjugate)
        else:
            noise, excess, conjugate = latent[0], latent[1], latent[2:]

        proposed = self._excess(new.extras, noise, conjugate)
        accepted = random.accepts((proposed - excess).sum(0) - (new.extras[2] - old.extras[2]))
        chains, excess = old.where(accepted, new), torch.where(accepted, proposed, excess)

        # Cells are independent given the rest, so each accepts fresh noise for itself. It need not be often.
        if not self.average and (not latent or random.host.random() < 0.4):
            reach = 2.0 if random.host.random() < 0.3 else 1.0  # the wide draws serve cells with long tails
            fresh = reach * random.normal(*shape)
            proposed = self._excess(chains.extras, fresh, conjugate)
            accepted = random.accepts(
                proposed - excess + (1 - reach**-2) / 2 * _by_cell(noise.square() - fresh.square())
            )
            noise, excess = (
                torch.where(accepted.view(shape[0], 1, *shape[2:]), fresh, noise),
                torch.where(accepted, proposed, excess),
            )

        if conjugate:
            parameters = self.parameters(chains.extras[1], conjugate)
            drawn = self.mixture.items.gibbs_step(
                self.noisy_states(chains.extras[0], chains.extras[1], noise)[0], parameters, random
            )
            conjugate = tuple(values.movedim(0, -1) for values in drawn.values())
            excess = self._excess(chains.extras, noise, conjugate)
        return chains, (noise, excess, *conjugate)


def _by_cell(values: torch.Tensor) -> torch.Tensor:
    return values.sum(1).flatten(0, 1)
