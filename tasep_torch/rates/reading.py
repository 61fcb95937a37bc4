"""Read the profiles, mean densities and labels that `fit_rates` is given."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import torch

from ..core.checks import Data, as_tensor, is_instance, is_table
from ..core.ragged import as_flat, is_list_of_rows
from .gene import Gene, Loss

Layout: TypeAlias = Literal["single", "array", "list"]
ForEachGene: TypeAlias = Data | Sequence[Data] | Mapping[Any, Data]

_LONGEST_GENE = 100_000
_MOST_LABELS = 5000  # their covariance is a full matrix. Pairs of codons are 4,096.
_LEAST_MEAN_DENSITY = 1e-6
_MOST_READS = 1e15  # on one site
_READS_OF_NONE = 1e-6  # that a gene without reads is taken to have, spread evenly
_BASES_IN_A_CODON = 3
_CODON = re.compile("[ACGTUN]{3}", re.IGNORECASE)


class Profiles(NamedTuple):
    """As they were given."""

    rows: list[np.ndarray]
    layout: Layout
    keys: list[Any] | None  # of a mapping

    def name_of(self, argument: str, gene: int) -> str:
        if self.layout == "single":
            return argument
        return f"{argument}[{gene if self.keys is None else self.keys[gene]!r}]"


class Labels(NamedTuple):
    names: tuple[str, ...]  # in order
    numbers: list[np.ndarray]  # of each site, for each gene


def read_profiles(data: Any) -> Profiles:
    if is_table(data) and np.shape(data)[1] > 1:
        raise ValueError(
            "profile is a table of several columns; pass its column of reads, "
            "or for several genes a dict, such as dict(list(table.groupby('gene')['reads']))."
        )
    if _is_mapping(data):
        keys, items = _keys_and_items(data)
        profiles = Profiles([_numbers("profile", item) for item in items], "list", keys)
    elif is_list_of_rows(data, "profile"):
        profiles = Profiles([_numbers("profile", item) for item in data], "list", None)
    else:
        values = _numbers("profile", data)
        profiles = Profiles(list(values), "array", None) if values.ndim == 2 else Profiles([values], "single", None)
    if not profiles.rows:
        raise ValueError("profile holds no gene; pass at least one.")
    for gene, row in enumerate(profiles.rows):
        _check_row(profiles.name_of("profile", gene), row)
    return profiles


def _is_mapping(data: Any) -> bool:
    """A pandas column is one if it holds a row for each gene."""
    if is_instance(data, "pandas", "Series"):
        return any(np.ndim(item) for item in data.iloc[:1])
    return isinstance(data, Mapping)


def _keys_and_items(data: Any) -> tuple[list[Any], list[Any]]:
    return [key for key, _ in data.items()], [item for _, item in data.items()]


def _numbers(name: str, data: Any) -> np.ndarray:
    return as_flat(name, data).to("cpu", torch.float64, copy=True).numpy()


def _check_row(name: str, row: np.ndarray) -> None:
    if row.ndim != 1 or not 1 <= len(row) <= _LONGEST_GENE:
        raise ValueError(f"{name} has shape {list(row.shape)}; pass a number for each of 1 to {_LONGEST_GENE:,} sites.")
    if np.isnan(row).any():
        raise ValueError(
            f"{name} has NaN at site {np.isnan(row).argmax()}; write 0 for a site with no reads, "
            "and pass genes of unequal lengths as a list of rows, without padding."
        )
    is_valid = (row >= 0) & (row <= _MOST_READS)
    if not is_valid.all():
        site = is_valid.argmin()
        raise ValueError(f"{name} has {row[site]:g} at site {site}; pass numbers from 0 to {_MOST_READS:g}.")


def genes_of(
    profiles: Profiles, mean_density: ForEachGene | None, particle_size: int, loss: Loss, precision: float | None
) -> list[Gene]:
    """The profiles are counts if there is no `precision`."""
    if mean_density is None:
        means = _own_means(profiles)
    else:
        means = _given_means(profiles, mean_density)
        if not any(row.any() for row in profiles.rows):
            raise ValueError("profile holds no reads at all; pass a gene that has some.")
    if precision is None:
        _check_counts(profiles)
    genes = []
    for row, mean in zip(profiles.rows, means, strict=True):
        if row.any():
            reads_on_a_site = row.mean() if precision is None else precision**-2
            genes.append(Gene(row * (mean / row.mean()), reads_on_a_site / mean, particle_size, loss))
        else:
            genes.append(Gene(np.full(len(row), mean), _READS_OF_NONE / (len(row) * mean), particle_size, loss))
    return genes


def _check_counts(profiles: Profiles) -> None:
    for gene, row in enumerate(profiles.rows):
        is_whole = row == row.round()
        if not is_whole.all():
            raise ValueError(
                f"{profiles.name_of('profile', gene)} has {row[is_whole.argmin()]:g} at site {is_whole.argmin()}, "
                "which is no count, so its noise is not known; pass raw counts, round those of shared reads, "
                "or pass precision, the relative error of a site."
            )


def _own_means(profiles: Profiles) -> np.ndarray:
    for gene, row in enumerate(profiles.rows):
        name = profiles.name_of("profile", gene)
        if row.max() > 1 or (row.any() and (row == row.round()).all()):
            raise ValueError(
                f"{name} looks like reads, with {row.max():g} on one site; "
                "pass mean_density, the particles on each site on average, or pass densities below 1."
            )
        if row.mean() < _LEAST_MEAN_DENSITY:
            raise ValueError(
                f"{name} has a mean of {row.mean():g}; pass densities of at least {_LEAST_MEAN_DENSITY:g}."
            )
    return np.array([row.mean() for row in profiles.rows])


def _given_means(profiles: Profiles, data: Any) -> np.ndarray:
    if _is_keyed(data, profiles):
        data = _in_order("mean_density", data, profiles)
    means = as_tensor("mean_density", data).to("cpu", torch.float64).numpy()
    genes = len(profiles.rows)
    if means.shape not in ((), (genes,)):
        raise ValueError(
            f"mean_density has shape {list(means.shape)}; pass one number, or one for each of {genes} genes."
        )
    means = np.broadcast_to(means, genes)
    is_valid = (means >= _LEAST_MEAN_DENSITY) & (means < 1)
    if not is_valid.all():
        gene = int(is_valid.argmin())
        raise ValueError(
            f"{profiles.name_of('mean_density', gene)} is {means[gene]:g}; pass the particles on each site, "
            f"from {_LEAST_MEAN_DENSITY:g} to below 1. That is a gene's ribosomes over its codons."
        )
    return means


def _is_keyed(data: object, profiles: Profiles) -> bool:
    """A pandas column is matched by name, where the genes have names."""
    return isinstance(data, Mapping) or (profiles.keys is not None and is_instance(data, "pandas", "Series"))


def _in_order(name: str, data: Any, profiles: Profiles) -> list[Any]:
    if profiles.keys is None:
        raise ValueError(f"{name} is a dict, and profile is not; pass both as dicts with the same keys, or as lists.")
    missing = [key for key in profiles.keys if key not in data]
    if missing:
        raise ValueError(f"{name} lacks the gene {missing[0]!r}; give it an entry under each key of profile.")
    return [data[key] for key in profiles.keys]


def read_labels(data: Any, profiles: Profiles) -> Labels:
    import pandas as pd

    if _is_keyed(data, profiles):
        data = _in_order("labels", data, profiles)
    for_each_gene = [data] if profiles.layout == "single" else data
    if (
        isinstance(for_each_gene, str)
        or not hasattr(for_each_gene, "__len__")
        or len(for_each_gene) != len(profiles.rows)
    ):
        raise ValueError(
            f"labels must hold a sequence for each of the {len(profiles.rows):,} genes; pass a list of them."
        )
    rows = [
        _labels_of(profiles.name_of("labels", gene), labels, len(row))
        for gene, (labels, row) in enumerate(zip(for_each_gene, profiles.rows, strict=True))
    ]
    numbers, spellings = pd.factorize(np.concatenate(rows))
    merged, names = pd.factorize(np.array([_in_one_spelling(label) for label in spellings], object), sort=True)
    if len(names) > _MOST_LABELS:
        raise ValueError(f"labels has {len(names):,} distinct values; pass at most {_MOST_LABELS:,}, or leave it out.")
    return Labels(tuple(map(str, names)), np.split(merged[numbers], np.cumsum([len(row) for row in rows])[:-1]))


def _labels_of(name: str, data: Any, sites: int) -> np.ndarray:
    import pandas as pd

    if isinstance(data, str):
        data = _letters_or_codons(name, data, sites)
    labels = np.asarray(data.tolist() if hasattr(data, "tolist") else data, object)
    if labels.shape != (sites,):
        raise ValueError(f"{name} has shape {list(labels.shape)}; pass a label for each of the {sites:,} sites.")
    if pd.isna(labels).any():
        raise ValueError(
            f"{name} has no value at site {pd.isna(labels).argmax()}; give such sites a label of their own."
        )
    return labels


def _letters_or_codons(name: str, sequence: str, sites: int) -> list[str]:
    letters = "".join(sequence.split()).upper()
    if len(letters) == sites:
        return list(letters)
    if len(letters) != _BASES_IN_A_CODON * sites:
        raise ValueError(
            f"{name} has {len(letters):,} letters for {sites:,} sites; pass one letter or one codon for each site, "
            "and leave out a start or stop codon that the profile lacks."
        )
    return [letters[first : first + _BASES_IN_A_CODON] for first in range(0, len(letters), _BASES_IN_A_CODON)]


def _in_one_spelling(label: object) -> object:
    """A codon is the same in either letter case, and as RNA or DNA."""
    is_codon = isinstance(label, str) and _CODON.fullmatch(label.strip())
    return str(label).strip().upper().replace("U", "T") if is_codon else label
