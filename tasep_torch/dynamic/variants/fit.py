"""Fit a surveillance table: `fit_ode_mixture` on its counts, with defaults that suit variants."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch.distributions import Normal

from ...ode.observation.reading import FEWEST_TIMES
from ...ode.priors import PriorLike
from ...ode.priors.parts import MOST_UNKNOWNS
from ...ode.result import ConvergenceError
from ...ode.result.warning import warn
from ...ode.systems import NamedSystem, RightHandSide, constant_growth
from ..components.counts import Counts
from ..fit import fit_ode_mixture
from ..result import ODEMixtureFit
from .table import LUMP_RARE_VARIANTS, VariantCounts, read_table

# A normal prior moves an estimate by rate × standard error / sd², in standard errors. So this sd, per day, moves even
# a rate of 0.5 ± 0.1 by only a twentieth of its error.
_SD_OF_RATES = 1.0
# A short table determines only faster rates. So one sd changes the log-odds by at least this, from end to end.
_LEAST_CHANGE_OF_LOG_ODDS = 50.0


def fit_variants(
    table: pd.DataFrame,
    *,
    date: Hashable | None = None,
    region: Hashable | None = None,
    variant: Hashable | None = None,
    count: Hashable | None = None,
    reference: str | None = None,
    f: RightHandSide = constant_growth,
    prior: PriorLike | None = None,
    **options: Any,
) -> ODEMixtureFit:
    """Draw from the posterior of each variant's growth rate, given a table of how often each was seen.

    By default this is multinomial logistic growth. The regions share the rates, and each has its own initial shares.
    Rows may come in any order. Absent rows are zeros, and repeated ones are added up. Rows with a blank cell, and
    variants and regions that have no sequences, are left out with a `FitWarning`.

    Args:
        table: A tidy DataFrame, whose columns or index hold the date, variant, count and perhaps region. They are
            found by their usual names. Without a count, each row is one sequence.
        date: The name of the column of dates, periods, text such as "2024-01-31", or numbers of days.
        region: The name of the column of regions.
        variant: The name of the column of variants.
        count: The name of the column of counts.
        reference: The variant against which the others grow. If left out, the one with the most sequences, of those
            that `prior` does not name.
        f: The ODE, on a clock of days since the first date. Its states are the variants: `reference` first, and the
            others sorted by name, or in the order of their categories. One of your own has no default reference.
        prior: Of the rates: one distribution for each of them, or a dict for some, by variant. Normal(0, 1) per day
            if left out, and wider for a table of under 50 days. With your own `f`, the prior of its θ.
        **options: For `fit_ode_mixture`, such as `sigma`, `initial_prior`, `time_limit`, `seed` and `device`.

    Returns:
        The fit, whose parameters are named for their variants. Its `shares` and `plot` give forecasts.

    Raises:
        ValueError: If a column or a date could be read in two ways, if a count is no whole number, or if there are
            over 32 variants or 500 unknowns.
        ConvergenceError: If the chains still disagree. Its `fit` holds the draws.

    Example:
        >>> import pandas as pd
        >>> weeks = ["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-22"]
        >>> counts = [900, 820, 690, 520, 100, 180, 310, 480]
        >>> table = pd.DataFrame({"date": weeks * 2, "variant": ["XBB"] * 4 + ["JN.1"] * 4, "count": counts})
        >>> fit = tt.fit_variants(table, sigma=0.05, seed=0)
        >>> fit.reference, round(float(fit.summary().loc["JN.1", "mean"]), 2)
        ('XBB', 0.1)
        >>> fit.shares(["2024-02-05"]).round({"mean": 1})[["date", "variant", "mean"]]
                date variant  mean
        0 2024-02-05     XBB   0.2
        1 2024-02-05    JN.1   0.8
    """
    read = read_table(table, {"date": date, "region": region, "variant": variant, "count": count})
    _require_dates(read)
    if options.get("initial_prior") is None:
        _limit_regions(read)

    has_constant_growth = f is constant_growth
    if has_constant_growth and reference is None:
        reference = _default_reference(read.counts, prior)
    variants = _reference_first(list(read.counts.columns), reference)
    if has_constant_growth:
        f = NamedSystem(constant_growth, states=tuple(variants), parameters=tuple(variants[1:]), positive=False)
        prior = _prior_of_rates(prior, variants, read.times)
    elif prior is None:
        raise ValueError("f is your own, so its parameters have no default prior; pass prior.")
    for sentence in read.omissions:
        warn(sentence)

    def described(fit: ODEMixtureFit) -> ODEMixtureFit:
        return replace(
            fit,
            reference=variants[0] if has_constant_growth else None,
            warnings=(*read.omissions, *fit.warnings),
            _notes=tuple(read.notes),
            _are_variants=True,
        )

    counts = read.counts[variants]
    try:
        fit = fit_ode_mixture(f, read.times, counts, components=Counts(), prior=prior, series=read.regions, **options)
    except ConvergenceError as error:
        if isinstance(error.fit, ODEMixtureFit):
            error.fit = described(error.fit)
        raise
    return described(fit)


def _require_dates(read: VariantCounts) -> None:
    dates = read.times[read.counts.any(axis=1)].nunique()
    if dates < FEWEST_TIMES:
        raise ValueError(f"table has sequences on only {dates} of its dates; pass at least {FEWEST_TIMES}.")


def _limit_regions(read: VariantCounts) -> None:
    regions = 1 if read.regions is None else len(set(read.regions))
    variants = read.counts.shape[1]
    unknowns = (regions + 1) * variants  # the initial states, the rates and σ
    if unknowns > MOST_UNKNOWNS:
        raise ValueError(
            f"{variants} variants in {regions:,} regions make {unknowns:,} unknowns, and a fit takes {MOST_UNKNOWNS}; "
            f"{LUMP_RARE_VARIANTS}, or fit at most {MOST_UNKNOWNS // variants - 1} regions at once."
        )


def _default_reference(counts: pd.DataFrame, prior: PriorLike | None) -> str:
    """The variant with the most sequences, of those to which the user has given no rate."""
    by_sequences = counts.sum().sort_values(ascending=False, kind="stable").index
    with_rates = prior if isinstance(prior, Mapping) else {}
    return next((name for name in by_sequences if name not in with_rates), by_sequences[0])


def _reference_first(variants: list[str], reference: str | None) -> list[str]:
    if reference is None:
        return variants
    first = str(reference).strip()
    if first not in variants:
        raise ValueError(f"reference is {reference!r}; pass a variant that has sequences, one of {variants}.")
    return [first, *(name for name in variants if name != first)]


def _prior_of_rates(given: PriorLike | None, variants: list[str], times: pd.Index) -> PriorLike:
    span = times.max() - times.min()
    days = span / pd.Timedelta(days=1) if isinstance(span, pd.Timedelta) else span
    sd = max(_SD_OF_RATES, _LEAST_CHANGE_OF_LOG_ODDS / days)
    weak = Normal(torch.zeros((), dtype=torch.float64, device="cpu"), sd)
    if given is None:
        return weak
    if not isinstance(given, Mapping):
        return given

    reference, *others = variants
    strangers = [name for name in given if name not in others]
    if strangers:
        raise ValueError(
            f"prior has the keys {strangers}, but the rates are those of {others} against {reference!r}; "
            "pass only those, or another reference."
        )
    return {name: given.get(name, weak) for name in others}
