"""What all models share, and the questions that `simulate` and `measure` ask of one."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch

from ...core.checks import Data, Update, check_update
from ...core.gradients import tracked
from .moves import OWN_DIMENSIONS, MoveRates, read_move
from .parameters import (
    Rates,
    WholeNumbers,
    batch_of,
    read_mix,
    read_rates,
    read_site_rates,
    read_species_site_rates,
    read_whole_numbers,
)

_MOST_PRINTED = 8  # numbers in a parameter; a larger one prints as its shape
_ROUNDING_IN_PROBABILITY = 1e-6  # hop times a site rate may pass 1 by this much, as it can in float32


class Model:
    """A lattice and the rules of its particles. It cannot be changed once made, because its runs replay from it.

    Parameters are read-only NumPy arrays, or plain numbers where they are single. A subclass's constructor sets its
    own parameters, lists them in `own_dimensions`, and calls `_finish`.

    Attributes:
        own_dimensions: Each parameter that may be batched, and how many of its last dimensions are not the batch's.
        sources: Each parameter that was given as a tensor that requires grad, as a copy that passes gradients back.
        batch: The shape that the parameters' leading dimensions broadcast to.
        row_argument: The argument of `simulate` that gives the number of rows.
        standstill_message: Why `simulate` refuses a member that `stands_still`.
    """

    row_argument: ClassVar[Literal["particles", "hops"]] = "particles"
    standstill_message: ClassVar[str]

    length: WholeNumbers
    particle_size: WholeNumbers
    own_dimensions: dict[str, int]
    sources: dict[str, torch.Tensor]
    batch: tuple[int, ...]

    # A model holds these only if they were given, so that they stay out of the settings by which a stored run is known.
    species_site_rates: np.ndarray | None = None
    overtake: Rates | None = None
    back: Rates | None = None
    attach: Rates | None = None
    detach: Rates | None = None

    def __init__(
        self,
        length: Data,
        hop: Data,
        mix: Data | None,
        site_rates: Data | None,
        species_site_rates: Data | None,
        particle_size: Data,
        update: Update,
    ) -> None:
        self.update = check_update(update)
        self.length = read_whole_numbers("length", length, lowest=1)
        self.particle_size = read_whole_numbers("particle_size", particle_size, lowest=1)
        self.hop = np.atleast_1d(read_rates("hop", hop, self.continuous))
        self.mix = read_mix(mix, self.species_count)
        self.site_rates = None if site_rates is None else read_site_rates(site_rates, self.length)
        self.own_dimensions = {"length": 0, "hop": 1, "mix": 1, "site_rates": 1, "particle_size": 0}
        if species_site_rates is not None:
            self.species_site_rates = read_species_site_rates(species_site_rates, self.length, self.species_count)
            self.own_dimensions["species_site_rates"] = 2
        self.sources = {}
        self._track(hop=hop, mix=mix, site_rates=site_rates, species_site_rates=species_site_rates)

    def _track(self, **arguments: Data | None) -> None:
        """Those that have been read."""
        for name, data in arguments.items():
            source = tracked(name, data)
            if source is not None:
                self.sources[name] = source

    def _add_moves(self, **moves: Data | None) -> None:
        for name, rates in moves.items():
            if rates is not None:
                setattr(self, name, read_move(name, rates, self.species_count, self.continuous))
                self.own_dimensions[name] = OWN_DIMENSIONS[name]
        self._track(**moves)

    def _finish(self) -> None:
        """Check the parameters against one another, and freeze the model."""
        leading_shapes = {}
        for name, own in self.own_dimensions.items():
            values = getattr(self, name)
            if values is not None:
                shape = np.shape(values)
                leading_shapes[name] = shape[: len(shape) - own]
        batch = batch_of(leading_shapes)
        if self.has_site_rates and not self.continuous:
            self._check_probabilities_on_sites()
        self.batch = batch  # the last attribute that can be set
        self._freeze_arrays()

    def _check_probabilities_on_sites(self) -> None:
        factors = np.ones((1, 1)) if self.site_rates is None else self.site_rates[..., None, :]
        if self.species_site_rates is not None:
            factors = factors * self.species_site_rates
        highest = (self.hop * factors.max(-1)).max()
        if highest > 1 + _ROUNDING_IN_PROBABILITY:
            name = "site_rates" if self.species_site_rates is None else "species_site_rates"
            raise ValueError(f"hop times {name} reaches {highest:g}; keep each probability in (0, 1].")

    def _freeze_arrays(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it cannot change, and so keeps its sources

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sources": {}}  # a gradient cannot reach another process

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"sources": {}} | state)
        self._freeze_arrays()  # a copy's arrays come back writeable

    def __setattr__(self, name: str, value: object) -> None:
        if "batch" in vars(self):
            raise _unchangeable(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise _unchangeable(name)

    @property
    def continuous(self) -> bool:
        """Whether time is continuous, so that `hop` holds rates and not probabilities."""
        return self.update == "continuous"

    def replace(self, **changes: Any) -> Self:
        """A new model with some parameters changed.

        Args:
            **changes: Arguments of the model's class. The others keep their values.

        Returns:
            A model of the same class.

        Example:
            >>> tt.TASEP(20, alpha=0.8).replace(alpha=[0.2, 0.5]).batch
            (2,)
        """
        kept = self._parameters()
        has_default_mix = self.mix.ndim == 1 and np.ptp(self.mix) == 0
        if has_default_mix:
            kept["mix"] = None  # which suits any number of species
        kept.update(self.sources)
        changed = type(self)(**(kept | changes))
        for name in "site_rates", "species_site_rates":
            is_kept = getattr(self, name) is not None and name not in changes
            if is_kept and np.any(changed.length > self.length):
                raise ValueError(f"A lattice would be longer than its {name}; pass new {name} with the new length.")
        return changed

    def settings(self) -> dict[str, Any]:
        """The name of the model's class and its arguments, as plain values that JSON can hold."""
        plain = {name: np.asarray(value).tolist() for name, value in self._parameters().items()}
        return {"model": type(self).__name__} | plain

    def _parameters(self) -> dict[str, Any]:
        """The arguments that would make this model again."""
        return {name: value for name, value in vars(self).items() if name not in ("own_dimensions", "sources", "batch")}

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._parameters().items() if value is not None}
        shown["update"] = shown.pop("update")  # moves it to the end
        if np.array_equal(self.particle_size, 1):
            del shown["particle_size"]
        if "species" in shown and self.attach is None:
            del shown["mix"]
        arguments = ", ".join(f"{name}={_printed(value)}" for name, value in shown.items())
        call = f"{type(self).__name__}({arguments})"
        if not self.batch:
            return call
        return f"{call}, a batch of {' × '.join(map(str, self.batch))}"

    # What follows is for the package. ":meta private:" keeps it out of the API reference.

    @property
    def species_count(self) -> int:
        """:meta private:"""
        return self.hop.shape[-1]

    @property
    def member_count(self) -> int:
        """:meta private:"""
        return math.prod(self.batch)

    @property
    def longest_length(self) -> int:
        """:meta private:"""
        return int(np.max(self.length))

    def flat(self, name: str, members: np.ndarray) -> np.ndarray:
        """[members, ...], a parameter's values for some members of the batch.

        :meta private:
        """
        values = np.asarray(getattr(self, name))
        if not self.batch:
            return values[None][members]
        own_shape = values.shape[values.ndim - self.own_dimensions[name] :]
        return np.broadcast_to(values, self.batch + own_shape)[np.unravel_index(members, self.batch)]

    def flat_tensor(self, name: str) -> torch.Tensor:
        """As `flat`, for the whole batch, and as a tensor that passes gradients to the parameter's source.

        :meta private:
        """
        values = torch.from_numpy(self.flat(name, np.arange(self.member_count)))
        if name not in self.sources:
            return values
        return self.sources[name].expand(self.batch + values.shape[1:]).reshape(values.shape)

    def varied(self) -> dict[str, np.ndarray]:
        """The parameters that are one number for each member, and differ within the batch. Each is [members].

        :meta private:
        """
        members = np.arange(self.member_count)
        varied = {}
        for name in self.own_dimensions:
            if getattr(self, name) is None:
                continue
            values = self.flat(name, members)
            if values[0].size == 1 and np.ptp(values) > 0:
                varied[name] = values.ravel()
        return varied

    def has_site(self, members: np.ndarray) -> np.ndarray:
        """[members, the longest length], false past the end of a shorter member.

        :meta private:
        """
        return np.arange(self.longest_length) < self.flat("length", members)[:, None]

    @property
    def has_site_rates(self) -> bool:
        """Whether a hop's rate depends on its site.

        :meta private:
        """
        return self.site_rates is not None or self.species_site_rates is not None

    def hop_rates(self, members: np.ndarray) -> np.ndarray:
        """[members, species, sites], the rate or probability of each hop. Without site rates, one site stands for all.

        An engine learns the rates on sites from nothing else, so a new rule for them goes here.

        :meta private:
        """
        rates = self.flat("hop", members)[:, :, None]
        if self.site_rates is not None:
            rates = rates * self.flat("site_rates", members)[:, None]
        if self.species_site_rates is not None:
            rates = rates * self.flat("species_site_rates", members)
        return rates

    def last_hop_rates(self, members: np.ndarray) -> np.ndarray:
        """[members, species], of the hop from the last site, by which a particle leaves a lane.

        :meta private:
        """
        rates = self.hop_rates(members)
        last_sites = np.minimum(self.flat("length", members), rates.shape[-1]) - 1
        return rates[np.arange(len(members)), :, last_sites]

    def move_rates(self, members: np.ndarray) -> MoveRates:
        """:meta private:"""
        species = self.species_count

        def rates_of(name: str) -> np.ndarray:
            shape = (len(members),) + (species,) * OWN_DIMENSIONS[name]
            return np.broadcast_to(0.0 if getattr(self, name) is None else self.flat(name, members), shape)

        rates = MoveRates(*map(rates_of, MoveRates._fields))
        if self.overtake is None:
            return rates
        return rates._replace(overtake=rates.overtake * (1 - np.eye(species)))

    @property
    def _has_moves(self) -> bool:
        """Whether any move beside the forward hop was given. Most models have none, and quicker answers."""
        return any(getattr(self, name) is not None for name in OWN_DIMENSIONS)

    def only_hops_forward(self, members: np.ndarray) -> np.ndarray:
        """[members], whether there is no other move, so that the particles keep their order.

        :meta private:
        """
        if not self._has_moves:
            return np.ones(len(members), bool)
        moves = self.move_rates(members)
        return moves.keeps_particles & ~moves.overtakes & ~moves.back.any(1)

    def hops_in_a_row(self, members: np.ndarray) -> np.ndarray:
        """[members]

        :meta private:
        """
        return self.flat("length", members)

    def particles_in_a_run(self, rows: int) -> int:
        """The most that any member has, in a run of so many rows.

        :meta private:
        """
        return rows

    def diagram_cells(self, length: int, particle_size: int, rows: int) -> int:
        """The cells in the space-time diagram of one member's run.

        :meta private:
        """
        raise NotImplementedError

    def diagram_steps(self, first_exit: float, last_exit: float) -> int:
        """The steps in that diagram, for exit times in units of its interval. By default it ends with the first exit.

        :meta private:
        """
        return math.floor(first_exit) + 1

    @property
    def has_stationary_state(self) -> bool:
        """:meta private:"""
        return True

    def stands_still(self, members: np.ndarray) -> np.ndarray:
        """[members], whether the stationary state is one in which nothing moves.

        :meta private:
        """
        return np.zeros(len(members), bool)

    def traps_particles(self, members: np.ndarray) -> np.ndarray:
        """[members], whether particles come or go until only those are left that cannot leave.

        The end then depends on chance on the way, so there is no stationary state, unless the member `stands_still`.

        :meta private:
        """
        return np.zeros(len(members), bool)

    def exact_density(self, members: np.ndarray) -> np.ndarray:
        """[members, the longest length], for members that stand still, or whose sites are alike by symmetry.

        :meta private:
        """
        raise NotImplementedError

    def species_shares(self, members: np.ndarray) -> np.ndarray:
        """[members, species], each one's share of the particles.

        :meta private:
        """
        return self.flat("mix", members)


def _unchangeable(name: str) -> AttributeError:
    return AttributeError(f"A model cannot be changed; model.replace({name}=...) makes another.")


def _printed(value: Any) -> str:
    if np.size(value) > _MOST_PRINTED:
        return f"<{list(np.shape(value))}>"
    return repr(np.asarray(value).tolist())
