"""TASEP species as components."""

import torch
from torch.distributions import Beta, Distribution

from ..checks import Data, probabilities, whole_number
from ..seeds import Random
from ..species.em import fit_em
from ..species.family import log_weights
from ..species.histogram import require_enough, whole_numbers
from .components import Components, Parameters, parameter


class Species(Components):
    """Particles' trials, [rows]. The parameter is `hop`, [components], fastest first where nothing else decides.

    Args:
        count: The number of species.
        hops: How many of each particle's trials were hops: the lattice's length.
        hop: Its prior. Uniform if left out.
    """

    def __init__(self, count: int, hops: int, hop: Distribution | None = None) -> None:
        super().__init__(count)
        self.hops, self.hop = whole_number("hops", hops), hop or Beta(1.0, 1.0)

    def read(self, data: Data) -> torch.Tensor:
        trials = super().read(data)
        if trials.ndim != 1:
            raise ValueError(f"data has shape {list(trials.shape)}; pass flat trials, and name the lattices in series.")
        require_enough(whole_numbers("trials", trials)[0], trials.new_tensor(self.hops))
        return trials

    def priors(self, items: torch.Tensor) -> dict[str, Distribution]:
        return {"hop": self.hop}

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        return log_weights(
            items.new_full((1,), self.hops), items - self.hops, items.new_zeros(()), -parameters["hop"].logit()
        )

    def start(self, items: torch.Tensor, random: Random) -> Parameters:
        seed = int(random.host.integers(2**63))
        return {
            "hop": fit_em(items, self.hops, self.count, iterations=30, seed=seed, device=items.device).hop.clamp(
                max=0.999
            )
        }

    def rank(self, parameters: Parameters) -> torch.Tensor:
        return -parameters["hop"]

    def draw(self, labels: torch.Tensor, parameters: Parameters, random: Random) -> torch.Tensor:
        hop = parameter(parameters, "hop", self.count)
        probabilities("hop", hop)
        rate = random.gamma(hop.new_full(labels.shape, self.hops)) * (1 / hop - 1)[labels]
        return self.hops + torch.poisson(rate, random.generator).long()
