"""`fit_rates`: check the request, search, and gather the result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..core.checks import number, one_of, whole_number
from ..core.devices import Device, choose_device, scaled_to
from ..core.progress import progress
from ..core.random import choose_seed
from ..core.user_warnings import FitWarning, warn_user
from ..lattice.models.parameters import LONGEST
from .fitted import Fitted
from .free_spread import current_interval, free_spreads
from .gene import Gene, Loss
from .lanes import Lanes
from .reading import ForEachGene, Labels, genes_of, read_labels, read_profiles
from .result import RateFit
from .search import Search, find_best
from .spread import Spread
from .tied_spread import tied_spreads
from .unknowns import FreeWaits, TiedWaits

_Table = dict[str, np.ndarray]

_SITES_AT_ONCE = {"cpu": 2**15, "cuda": 2**20}  # of genes that are fitted side by side
_USUAL_PRECISION = 0.01
_PRECISIONS = 1e-4, 1
_LEVELS = 0.01, 0.9999


class _Found(NamedTuple):
    """Of one gene."""

    fitted: Fitted
    spread: Spread
    has_converged: bool


def fit_rates(
    profile: ForEachGene,
    *,
    mean_density: ForEachGene | None = None,
    particle_size: int = 1,
    labels: Any = None,
    loss: Loss = "poisson",
    precision: float | None = None,
    level: float = 0.9,
    seed: int | None = None,
    device: Device = None,
) -> RateFit:
    """The site rates of open lanes in continuous time, from their stationary density profiles or from read counts.

    A profile stays the same when time runs faster, so the rates are relative to an entry rate of 1. The last is the
    exit's. A lane is called a gene here, and a particle is located by one site, such as a ribosome's A site.

    Args:
        profile: [sites], the densities or the reads. For several genes, [genes, sites], or a list of rows of any
            lengths, or a dict of them by name.
        mean_density: The particles on each site, on average. It is needed for reads, which give only the shape. Pass
            one number, or one for each gene.
        particle_size: The sites that a particle covers, which is about 10 codons for a ribosome.
        labels: Ties the rates. It is laid out like `profile`, with a string or number for each site. Sites with the
            same label then share one rate, in all the genes, and each gene has its own entry rate. One string for a
            gene is cut into codons, or into letters, whichever gives a label for each site.
        loss: "poisson" for the maximum likelihood of counts, or "squares" for the least sum of squared densities.
        precision: For a profile that is not counts, the standard error of a site of the mean density, as a share of it.
            There are then no intervals. It is 0.01 if this and `mean_density` are both left out.
        level: The share of the true rates that the intervals are to hold.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        A `RateFit`.

    Warns:
        FitWarning: If no free rates explain a profile, if a fit misses a mean density, or if a search did not
            converge.

    Example:
        >>> fit = tt.fit_rates([40, 85, 38, 44, 21, 42], mean_density=0.05, particle_size=2, seed=0)
        >>> int(fit.site_rates.argmin())
        1
    """
    device = choose_device(device)
    seed = choose_seed(seed)
    particle_size = whole_number("particle_size", particle_size, high=LONGEST)
    loss = one_of("loss", loss, ["poisson", "squares"])
    level = number("level", level, *_LEVELS)
    profiles = read_profiles(profile)
    if precision is not None:
        precision = number("precision", precision, *_PRECISIONS)
    elif mean_density is None:
        precision = _USUAL_PRECISION
    genes = genes_of(profiles, mean_density, particle_size, loss, precision)
    ties = None if labels is None else read_labels(labels, profiles)
    wanted_level = level if precision is None else None

    with progress("fit_rates", len(genes) if ties is None else None) as bar:
        lanes = Lanes(particle_size, seed, device, bar)
        if ties is None:
            found, tables = _fit_free(genes, lanes, wanted_level)
        else:
            found, tables = _fit_tied(genes, ties, lanes, wanted_level)
    observed = [gene.density if row.any() else row * np.nan for gene, row in zip(genes, profiles.rows, strict=True)]
    tables["sites"] = _joined([_site_columns(*each, wanted_level) for each in zip(found, observed, strict=True)])
    tables["genes"] = _joined(list(map(_gene_columns, found, observed))) | tables["genes"]
    if ties is not None:
        tables["sites"]["label"] = np.concatenate(ties.numbers)
    fit = RateFit(
        _tables={
            name: {key: torch.from_numpy(column) for key, column in table.items()} for name, table in tables.items()
        },
        _layout=profiles.layout,
        names=None if profiles.keys is None else tuple(map(_plain_name, profiles.keys)),
        labels=None if ties is None else ties.names,
        particle_size=particle_size,
        level=wanted_level,
        seed=seed,
    )
    for sentence in fit.warnings:
        warn_user(sentence, FitWarning)
    return fit.to(device)


def _fit_free(genes: Sequence[Gene], lanes: Lanes, level: float | None) -> tuple[list[_Found], dict[str, _Table]]:
    """Genes of like lengths go together."""
    lengths = np.array([len(gene.density) for gene in genes])
    order = lengths.argsort(kind="stable")
    groups = lengths[order].cumsum() // scaled_to(lanes.device, _SITES_AT_ONCE)
    found = {}
    for group in np.split(order, np.flatnonzero(np.diff(groups)) + 1):
        searches = [Search(FreeWaits(genes[gene])) for gene in group]
        find_best(searches, lanes)
        fits = [search.fitted[0] for search in searches]
        for gene, search, fitted, spread in zip(group, searches, fits, free_spreads(fits, lanes), strict=True):
            found[gene] = _Found(fitted, spread, search.has_converged)
        lanes.bar.update(len(group))
    in_order = [found[gene] for gene in range(len(genes))]
    if level is None:
        return in_order, {"genes": {}}
    lower, upper = np.transpose([current_interval(each.fitted, level) for each in in_order]).copy()
    return in_order, {"genes": {"current_lower": lower, "current_upper": upper}}


def _fit_tied(
    genes: Sequence[Gene], ties: Labels, lanes: Lanes, level: float | None
) -> tuple[list[_Found], dict[str, _Table]]:
    unknowns = TiedWaits(genes, ties.numbers)
    search = Search(unknowns)
    find_best([search], lanes)
    spreads = tied_spreads(unknowns, search.values, search.fitted, lanes)
    found = [_Found(*each, search.has_converged) for each in zip(search.fitted, spreads.sites, strict=True)]
    entries = {f"entry_{name}": column for name, column in _rate_columns(spreads.entries, level).items()}
    return found, {"labels": _rate_columns(spreads.labels, level), "genes": entries}


def _rate_columns(spread: Spread, level: float | None) -> _Table:
    interval = {} if level is None else spread.rates(level)._asdict()
    return {"rate": 1 / spread.waits, **interval, "is_determined": spread.is_determined()}


def _site_columns(found: _Found, observed: np.ndarray, level: float | None) -> _Table:
    fitted = found.fitted
    return _rate_columns(found.spread, level) | {
        "observed": observed,
        "density": fitted.density,
        "blocked": fitted.current * fitted.blocked.times,
    }


def _gene_columns(found: _Found, observed: np.ndarray) -> _Table:
    fitted = found.fitted
    residuals = fitted.density - observed
    values = {
        "length": len(residuals),
        "current": fitted.current,
        "collisions": fitted.blocked.times.sum() / fitted.stays.sum(),
        "sum_of_squares": residuals @ residuals,
        "mean_density": fitted.density.mean(),
        "given_mean_density": fitted.gene.density.mean(),
        "misfit": np.sqrt(np.mean(residuals**2)) / fitted.gene.density.mean(),
        "is_explained": fitted.is_explained,
        "has_converged": found.has_converged and fitted.is_stationary,
    }
    return {name: np.array([value]) for name, value in values.items()}


def _plain_name(key: object) -> int | str:
    """A saved result can hold only plain values."""
    return int(key) if isinstance(key, int | np.integer) else str(key)


def _joined(tables: Sequence[_Table]) -> _Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
