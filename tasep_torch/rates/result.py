"""What `fit_rates` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from ..core.results import Result
from ..core.tables import format_table
from ..lattice.models import TASEP
from .reading import Layout

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_PRINTED = 10  # genes
_LARGEST_SHORTFALL = 0.1  # of a fit's mean density. Noise in the reads leaves far less.


class _Column:
    """An attribute that shows one column of a table, laid out as the profile was. It is None where there is none."""

    def __init__(self, table: str, column: str | None = None) -> None:
        self._table = table
        self._column = column

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, fit: "RateFit | None", owner: type) -> Any:
        if fit is None:
            return self
        values = fit._tables.get(self._table, {}).get(self._column or self._name)
        shown = None if values is None else fit._laid_out(self._table, values)
        vars(fit)[self._name] = shown  # so that a loop over genes splits the column once
        return shown


@dataclass(frozen=True, eq=False, repr=False)
class RateFit(Result):
    """The rates that best explain some profiles. Each gene's unit of time is its mean wait to enter.

    For one gene, the attributes of sites are [sites], and those of genes are single numbers. For several, those of
    genes are [genes], and those of sites are [genes, sites], or a list of rows if the profiles were a list or a dict.
    `fit[gene]` picks one gene by its name, or by its place unless the names are whole numbers too.

    Attributes:
        site_rates: Of the hop from each site. The last is the exit rate.
        lower: The low end of each rate's interval. None unless the profile was counts.
        upper: The high end, which is infinite where the reads allow a site to take no time.
        is_determined: Whether the data fix each rate, so that the ends of its 90% interval are within a factor of 4.
        observed: Each site's density in the data. It is NaN in a gene without reads.
        density: Each site's density under the fitted rates.
        blocked: The share of time that each site holds a particle that touches the next one, as in a `Measurement`.
        current: Of each gene.
        current_lower: The low end of its interval. None unless the profile was counts, and the rates are free.
        current_upper: The high end.
        collisions: The share of its time on each gene that a particle spends blocked.
        sum_of_squares: Of each gene's differences between `density` and `observed`.
        misfit: The root mean square of those differences, as a share of the gene's mean density.
        is_explained: Whether the noise of the data accounts for each gene's misfit.
        has_converged: Whether each gene's search ended at a best fit, in a stationary state.
        labels: The distinct labels, as strings in order. This and the next four are None unless the rates were tied.
        label_rates: [labels], in a unit of time that makes the mean wait of all the sites 1.
        label_lower: [labels], the low end of each one's interval.
        label_upper: [labels], the high end.
        entry_rates: Of each gene, in that unit. A site's rate is its label's, over its gene's entry rate.
        names: The keys of the profiles, as whole numbers or strings. None if the profiles were no dict.
        particle_size: As it was given.
        level: The share that the intervals are to hold, or None if there are none.
        seed: The seed that repeats this fit.

    Example:
        >>> fit = tt.fit_rates({"a": [9, 30, 11], "b": [52, 48]}, mean_density=0.05, seed=0)
        >>> fit["b"].site_rates.shape
        torch.Size([2])
    """

    _tables: dict[str, dict[str, torch.Tensor]]  # of "sites", gene after gene, of "genes", and of "labels"
    _layout: Layout
    names: tuple[int | str, ...] | None
    labels: tuple[str, ...] | None
    particle_size: int
    level: float | None
    seed: int

    site_rates = _Column("sites", "rate")
    lower = _Column("sites")
    upper = _Column("sites")
    is_determined = _Column("sites")
    observed = _Column("sites")
    density = _Column("sites")
    blocked = _Column("sites")
    current = _Column("genes")
    current_lower = _Column("genes")
    current_upper = _Column("genes")
    collisions = _Column("genes")
    sum_of_squares = _Column("genes")
    misfit = _Column("genes")
    is_explained = _Column("genes")
    has_converged = _Column("genes")
    entry_rates = _Column("genes", "entry_rate")
    label_rates = _Column("labels", "rate")
    label_lower = _Column("labels", "lower")
    label_upper = _Column("labels", "upper")

    @cached_property
    def _lengths(self) -> list[int]:
        return self._tables["genes"]["length"].tolist()

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *self._lengths])

    def _laid_out(self, table: str, values: torch.Tensor) -> torch.Tensor | list[torch.Tensor]:
        if table == "genes" and self._layout == "single":
            return values[0]
        if table != "sites" or self._layout == "single":
            return values
        return values.view(len(self), -1) if self._layout == "array" else list(values.split(self._lengths))

    @property
    def model(self) -> TASEP:
        """The fitted lane, or a batch with one for each gene, to pass to `measure`, `simulate` or `evolve`."""
        length = self._lengths[0] if self._layout == "single" else self._lengths
        return TASEP(length, 1.0, site_rates=self.site_rates, particle_size=self.particle_size, update="continuous")

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[Self]:
        return map(self._at, range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __getitem__(self, gene: int | str) -> Self:
        return self._at(self._place_of(gene))

    @cached_property
    def _places(self) -> dict[int | str, int]:
        return {name: place for place, name in enumerate(self.names or ())}

    def _at(self, place: int) -> Self:
        rows = {
            "sites": slice(*self._starts[place : place + 2]),
            "genes": slice(place, place + 1),
            "labels": slice(None),
        }
        tables = {
            name: {key: column[rows[name]] for key, column in table.items()} for name, table in self._tables.items()
        }
        return replace(self, _tables=tables, _layout="single", names=self.names and self.names[place : place + 1])

    def _place_of(self, gene: int | str) -> int:
        if gene in self._places:
            return self._places[gene]
        if isinstance(gene, str) or any(isinstance(name, int) for name in self._places):
            raise KeyError(f"No gene is named {gene!r}; pass one of the fit's names.")
        if not hasattr(gene, "__index__") or not -len(self) <= gene < len(self):
            raise IndexError(f"The gene is {gene!r}; pass one name, or one place from 0 to {len(self) - 1}.")
        return int(gene) % len(self)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the call issued as a `FitWarning`."""
        genes = self._host("genes")
        sentences = []
        is_unexplained = genes["has_converged"] & ~genes["is_explained"]
        if self.labels is None and is_unexplained.any():
            sentences.append(
                f"No TASEP with particles of size {self.particle_size} makes the profile{self._of(is_unexplained)}: "
                f"the best fit is off by {100 * genes['misfit'][is_unexplained].max():.3g}% of the mean density"
                f"{' at worst' if is_unexplained.sum() > 1 else ''}. Check particle_size and the mean density, "
                "and compare density with observed."
            )
        shortfall = 1 - genes["mean_density"] / genes["given_mean_density"]
        if shortfall.max() > _LARGEST_SHORTFALL:
            sentences.append(
                f"The best fit{self._of(shortfall > _LARGEST_SHORTFALL)} has up to {shortfall.max():.0%} fewer "
                "particles than the mean density. That must count each particle on one site, not on all that it covers."
            )
        if not genes["has_converged"].all():
            sentences.append(
                f"The search did not converge{self._of(~genes['has_converged'], 'for')}, so better rates may exist. "
                "That happens where a queue fills much of a lane; check the mean density, or try another seed."
            )
        return tuple(sentences)

    def _of(self, is_meant: np.ndarray, preposition: str = "of") -> str:
        if self._layout == "single":
            return ""
        first = self._gene_names()[is_meant.argmax()]
        others = f" and {is_meant.sum() - 1:,} more" if is_meant.sum() > 1 else ""
        return f" {preposition} gene {first}{others}"

    def _gene_names(self) -> np.ndarray:
        return np.arange(len(self)) if self.names is None else np.array(self.names, object)

    def _host(self, table: str) -> dict[str, np.ndarray]:
        return {name: column.numpy(force=True) for name, column in self._tables[table].items()}

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each site of each gene. Sites are numbered from 0."""
        import pandas as pd

        columns = self._host("sites")
        places = {
            "gene": self._gene_names().repeat(self._lengths),
            "site": np.arange(self._starts[-1]) - self._starts[:-1].repeat(self._lengths),
        }
        if self.labels is not None:
            places["label"] = np.array(self.labels)[columns.pop("label")]
        return pd.DataFrame(places | columns)

    def gene_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each gene. With tied rates it has the entry rates, and their intervals."""
        import pandas as pd

        return pd.DataFrame({"gene": self._gene_names()} | self._host("genes"))

    def label_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each label: its rate, its interval, and whether the data determine it.

        Raises:
            ValueError: If the rates were not tied.
        """
        import pandas as pd

        if self.labels is None:
            raise ValueError("This fit has no labels; pass labels to fit_rates, or call to_frame for the sites.")
        return pd.DataFrame({"label": self.labels} | self._host("labels"))

    def plot(self) -> "Figure":
        """Draw one gene's fitted profile over its data, and its rates.

        For several genes it draws the rates of the labels, or else the first gene. `fit[gene].plot()` draws another.

        Returns:
            A Matplotlib figure.
        """
        from .. import plots

        if len(self) > 1 and self.labels is not None:
            return plots.label_rates(self.labels, plots.Rates(**self._host("labels")))
        gene = self._at(0)
        sites = gene._host("sites")
        rates = plots.Rates(**{name: sites[name] for name in plots.Rates._fields if name in sites})
        title = str(gene.names[0]) if gene.names else ""
        return plots.fitted_profile(sites["observed"], sites["density"], sites["blocked"], rates, title)

    def __repr__(self) -> str:
        is_determined = self._tables["sites"]["is_determined"]
        ties = "" if self.labels is None else f", tied by {len(self.labels):,} labels"
        genes = "1 gene" if len(self) == 1 else f"{len(self):,} genes"
        title = f"Rates of {len(is_determined):,} sites in {genes}{ties}, seed {self.seed}"
        columns = {name: column[:_MOST_PRINTED].tolist() for name, column in self._host("genes").items()}
        shown = ["length", "entry_rate", "current", "collisions", "misfit", "is_explained"]
        table = {"gene": self._gene_names()[:_MOST_PRINTED].tolist()} | {
            name: columns[name] for name in shown if name in columns
        }
        lines = [title, format_table(table)]
        if len(self) > _MOST_PRINTED:
            lines.append(f"gene_frame() has the other {len(self) - _MOST_PRINTED:,} genes.")
        lines.append(f"The data determine {int(is_determined.sum()):,} of the sites' rates.")
        return "\n".join([*lines, *self.warnings])
