"""From a sampler's draws to the `ODEFit` that the user gets."""

from dataclasses import replace
from typing import Generic, NamedTuple

import torch

from ...core import diagnostics
from ...mcmc.run import Draws
from ..checks.findings import findings_on_priors, findings_on_residuals
from ..checks.tails import judge_tails
from ..model import Model
from ..priors import Prior
from ..result import ODEFit, SamplerReport
from ..result.fit import fields_of
from ..result.paths import Conditions, PathDraws
from ..systems import names_of_states
from .posterior import Posterior, SomeLikelihood

_DRAWS_FOR_WIDTHS = 8192  # enough for a width to about 1%, and quick to sort

_STOPPED = (
    "The fit was stopped before it had converged, so its draws must not be taken for the posterior; "
    "see r_hat in its summary, and give it more time."
)


class PosteriorDraws(NamedTuple, Generic[SomeLikelihood]):
    """What inference gives, by the solver or by gradient matching."""

    posterior: Posterior[SomeLikelihood]
    run: Draws  # whose values begin with θ, in standard coordinates
    initial: torch.Tensor  # [chains, draws, series × states], in the user's units
    sigma: torch.Tensor  # [chains, draws, noises]
    paths: PathDraws
    sampler: SamplerReport
    findings: tuple[str, ...] = ()  # sentences, which become the fit's warnings
    failure: str | None = None  # a sentence that says why the draws must not be taken for the posterior


def values_by_draw(prior: Prior, points: torch.Tensor) -> torch.Tensor:
    """The values in the user's units, [chains, draws, count], of points [size, chains, draws]."""
    return prior.values(points.flatten(1)).T.reshape(*points.shape[1:], prior.count)


def report_sampler(run: Draws, solver_steps: int | None, fell_back: bool) -> SamplerReport:
    return SamplerReport(
        kernel=run.kernel_name,
        acceptance_rate=run.acceptance_rate,
        divergences=run.divergences,
        solver_steps=solver_steps,
        fell_back=fell_back,
        stopped=run.stopped,
    )


def as_fit(
    draws: PosteriorDraws,
    *,
    parameters: tuple[str, ...],
    times: torch.Tensor,
    data: torch.Tensor,
    series_given: bool,
    seed: int,
    model: Model | None = None,
) -> ODEFit:
    """The fit, with what it finds when it checks itself.

    `parameters` are the names of θ, and `data`, [series, times, columns], are what its plot will show. A mixture has no
    `model`.
    """
    posterior = draws.posterior
    if draws.run.converged and draws.failure is None and draws.paths.solver is not None:
        tails = judge_tails(posterior, draws.run.values.flatten(1), parameters)
        draws = draws._replace(findings=(*draws.findings, *tails.findings), failure=tails.failure)
    f = posterior.dynamics.f
    theta = draws.run.values[posterior.layout.theta]
    initial = draws.initial.unflatten(-1, (posterior.series, -1))
    observe = model.observer.observe if model else None
    fit = ODEFit(
        theta=values_by_draw(posterior.theta_prior, theta),
        initial=initial,
        sigma=draws.sigma,
        parameters=parameters,
        states=model.state_names if model else names_of_states(f, initial.shape[-1]),
        width_ratio=_width_ratios(posterior.theta_prior, theta),
        converged=draws.run.converged and not draws.run.stopped and draws.failure is None,
        times=times,
        seed=seed,
        sampler=draws.sampler,
        _failure=draws.failure or _failure_in_tails(draws.run),
        _series_given=series_given,
        _data=data,
        _conditions=Conditions.of(draws.paths.solver or posterior.solver),
        _observations=model.observations if model else None,
        _has_observe=observe is not None,
        _observe=observe,
        _f=f,
        **fields_of(draws.paths),
    )
    return replace(fit, warnings=tuple(_findings(fit, draws, model)))


def _failure_in_tails(run: Draws) -> str | None:
    if run.converged or run.stopped or not run.chains_agree:
        return None
    return (
        f"The chains agree on the means, but an sd is known only to {float(run.sd_error.max()):.1%}, since a far tail "
        "of the posterior is seldom visited. Narrow the priors, above all any with heavy tails, or raise extensions."
    )


def _findings(fit: ODEFit, draws: PosteriorDraws, model: Model | None) -> list[str]:
    """Draws that are not the posterior would only mislead the checks."""
    findings = list(draws.findings)
    if draws.run.stopped:
        findings.insert(0, _STOPPED)
    if fit.converged and model is not None:
        findings += findings_on_residuals(fit, draws.paths, model)
    if fit.converged:
        are_exact = draws.paths.solver is not None
        findings += findings_on_priors(fit, draws.posterior, draws.run.values if are_exact else None)
    return findings


def _width_ratios(prior: Prior, points: torch.Tensor) -> torch.Tensor:
    """[count]: the posterior's width in standard coordinates, in which the prior's is one."""
    pooled = points.flatten(1)
    some = pooled[:, :: max(pooled.shape[1] // _DRAWS_FOR_WIDTHS, 1)]
    ratios = []
    for part, widths in zip(prior.parts, diagnostics.robust_sd(some).split(prior.sizes), strict=True):
        value_count = part.shape.numel()
        if part.size == value_count:
            ratios.append(widths)
        else:  # the values are known, or share their coordinates, as on a simplex
            mean_width = widths.sum() / max(part.size, 1)
            ratios.append(mean_width.expand(value_count))
    return torch.cat(ratios)
