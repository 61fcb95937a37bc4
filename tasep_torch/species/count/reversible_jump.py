"""The posterior of the number of species, by reversible-jump Markov chain Monte Carlo (Green 1995).

Each step proposes one of the `moves`, and accepts it by the Metropolis-Hastings rule on the `posterior`. The share of
its steps that the chain spends at each number of species is that number's probability. There is one chain for each data
set, and they run in Numba on the CPU.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from ...kernels.cpu.jit import inline, kernel
from ...kernels.cpu.simd import align_stack
from ...kernels.cpu.threads import HALT, run_in_chunks
from ..histogram import Histogram
from .moves import DRAW, Context, propose
from .posterior import (
    LANES,
    SPECIES,
    Bins,
    Model,
    as_vectors,
    log_posterior,
    log_prior_ratios,
    new_vectors,
    set_species,
)

_BURN_IN = 0.1  # of the steps; little is needed, since the chain starts at a maximum of the likelihood
_SECONDS_PER_BIN = 4e-9  # in one step, roughly; it only sets how the data sets are dealt to threads


class Chain(NamedTuple):
    """The priors that a chain samples under, and how it runs."""

    eta_mix: float
    eta_hop: float
    steps: int
    seed: int


def count_probabilities(data: Histogram, mix: torch.Tensor, log_odds: torch.Tensor, chain: Chain) -> torch.Tensor:
    """The probabilities of 1, 2, and so on species, [sets, most species].

    Args:
        data: A `binned` histogram.
        mix: [sets, most species], the shares at the start. Those of species that are not there are 0, and come last.
        log_odds: [sets, most species], at the start.
        chain: The priors, the length and the seed.
    """
    batch = Bins(_in_whole_vectors(data.hops), _in_whole_vectors(data.failures), _in_whole_vectors(data.counts))
    model = Model(data.law.continuous, chain.eta_mix, chain.eta_hop, data.law.log_prior_constant(chain.eta_hop))
    starts = np.zeros(mix.shape, SPECIES)
    starts["share"] = mix.cpu().numpy()
    starts["log_odds"] = log_odds.cpu().numpy()
    # Every data set uses the same random numbers, so that its result does not depend on its place in the batch.
    draws = _draws(chain.steps, chain.seed)
    visits = np.zeros(mix.shape)

    def work(first: int, stop: int, signals: np.ndarray) -> None:
        _run_chains(first, stop, signals, batch, model, starts, draws, visits)

    sets, bins = batch.counts.shape
    run_in_chunks(work, sets, chain.steps * bins * _SECONDS_PER_BIN)
    return torch.from_numpy(visits / visits.sum(1, keepdims=True)).to(mix.device)


def _in_whole_vectors(values: torch.Tensor) -> np.ndarray:
    padding = -values.shape[1] % LANES
    return torch.nn.functional.pad(values.double().cpu(), (0, padding)).contiguous().numpy()


def _draws(steps: int, seed: int) -> np.ndarray:
    """[steps] of `DRAW`."""
    random = np.random.default_rng(seed)
    draws = np.empty(steps, DRAW)
    draws["move"], draws["species"], draws["partner"], draws["scale"] = random.random((steps, 4)).T
    draws["normal"], draws["second_normal"] = random.standard_normal((steps, 2)).T
    draws["log_uniform"] = -random.standard_exponential(steps)
    return draws


@kernel
def _run_chains(
    first: int,
    stop: int,
    signals: np.ndarray,
    batch: Bins,
    model: Model,
    starts: np.ndarray,
    draws: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Add to `visits`, [sets, most species], the steps that these data sets' chains spend at each number of species."""
    align_stack()
    most_species = starts.shape[1]
    for data_set in range(first, stop):
        particles = batch.counts[data_set].sum()
        mean_hops = (batch.hops[data_set] * batch.counts[data_set]).sum() / particles
        context = Context(model.continuous, most_species, particles, mean_hops)
        _run_chain(as_vectors(batch, data_set), model, context, starts[data_set], draws, visits[data_set], signals)


@inline
def _run_chain(
    bins: Bins,
    model: Model,
    context: Context,
    start: np.ndarray,
    draws: np.ndarray,
    visits: np.ndarray,
    signals: np.ndarray,
) -> None:
    prior_ratios = log_prior_ratios(model, context.most_species)
    scratch = new_vectors(context.most_species)
    current = np.empty_like(start)
    proposed = np.empty_like(start)
    count = _copy_start(start, current, model.continuous)
    log_density = log_posterior(current, count, bins, model, scratch)

    for step in range(len(draws)):
        if signals[HALT]:
            return
        draw = draws[step]
        for k in range(count):
            proposed[k] = current[k]
        new_count, log_acceptance = propose(proposed, count, draw, context)
        if new_count > count:
            log_acceptance += prior_ratios[count]
        elif new_count < count:
            log_acceptance -= prior_ratios[new_count]
        if log_acceptance > -np.inf:
            new_log_density = log_posterior(proposed, new_count, bins, model, scratch)
            log_acceptance += new_log_density - log_density

        if step > _BURN_IN * len(draws):
            _count_visit(visits, count, new_count, log_acceptance)
        if draw.log_uniform < log_acceptance:
            current, proposed = proposed, current
            count = new_count
            log_density = new_log_density


@inline
def _copy_start(start: np.ndarray, mixture: np.ndarray, continuous: bool) -> int:
    """Gives the number of species."""
    count = 0
    while count < len(start) and start[count].share > 0:
        set_species(mixture, count, start[count].share, start[count].log_odds, continuous)
        count += 1
    return count


@inline
def _count_visit(visits: np.ndarray, count: int, new_count: int, log_acceptance: float) -> None:
    """Rao-Blackwellised: the chance of a jump is a less noisy count than whether it was made."""
    jump_chance = 0.0
    if new_count != count and log_acceptance > -np.inf:  # which NaN fails too
        jump_chance = math.exp(min(log_acceptance, 0))
    visits[count - 1] += 1 - jump_chance
    visits[new_count - 1] += jump_chance
