"""TASEP species as components: each item is the number of trials that one particle took for its hops."""

from functools import partial

import torch
from torch.distributions import Beta, Distribution, LogNormal

from ...core.checks import Data, Update, whole_number
from ...core.ragged import as_flat
from ...core.random import Random
from ...species.laws import law_of
from ...species.reading import require_enough, require_times, whole_trials
from ..items import Parameters
from .base import Components, given_parameter
from .densities import ExponentialForm


class Species(Components):
    """A mixture of TASEP species, seen through each particle's trials, [rows].

    The trials of one species are negative binomial under the parallel update, and gamma in continuous time. The
    parameter is `hop`, [components]. Where the model does not tell the species apart, the fastest comes first.

    Args:
        count: The number of species.
        hops: How many hops each particle made in its trials: the lattice's length.
        hop: Its prior. If left out, uniform for a probability. For a rate, log-normal and as wide as the data.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.

    Example:
        >>> species = tt.Species(2, hops=20)
        >>> sample = tt.draw_ode_mixture(
        ...     tt.constant_growth, range(10), [0, -2], [0.4], components=species, parameters={"hop": [0.9, 0.5]}
        ... )
        >>> bool((sample.data >= 20).all())
        True
    """

    def __init__(self, count: int, hops: int, hop: Distribution | None = None, *, update: Update = "parallel") -> None:
        super().__init__(count)
        self.hops = whole_number("hops", hops)
        self.update = update
        self.law = law_of(update)
        if hop is None and not self.law.continuous:
            hop = Beta(1.0, 1.0)
        self.hop = hop

    def read(self, data: Data) -> torch.Tensor:
        """Check that the data are trials that allow `hops` hops, and return them as a flat float64 tensor."""
        trials = as_flat("data", super().read(data))
        if trials.ndim != 1:
            raise ValueError(f"data has shape {list(trials.shape)}; pass flat trials, and name the lattices in series.")
        hops = torch.tensor(self.hops, device=trials.device)
        if self.law.continuous:
            require_times(trials, hops)
        else:
            require_enough(whole_trials(trials).values, hops)
        return trials

    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        """The prior of `hop`. The default for a rate holds every particle's own rate within one sd."""
        if self.hop is not None:
            return {"hop": self.hop}
        log_rates = (self.hops / items[items > 0]).log()
        lowest, highest = log_rates.aminmax()
        centre = (lowest + highest) / 2
        width = (highest - lowest) / 2 + 1  # with a factor of e to spare
        return {"hop": LogNormal(centre, width)}

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The log density of the trials, [draws, components, items], without the terms that all species share."""
        hops = items.new_full((1,), self.hops)
        return self._log_density_of(hops, self.law.failures(hops, items), parameters)

    def exponential_form(self, items: torch.Tensor) -> ExponentialForm | None:
        """A straight line in the failures, unless a subclass has a density of its own."""
        if type(self).log_density is not Species.log_density:
            return None
        hops = items.new_tensor(self.hops)
        scale = self.law.failures(hops, items).mean().clamp(min=torch.finfo(items.dtype).tiny)

        def statistics(some_items: torch.Tensor) -> torch.Tensor:
            return torch.stack([torch.ones_like(some_items), self.law.failures(hops, some_items) / scale])

        # The natural parameters are the log densities of the hops alone, and of the mean failures alone.
        hops_alone, failures_alone = torch.stack([hops, scale]).diag()
        return ExponentialForm(partial(self._log_density_of, hops_alone, failures_alone), statistics)

    def _log_density_of(self, hops: torch.Tensor, failures: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        log_mix = hops.new_zeros(())  # the weights come from the ODE, and are added later
        return self.law.log_weights(hops, failures, log_mix, self.law.log_odds(parameters["hop"]))

    def rank(self, parameters: Parameters) -> torch.Tensor:
        """The fastest species comes first."""
        return -parameters["hop"]

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        """One particle's trials for each label."""
        hop = given_parameter(parameters, "hop", self.count)
        self.law.check_hop("hop", hop)
        return self.law.draw_trials(self.hops, hop[labels], random)
