"""TASEP species as components."""

import torch
from torch.distributions import Beta, Distribution, LogNormal

from ...core.checks import Data, whole_number
from ...core.random import Random
from ...species.em.fit import fit_em
from ...species.laws import Update, law_of
from ...species.reading import require_enough, require_times, whole_trials
from .base import Components, Parameters, parameter

_HIGHEST_START = 0.999  # of a hop probability, whose log-odds must be finite


class Species(Components):
    """Particles' trials, [rows]. The parameter is `hop`, [components], fastest first where nothing else decides.

    Args:
        count: The number of species.
        hops: How many hops each particle made in its trials: the lattice's length.
        hop: Its prior. If left out, uniform for a probability. For a rate, log-normal and as wide as the data.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
    """

    def __init__(self, count: int, hops: int, hop: Distribution | None = None, *, update: Update = "parallel") -> None:
        super().__init__(count)
        self.hops = whole_number("hops", hops)
        self.update = update
        self.law = law_of(update)
        self.hop = Beta(1.0, 1.0) if hop is None and not self.law.continuous else hop

    def read(self, data: Data) -> torch.Tensor:
        trials = super().read(data)
        if trials.shape[1:] == (1,):
            trials = trials[:, 0]
        if trials.ndim != 1:
            raise ValueError(f"data has shape {list(trials.shape)}; pass flat trials, and name the lattices in series.")
        hops = torch.tensor(self.hops, device=trials.device)
        if self.law.continuous:
            require_times(trials, hops)
        else:
            require_enough(whole_trials(trials)[0], hops)
        return trials

    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        if self.hop is not None:
            return {"hop": self.hop}
        # Every particle's own rate lies within one sd, and there is a factor of e to spare.
        lowest, highest = (self.hops / items[items > 0]).log().aminmax()
        return {"hop": LogNormal((lowest + highest) / 2, (highest - lowest) / 2 + 1)}

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        hops = items.new_full((1,), self.hops)
        log_odds = self.law.log_odds(parameters["hop"])
        return self.law.log_weights(hops, self.law.failures(hops, items), items.new_zeros(()), log_odds)

    def start(self, items: torch.Tensor, random: Random) -> Parameters:
        seed = int(random.host.integers(2**63))
        fit = fit_em(items, self.hops, self.count, update=self.update, iterations=30, seed=seed, device=items.device)
        return {"hop": fit.hop.clamp(max=_HIGHEST_START * self.law.highest_hop)}

    def rank(self, parameters: Parameters) -> torch.Tensor:
        return -parameters["hop"]

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        hop = parameter(parameters, "hop", self.count)
        self.law.check_hop("hop", hop)
        return self.law.draw_trials(self.hops, hop[labels], random)
