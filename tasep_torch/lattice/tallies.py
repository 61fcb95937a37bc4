"""What each replica has seen since burn-in, and the averages that follow."""

import numpy as np
import torch

from ..devices import CPU
from .legs import Traffic
from .models import Ring
from .rules import Plan

MARKS = 64  # of the time, in each epoch


class Tallies:
    """Sums in ticks, [sets, replicas, ...]. They are kept on the CPU, so that every device gives the same averages."""

    def __init__(self, plan: Plan, traffic: Traffic, replicas: int) -> None:
        self.plan, self.replicas, model = plan, replicas, plan.model
        sets, species = plan.tables.hop_scales.shape
        self.is_ring, self.lengths = isinstance(model, Ring), plan.lengths.astype(float)
        self.drawn = isinstance(model, Ring) and model.species is None and species > 1
        # A ring without site rates is the same everywhere, and needs no sums.
        self.columns = (
            0 if self.is_ring and model.site_rates is None else int(plan.lengths.max()) + 2 * (not self.is_ring)
        )
        self.window = np.maximum(plan.tables.holes, 1)
        self.rows, self.batches = np.zeros(sets), np.zeros(sets)
        self.time, self.scatter = np.zeros((sets, replicas)), np.zeros((sets, replicas))
        self.stays = np.zeros((sets, replicas, species, int(plan.lengths.max()) if self.columns else 0))
        exists = np.arange(traffic.species.shape[1]) < plan.tables.widths[:, None, None]
        of_ring = traffic.species.cpu().numpy().reshape(sets, replicas, -1)
        self.members = np.stack([((of_ring == k) & exists).sum(-1) for k in range(species)], -1).astype(float)
        # How many particles pass a site in each row.
        self.crossings = plan.tables.widths / self.lengths if self.is_ring else np.ones(sets)

    @staticmethod
    def blank(count: int, species: int, length: int, device: torch.device) -> dict[str, torch.Tensor]:
        shapes = {"current": (), "density": (length,), "species_density": (species, length), "travel_time": ()}
        shapes |= {"species_travel_time": (species,), "current_variance": ()}
        shapes |= {f"{name}_error": shape for name, shape in shapes.items()}
        fields = {
            name: torch.zeros(count, *shape, dtype=torch.float64, device=device) for name, shape in shapes.items()
        }
        return fields | {name: torch.zeros(count, dtype=torch.int64, device=device) for name in ("burn_in", "rows")}

    def run_epoch(
        self, traffic: Traffic, sets: np.ndarray, counts: np.ndarray, rows: int, legs: int, burn_in: np.ndarray
    ) -> None:
        """Advance the sets' lattices, and add up those that count."""
        chosen, steps = sets[counts], []
        for _ in range(legs):
            traffic.restart_clock()
            last, before = traffic.last_times(), traffic.clock()
            leg = traffic.advance(rows // legs, MARKS // legs, self.columns * bool(len(chosen)))
            steps.append(leg.marks.long().diff(prepend=last))
            self.time[chosen] += self._of(traffic.clock() - before, counts) / self.window[chosen, None]
            if leg.sums.numel():
                sums = self._of(leg.sums, counts)
                self.stays[chosen] += (
                    sums if self.is_ring else np.diff(sums[..., 1:]) * self._inside(chosen)[:, None, None]
                )
                self.members[chosen] += 0 if self.is_ring else sums[..., 0]
        if len(chosen):
            elapsed = np.pad(self._of(torch.cat(steps, 1), counts).cumsum(-1), ((0, 0), (0, 0), (1, 0)))
            self.rows[chosen] += rows
            # Batches should outlast the correlations, which burn-in does several times over.
            strides = 2 ** np.ceil(np.log2(burn_in[counts] / 4 / (rows / MARKS))).clip(0, 5).astype(int)
            for stride in np.unique(strides):
                batches = np.diff(elapsed[strides == stride, :, ::stride]).astype(float)
                self.scatter[chosen[strides == stride]] += (
                    self._variance(batches) / (stride * rows / MARKS) * (MARKS // stride)
                )
                self.batches[chosen[strides == stride]] += MARKS // stride

    def _of(self, values: torch.Tensor, counts: np.ndarray) -> np.ndarray:
        return values.unflatten(0, (-1, self.replicas))[torch.from_numpy(counts).to(values.device)].to(CPU).numpy()

    def _inside(self, sets: np.ndarray) -> np.ndarray:
        return np.arange(int(self.lengths.max())) < self.lengths[sets, None]

    def _variance(self, batches: np.ndarray) -> np.ndarray:
        """Of a batch's time in the long run: its own, and twice its covariance with the next, which undoes its ends."""
        if self.drawn:  # each replica has its own mean
            return np.square(np.diff(batches)).mean(-1) / 2
        excess = batches - batches.mean((1, 2), keepdims=True)
        estimate = np.square(excess).mean(-1) + 2 * (excess[..., 1:] * excess[..., :-1]).mean(-1)
        return estimate / (1 - 3 / excess[0].size)

    def _relative_variance(self, sets: np.ndarray) -> np.ndarray:
        """Of each replica's time, as the batches tell it."""
        variance = self.scatter[sets] / self.batches[sets, None] * self.rows[sets, None] / self.time[sets] ** 2
        return variance * ~self.plan.deterministic[sets, None]

    def _current(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In rows for each tick: its value, its error, and the part of that which a longer run would shrink."""
        rows, time, variance = self.rows[sets, None], self.time[sets], self._relative_variance(sets)
        if self.drawn:  # each ring has its own current, and noise in its time would bias the reciprocal upward
            rate, error = _ratio(rows / time / (1 + variance), np.ones_like(time))
        else:
            rate, error = _ratio(np.broadcast_to(rows, time.shape), time)
        # A run stops when its error looks small, so the replicas' scatter alone would be too small on average.
        in_time = rate * np.sqrt(variance.mean(1).clip(0) / self.replicas)
        error = np.maximum(error, in_time)
        return rate, error, in_time if self.drawn else error

    def relative_errors(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        current, error, in_time = self._current(sets)
        return error / current, in_time / current

    def report(self, sets: np.ndarray, burn_in: np.ndarray, results: dict[str, torch.Tensor]) -> None:
        ticks, crossings, time, stays = self.plan.ticks[sets], self.crossings[sets], self.time[sets], self.stays[sets]
        rate, rate_error, _ = self._current(sets)
        found = {"current": (rate * ticks * crossings, rate_error * ticks * crossings)}
        rates = self.rows[sets, None] / time if self.drawn else rate[:, None]
        variance = (
            self._relative_variance(sets) * time**2 / self.rows[sets, None] * rates**3 * (ticks * crossings**2)[:, None]
        )
        found["current_variance"] = _ratio(variance, np.ones_like(variance))
        if self.columns:
            spans = time[..., None, None]
            stays, spans = (stays / spans, np.ones_like(spans)) if self.drawn else (stays, spans)
            found |= {"species_density": _ratio(stays, spans), "density": _ratio(stays.sum(2), spans[:, :, 0])}
        else:
            found |= self._even_densities(sets)
        if self.is_ring:  # a lap
            laps = time / (self.rows[sets] * ticks / self.lengths[sets])[:, None]
            found["travel_time"] = _ratio(laps, np.ones_like(laps))
            found["species_travel_time"] = _ratio(laps[..., None] * self.members[sets], self.members[sets])
        else:
            members = self.members[sets]
            spent = stays.sum(-1) / ticks[:, None, None] + members * (not self.plan.model.continuous)
            found |= {
                "species_travel_time": _ratio(spent, members),
                "travel_time": _ratio(spent.sum(-1), members.sum(-1)),
            }
        self._write(sets, found, results)
        for name, values in ("burn_in", burn_in), ("rows", self.rows[sets]):
            results[name][self.plan.members[sets]] = torch.from_numpy(values).to(results[name])

    def report_frozen(self, sets: np.ndarray, results: dict[str, torch.Tensor]) -> None:
        """Rings that are empty or full."""
        if len(sets):
            never = np.full((len(sets), self.members.shape[-1]), np.inf)
            laps = {"travel_time": (never[:, 0], never[:, 0] < 0), "species_travel_time": (never, never < 0)}
            self._write(sets, self._even_densities(sets) | laps, results)

    def _even_densities(self, sets: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        inside, shares = self._inside(sets), self.members[sets] / self.lengths[sets, None, None]
        mean, error = _ratio(shares, np.ones_like(shares))
        density = self.crossings[sets, None] * inside
        return {
            "density": (density, density * 0),
            "species_density": (mean[..., None] * inside[:, None], error[..., None] * inside[:, None]),
        }

    def _write(
        self, sets: np.ndarray, found: dict[str, tuple[np.ndarray, np.ndarray]], results: dict[str, torch.Tensor]
    ) -> None:
        for name, pair in found.items():
            for field, values in zip((results[name], results[f"{name}_error"]), pair, strict=True):
                target = field[..., : values.shape[-1]] if "density" in name else field
                target[self.plan.members[sets]] = torch.from_numpy(values).to(field)


def _ratio(above: np.ndarray, below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratio of sums over replicas, which are dimension 1, and its standard error."""
    with np.errstate(invalid="ignore"):  # a species that never came has no travel time
        ratio = above.sum(1) / below.sum(1)
        return ratio, (above - ratio[:, None] * below).std(1, ddof=1) / below.mean(1) / np.sqrt(above.shape[1])
