"""The result of `fit_em`."""

from dataclasses import dataclass

import torch

from ..labelling import Labelling


@dataclass(frozen=True, eq=False, repr=False)
class EMFit(Labelling):
    """The maximum-likelihood mixture that `fit_em` found, and the labels under it.

    It has every attribute and method of a `Labelling`. All of them come from the start that reached the highest
    likelihood.

    Attributes:
        log_likelihood: [...], of the negative binomial or gamma mixture, with every constant included.
        iterations: [...], how many iterations of EM that start made.
        converged: [...], False where it was stopped by the limit on `iterations`.

    Example:
        >>> fit = tt.fit_em([21, 22, 20, 38, 35, 36], hops=20, species=2, seed=0)
        >>> fit.converged.item()
        True
    """

    log_likelihood: torch.Tensor
    iterations: torch.Tensor
    converged: torch.Tensor

    def __repr__(self) -> str:
        text = super().__repr__()
        unfinished = int((~self.converged).sum())
        if unfinished:
            text += f"\nNot converged in {unfinished}: raise iterations."
        return text
