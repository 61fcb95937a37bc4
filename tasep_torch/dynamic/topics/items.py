"""The likelihood of documents, with the Gibbs step for their topics' words."""

from typing import TYPE_CHECKING

import torch

from ...core.random import Random
from ..components.unlabelled import UnlabelledItems
from ..items import Parameters

if TYPE_CHECKING:
    from .family import Topics  # noqa: F401


class Documents(UnlabelledItems["Topics"]):
    """Unlabelled items whose components' parameters are drawn by Gibbs steps."""

    def gibbs_step(self, log_weights: torch.Tensor, parameters: Parameters, random: Random) -> Parameters:
        """Draw the labels given the parameters, and then the parameters given the labels."""
        batches = []
        for batch_log_weights, batch_parameters in self._batches_of_chains(log_weights, parameters):
            statistics = []
            for chunk in self._chunks:
                log_joint = self._log_joint(chunk, batch_log_weights, batch_parameters).flatten(2)
                membership = _draw_one_hot(log_joint, random) * chunk.multiplicity.flatten()
                statistics.append(self.components.sufficient_statistics(chunk.items, membership))
            batches.append(self.components.draw_parameters(torch.stack(statistics).sum(0), random))
        return {name: torch.cat([batch[name] for batch in batches]) for name in parameters}


def _draw_one_hot(log_joint: torch.Tensor, random: Random) -> torch.Tensor:
    """Draw each item's label by inverting its distribution function. Both are [chains, components, items]."""
    chain_count, _, item_count = log_joint.shape
    cumulative = log_joint.softmax(1).cumsum(1)
    threshold = random.uniform(chain_count, 1, item_count) * cumulative[:, -1:]
    is_reached = (cumulative >= threshold).double()
    return is_reached.diff(dim=1, prepend=torch.zeros_like(is_reached[:, :1]))
