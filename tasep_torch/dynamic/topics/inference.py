"""The stages of a fit of topics: search for their modes, give the heaviest one's topics their states, and sample."""

from dataclasses import replace

import torch

from ...core.random import Random
from ...mcmc.chains import take
from ...mcmc.run import SUPERCHAINS
from ...ode.inference.arguments import Effort
from ...ode.inference.budget import POLISH_SHARE, SEARCH_SHARE, within_budget
from ...ode.inference.report import PosteriorDraws
from ..exact import ExactDensity
from ..inference import infer_from
from ..mixture import Mixture
from ..problem import Problem
from ..report import MixtureReport
from ..start.find import Start, check_dynamics, find_start
from .chain import FreeModel
from .corpus import Corpus
from .family import Topics
from .items import Documents, FixedTopics
from .modes import Mode
from .moves import Moves
from .pilot import ever_firmer_moves, first_that_mixes
from .report import TopicReport, draw_words, mean_words, require_room_for_words
from .search import find_modes

# More chains share the cost of a call to torch, but each has its own labels to move.
_LABELS_IN_ALL_CHAINS = 2**16
_MOST_CHAINS = 128
_DRAWS_TO_CALIBRATE = 256


def infer_topics(
    topics: Topics, problem: Problem, effort: Effort, random: Random
) -> tuple[PosteriorDraws, MixtureReport, TopicReport]:
    require_room_for_words(topics.count, problem.mixture.items.rows.shape[1], random.device)
    check_dynamics(problem, random)
    corpus = Corpus.of(problem.mixture.items.rows, topics.concentration)
    model = FreeModel.of(corpus, topics.count, problem.grid.time_of_row.cpu().numpy())
    with within_budget("searching for topics", effort.deadline, SEARCH_SHARE) as goes_on:
        modes = find_modes(model, random.host, goes_on)
    mode = modes[0].in_order(topics.rank({"words": mean_words(model, modes[0])}).argsort().numpy())
    start = _find_start(problem, model, mode, effort.deadline, random)
    mode = mode.in_order(start.parameters["topic"].cpu().numpy())

    candidates = ever_firmer_moves(model, mode)
    while True:
        with within_budget("trying the moves of the labels", effort.deadline, POLISH_SHARE) as goes_on:
            moves = first_that_mixes(candidates, model, mode, random.host, goes_on)
        draws, report = _sample(problem, start, moves, effort, random)
        labels = report.components["labels"][0].cpu().numpy()
        candidates = [firmer for firmer in candidates if firmer.sure_level < moves.sure_level]
        # Holding documents is no remedy for a run that failed for another reason.
        has_drifted = moves.is_held.any() or mode.is_left_by(labels)
        if _is_final(draws, effort) or not has_drifted or not candidates:
            break
    words = draw_words(model, labels, random)
    return draws, report._replace(components={"words": words}), TopicReport.of(modes, moves, random.device)


def _sample(
    problem: Problem, start: Start, moves: Moves, effort: Effort, random: Random
) -> tuple[PosteriorDraws, MixtureReport]:
    """If a first run is not enough, it calibrates the fixed densities for a longer one."""
    affordable = min(_LABELS_IN_ALL_CHAINS // len(moves.first_labels), _MOST_CHAINS)
    effort = effort._replace(chains=effort.chains or max(affordable // SUPERCHAINS, 1) * SUPERCHAINS)

    def run(moves: Moves, extensions: int) -> tuple[PosteriorDraws, MixtureReport]:
        mixture = Mixture.of(Documents.of(moves, problem.grid.groups))
        first_state = start._replace(parameters={"labels": torch.from_numpy(moves.first_labels).to(random.device)})
        return infer_from(
            replace(problem, mixture=mixture), first_state, effort._replace(extensions=extensions), random
        )

    draws, report = run(moves, extensions=0)
    if _is_final(draws, effort):
        return draws, report
    density = ExactDensity(draws.posterior)
    last = take(draws.run.snapshots, slice(-_DRAWS_TO_CALIBRATE, None))
    documents = draws.posterior.likelihood.model.mixture.items
    assert isinstance(documents, Documents)
    log_weights = density.log_weights(last.points, last.by_products)
    return run(documents.calibrated(log_weights, density.parameters(last.points, last.by_products)), effort.extensions)


def _is_final(draws: PosteriorDraws, effort: Effort) -> bool:
    return draws.run.converged or draws.run.stopped or not effort.extensions


def _find_start(problem: Problem, model: FreeModel, mode: Mode, deadline: float, random: Random) -> Start:
    """Its parameter `topic` says which of the mode's topics each state has."""
    log_densities = torch.from_numpy(model.fixed_densities(mode.probabilities)).log().to(random.device)
    items = FixedTopics(model.topic_count).bind(log_densities, problem.grid.groups)
    return find_start(replace(problem, mixture=Mixture.of(items)), deadline, random)
