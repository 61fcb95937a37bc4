"""Read a folder's chunks, and tell the sound ones from the rest, in either format version."""

import os
from pathlib import Path

import torch

from .chunks import Columns, Fault, fault_by_footer, read_columns
from .folders import chunk_path
from .replay_check import ReplayCheck
from .settings import SETTINGS, Settings


class Inspector:
    def __init__(self, folder: Path, settings: Settings, device: torch.device) -> None:
        self._folder = folder
        self._settings = settings
        self._particles = settings.job.particles
        try:
            self._replay = ReplayCheck(settings.job, device) if settings.version == 1 else None
        except ValueError as error:
            raise ValueError(f"{folder / SETTINGS} is damaged, since its run is impossible; restore it.") from error

    def read(self, first: int) -> Columns | Fault:
        """The chunk that starts at this lattice, or what is wrong with it."""
        path = chunk_path(self._folder, first)
        if not path.is_file():
            return Fault.DAMAGED if os.path.lexists(path) else Fault.MISSING
        with path.open("rb") as file:
            if self._replay:
                return self._replay.read(file, self._settings.lattices_from(first))
            return fault_by_footer(file, first, self._settings.identity) or read_columns(file, self._particles)

    def fault(self, first: int) -> Fault | None:
        """As `read`, without decoding a chunk where its footer can tell."""
        path = chunk_path(self._folder, first)
        if path.is_file() and not self._replay:
            with path.open("rb") as file:
                return fault_by_footer(file, first, self._settings.identity)
        found = self.read(first)
        return found if isinstance(found, Fault) else None

    def vouches_for_seed(self, first: int) -> bool:
        """Whether this sound chunk shows that the seed in the settings is the run's own."""
        return self._replay is None or self._replay.tells_seeds_apart(self._settings.lattices_from(first))

    def error(self, first: int, fault: Fault) -> ValueError:
        path = chunk_path(self._folder, first)
        if fault is Fault.MISSING:
            return ValueError(
                f"{self._folder} is unfinished: it lacks lattice {first}, in {path.name}; "
                "call simulate_to again to resume it."
            )
        doubt = "" if fault is Fault.DAMAGED else f", or {SETTINGS} was changed"
        return ValueError(f"{path} {fault.value}{doubt}; call simulate_to again to resume the run, which redoes it.")
