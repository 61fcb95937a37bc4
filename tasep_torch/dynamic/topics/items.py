"""Documents as the stages of a fit see them: with fixed densities under the topics, and with each chain's labels."""

from collections.abc import Mapping

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ...core.random import Random
from ...ode.priors import SinglePrior
from ..components.base import Components
from ..components.unlabelled import UnlabelledItems
from ..groups import Groups
from ..items import Followed, Parameters
from .chain import LEAST_PROBABILITY
from .moves import Moves
from .sweeps import Weights, counted, gibbs_sweep

_CALIBRATION_STEPS = 5  # of iterative proportional fitting
_LEAST_LOG_DENSITY = -100.0  # keeps every sum over the topics above zero


class FixedTopics(Components):
    """Of documents that are given as their log densities, [documents, topics]. Only the topics' order is open."""

    def priors(self, items: torch.Tensor) -> Mapping[str, SinglePrior]:
        return {}

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        return items.T[parameters["topic"]]

    def start(self, items: torch.Tensor, random: Random) -> Parameters:
        return {"topic": torch.arange(self.count, device=items.device)}


class OrderedTopics(FixedTopics):
    """Once each has its state. The one parameter is `labels`, [chains, documents]."""

    def __init__(self, moves: Moves) -> None:
        super().__init__(moves.topic_count)
        self.moves = moves

    def log_density(self, items: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        return items.T.expand(len(parameters["labels"]), -1, -1)


class Documents(UnlabelledItems[OrderedTopics]):
    """Their likelihood is by the fixed densities, and `follow` corrects it. Labels move on the host, on any device."""

    @staticmethod
    def of(moves: Moves, groups: Groups) -> "Documents":
        return Documents(OrderedTopics(moves), torch.from_numpy(moves.densities).log().to(groups.of_row.device), groups)

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """All chains share the densities, so the sums over the topics are one sparse product."""
        group = self.groups.of_row
        cells = group[:, None] * self.component_count + torch.arange(self.component_count, device=group.device)
        weights = log_weights.permute(2, 1, 0).exp().flatten(0, 1).contiguous()
        by_document = embedding_bag(cells, weights, per_sample_weights=self.rows.exp(), mode="sum").log()
        return by_document.new_zeros(self.groups.count, len(log_weights)).index_add(0, group, by_document).T

    def follow(
        self, log_weights: torch.Tensor, proposed: torch.Tensor, parameters: Parameters, by_group: bool, random: Random
    ) -> Followed:
        labels = _copy_on_host(parameters["labels"])
        before = _copy_on_host(log_weights.mT)
        after = _copy_on_host(proposed.mT)
        group = _copy_on_host(self.groups.of_row)
        passed = self.components.moves.step(labels, before, after, group, by_group, random.host)
        device = log_weights.device
        return Followed(torch.from_numpy(passed).to(device), {"labels": torch.from_numpy(labels).to(device)})

    def expected_counts(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The mean of the conditional probabilities in one more sweep, which is far less noisy than that of labels."""
        moves = self.components.moves
        group = _copy_on_host(self.groups.of_row)
        free = np.flatnonzero(~moves.is_held)
        generator = np.random.default_rng(0)
        sums = np.zeros(self.rows.shape)
        for labels, logs in zip(_copy_on_host(parameters["labels"]), _copy_on_host(log_weights.mT), strict=True):
            labelling = counted(moves.corpus, labels, self.component_count, np.arange(len(labels)))
            gibbs_sweep(moves.corpus, labelling, Weights(logs, group), free, 1.0, generator, sums)
        sums[moves.is_held, moves.first_labels[moves.is_held]] = len(log_weights)
        return torch.from_numpy(sums / len(log_weights)).to(log_weights.device)

    def calibrated(self, log_weights: torch.Tensor, parameters: Parameters) -> Moves:
        """With the fixed densities that give each document its true probabilities, on average over these draws.

        The mean slope in every weight is then right too, and the second test has no steady error to reject.
        """
        true_probabilities = self.expected_counts(log_weights, parameters).clamp(min=LEAST_PROBABILITY)
        log_densities = self.rows
        for _ in range(_CALIBRATION_STEPS):
            total = sum((of_draw.T[self.groups.of_row] + log_densities).softmax(1) for of_draw in log_weights)
            log_densities = log_densities + (true_probabilities * len(log_weights) / total).log()
        return self.components.moves._replace(
            first_labels=_copy_on_host(parameters["labels"][-1]),
            densities=_copy_on_host(log_densities.log_softmax(1).clamp(min=_LEAST_LOG_DENSITY).exp()),
        )


def _copy_on_host(values: torch.Tensor) -> np.ndarray:
    return np.array(values.cpu().numpy(), order="C")
