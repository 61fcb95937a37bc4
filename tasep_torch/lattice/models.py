"""The models that can be simulated. Any parameter may have leading dimensions, which broadcast to a batch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from ..core.checks import Data, as_tensor, number, one_of

LONGEST = 2**30

_ROUNDING_IN_MIX = 1e-5
_HIGHEST_RATE = 1e30
_MOST_PRINTED = 8  # numbers in a parameter; a larger one prints as its shape


class Model:
    """What the models share. Parameters are read-only NumPy arrays, or plain numbers where they are single."""

    # Each parameter that may be batched, and how many last dimensions are its own.
    own_dimensions: dict[str, int]
    length: Any
    site_rates: np.ndarray | None
    particle_size: Any
    batch: tuple[int, ...]

    def __init__(self, length: Data, hop: Data, mix: Data, site_rates: Data, particle_size: Data, update: str) -> None:
        self.update = check_update(update)
        self.length = _whole("length", length, 1)
        self.particle_size = _whole("particle_size", particle_size, 1)
        self.hop = np.atleast_1d(self._rates("hop", hop))
        self.mix = _shares(mix, self.hop.shape[-1])
        self.site_rates = None if site_rates is None else self._site_rates(site_rates)
        self.own_dimensions = {"length": 0, "hop": 1, "mix": 1, "site_rates": 1, "particle_size": 0}

    @property
    def continuous(self) -> bool:
        return self.update == "continuous"

    def _rates(self, name: str, data: Data, may_be_zero: bool = False) -> Any:
        values = _numbers(name, data)
        high_enough = values >= 0 if may_be_zero else values > 0
        bad = ~(high_enough & (values <= (_HIGHEST_RATE if self.continuous else 1)))
        if not bad.any():
            return values if values.ndim else float(values)
        lowest = "from 0" if may_be_zero else "above 0"
        if self.continuous:
            wanted = f"a rate {lowest}, and at most {_HIGHEST_RATE:g}"
        else:
            wanted = f"a probability in {'[' if may_be_zero else '('}0, 1], or update='continuous' for a rate"
        raise ValueError(f"{name} holds {values[bad][0]}; pass {wanted}.")

    def _site_rates(self, data: Data) -> np.ndarray:
        """Rows of different lengths are padded with ones."""
        if isinstance(data, Sequence) and len(data) and np.ndim(data[0]) == 1:
            rows = [_numbers("site_rates", row) for row in data]
            widths = np.array([len(row) for row in rows])
            table = np.stack([np.pad(row, (0, widths.max() - len(row)), constant_values=1) for row in rows])
        else:
            table = np.atleast_1d(_numbers("site_rates", data))
            widths = np.array(table.shape[-1])
        _batch_of({"length": np.shape(self.length), "site_rates": table.shape[:-1]})
        if (widths != self.length).any() and (widths != np.max(self.length)).any():
            raise ValueError(f"site_rates has length {widths}, but length is {self.length}; pass one for each hop.")
        # Whatever pads a shorter lattice's row is never used.
        table = np.where(np.arange(table.shape[-1]) < np.expand_dims(self.length, -1), table, 1)
        bad = ~((table > 0) & (table <= _HIGHEST_RATE))
        if bad.any():
            raise ValueError(f"site_rates holds {table[bad][0]}; pass finite factors above 0.")
        return table

    def _finish(self) -> None:
        shapes = {
            name: np.shape(values)[: np.ndim(values) - own]
            for name, own in self.own_dimensions.items()
            if (values := getattr(self, name)) is not None
        }
        batch = _batch_of(shapes)
        if self.site_rates is not None and not self.continuous:
            highest = (self.hop.max(-1) * self.site_rates.max(-1)).max()
            if highest > 1 + 1e-6:
                raise ValueError(f"hop times site_rates reaches {highest:g}; keep each probability in (0, 1].")
        self.batch = batch  # the last attribute that can be set
        self._freeze_arrays()

    def _freeze_arrays(self) -> None:
        """A run replays from its model, so that must stay as it was checked."""
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._freeze_arrays()  # a copy's arrays come back writeable

    def __setattr__(self, name: str, value: Any) -> None:
        if "batch" in vars(self):
            raise _unchangeable(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise _unchangeable(name)

    def replace(self, **changes: Any) -> Self:
        """A new model with some parameters changed."""
        kept = self._parameters()
        if self.mix.ndim == 1 and np.ptp(self.mix) == 0:  # the default, which suits any number of species
            kept["mix"] = None
        wanted = kept | changes
        if wanted["mix"] is not None and wanted.get("species") is not None and "mix" in changes:
            raise ValueError("This ring's species are given; pass species=None too, to draw them from mix.")
        return type(self)(**wanted)

    def _parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("own_dimensions", "batch")}

    def flat(self, name: str, sets: np.ndarray) -> np.ndarray:
        """A parameter's values, [sets, ...], for members of the flattened batch."""
        values = np.asarray(getattr(self, name))
        own = values.shape[values.ndim - self.own_dimensions[name] :]
        if not self.batch:
            return values[None][sets]
        return np.broadcast_to(values, self.batch + own)[np.unravel_index(sets, self.batch)]

    def has_site(self, sets: np.ndarray) -> np.ndarray:
        """[sets, the longest length], false past the end of a shorter member."""
        return np.arange(np.max(self.length)) < self.flat("length", sets)[:, None]

    def settings(self) -> dict[str, Any]:
        """Plain values from which `model_from` makes the model again."""
        plain = {name: np.asarray(value).tolist() for name, value in self._parameters().items()}
        return {"model": type(self).__name__} | plain

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._parameters().items() if value is not None}
        shown["update"] = shown.pop("update")
        if np.array_equal(self.particle_size, 1):
            del shown["particle_size"]
        if "species" in shown:
            del shown["mix"]
        arguments = ", ".join(f"{name}={_printed(value)}" for name, value in shown.items())
        batch = f", a batch of {' × '.join(map(str, self.batch))}" if self.batch else ""
        return f"{type(self).__name__}({arguments}){batch}"


class TASEP(Model):
    """An open lane, empty at first.

    Args:
        length: The number of hops that take a particle from the first cell out of the lane.
        alpha: The probability or rate at which a particle enters, when there is room.
        hop: [..., species], the probability or rate of a hop, when there is room.
        mix: [..., species], the shares of the entering particles. Equal if left out.
        beta: Replaces the last hop's probability or rate, for every species. Several values make a batch of lanes.
        site_rates: [..., length], a factor on `hop` for each hop. For lanes of different lengths, a list of rows.
        particle_size: The cells that a particle covers. It is located by its rear one.
        update: "parallel" steps, or "continuous" time.
        mix_step: Makes `mix` [..., rows, species]. Row i holds for particles that enter from time i × mix_step on.
    """

    def __init__(
        self,
        length: Data,
        alpha: Data,
        hop: Data = 1.0,
        mix: Data = None,
        *,
        beta: Data = None,
        site_rates: Data = None,
        particle_size: Data = 1,
        update: str = "parallel",
        mix_step: float | None = None,
    ) -> None:
        super().__init__(length, hop, mix, site_rates, particle_size, update)
        self.alpha = self._rates("alpha", alpha, may_be_zero=True)
        self.beta = None if beta is None else self._rates("beta", beta, may_be_zero=True)
        self.mix_step = None if mix_step is None else number("mix_step", mix_step, 1e-30, 1e30)
        if mix_step is not None and self.mix.ndim < 2:
            raise ValueError("mix_step needs a mix that changes; pass mix as [rows, species].")
        self.own_dimensions |= {"alpha": 0, "beta": 0, "mix": 1 if mix_step is None else 2}
        self._finish()


class Ring(Model):
    """A closed lane, which starts as one jam with its leader on site 0. Other arguments are as for `TASEP`.

    Args:
        length: The number of sites.
        particles: How many there are.
        mix: Each ring draws its particles' species from these shares.
        species: Or [particles], each one's index in `hop`, from the leader backward.
    """

    def __init__(
        self,
        length: Data,
        particles: Data,
        hop: Data = 1.0,
        mix: Data = None,
        *,
        species: Data = None,
        site_rates: Data = None,
        particle_size: Data = 1,
        update: str = "parallel",
    ) -> None:
        super().__init__(length, hop, mix, site_rates, particle_size, update)
        self.particles = _whole("particles", particles, 0)
        self.species = None if species is None else np.atleast_1d(_whole("species", species, 0))
        self.own_dimensions |= {"particles": 0, "species": 1}
        self._finish()
        if np.any(self.particles * self.particle_size > self.length):
            raise ValueError("The ring is overfull: particles × particle_size is above length; pass fewer particles.")
        if self.species is not None:
            if mix is not None and np.ptp(self.mix) > 0:
                raise ValueError(
                    "mix and species are both given; pass mix to draw the species, or species to fix them."
                )
            if self.species.shape[-1] != np.max(self.particles) or self.species.max() >= self.hop.shape[-1]:
                raise ValueError("species must hold one index into hop for each particle.")


class Step(Model):
    """The step initial condition: an endless lane, full up to site 0 and empty beyond. See `TASEP`.

    Args:
        length: How many hops of each particle are followed.
        site_rates: [..., length], for the hops from sites 0, 1, and so on. Behind them the factor is 1.
    """

    def __init__(
        self,
        length: Data,
        hop: Data = 1.0,
        mix: Data = None,
        *,
        site_rates: Data = None,
        particle_size: Data = 1,
        update: str = "parallel",
    ) -> None:
        super().__init__(length, hop, mix, site_rates, particle_size, update)
        self._finish()


def check_update(update: str) -> str:
    if isinstance(update, str) and "sequential" in update.lower() and "random" in update.lower():
        raise ValueError(
            f"update is {update!r}; pass 'continuous', which is the same process, with a sweep as its unit."
        )
    return one_of("update", update, ["parallel", "continuous"])


def check_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model is a {type(model).__name__}; pass a TASEP, a Ring or a Step.")
    return model


def model_from(settings: dict[str, Any]) -> Model:
    options = dict(settings)
    return {"TASEP": TASEP, "Ring": Ring, "Step": Step}[options.pop("model")](**options)


def _batch_of(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        batched = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items() if shape)
        raise ValueError(f"The batch shapes differ: {batched}; pass shapes that broadcast.") from error


def _unchangeable(name: str) -> AttributeError:
    return AttributeError(f"A model cannot be changed; model.replace({name}=...) makes another.")


def _printed(value: Any) -> str:
    return f"<{list(np.shape(value))}>" if np.size(value) > _MOST_PRINTED else repr(np.asarray(value).tolist())


def _numbers(name: str, data: Data) -> np.ndarray:
    values = as_tensor(name, data).to("cpu", torch.float64, copy=True).numpy()
    if not values.size:
        raise ValueError(f"{name} has shape {list(values.shape)}; pass at least one number.")
    return values


def _whole(name: str, data: Data, low: int) -> Any:
    values = _numbers(name, np.nan if data is None or isinstance(data, bool) else data)
    bad = ~((values >= low) & (values <= LONGEST) & (values == values.round()))
    if bad.any():
        raise ValueError(f"{name} is {values[bad][0]:g}; pass whole numbers from {low} to {LONGEST:,}.")
    return values.astype(np.int64) if values.ndim else int(values)


def _shares(mix: Data, species: int) -> np.ndarray:
    if mix is None:
        return np.full(species, 1 / species)
    shares = np.atleast_1d(_numbers("mix", mix))
    # A species may be absent from some rows, but one that is always absent is a slip.
    bad = ~((shares >= 0) & (shares <= 1) & (shares.reshape(-1, shares.shape[-1]).max(0) > 0))
    if bad.any():
        raise ValueError(f"mix holds {shares[bad][0]}; pass shares in (0, 1], and leave out species that never come.")
    if shares.shape[-1] != species:
        raise ValueError(f"hop has length {species} and mix {shares.shape[-1]}; give each one value per species.")
    totals = shares.sum(-1)
    if (off := np.abs(totals - 1) > _ROUNDING_IN_MIX).any():
        raise ValueError(f"mix sums to {totals[off][0]:g}; divide it by its sum, so that the shares add up to 1.")
    return shares
