"""The stages of a fit of topics: search for their modes, give the heaviest one's topics their states, and sample."""

from dataclasses import replace

import torch

from ...core.random import Random
from ...ode.inference.arguments import Effort
from ...ode.inference.budget import SEARCH_SHARE, within_budget
from ...ode.inference.report import PosteriorDraws
from ..mixture import Mixture
from ..problem import Problem
from ..report import MixtureReport
from ..start.find import Start, check_dynamics, find_start
from .chain import FreeModel
from .corpus import Corpus
from .family import Topics
from .items import FixedTopics
from .modes import Mode
from .report import TopicReport, draw_words, mean_words, require_room_for_words
from .sampling import sample_topics
from .search import find_modes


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
    run = sample_topics(problem, start, model, mode, effort, random)
    report = run.report._replace(components={"words": draw_words(model, run.labels, random)})
    return run.draws, report, TopicReport.of(modes, run.moves, random.device)


def _find_start(problem: Problem, model: FreeModel, mode: Mode, deadline: float, random: Random) -> Start:
    """Its parameter `topic` says which of the mode's topics each state has."""
    log_densities = torch.from_numpy(model.fixed_densities(mode.probabilities)).log().to(random.device)
    items = FixedTopics(model.topic_count).bind(log_densities, problem.grid.groups)
    return find_start(replace(problem, mixture=Mixture.of(items)), deadline, random)
