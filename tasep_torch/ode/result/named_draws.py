"""The part of a fit that needs no ODE: its draws, by name, and their summaries."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ...core import diagnostics
from ...core.results import Result
from ...core.tables import format_table
from ...mcmc.run import HIGHEST_R_HAT, SUPERCHAINS
from .sampler_report import SamplerReport

if TYPE_CHECKING:
    import pandas as pd

_BARELY_NARROWED = 0.8  # of the prior's width
_MOST_NAMED = 12  # unknowns in the message of a ConvergenceError


class Axis(NamedTuple):
    """A dimension of a quantity, whose entries have names."""

    name: str
    entries: tuple[str, ...]


Axes = dict[str, dict[int, Axis]]
"""By quantity, and then by dimension, counted after the chains and the draws."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NamedDraws(Result):
    """The base of `ODEFit`, which describes these fields."""

    theta: torch.Tensor
    initial: torch.Tensor
    sigma: torch.Tensor
    parameters: tuple[str, ...]
    width_ratio: torch.Tensor
    converged: bool
    sampler: SamplerReport | None = None
    warnings: tuple[str, ...] = ()
    _failure: str | None = None  # why it has not converged, if that is not the chains' disagreement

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
            "ess": diagnostics.ess(draws).nan_to_num(0).long(),  # it takes four draws to estimate
        }
        return pd.DataFrame({name: column.cpu().numpy() for name, column in columns.items()}, names)

    def to_frame(self) -> "pd.DataFrame":
        """A table with a row for each chain and draw, and a column for each unknown."""
        import pandas as pd

        names, draws = self._unknowns()
        chain_count, draw_count, _ = draws.shape
        index = pd.MultiIndex.from_product([range(chain_count), range(draw_count)], names=["chain", "draw"])
        return pd.DataFrame(draws.flatten(0, 1).cpu().numpy(), index, names)

    def _disagreement(self) -> str:
        names, draws = self._unknowns()
        r_hats = diagnostics.nested_r_hat(draws, SUPERCHAINS).tolist()
        worst_first = sorted(zip(r_hats, names, strict=True), reverse=True)
        too_high = sum(r_hat >= HIGHEST_R_HAT for r_hat in r_hats)
        shown = min(max(too_high, 1), _MOST_NAMED)
        culprits = ", ".join(f"{name} (R-hat {r_hat:.3f})" for r_hat, name in worst_first[:shown])
        return (
            f"The chains disagree on {culprits}. Narrow the priors, fix what the data cannot tell, or raise extensions."
        )

    def __repr__(self) -> str:
        chains, draws, _ = self.theta.shape
        lines = [f"{type(self).__name__}: {chains} chains of {draws} draws, with 90% intervals", *self._description()]
        if not self.converged:
            lines.append(f"NOT CONVERGED. {self._failure}" if self._failure else "NOT CONVERGED")
        table = self.summary()
        columns = {name: column.tolist() for name, column in table.items()}
        lines.append(format_table({"": list(table.index), **columns}))
        if self.uninformed:
            lines.append(f"Barely narrowed from the prior: {', '.join(self.uninformed)}")
        lines += [f"Warning: {warning}" for warning in self.warnings]
        if self.sampler is not None:
            lines.append(f"Sampler: {self.sampler}")
        return "\n".join(lines)

    def _description(self) -> list[str]:
        """Lines to print above the table."""
        return []

    def _axes(self) -> Axes:
        return {}

    def _free_name(self, name: str) -> str:
        """One that no parameter has taken."""
        return self._free_name(f"{name}_") if name in self.parameters else name

    def _variables(self) -> dict[str, torch.Tensor]:
        """Every quantity's draws, [chains, draws, ...]."""
        theta = dict(zip(self.parameters, self.theta.unbind(-1), strict=True))
        return theta | {self._free_name("initial"): self.initial, self._free_name("sigma"): self.sigma}

    def _unknowns(self) -> tuple[list[str], torch.Tensor]:
        """The names and draws, [chains, draws, names], of the single numbers that were sampled."""
        names = []
        columns = []
        axes = self._axes()
        for name, draws in self._variables().items():
            may_be_stuck = not self.converged and name in self.parameters
            for index in np.ndindex(draws.shape[2:]):
                column = draws[(..., *index)]
                varies = (column != column[0, 0]).any()
                if varies or may_be_stuck:
                    names.append(_name_of_entry(name, index, axes.get(name, {})))
                    columns.append(column)
        return names, torch.stack(columns, -1)


def _name_of_entry(name: str, index: tuple[int, ...], axes: dict[int, Axis]) -> str:
    places = [axes[axis].entries[place] if axis in axes else str(place) for axis, place in enumerate(index)]
    return f"{name}[{','.join(places)}]" if places else name
