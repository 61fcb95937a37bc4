"""What a fit of an ODE returns: its draws, with the paths and predictions that follow from them."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any, Self

import torch

from ...core.checks import Data, as_tensor
from ...core.files import PathLike
from ...core.random import Random
from ...core.results import Result
from ..observation import Observations, Observe, Observer
from ..observation.record import NOISES
from ..solving.solver import Solver
from ..systems import RightHandSide
from .band import Band
from .inference_data import Groups, Predictor, as_inference_data, data_groups, thinned
from .named_draws import NamedDraws
from .paths import Conditions, PathDraws
from .timeline import Curves, Timeline
from .warning import warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# A file cannot hold `observe`, so it holds that function's curves, unless there are too many to plot.
_MOST_SAVED_CURVES = 32


class ConvergenceError(RuntimeError):
    """The chains of a fit did not agree, or may have missed a part of the posterior.

    Attributes:
        fit: The `ODEFit` with their draws, which must not be taken for the posterior.
    """

    def __init__(self, message: str, fit: "ODEFit | None" = None) -> None:
        super().__init__(message)
        self.fit = fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ODEFit(NamedDraws):
    """Draws from the posterior of an ODE's parameters, as `fit_ode` returns them.

    Attributes:
        theta: [chains, draws, parameters]
        initial: [chains, draws, series, states], the states at the start.
        sigma: [chains, draws, columns], each column's sd, or the parameter of its noise. 0 if that has none, and 1 if
            each point has its own.
        parameters: The names of θ.
        states: The names of the states.
        width_ratio: [parameters], the posterior's width over the prior's, on the unconstrained scale.
        converged: False only for the draws of a `ConvergenceError`, and of a fit that was stopped.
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

    states: tuple[str, ...]
    times: torch.Tensor
    seed: int
    _series_given: bool  # whether paths have a dimension for the series
    _data: torch.Tensor  # [series, times, columns], to plot
    _conditions: Conditions | None = None  # None in a file of the first release
    _observations: Observations | None = None  # None there too, and for a mixture
    _has_observe: bool = False
    _saved_curves: Curves | None = None
    _observe: Observe | None = field(metadata={"saved": False}, default=None)
    _f: RightHandSide | None = field(metadata={"saved": False}, default=None)

    # The fields of `PathDraws`.
    _nodes: torch.Tensor
    _paths: torch.Tensor
    _paths_theta: torch.Tensor
    _paths_sigma: torch.Tensor
    _is_rough: torch.Tensor | None = None
    _solver: Solver | None = field(metadata={"saved": False}, default=None)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the data's columns, which are those of the states unless the fit had `observe`."""
        return tuple(f"column {index}" for index in range(self._data.shape[2])) if self._has_observe else self.states

    def path_draws(self, times: Data | None = None, f: RightHandSide | None = None) -> torch.Tensor:
        """The paths of about a thousand of the draws, with the fit's doses and switches.

        They are solved at these times. A loaded fit that is not given `f` interpolates the paths that were saved.

        Args:
            times: [times]. The data's if left out. Those after the data are forecast.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            [draws, times, states], or [draws, series, times, states] if the data had series. A path that blows up is
            NaN from then on, and a `FitWarning` counts such paths.

        Raises:
            ValueError: If a time is before the start, or if a forecast has no `f`.
        """
        by_draw = self._timeline(f).states_at(self._read_times("times", times)).permute(3, 2, 0, 1)
        return by_draw if self._series_given else by_draw[:, 0]

    def paths(self, times: Data | None = None, level: float = 0.9, f: RightHandSide | None = None) -> Band:
        """The states in time: their posterior mean and a central band.

        Args:
            times: [times]. The data's if left out. Those after the data are forecast.
            level: The share of the posterior that the band holds.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            A named tuple of `mean`, `lower` and `upper`, each [times, states] or [series, times, states].
            They leave out the paths that have blown up, which a `FitWarning` counts.
        """
        return self._as_given(self._timeline(f).band_at(self._read_times("times", times), level))

    def to_arviz(self, f: RightHandSide | None = None, observe: Observe | None = None) -> Any:
        """The draws as an `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x. ArviZ must be installed.

        Beside `posterior`, it has `observed_data`, `log_likelihood` and `posterior_predictive`, whose variable
        `observations` runs over the points that have data. `constant_data` gives their series, times and columns.
        With many points, the draws of every group are thinned alike. A mixture has `posterior` alone.

        Args:
            f: The ODE. Without it, a fit loaded from a file has no `log_likelihood` or `posterior_predictive`.
            observe: The fit's own, which a loaded fit needs beside `f`.
        """
        groups: Groups = {"posterior": self._variables()}
        if self._observations is not None:
            groups |= data_groups(self._data, self.times)
        predictor = self._predictor(f, observe)
        if predictor is not None:
            points = len(groups["observed_data"]["observations"])
            groups["posterior"] = {name: thinned(draws, points) for name, draws in groups["posterior"].items()}
            theta, initial, sigma = (thinned(draws, points) for draws in (self.theta, self.initial, self.sigma))
            groups |= predictor.groups(theta, initial, sigma, Random(self.seed, theta.device))
        return as_inference_data(groups, self._axes())

    def plot(
        self,
        until: float | date | str | None = None,
        level: float = 0.9,
        f: RightHandSide | None = None,
        observe: Observe | None = None,
    ) -> "Figure":
        """A Matplotlib figure of each series' data, with the posterior's mean and band for each column.

        Args:
            until: The last time to show. One after the data adds a forecast. A fit to dates takes a date.
            level: The share of the posterior that the band holds.
            f: The ODE, which a fit loaded from a file needs for a forecast.
            observe: The fit's own, which a loaded fit then needs too.
        """
        return self._figure(self._timeline(f), float(self._read_times("until", until).max()), level, observe)

    def save(self, path: PathLike) -> None:
        """Write the fit to a new file, which `tasep_torch.load` reads. It holds the paths, but no code.

        Args:
            path: A name that is not in use, in a folder that exists.

        Raises:
            FileExistsError: If the name is taken.
        """
        curves = self._saved_curves
        if self._observe is not None and self._data[:, 0].numel() <= _MOST_SAVED_CURVES:
            curves = self._timeline().curves_to_save(self._observe)
        Result.save(replace(self._without_solver(), _saved_curves=curves), path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._without_solver())

    def checked(self) -> Self:
        """This fit, once its warnings have been issued.

        Raises:
            ConvergenceError: If it did not converge, and was not stopped. The message names the cause.
        """
        was_stopped = self.sampler is not None and self.sampler.stopped
        if not self.converged and not was_stopped:
            raise ConvergenceError(f"{self._failure or self._disagreement()} The draws are in this error's fit.", self)
        for sentence in self.warnings:
            warn(sentence)
        return self

    @property
    def _some_paths(self) -> PathDraws:
        return PathDraws(self._nodes, self._paths, self._paths_theta, self._paths_sigma, self._is_rough, self._solver)

    def _read_times(self, name: str, times: Any) -> torch.Tensor:
        """[times], on the fit's clock. The data's for None."""
        return self.times if times is None else as_tensor(name, times).to(self.times).reshape(-1)

    def _as_given(self, band: Band) -> Band:
        """Without the dimension for the series, unless the data had one."""
        return band if self._series_given else Band(*(curves[0] for curves in band))

    def _without_solver(self) -> Self:
        return replace(self, **fields_of(self._some_paths.tabulated()))

    def _timeline(self, f: RightHandSide | None = None) -> Timeline:
        conditions = self._conditions or Conditions(origin=float(self.times.min()))
        solver = self._solver
        f_to_trace = f or (self._f if solver is None else None)
        if f_to_trace is not None:
            solver = conditions.solver_of(f_to_trace, self._some_paths)
        return Timeline(self._some_paths, conditions, self.times, solver)

    def _figure(self, timeline: Timeline, last: float, level: float, observe: Observe | None) -> "Figure":
        from ... import plots

        curves = self._curves(timeline, last, observe)
        band = [curve.cpu().numpy() for curve in Band.of(curves.draws.double(), level)]
        data = self._data.cpu().numpy()
        return plots.bands(curves.times.cpu().numpy(), band, self.times.cpu().numpy(), data, self.columns)

    def _curves(self, timeline: Timeline, last: float, observe: Observe | None) -> Curves:
        if not self._has_observe:
            times = timeline.plotted_times(last)
            return Curves(times, timeline.states_at(times).permute(3, 2, 0, 1))
        if self._saved_curves is not None and observe is None and last <= timeline.end:
            return self._saved_curves.until(last)
        return timeline.observed(self._observe_or(observe), last)

    def _observe_or(self, observe: Observe | None) -> Observe:
        observe = observe or self._observe
        if observe is None:
            raise ValueError("A saved fit holds no code; pass its observe too.")
        return observe

    def _predictor(self, f: RightHandSide | None, observe: Observe | None) -> Predictor | None:
        """None if the fit cannot say how likely each datum is."""
        if self._observations is None or (f or self._f) is None:
            return None
        if self._observations.own_noises is None and not NOISES.keys() >= set(self._observations.noise_names):
            raise ValueError("A saved fit holds no code, and this one has your own noise; call to_arviz before saving.")
        timeline = self._timeline(f)
        assert timeline.solver is not None
        if self._is_rough is not None and not timeline.paths.are_given_by(timeline.solver):
            warn("f does not give the paths that were fitted, so ArviZ gets no log-likelihood; pass the fit's own f.")
            return None
        observe = self._observe_or(observe) if self._has_observe else None
        return Predictor(timeline.solver, Observer(observe, self.times, timeline.conditions.origin), self._observations)


def fields_of(paths: PathDraws) -> dict[str, Any]:
    """Under the names that they have in an `ODEFit`, and in its files."""
    names = ["_nodes", "_paths", "_paths_theta", "_paths_sigma", "_is_rough", "_solver"]
    return dict(zip(names, paths, strict=True))
