"""Bayes, by collapsed Gibbs sampling of the labels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch.nn.functional import normalize, pad

from ...core import diagnostics
from ...core.checks import Data, number, one_of, whole_number
from ...core.devices import Device, choose_device, require_memory, slices
from ...core.random import Random, choose_seed
from ..histogram import Histogram
from ..labelling import UNDETERMINED, Labelling, in_order, labels_of, mean_probabilities, name_data_sets
from ..laws import Update, law_of
from ..negative_binomial import MOST_SPECIES
from ..packing import joined
from ..reading import read_groups, require_several_particles
from .chains import Chains, random_chains, started_by_em
from .relabel import align
from .weights import PRIOR_RANGE, Settings

HIGHEST_R_HAT = 1.05  # of chains that agree
FIRST_SWEEPS = 400  # before any extension

_ETA_HOP = 1.0
_ETA_RATE = 0.2  # rates have no natural scale, and at 1 a species a thousand times slower would be charged 7 nats

# Bytes, for each species in each recorded sweep of a chain.
_KEPT = 81  # totals and draws, with the copies that extending and renumbering make
_IN_WORK = 200  # while one data set's draws are summarised


@dataclass(frozen=True, eq=False, repr=False)
class GibbsFit(Labelling):
    """A `Labelling` by posterior means, over the sweeps after burn-in, with label switching undone.

    A data set whose run was doubled has every second sweep recorded, and so on, so that all have as many records.
    A species' `hop` is its mean over the sweeps in which it has particles.

    Attributes:
        last_labels: [..., chains, particles], the labels after the last sweep.
        occupied: [..., chains, records], how many species had particles at each recorded sweep, burn-in included.
        hop_draws: [..., chains, draws, species], a draw from the posterior for each record after burn-in.
        mix_draws: The same for the shares.
    """

    last_labels: torch.Tensor
    occupied: torch.Tensor
    hop_draws: torch.Tensor
    mix_draws: torch.Tensor
    _thinning: torch.Tensor | None = None  # [...], sweeps for each record. Version 0.1.0 saved none, and recorded all.

    def hop_interval(self, level: float = 0.9) -> torch.Tensor:
        """[..., species, 2], the central interval that holds `level` of the posterior."""
        return diagnostics.interval(self.hop_draws, level)

    def mix_interval(self, level: float = 0.9) -> torch.Tensor:
        """As `hop_interval`, for the shares."""
        return diagnostics.interval(self.mix_draws, level)

    @cached_property
    def r_hat(self) -> torch.Tensor:
        """[..., species], the higher of hop's and mix's rank-normalised split R-hat. Near 1 if chains agree."""
        return _r_hat(self.hop_draws, self.mix_draws)

    @cached_property
    def ess(self) -> torch.Tensor:
        """[..., species], the lower of hop's and mix's bulk effective sample size."""
        return torch.minimum(diagnostics.ess(self.hop_draws), diagnostics.ess(self.mix_draws))

    @property
    def converged(self) -> torch.Tensor:
        """[...], whether the chains agree: no species' `r_hat` is above 1.05."""
        return _agree(self.r_hat)

    @property
    def sweeps(self) -> torch.Tensor:
        """[...], how many each data set's chains made."""
        thinning = self.occupied.new_ones(self.hop.shape[:-1]) if self._thinning is None else self._thinning
        return thinning * self.occupied.shape[-1]

    def _draws(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.hop_draws.flatten(-3, -2), self.mix_draws.flatten(-3, -2)

    def __repr__(self) -> str:
        return super().__repr__() + ("" if self.converged.all() else f"\n{_disagreement(self.converged)}")

    def _columns(self) -> dict[str, torch.Tensor]:
        low, high = self.hop_interval().unbind(-1)
        return {"hop 5%": low, "hop 95%": high, "R-hat": self.r_hat, "ESS": self.ess}


def fit_gibbs(
    trials: Data,
    hops: Data,
    species: int,
    *,
    update: Update = "parallel",
    eta_mix: float = 1.0,
    eta_hop: float | None = None,
    start: Literal["em", "random"] = "em",
    chains: int = 4,
    sweeps: int | None = None,
    extensions: int = 4,
    burn_in: int | None = None,
    seed: int | None = None,
    device: Device = None,
) -> GibbsFit:
    """Sample the labels one at a time, with the shares and hop probabilities integrated out.

    Args:
        trials: [..., particles]. Leading dimensions are separate data sets, as is a list of unequal rows.
        hops: How many hops each particle made in its trials: the lattice's length, or a number for each particle.
        species: The most species that there can be.
        update: "parallel" if the trials are steps. "continuous" if they are times, and then `hop` is a rate.
        eta_mix: The shares have a Dirichlet(eta_mix) prior. Well below 1, it empties needless species.
        eta_hop: Each hop probability has a Beta(eta_hop, eta_hop) prior; 1 if left out. A rate has a gamma prior
            of this shape, 0.2 if left out, whose mean is the fastest particle's rate.
        start: "em" draws the first labels under the likelihood's best maxima. "random" deals them, as the paper does.
        chains: How many chains to run on each data set.
        sweeps: How many times each chain visits every particle. If left out, 400 and then more until the chains agree.
        extensions: With `sweeps` left out, the most times to double the run of a data set whose chains disagree.
        burn_in: How many of the first sweeps to leave out of the summaries. Half if left out. It doubles with the run.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Warns:
        RuntimeWarning: If `sweeps` was left out and some chains still disagree. The result's `converged` says which.
    """
    species = whole_number("species", species, high=MOST_SPECIES)
    records = FIRST_SWEEPS if sweeps is None else whole_number("sweeps", sweeps, high=10**9)
    extensions = whole_number("extensions", extensions, 0, 20)
    plan = _Plan(
        species=species,
        start=one_of("start", start, ["em", "random"]),
        chains=whole_number("chains", chains),
        records=records,
        burn_in=records // 2 if burn_in is None else whole_number("burn_in", burn_in, 0, records - 1),
        extensions=extensions if sweeps is None else 0,
    )
    if eta_hop is None:
        eta_hop = _ETA_RATE if law_of(update).continuous else _ETA_HOP
    seed = choose_seed(seed)
    settings = Settings(
        eta_mix=number("eta_mix", eta_mix, *PRIOR_RANGE),
        eta_hop=number("eta_hop", eta_hop, *PRIOR_RANGE),
        seed=np.uint64(seed),
    )
    device = choose_device(device)
    groups = read_groups(trials, hops, update, device)
    require_several_particles(groups, species)
    random = Random(seed, device)
    outcomes = [_fit(group.data, plan, settings, random) for group in groups]
    fit = joined(groups, [fit for fit, _ in outcomes])
    seen_to_agree = all(agreed for _, agreed in outcomes)  # which spares working out R-hat again
    if sweeps is None and not seen_to_agree and not fit.converged.all():
        warnings.warn(_disagreement(fit.converged), RuntimeWarning, stacklevel=2)
    return fit


class _Plan(NamedTuple):
    species: int
    start: str
    chains: int
    records: int
    burn_in: int  # records
    extensions: int


class _Summary(NamedTuple):
    """Of each data set's chains, with the species aligned but not yet in their final order."""

    hop: torch.Tensor
    mix: torch.Tensor
    hop_draws: torch.Tensor
    mix_draws: torch.Tensor
    last_order: torch.Tensor  # [sets, chains, species]: the labels that the species have in the last sweep
    probabilities: torch.Tensor  # [sets, species, bins]
    last_labels: torch.Tensor
    occupied: torch.Tensor
    thinning: torch.Tensor


def _fit(data: Histogram, plan: _Plan, settings: Settings, random: Random) -> tuple[GibbsFit, bool]:
    """The fit, and whether all its chains were seen to agree."""
    _require_room(data, plan)
    chains = random_chains(data, plan.chains, plan.records, plan.species, settings)
    if plan.start == "em":
        chains = started_by_em(chains, data, random)
    chains.run()
    summary = latest = _summarise(data, chains, plan.burn_in, random)

    unsettled = torch.arange(len(data.counts), device=data.counts.device)
    for _ in range(plan.extensions):
        disagree = ~_agree(_r_hat(latest.hop_draws, latest.mix_draws))
        unsettled = unsettled[disagree]
        if not len(unsettled):
            break
        chains = chains.doubled(disagree)
        latest = _summarise(data.take(unsettled), chains, plan.burn_in, random)
        for field, newer in zip(summary, latest, strict=True):
            field[unsettled] = newer
    return _report(data, summary, int(settings.seed)), not len(unsettled)


def _require_room(data: Histogram, plan: _Plan) -> None:
    sets, bins = data.counts.shape
    draws = plan.chains * plan.records * plan.species * (_KEPT * sets + _IN_WORK)
    labels = sets * data.particles * (17 * plan.chains + 48)
    probabilities = sets * bins * plan.species * 24
    require_memory(
        draws + labels + probabilities,
        data.counts.device,
        f"{plan.chains:,} chains of {plan.records:,} sweeps on each of {sets:,} data sets",
        "pass fewer data sets at once, or fewer chains or sweeps",
    )


def _r_hat(hop_draws: torch.Tensor, mix_draws: torch.Tensor) -> torch.Tensor:
    return torch.maximum(diagnostics.r_hat(hop_draws), diagnostics.r_hat(mix_draws))


def _agree(r_hat: torch.Tensor) -> torch.Tensor:
    return (r_hat <= HIGHEST_R_HAT).all(-1)


def _disagreement(converged: torch.Tensor) -> str:
    where = f" in {name_data_sets(~converged)}" if converged.numel() > 1 else ""
    return (
        f"The chains disagree{where}: R-hat is above {HIGHEST_R_HAT}. Raise sweeps. "
        "If the data may hold fewer species than were fitted, lower eta_mix or call identify."
    )


def _summarise(data: Histogram, chains: Chains, burn_in: int, random: Random) -> _Summary:
    parts = [
        _summarise_part(data.take(part), chains.take(part), burn_in, random)
        for part in slices(len(chains.totals), chains.totals[0, :, burn_in:].numel(), random.device)
    ]
    return _Summary(*(torch.cat(field) for field in zip(*parts, strict=True)))


def _summarise_part(data: Histogram, chains: Chains, burn_in: int, random: Random) -> _Summary:
    law = data.law
    eta_hop = chains.settings.eta_hop
    kept = chains.totals[:, :, burn_in:]
    by_chain = (*kept.shape[:3], -1)
    sizes, hopped, ticks = kept.flatten(1, 2).double().chunk(3, -1)
    mean_hops = hopped[:, :1].sum(-1, keepdim=True) / sizes[:, :1].sum(-1, keepdim=True)
    hopped = hopped + eta_hop
    failed = (ticks / chains.ticks[:, None, None] + eta_hop) * data.unit[..., None]
    order = align(sizes, law.position(failed / hopped), mean_hops)

    # Given the labels, the shares are Dirichlet(members), and each hop is beta or gamma in its hops and failures.
    sizes = sizes.gather(-1, order)
    members = sizes + chains.settings.eta_mix
    hopped = hopped.gather(-1, order)
    failed = failed.gather(-1, order)
    log_mix = random.log_gamma(members).log_softmax(-1)
    log_odds = law.draw_log_odds(hopped, failed, random)
    # An empty species has the prior's hop, which would swamp the mean of a slow one that is empty now and then.
    counted = (sizes > 0) | (sizes == 0).all(1, keepdim=True)
    return _Summary(
        hop=torch.where(counted, law.hop(failed / hopped), torch.nan).nanmean(1),
        mix=normalize(members.mean(1), 1, -1),
        hop_draws=law.hop(log_odds.exp()).view(by_chain),
        mix_draws=log_mix.exp().view(by_chain),
        last_order=order.view(by_chain)[:, :, -1].clone(),
        # Averaging each draw's probabilities is more precise than counting labels, and needs only the histogram.
        probabilities=mean_probabilities(data, log_mix, log_odds),
        last_labels=chains.labels.permute(1, 2, 0),
        occupied=chains.totals[..., : sizes.shape[-1]].count_nonzero(-1),
        thinning=order.new_full((len(order),), chains.settings.thinning),
    )


def _report(data: Histogram, summary: _Summary, seed: int) -> GibbsFit:
    sets, species = summary.hop.shape
    order, by_bin = in_order(data, summary.probabilities, summary.hop)

    def renumber(values: torch.Tensor) -> torch.Tensor:
        return values.gather(-1, order.view(sets, *[1] * (values.ndim - 2), species).expand_as(values))

    # A particle with no trials has the label −1, which wraps round to the entry that is added here.
    numbers = pad(renumber(summary.last_order).argsort(), (0, 1), value=UNDETERMINED)
    return GibbsFit(
        labels=labels_of(data, by_bin),
        hop=data.unflatten(renumber(summary.hop)),
        mix=data.unflatten(renumber(summary.mix)),
        last_labels=data.unflatten(numbers.gather(-1, summary.last_labels.long() % (species + 1))),
        occupied=data.unflatten(summary.occupied),
        hop_draws=data.unflatten(renumber(summary.hop_draws)),
        mix_draws=data.unflatten(renumber(summary.mix_draws)),
        seed=seed,
        _histogram=data,
        _bin_probabilities=by_bin,
        _thinning=data.unflatten(summary.thinning),
    )
