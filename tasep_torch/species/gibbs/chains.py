"""The chains of the collapsed Gibbs sampler: their state, and how they are run and extended.

The kernels count failures in whole *ticks*, so that a species' total stays exact as particles come and go. In parallel
time a tick is a step. In continuous time it is a small fraction of the fastest particle's mean wait.
"""

from dataclasses import dataclass, replace

import torch

from ...core.devices import empty
from ...core.progress import progress
from ..histogram import Histogram
from .back_ends import NO_LABEL, Arrays, Settings, kernels_for

# One call of a kernel should be short enough to show progress, and long enough to repay its first pass over the labels.
_UPDATES_IN_A_CALL = 2**20  # of one chain
_FEWEST_SWEEPS_IN_A_CALL = 4

_TICKS_PER_UNIT = 2.0**24  # at which a count of ticks is gamma to the precision of float32
_FEWEST_TICKS_PER_UNIT = 100  # at which the fastest particle's variance is 1% off
_MOST_TICKS = 2.0**62  # in a data set, whose totals are int64


@dataclass(frozen=True)
class Chains:
    """Every chain of some data sets. Running them changes `labels` and `totals` in place.

    Attributes:
        particles: [particles, (hops, failures), sets], with the failures in ticks.
        ticks_per_unit: [sets], in the histogram's `unit` of time.
        labels: [particles, sets, chains]
        totals: [sets, chains, records, 3 × species], the `Totals` of evenly spaced sweeps, field after field.
        settings: The priors, the seed and the spacing of the records.
    """

    particles: torch.Tensor
    ticks_per_unit: torch.Tensor
    labels: torch.Tensor
    totals: torch.Tensor
    settings: Settings

    @property
    def species(self) -> int:
        return self.totals.shape[3] // 3

    @property
    def records(self) -> int:
        return self.totals.shape[2]

    @property
    def sweeps(self) -> int:
        """How many it takes to fill the records."""
        return self.records * self.settings.thinning

    def run(self, first_sweep: int = 0) -> None:
        """Sweep until the records are full."""
        kernels = kernels_for(self.totals.device)
        arrays = Arrays(self.particles, self.labels, self.totals)
        prior_failures = (self.settings.eta_hop * self.ticks_per_unit).float()
        sweeps_in_a_call = max(_UPDATES_IN_A_CALL // len(self.particles), _FEWEST_SWEEPS_IN_A_CALL)
        with progress("Gibbs", self.sweeps - first_sweep) as bar:
            for first in range(first_sweep, self.sweeps, sweeps_in_a_call):
                sweeps = range(first, min(first + sweeps_in_a_call, self.sweeps))
                kernels.sample(arrays, prior_failures, sweeps, self.settings)
                bar.update(len(sweeps))

    def take(self, sets: torch.Tensor | slice) -> "Chains":
        """Those of some data sets."""
        return replace(
            self,
            particles=self.particles[..., sets],
            ticks_per_unit=self.ticks_per_unit[sets],
            labels=self.labels[:, sets],
            totals=self.totals[sets],
        )

    def doubled(self, sets: torch.Tensor) -> "Chains":
        """Those of some data sets, run on to twice their sweeps. Every second record is dropped to make room."""
        chosen = self.take(sets)
        chosen.totals[:, :, : self.records // 2] = chosen.totals[:, :, 1::2].clone()
        longer = replace(
            chosen,
            particles=chosen.particles.contiguous(),
            labels=chosen.labels.contiguous(),
            settings=self.settings._replace(thinning=2 * self.settings.thinning),
        )
        longer.run(first_sweep=self.sweeps)
        return longer


def new_chains(data: Histogram, settings: Settings, *, chains: int, records: int, species: int) -> Chains:
    """Chains that have not run. They have no labels, so the kernel will draw them uniformly."""
    sets = len(data.counts)
    device = data.counts.device
    if data.law.continuous:
        units = data.failures / data.unit
        ticks_per_unit = _ticks_per_unit(units.sum(1))
        ticks = (units * ticks_per_unit[:, None]).round().long()
    else:
        ticks_per_unit = torch.ones(sets, dtype=torch.float64, device=device)
        ticks = data.failures
    hops_of_particles = data.hops.gather(1, data.bin_of)
    ticks_of_particles = ticks.gather(1, data.bin_of)
    return Chains(
        particles=torch.stack([hops_of_particles.T, ticks_of_particles.T], 1),
        ticks_per_unit=ticks_per_unit,
        labels=torch.full((data.particles, sets, chains), NO_LABEL, dtype=torch.int8, device=device),
        totals=empty((sets, chains, records, 3 * species), torch.int64, device),
        settings=settings,
    )


def _ticks_per_unit(total_units: torch.Tensor) -> torch.Tensor:
    """[sets], as many as float32 can use, or fewer if a data set's total time would overflow."""
    ticks = (_MOST_TICKS / total_units).clamp(max=_TICKS_PER_UNIT)
    if ticks.min() < _FEWEST_TICKS_PER_UNIT:
        raise ValueError(
            f"trials sum to {total_units.max():.3g} times the fastest particle's mean wait, which is too wide a range "
            "for fit_gibbs; leave out the extremes, or call fit_em or identify."
        )
    return ticks
