"""Draw from the true posterior, given its modes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ...core.checks import whole_number
from ...core.devices import like
from ...core.progress import progress
from ...core.random import Random
from ...mcmc.automatic import quick_runs, sturdy_runs
from ...mcmc.base import Chains, Target
from ...mcmc.independence import Pilot, learn_proposal
from ...mcmc.run import SUPERCHAINS, Draws
from ...mcmc.student_mixture import Students
from ..dynamics import MOST_STEPS
from .multistart import Modes
from .posterior import Posterior
from .reparameterise import Straightening, best_straightening, for_ridges

_SOLVER_BIAS = 0.05  # posterior sds: a bound, reached only if the whole error mimicked one parameter


@dataclass(frozen=True)
class Effort:
    chains: int | None
    extensions: int

    @staticmethod
    def of(chains: int | None, extensions: int) -> "Effort":
        if chains is not None and (chains := whole_number("chains", chains, SUPERCHAINS, 2**16)) % SUPERCHAINS:
            raise ValueError(f"chains is {chains}; pass a multiple of {SUPERCHAINS}.")
        return Effort(chains, whole_number("extensions", extensions, 0, 30))


def until_converged(runs: Iterator[Draws], extensions: int) -> Draws:
    with progress("sampling, runs") as bar:
        for draws in itertools.islice(runs, extensions + 1):
            bar.set_postfix_str(f"R-hat {draws.r_hat.max():.3f}", refresh=False)
            bar.update()
            if draws.converged:
                break
    return draws


class StraightPosterior(Target):
    def __init__(self, posterior: Posterior, straighten: Straightening) -> None:
        self.posterior, self.straighten, self.thin = posterior, straighten, posterior.observations.thin
        self.correct = posterior.observations.correct  # type: ignore[method-assign]

    def evaluate(self, points: torch.Tensor) -> Chains:
        standard, volume = self.straighten(points)
        chains = self.posterior.evaluate(standard)
        return Chains(points, (chains.energy + volume).nan_to_num(torch.inf, torch.inf, torch.inf), chains.extras)

    def record(self, points: torch.Tensor) -> torch.Tensor:
        return self.straighten(points)[0]

    def retune(self, points: torch.Tensor) -> bool:
        posterior, steps, some = self.posterior, self.posterior.steps, self.record(points[:, :256])
        if not posterior.observations.exact:
            posterior.observations.recentre(posterior.misfit(some), some[posterior.solved :])
        _require_accuracy(posterior, some, _SOLVER_BIAS)
        return posterior.steps != steps or not posterior.observations.exact


def sample(posterior: Posterior, modes: Modes, effort: Effort, random: Random) -> Draws:
    """By the quick sampler if it passes its diagnostics, and otherwise by the sturdy one."""
    if not modes.energies[0].isfinite():
        raise ValueError(
            "Every path that was tried blew up, or left the range that the data allow; check f, and move prior and "
            "initial_prior to values for which the ODE can be solved."
        )
    on_gpu = random.device.type == "cuda"
    batch = 2**17 if on_gpu else 2**13
    laplace, mode = modes.laplace(), modes.points[0]
    _require_accuracy(posterior, mode[:, None], _SOLVER_BIAS)
    # Only one mode's coordinates can be kept, and the observations' own unknowns lie on no ridge.
    log_scale = posterior.prior.log_scale * (len(modes.points) == 1)
    log_scale[posterior.solved :] = 0
    sd, normal = laplace.roots[0].norm(dim=1), mode[:, None] + laplace.roots[0] @ random.normal(len(mode), 256)

    straighten = best_straightening(
        mode, sd, log_scale, lambda option: StraightPosterior(posterior, option).evaluate(normal).energy
    )
    target = StraightPosterior(posterior, straighten)
    pilot = _pilot(target, laplace, batch, random)
    if pilot.trusted:
        chains, count = effort.chains or (1024 if on_gpu else 256), max(8 * batch // target.thin, 4096)
        draws = until_converged(quick_runs(target, pilot, chains, count, batch, random), min(effort.extensions, 4))
        if draws.converged and _still_accurate(target, draws):
            return draws

    if log_scale.any():
        target = StraightPosterior(posterior, for_ridges(mode, sd, log_scale))
        pilot = _pilot(target, laplace, batch, random)
    while True:
        draws = until_converged(
            sturdy_runs(target, pilot, effort.chains or (4096 if on_gpu else 512), random), effort.extensions
        )
        if not draws.converged or _still_accurate(target, draws):
            return draws
        pilot = pilot._replace(points=draws.snapshots.points)


def _pilot(target: StraightPosterior, laplace: Students, batch: int, random: Random) -> Pilot:
    origin = laplace.means[:1] * 0
    prior = Students(origin.new_ones(1), origin, torch.eye(origin.shape[1], **like(origin))[None])
    pilot = learn_proposal(target, laplace, prior, batch, random)
    target.retune(pilot.points)
    return pilot


def _still_accurate(target: StraightPosterior, draws: Draws) -> bool:
    """Whether the solver's steps, chosen in warm-up, also serve where the chains went. They do afterwards."""
    steps = target.posterior.steps
    _require_accuracy(target.posterior, target.record(draws.snapshots.points[:, -256:]), 1.5 * _SOLVER_BIAS)
    return target.posterior.steps == steps


def _require_accuracy(posterior: Posterior, points: torch.Tensor, tolerance: float) -> None:
    if not posterior.refine_steps(points, tolerance, share=0.9):
        raise ValueError(
            f"{MOST_STEPS:,} steps do not solve the ODE to within the noise. If the data have almost no noise, pass a "
            "small sigma. If the ODE is stiff or chaotic, fit a shorter time, or pass solver=False."
        )
