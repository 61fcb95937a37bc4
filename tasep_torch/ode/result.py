"""What a fit of an ODE returns."""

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
from ..mcmc.run import HIGHEST_R_HAT, nested_r_hat
from .dynamics import Dynamics
from .grids import Interpolation
from .systems import RightHandSide

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_BARELY_MOVED = 0.8  # of the prior's width


class ConvergenceError(RuntimeError):
    """The chains did not agree. `fit` holds their draws, which must not be taken for the posterior."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class Band(NamedTuple):
    """A posterior mean, and the ends of a central interval."""

    mean: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor

    @staticmethod
    def of(draws: torch.Tensor, level: float) -> "Band":
        """Over the first dimension."""
        ends = diagnostics.interval(draws.flatten(1)[None], level).view(*draws.shape[1:], 2)
        return Band(draws.nanmean(0), *ends.unbind(-1))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ODEFit(Result):
    """Draws from the posterior of an ODE's parameters.

    Attributes:
        theta: [chains, draws, parameters]
        initial: [chains, draws, series, states], the states at the first time.
        sigma: [chains, draws, noises], the noise's sds.
        parameters: The names of θ.
        states: The names of the states.
        width_ratio: [parameters], the posterior's width over the prior's, on the unconstrained scale.
        converged: False only for the draws of a `ConvergenceError`.
        times: The data's.
        seed: The seed that repeats this fit.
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
    _series_given: bool
    _data: torch.Tensor  # [series, times, states], to plot
    _nodes: torch.Tensor  # counted from the first time
    _paths: torch.Tensor  # [nodes, states, series, some draws]
    _paths_theta: torch.Tensor
    _paths_sigma: torch.Tensor
    _f: RightHandSide | None = field(metadata={"saved": False}, default=None)

    @property
    def uninformed(self) -> list[str]:
        """The parameters that the data barely narrowed from their prior."""
        return [name for name, ratio in zip(self.parameters, self.width_ratio, strict=True) if ratio > _BARELY_MOVED]

    @property
    def r_hat(self) -> torch.Tensor:
        """[parameters], nested R-hat, which suits many short chains."""
        return nested_r_hat(self.theta.movedim(-1, 0))

    @cached_property
    def ess(self) -> torch.Tensor:
        """[parameters], the bulk effective sample size."""
        return diagnostics.ess(self.theta)

    def path_draws(self, times: Data = None, f: RightHandSide | None = None) -> torch.Tensor:
        """About a thousand paths, [draws, times, states] or [draws, series, times, states].

        Args:
            times: The data's if left out. Those after the data are forecast, by solving the ODE onward.
            f: The ODE, which a fit loaded from a file needs for a forecast.
        """
        origin = float(self.times.min())
        wanted = (self.times if times is None else as_tensor("times", times).to(self.times)).reshape(-1) - origin
        if not (wanted.isfinite() & (wanted >= 0)).all():
            raise ValueError(f"times holds NaN or a time before the data; pass times from {origin} on.")
        end = self._nodes[-1:]
        paths = Interpolation(self._nodes, wanted.clamp(max=end))(self._paths)
        if (later := wanted > end).any():
            if (f := f or self._f) is None:
                raise ValueError("A saved fit holds no code; to forecast, pass the ODE as f.")
            ahead, order = wanted[later].unique(return_inverse=True)
            solved = Dynamics(f, origin).solve_closely(
                torch.cat([end, ahead]), self._paths[-1], self._paths_theta, 1e-5
            )
            paths[later] = solved[1:][order]
        return paths.permute(3, 2, 0, 1) if self._series_given else paths[:, :, 0].permute(2, 0, 1)

    def paths(self, times: Data = None, level: float = 0.9, f: RightHandSide | None = None) -> Band:
        """The states' mean and band, each [times, states] or [series, times, states]. See `path_draws`."""
        return Band.of(self.path_draws(times, f), level)

    def _variables(self) -> dict[str, torch.Tensor]:
        """Every quantity's draws, [chains, draws, ...]."""
        return {
            **dict(zip(self.parameters, self.theta.unbind(-1), strict=True)),
            "initial": self.initial,
            "sigma": self.sigma,
        }

    def _sampled(self) -> tuple[list[str], torch.Tensor]:
        """The names and draws, [chains, draws, names], of the single numbers that are not known."""
        names, columns = [], []
        for name, draws in self._variables().items():
            for index in np.ndindex(draws.shape[2:]):
                column = draws[(..., *index)]
                if (column != column[0, 0]).any() or (not self.converged and name in self.parameters):
                    names.append(name + (str(list(index)).replace(" ", "") if index else ""))
                    columns.append(column)
        return names, torch.stack(columns, -1)

    def summary(self, level: float = 0.9) -> "pd.DataFrame":
        """A row for each unknown: mean, sd, central interval, nested R-hat and bulk ESS."""
        import pandas as pd

        names, draws = self._sampled()
        lower, upper = diagnostics.interval(draws, level).unbind(-1)
        columns = {"mean": draws.mean((0, 1)), "sd": draws.std((0, 1)), "lower": lower, "upper": upper}
        columns |= {"r_hat": nested_r_hat(draws.movedim(-1, 0)), "ess": diagnostics.ess(draws).long()}
        return pd.DataFrame({name: column.cpu().numpy() for name, column in columns.items()}, names)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each draw, and a column for each unknown."""
        import pandas as pd

        names, draws = self._sampled()
        index = pd.MultiIndex.from_product(map(range, draws.shape[:2]), names=["chain", "draw"])
        return pd.DataFrame(draws.flatten(0, 1).cpu().numpy(), index, names)

    def to_arviz(self) -> Any:
        """An `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x. ArviZ must be installed."""
        import arviz

        posterior = {name: draws.cpu().numpy() for name, draws in self._variables().items()}
        # Each release misreads the other's form without complaint.
        return (
            arviz.from_dict(posterior=posterior)
            if arviz.__version__.startswith("0.")
            else arviz.from_dict({"posterior": posterior})
        )

    def _curves(self, times: torch.Tensor, level: float) -> Band:
        return self.paths(times, level)

    def plot(self, until: float | None = None, level: float = 0.9) -> "Figure":
        """Each series' data, with the posterior's mean and band, forecast to `until` if that is later."""
        from .. import plots

        times = torch.linspace(0, 1, 300, **like(self.times))
        times = self.times.min() + times * ((self.times.max() if until is None else until) - self.times.min())
        band = [curve.reshape(-1, *curve.shape[-2:]).cpu().numpy() for curve in self._curves(times, level)]
        return plots.bands(times.cpu().numpy(), band, self.times.cpu().numpy(), self._data.cpu().numpy(), self.states)

    def checked(self) -> Self:
        if self.converged:
            return self
        names, draws = self._sampled()
        worst = sorted(zip(nested_r_hat(draws.movedim(-1, 0)).tolist(), names, strict=True), reverse=True)
        worst = [(r_hat, name) for r_hat, name in worst if r_hat >= HIGHEST_R_HAT] or worst[:1]
        raise ConvergenceError(
            f"The chains disagree on {', '.join(f'{name} (R-hat {r_hat:.3f})' for r_hat, name in worst[:12])}. "
            "Narrow the priors, fix what the data cannot tell, or raise extensions. The draws are in this error's fit.",
            self,
        )

    def __repr__(self) -> str:
        chains, draws, _ = self.theta.shape
        table = self.summary()
        lines = [f"{type(self).__name__}: {chains} chains of {draws} draws, with 90% intervals"]
        lines += [] if self.converged else ["NOT CONVERGED"]
        lines.append(format_table({"": list(table.index), **{name: column.tolist() for name, column in table.items()}}))
        if self.uninformed:
            lines.append(f"Barely narrowed from the prior: {', '.join(self.uninformed)}")
        return "\n".join(lines)
