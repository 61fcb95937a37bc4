"""The result of `fit_gibbs`, and the test of whether its chains agree."""

from dataclasses import dataclass
from functools import cached_property

import torch

from ...core import diagnostics
from ..labelling import Labelling, name_data_sets

# Chains agree where no R-hat is above this. A lower limit would extend more runs, and a higher one pass more that have
# not mixed. It decides `converged`, the extension of a run, the warning and the printed note alike.
HIGHEST_R_HAT = 1.05

_FEW_DRAWS = 2**14  # up to which R-hat takes hop and mix in one call: that halves its overhead, and doubles its memory


@dataclass(frozen=True, eq=False, repr=False)
class GibbsFit(Labelling):
    """The posterior that `fit_gibbs` sampled, and the labels under it.

    It has every attribute and method of a `Labelling`. Its `hop`, `mix` and `probabilities` are posterior means over
    the sweeps after burn-in, with label switching undone. A species' `hop` is its mean over the sweeps in which it has
    particles.

    A *record* is a sweep whose state was kept. At first every sweep is one. If a data set's run was doubled, every
    second sweep is one, and so on, so that all data sets have as many records.

    Attributes:
        last_labels: [..., chains, particles], the labels after the last sweep.
        occupied: [..., chains, records], how many species had particles at each record, burn-in included.
        hop_draws: [..., chains, draws, species], a draw of `hop` from the posterior for each record after burn-in.
        mix_draws: [..., chains, draws, species], the same for the shares.

    Example:
        >>> fit = tt.fit_gibbs([21, 22, 20, 38, 35, 36], hops=20, species=2, sweeps=100, seed=0)
        >>> fit.hop_draws.shape
        torch.Size([4, 50, 2])
    """

    last_labels: torch.Tensor
    occupied: torch.Tensor
    hop_draws: torch.Tensor
    mix_draws: torch.Tensor
    _thinning: torch.Tensor | None = None  # [...], sweeps for each record. Version 0.1.0 saved none, and recorded all.

    def hop_interval(self, level: float = 0.9) -> torch.Tensor:
        """The central credible interval of each species' `hop`.

        Args:
            level: The share of the posterior that it holds.

        Returns:
            [..., species, 2], its lower and upper ends.
        """
        return diagnostics.interval(self.hop_draws, level)

    def mix_interval(self, level: float = 0.9) -> torch.Tensor:
        """The central credible interval of each species' share.

        Args:
            level: The share of the posterior that it holds.

        Returns:
            [..., species, 2], its lower and upper ends.
        """
        return diagnostics.interval(self.mix_draws, level)

    @cached_property
    def r_hat(self) -> torch.Tensor:
        """[..., species], the higher of `hop`'s and `mix`'s rank-normalised split R-hat. Near 1 if the chains agree."""
        return worse_r_hat(self.hop_draws, self.mix_draws)

    @cached_property
    def ess(self) -> torch.Tensor:
        """[..., species], the lower of `hop`'s and `mix`'s bulk effective sample size."""
        return torch.minimum(diagnostics.ess(self.hop_draws), diagnostics.ess(self.mix_draws))

    @property
    def converged(self) -> torch.Tensor:
        """[...], whether the chains agree, which is where no species' `r_hat` is above 1.05."""
        return chains_agree(self.r_hat)

    @property
    def sweeps(self) -> torch.Tensor:
        """[...], how many sweeps each of a data set's chains made."""
        records = self.occupied.shape[-1]
        if self._thinning is None:
            return self.occupied.new_full(self.hop.shape[:-1], records)
        return self._thinning * records

    def _draws(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.hop_draws.flatten(-3, -2), self.mix_draws.flatten(-3, -2)

    def _columns(self) -> dict[str, torch.Tensor]:
        low, high = self.hop_interval().unbind(-1)
        return {"hop 5%": low, "hop 95%": high, "R-hat": self.r_hat, "ESS": self.ess}

    def __repr__(self) -> str:
        text = super().__repr__()
        if not self.converged.all():
            text += f"\n{describe_disagreement(self.converged)}"
        return text


def worse_r_hat(hop_draws: torch.Tensor, mix_draws: torch.Tensor) -> torch.Tensor:
    """[..., species], for draws [..., chains, draws, species]."""
    if hop_draws.numel() <= _FEW_DRAWS:
        return diagnostics.r_hat(torch.stack([hop_draws, mix_draws])).amax(0)
    return torch.maximum(diagnostics.r_hat(hop_draws), diagnostics.r_hat(mix_draws))


def chains_agree(r_hat: torch.Tensor) -> torch.Tensor:
    """[...], for an R-hat [..., species]. Chains that are too short to have one do not agree."""
    return (r_hat <= HIGHEST_R_HAT).all(-1)


def describe_disagreement(converged: torch.Tensor) -> str:
    """Which data sets' chains disagree, and what to do about it."""
    where = f" in {name_data_sets(~converged)}" if converged.numel() > 1 else ""
    return (
        f"The chains disagree{where}: R-hat is above {HIGHEST_R_HAT}. Raise sweeps. "
        "If the data may hold fewer species than were fitted, lower eta_mix or call identify."
    )
