"""`fit_gibbs`: the posterior of a mixture of species, by collapsed Gibbs sampling.

Each data set's chains run for a first length. Those that disagree by R-hat are then doubled in length, and again, up to
a limit.
"""

import warnings
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.nn.functional import pad

from ...core.checks import Data, Update, number, one_of, whole_number
from ...core.devices import Device, choose_device, require_memory
from ...core.random import Random, choose_seed
from ..em.back_ends import MOST_SPECIES_TO_FIT
from ..histogram import Histogram
from ..labelling import labels_of, number_species
from ..laws import law_of
from ..packing import UNDETERMINED, joined
from ..reading import read_groups, require_several_particles
from ..short_rows import ascending_order
from .back_ends import Settings
from .chains import new_chains
from .result import GibbsFit, chains_agree, describe_disagreement, worse_r_hat
from .starts import start_from_em
from .summary import Summary, summarise

Start: TypeAlias = Literal["em", "random"]

FIRST_SWEEPS = 400  # before any extension; more would slow the easy fits, and fewer would make R-hat noisy

# With either limit, the kernels' count of sweeps stays within 32 bits.
_MOST_SWEEPS = 10**9
_MOST_EXTENSIONS = 20

# Beyond these, a weight could leave the range of float32.
_LOWEST_ETA = 1e-12
_HIGHEST_ETA = 1e12

_ETA_OF_PROBABILITIES = 1.0  # the flat prior
_ETA_OF_RATES = 0.2  # rates have no natural scale, and at 1 a species a thousand times slower would be charged 7 nats

# What a fit adds to memory at its peak, in bytes.
_PER_RECORDED_SPECIES = 81  # the totals and the draws, with the copies that extending and renumbering make
_PER_SUMMARISED_SPECIES = 200  # temporaries, for the records of the one data set that is being summarised
_PER_LABEL = 17  # of a particle in a chain: one in the kernel, and twice eight as it is renumbered
_PER_PARTICLE = 48  # its hops and failures as the kernel takes them, their temporaries, and its final label
_PER_BIN_AND_SPECIES = 24  # the log-weights, the probabilities, and those in their final order


class _Plan(NamedTuple):
    """Which chains to run on each data set, and for how long."""

    species: int
    start: Start
    chains: int
    records: int  # in each chain, and so its sweeps before any extension
    burn_in: int  # records
    extensions: int


class _Outcome(NamedTuple):
    fit: GibbsFit
    seen_to_agree: bool  # if so R-hat, which is slow, need not be worked out again


def fit_gibbs(
    trials: Data,
    hops: Data,
    species: int,
    *,
    update: Update = "parallel",
    eta_mix: float = 1.0,
    eta_hop: float | None = None,
    start: Start = "em",
    chains: int = 4,
    sweeps: int | None = None,
    extensions: int = 4,
    burn_in: int | None = None,
    seed: int | None = None,
    device: Device = None,
) -> GibbsFit:
    """Sample the posterior of the particles' species, and of those species' hop probabilities and shares.

    The method is collapsed Gibbs sampling of a mixture of negative binomial laws, or of gamma laws in continuous time.
    The shares and hop probabilities are integrated out, and the labels are drawn one at a time. A *sweep* draws every
    particle's label once.

    Args:
        trials: [..., particles], the steps at which the way ahead of each particle was free, or the time for which it
            was. Leading dimensions are separate data sets, as is a list of unequal rows.
        hops: How many hops each particle made in its trials: one number, such as the lattice's length, or
            [..., particles].
        species: The most species that there can be, up to 64.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
        eta_mix: The shares have a Dirichlet(eta_mix) prior. Well below 1, it empties needless species.
        eta_hop: Each hop probability has a Beta(eta_hop, eta_hop) prior; 1 if left out. A rate has a gamma prior
            of this shape, 0.2 if left out, whose mean is the fastest particle's rate.
        start: "em" draws the first labels under the likelihood's best maxima. "random" draws them uniformly, as
            Yamazaki's paper does.
        chains: How many chains to run on each data set.
        sweeps: How many sweeps each chain makes. If left out, 400 and then more until the chains agree.
        extensions: With `sweeps` left out, the most times to double the run of a data set whose chains disagree.
        burn_in: How many of the first sweeps to leave out of the summaries. Half if left out. It doubles with the run.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        The labels [..., particles], the posterior means of `hop` and `mix` [..., species], their draws, and the
        chains' diagnostics.

    Raises:
        ValueError: If the trials cannot have come from the hops, or an option is out of its range.
        MemoryError: If the chains and their records would not fit on the device.

    Warns:
        RuntimeWarning: If `sweeps` was left out and some chains still disagree. The result's `converged` says which.

    Example:
        >>> fit = tt.fit_gibbs([21, 22, 20, 58, 55, 56], hops=20, species=2, seed=0)
        >>> fit.labels.tolist()
        [0, 0, 0, 1, 1, 1]
        >>> fit.hop_interval().shape
        torch.Size([2, 2])
    """
    plan = _read_plan(species, start=start, chains=chains, sweeps=sweeps, extensions=extensions, burn_in=burn_in)
    if eta_hop is None:
        eta_hop = _ETA_OF_RATES if law_of(update).continuous else _ETA_OF_PROBABILITIES
    seed = choose_seed(seed)
    settings = Settings(
        eta_mix=number("eta_mix", eta_mix, _LOWEST_ETA, _HIGHEST_ETA),
        eta_hop=number("eta_hop", eta_hop, _LOWEST_ETA, _HIGHEST_ETA),
        seed=np.uint64(seed),
    )
    device = choose_device(device)
    groups = read_groups(trials, hops, update, device)
    require_several_particles(groups, plan.species)

    random = Random(seed, device)
    outcomes = [_sample_until_agreed(group.data, plan, settings, random) for group in groups]
    fit = joined(groups, [outcome.fit for outcome in outcomes])
    seen_to_agree = all(outcome.seen_to_agree for outcome in outcomes)
    if sweeps is None and not seen_to_agree and not fit.converged.all():
        warnings.warn(describe_disagreement(fit.converged), RuntimeWarning, stacklevel=2)
    return fit


def _read_plan(
    species: int, *, start: Start, chains: int, sweeps: int | None, extensions: int, burn_in: int | None
) -> _Plan:
    """Check the user's options, and fill in those that were left out."""
    species = whole_number("species", species, high=MOST_SPECIES_TO_FIT)
    records = FIRST_SWEEPS if sweeps is None else whole_number("sweeps", sweeps, high=_MOST_SWEEPS)
    extensions = whole_number("extensions", extensions, low=0, high=_MOST_EXTENSIONS)
    one_of("start", start, ["em", "random"])
    return _Plan(
        species=species,
        start=start,
        chains=whole_number("chains", chains),
        records=records,
        burn_in=records // 2 if burn_in is None else whole_number("burn_in", burn_in, low=0, high=records - 1),
        extensions=extensions if sweeps is None else 0,
    )


def _sample_until_agreed(data: Histogram, plan: _Plan, settings: Settings, random: Random) -> _Outcome:
    """Run every data set's chains, and double the runs of those that disagree."""
    _require_room(data, plan)
    chains = new_chains(data, settings, chains=plan.chains, records=plan.records, species=plan.species)
    if plan.start == "em":
        chains = start_from_em(chains, data, random)
    chains.run()
    summary = summarise(data, chains, plan.burn_in, random)

    # `chains` and `latest` hold only the data sets that `unsettled` names.
    unsettled = torch.arange(len(data.counts), device=data.counts.device)
    latest = summary
    for _ in range(plan.extensions):
        disagree = ~chains_agree(worse_r_hat(latest.hop_draws, latest.mix_draws))
        unsettled = unsettled[disagree]
        if not len(unsettled):
            break
        chains = chains.doubled(disagree)
        latest = summarise(data.take(unsettled), chains, plan.burn_in, random)
        summary.put(unsettled, latest)
    return _Outcome(_report(data, summary, int(settings.seed)), seen_to_agree=not len(unsettled))


def _require_room(data: Histogram, plan: _Plan) -> None:
    sets, bins = data.counts.shape
    recorded_species = plan.chains * plan.records * plan.species
    for_records = recorded_species * (sets * _PER_RECORDED_SPECIES + _PER_SUMMARISED_SPECIES)
    for_particles = sets * data.particles * (plan.chains * _PER_LABEL + _PER_PARTICLE)
    for_bins = sets * bins * plan.species * _PER_BIN_AND_SPECIES
    require_memory(
        for_records + for_particles + for_bins,
        data.counts.device,
        f"{plan.chains:,} chains of {plan.records:,} sweeps on each of {sets:,} data sets",
        "pass fewer data sets at once, or fewer chains or sweeps",
    )


def _report(data: Histogram, summary: Summary, seed: int) -> GibbsFit:
    """Label the particles by their mean probabilities, and give the species their final numbers."""
    order, probabilities = number_species(data, summary.probabilities, summary.hop)
    return GibbsFit(
        labels=labels_of(data, probabilities),
        hop=data.unflatten(_reordered(summary.hop, order)),
        mix=data.unflatten(_reordered(summary.mix, order)),
        last_labels=data.unflatten(_renumbered_last_labels(summary, order)),
        occupied=data.unflatten(summary.occupied),
        hop_draws=data.unflatten(_reordered(summary.hop_draws, order)),
        mix_draws=data.unflatten(_reordered(summary.mix_draws, order)),
        seed=seed,
        _histogram=data,
        _bin_probabilities=probabilities,
        _thinning=data.unflatten(summary.thinning),
    )


def _reordered(values: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
    """[sets, ..., species], with each data set's species in its order, [sets, species]."""
    sets, species = order.shape
    between = [1] * (values.ndim - 2)
    return values.gather(-1, order.view(sets, *between, species).expand_as(values))


def _renumbered_last_labels(summary: Summary, order: torch.Tensor) -> torch.Tensor:
    """[sets, chains, particles], the labels of the last sweep, in the species' final numbers."""
    species = order.shape[1]
    number_of_label = ascending_order(_reordered(summary.last_order, order))
    # A particle with no trials has the label −1, which wraps round to the entry that is added here.
    number_of_label = pad(number_of_label, (0, 1), value=UNDETERMINED)
    return number_of_label.gather(-1, summary.last_labels.long() % (species + 1))
