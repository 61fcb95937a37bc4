"""The runs of the sampler for topics. One that fails gives the next better fixed densities, or holds documents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ...core.random import Random
from ...mcmc.chains import take
from ...mcmc.run import SUPERCHAINS
from ...ode.inference.arguments import Effort
from ...ode.inference.budget import POLISH_SHARE, within_budget
from ...ode.inference.report import PosteriorDraws
from ..exact import ExactDensity
from ..inference import infer_from
from ..mixture import Mixture
from ..problem import Problem
from ..report import MixtureReport
from ..start.find import Start
from .chain import FreeModel
from .items import Documents
from .modes import Mode
from .moves import Moves
from .pilot import ever_firmer_moves, first_that_mixes

# More chains share the cost of a call to torch, but each has its own labels to move.
_LABELS_IN_ALL_CHAINS = 2**16
_MOST_CHAINS = 128

_TRIAL_EXTENSIONS = (0, 5)  # of the runs before the longest. The second is enough for most real text.
_DRAWS_TO_CALIBRATE = 256


class TopicDraws(NamedTuple):
    draws: PosteriorDraws
    report: MixtureReport
    moves: Moves

    @property
    def labels(self) -> np.ndarray:
        """[snapshots, documents]"""
        return self.report.components["labels"][0].cpu().numpy()


def sample_topics(
    problem: Problem, start: Start, model: FreeModel, mode: Mode, effort: Effort, random: Random
) -> TopicDraws:
    """The first run that converges or is stopped, or else the last."""
    affordable = min(_LABELS_IN_ALL_CHAINS // len(mode.labels), _MOST_CHAINS)
    chains = effort.chains or max(affordable // SUPERCHAINS, 1) * SUPERCHAINS
    lengths = [*(trial for trial in _TRIAL_EXTENSIONS if trial < effort.extensions), effort.extensions]
    candidates = ever_firmer_moves(model, mode)
    while True:
        with within_budget("trying the moves of the labels", effort.deadline, POLISH_SHARE) as goes_on:
            moves = first_that_mixes(candidates, model, mode, random.host, goes_on)
        candidates = [firmer for firmer in candidates if firmer.sure_level < moves.sure_level]
        for extensions in lengths:
            run = _run(problem, start, moves, effort._replace(chains=chains, extensions=extensions), random)
            if run.draws.run.converged or run.draws.run.stopped or not effort.extensions:
                return run
            if extensions and candidates and mode.is_left_by(run.labels):  # the shortest run shows too little
                break
            moves = _calibrated(run.draws)
        else:  # to hold documents is no remedy for a run that failed for another reason
            return run


def _run(problem: Problem, start: Start, moves: Moves, effort: Effort, random: Random) -> TopicDraws:
    mixture = Mixture.of(Documents.of(moves, problem.grid.groups))
    start = start._replace(parameters={"labels": torch.from_numpy(moves.first_labels).to(random.device)})
    return TopicDraws(*infer_from(replace(problem, mixture=mixture), start, effort, random), moves)


def _calibrated(draws: PosteriorDraws) -> Moves:
    documents = draws.posterior.likelihood.model.mixture.items
    assert isinstance(documents, Documents)
    density = ExactDensity(draws.posterior)
    last = take(draws.run.snapshots, slice(-_DRAWS_TO_CALIBRATE, None))
    log_weights = density.log_weights(last.points, last.by_products)
    return documents.calibrated(log_weights, density.parameters(last.points, last.by_products))
