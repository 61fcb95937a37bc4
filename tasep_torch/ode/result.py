"""What a fit of an ODE returns, or raises."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch

from ..core import diagnostics
from ..core.checks import Data, as_tensor
from ..core.devices import like
from ..core.results import Result
from ..core.tables import format_table
from ..mcmc.run import HIGHEST_R_HAT, SUPERCHAINS
from .dynamics import Dynamics
from .grids import Interpolation
from .solving.solver import Solver
from .systems import RightHandSide

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_BARELY_NARROWED = 0.8  # of the prior's width
_FORECAST_TOLERANCE = 1e-5  # of each state's peak, which is far inside any band
_PLOTTED_TIMES = 300
_MOST_NAMED = 12  # unknowns in the message of a ConvergenceError


class ConvergenceError(RuntimeError):
    """The chains of a fit did not agree.

    Attributes:
        fit: The `ODEFit` with their draws, which must not be taken for the posterior.
    """

    def __init__(self, message: str, fit: "ODEFit | None" = None) -> None:
        super().__init__(message)
        self.fit = fit


class Band(NamedTuple):
    """A posterior mean, and the ends of a central interval."""

    mean: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor

    @staticmethod
    def of(draws: torch.Tensor, level: float) -> "Band":
        """Of draws [draws, ...], with an interval that holds `level` of them."""
        ends = diagnostics.interval(draws.flatten(1)[None], level).view(*draws.shape[1:], 2)
        return Band(mean=draws.nanmean(0), lower=ends[..., 0], upper=ends[..., 1])


@dataclass(frozen=True)
class SamplerReport:
    """How the draws of an ODE fit were made. The figures are for the run that was kept, after its burn-in.

    Attributes:
        kernel: "independence Metropolis", "t-preconditioned Crank-Nicolson" or "Hamiltonian Monte Carlo". For a
            mixture, " with delayed acceptance" follows.
        acceptance_rate: The share of the proposals that were accepted. Under delayed acceptance, at both stages.
        divergences: The number of proposals that were rejected because their energy was NaN or infinite, as when a
            path blows up, or because the integrator of Hamiltonian Monte Carlo went unstable. Many of the last kind
            warn that the chains may have missed a part of the posterior.
        solver_steps: The number of Runge-Kutta steps in each path. None for gradient matching, which solves nothing.
        fell_back: Whether independence Metropolis failed its checks, so that Crank-Nicolson steps took over.

    Example:
        >>> print(tt.SamplerReport("independence Metropolis", 0.79, divergences=0, solver_steps=8, fell_back=False))
        independence Metropolis, 79% accepted, 0 divergent, 8 solver steps
    """

    kernel: str
    acceptance_rate: float
    divergences: int
    solver_steps: int | None
    fell_back: bool

    def __str__(self) -> str:
        kernel = f"{self.kernel} (the fallback)" if self.fell_back else self.kernel
        facts = [kernel, f"{self.acceptance_rate:.0%} accepted", f"{self.divergences:,} divergent"]
        if self.solver_steps is not None:
            facts.append(f"{self.solver_steps:,} solver steps")
        return ", ".join(facts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ODEFit(Result):
    """Draws from the posterior of an ODE's parameters, as `fit_ode` returns them.

    Attributes:
        theta: [chains, draws, parameters]
        initial: [chains, draws, series, states], the states at the first time.
        sigma: [chains, draws, noises], the noise's sds.
        parameters: The names of θ.
        states: The names of the states.
        width_ratio: [parameters], the posterior's width over the prior's, on the unconstrained scale.
        converged: False only for the draws of a `ConvergenceError`.
        times: [times], the data's.
        seed: The seed that repeats this fit.
        sampler: The `SamplerReport`: which kernel ran, and how it fared. None if a saved file has none.
        warnings: What the fit's checks of itself found, as sentences.

    Example:
        >>> from torch.distributions import LogNormal
        >>> data = [2.0, 1.2, 0.7, 0.5]
        >>> fit = tt.fit_ode(lambda t, x, theta: -theta * x, range(4), data, prior=LogNormal(0, 1), sigma=0.05, seed=0)
        >>> fit.paths([1.5, 6.0]).mean.shape  # the second is a forecast
        torch.Size([2, 1])
    """

    theta: torch.Tensor
    initial: torch.Tensor
    sigma: torch.Tensor
    parameters: tuple[str, ...]
    states: tuple[str, ...]
    width_ratio: torch.Tensor
    converged: bool
    times: torch.Tensor
    seed: int
    sampler: SamplerReport | None = None
    warnings: tuple[str, ...] = ()
    _failure: str | None = None  # why it has not converged, if that is not the chains' disagreement
    _series_given: bool  # whether paths have a dimension for the series
    _data: torch.Tensor  # [series, times, states], to plot
    _nodes: torch.Tensor  # [nodes], counted from the first time
    _paths: torch.Tensor  # [nodes, states, series, some draws]
    _paths_theta: torch.Tensor  # [parameters, some draws]
    _paths_sigma: torch.Tensor  # [noises, some draws]
    _f: RightHandSide | None = field(metadata={"saved": False}, default=None)

    @property
    def uninformed(self) -> list[str]:
        """The names of the parameters whose posterior is over 0.8 times as wide as their prior."""
        return [name for name, ratio in zip(self.parameters, self.width_ratio, strict=True) if ratio > _BARELY_NARROWED]

    @property
    def r_hat(self) -> torch.Tensor:
        """[parameters], nested R-hat, which suits many short chains."""
        return diagnostics.nested_r_hat(self.theta, SUPERCHAINS)

    @cached_property
    def ess(self) -> torch.Tensor:
        """[parameters], the bulk effective sample size."""
        return diagnostics.ess(self.theta)

    def path_draws(self, times: Data | None = None, f: RightHandSide | None = None) -> torch.Tensor:
        """The paths of about a thousand of the draws.

        Args:
            times: [times]. The data's if left out. Those after the data are forecast, by solving the ODE onward.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            [draws, times, states], or [draws, series, times, states] if the data had series.

        Raises:
            ValueError: If a time is before the data, or if a forecast has no `f` or blows up.
        """
        origin = float(self.times.min())
        wanted = self.times if times is None else as_tensor("times", times).to(self.times)
        elapsed = wanted.reshape(-1) - origin
        if not (elapsed.isfinite() & (elapsed >= 0)).all():
            raise ValueError(f"times holds NaN or a time before the data; pass times from {origin} on.")
        end = self._nodes[-1:]
        paths = Interpolation(self._nodes, elapsed.clamp(max=end))(self._paths)
        is_later = elapsed > end
        if is_later.any():
            paths[is_later] = self._forecast(elapsed[is_later], f or self._f)
        by_draw = paths.permute(3, 2, 0, 1)
        return by_draw if self._series_given else by_draw[:, 0]

    def paths(self, times: Data | None = None, level: float = 0.9, f: RightHandSide | None = None) -> Band:
        """The states in time: their posterior mean and a central band.

        Args:
            times: [times]. The data's if left out. Those after the data are forecast.
            level: The share of the posterior that the band holds.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            A named tuple of `mean`, `lower` and `upper`, each [times, states] or [series, times, states].
        """
        return Band.of(self.path_draws(times, f), level)

    def summary(self, level: float = 0.9) -> "pd.DataFrame":
        """A table with a row for each unknown: its mean, sd, central interval, nested R-hat and bulk ESS.

        Args:
            level: The share of the posterior between the columns `lower` and `upper`.
        """
        import pandas as pd

        names, draws = self._unknowns()
        lower, upper = diagnostics.interval(draws, level).unbind(-1)
        columns = {
            "mean": draws.mean((0, 1)),
            "sd": draws.std((0, 1)),
            "lower": lower,
            "upper": upper,
            "r_hat": diagnostics.nested_r_hat(draws, SUPERCHAINS),
            "ess": diagnostics.ess(draws).long(),
        }
        return pd.DataFrame({name: column.cpu().numpy() for name, column in columns.items()}, names)

    def to_frame(self) -> "pd.DataFrame":
        """A table with a row for each chain and draw, and a column for each unknown."""
        import pandas as pd

        names, draws = self._unknowns()
        chain_count, draw_count, _ = draws.shape
        index = pd.MultiIndex.from_product([range(chain_count), range(draw_count)], names=["chain", "draw"])
        return pd.DataFrame(draws.flatten(0, 1).cpu().numpy(), index, names)

    def to_arviz(self) -> Any:
        """The draws as an `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x. ArviZ must be installed."""
        import arviz

        posterior = {name: draws.cpu().numpy() for name, draws in self._variables().items()}
        # Each release misreads the other's form without complaint.
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def plot(self, until: float | None = None, level: float = 0.9) -> "Figure":
        """A Matplotlib figure of each series' data, with the posterior's mean and band.

        Args:
            until: The last time to show. One after the data adds a forecast.
            level: The share of the posterior that the band holds.
        """
        from .. import plots

        first = self.times.min()
        last = self.times.max() if until is None else until
        times = first + torch.linspace(0, 1, _PLOTTED_TIMES, **like(self.times)) * (last - first)
        by_series = [curve.reshape(-1, *curve.shape[-2:]).cpu().numpy() for curve in self._curves(times, level)]
        data = self._data.cpu().numpy()
        return plots.bands(times.cpu().numpy(), by_series, self.times.cpu().numpy(), data, self.states)

    def checked(self) -> Self:
        """This fit, if it converged.

        Raises:
            ConvergenceError: If it did not. The message names the unknowns on which the chains disagree.
        """
        if self.converged:
            return self
        if self._failure is not None:
            raise ConvergenceError(f"{self._failure} The draws are in this error's fit.", self)
        names, draws = self._unknowns()
        r_hats = diagnostics.nested_r_hat(draws, SUPERCHAINS).tolist()
        worst_first = sorted(zip(r_hats, names, strict=True), reverse=True)
        too_high = sum(r_hat >= HIGHEST_R_HAT for r_hat in r_hats)
        shown = min(max(too_high, 1), _MOST_NAMED)
        culprits = ", ".join(f"{name} (R-hat {r_hat:.3f})" for r_hat, name in worst_first[:shown])
        raise ConvergenceError(
            f"The chains disagree on {culprits}. "
            "Narrow the priors, fix what the data cannot tell, or raise extensions. The draws are in this error's fit.",
            self,
        )

    def __repr__(self) -> str:
        chains, draws, _ = self.theta.shape
        lines = [f"{type(self).__name__}: {chains} chains of {draws} draws, with 90% intervals"]
        if not self.converged:
            lines.append("NOT CONVERGED")
        table = self.summary()
        columns = {name: column.tolist() for name, column in table.items()}
        lines.append(format_table({"": list(table.index), **columns}))
        if self.uninformed:
            lines.append(f"Barely narrowed from the prior: {', '.join(self.uninformed)}")
        lines += [f"Warning: {warning}" for warning in self.warnings]
        if self.sampler is not None:
            lines.append(f"Sampler: {self.sampler}")
        return "\n".join(lines)

    def _forecast(self, elapsed: torch.Tensor, f: RightHandSide | None) -> torch.Tensor:
        """[times, states, series, draws], at times after the last node."""
        if f is None:
            raise ValueError("A saved fit holds no code; to forecast, pass the ODE as f.")
        end = self._nodes[-1]
        dynamics = Dynamics(f, origin=float(self.times.min() + end))
        last_states = self._paths[-1]
        solver = Solver.of(dynamics, elapsed - end, last_states[:, 0, 0], self._paths_theta[:, 0], _FORECAST_TOLERANCE)
        return solver.solve(last_states, self._paths_theta).states

    def _curves(self, times: torch.Tensor, level: float) -> Band:
        """What `plot` shows."""
        return self.paths(times, level)

    def _variables(self) -> dict[str, torch.Tensor]:
        """Every quantity's draws, [chains, draws, ...]."""
        theta = dict(zip(self.parameters, self.theta.unbind(-1), strict=True))
        return theta | {"initial": self.initial, "sigma": self.sigma}

    def _unknowns(self) -> tuple[list[str], torch.Tensor]:
        """The names and draws, [chains, draws, names], of the single numbers that were sampled."""
        names = []
        columns = []
        for name, draws in self._variables().items():
            may_be_stuck = not self.converged and name in self.parameters
            for index in np.ndindex(draws.shape[2:]):
                column = draws[(..., *index)]
                varies = (column != column[0, 0]).any()
                if varies or may_be_stuck:
                    names.append(f"{name}[{','.join(map(str, index))}]" if index else name)
                    columns.append(column)
        return names, torch.stack(columns, -1)
