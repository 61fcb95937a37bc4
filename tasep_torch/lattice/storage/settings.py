"""`_run.json`, the file that says which run a folder holds."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core import formats
from ...core.checks import whole_number
from ...core.files import new_file
from ..models import model_from
from ..simulate import Job

SETTINGS = "_run.json"


@dataclass(frozen=True)
class Settings:
    """What `_run.json` holds."""

    job: Job
    chunk: int
    identity: str  # a digest of the job and the chunk, which each of the run's files repeats
    version: int = formats.RUN.version

    @staticmethod
    def of(job: Job, chunk: int) -> "Settings":
        return Settings(job, chunk, _digest(_plain(job, chunk)))

    @property
    def firsts(self) -> range:
        """The first lattice of each chunk."""
        return range(0, self.job.count, self.chunk)

    def lattices_from(self, first: int) -> range:
        return range(first, min(first + self.chunk, self.job.count))

    def differences(self, job: Job, chunk: int) -> list[str]:
        """What another call would change, in the caller's words."""
        ours = _plain(self.job, self.chunk)
        theirs = _plain(job, chunk)
        return ["particles or hops" if key == "rows" else key for key in ours if ours[key] != theirs[key]]


def _plain(job: Job, chunk: int) -> dict[str, Any]:
    model = job.model.settings()
    return {"model": model, "lattices": list(job.shape), "rows": job.rows, "seed": job.seed, "chunk": chunk}


def _digest(plain: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def read_settings(folder: Path) -> Settings | None:
    """None if the folder holds no run."""
    path = folder / SETTINGS
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise _damaged(path, error) from error
    version = formats.RUN.version_of(content, path)
    try:
        return _parse_settings(content, version)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, cause: Exception) -> ValueError:
    return ValueError(
        f"{path} is damaged ({cause}); restore it from a copy, or simulate to another folder. "
        "The chunks are untouched, and Parquet readers still open them."
    )


def _parse_settings(content: dict[str, Any], version: int) -> Settings:
    plain = {key: value for key, value in content.items() if key not in ("format", "version", "identity")}
    identity = _digest(plain)
    needs_identity = version > 1 or "identity" in content
    if needs_identity and content["identity"] != identity:
        raise ValueError("it fails its checksum")
    return Settings(_parse_job(plain), whole_number("chunk", plain["chunk"]), identity, version)


def _parse_job(plain: dict[str, Any]) -> Job:
    model = model_from(plain["model"])
    shape = tuple(whole_number("lattices", size) for size in plain["lattices"])
    if not shape or np.broadcast_shapes(shape, model.batch) != shape:
        raise ValueError("its lattices do not fit its model's batch")
    seed = whole_number("seed", plain["seed"], 0, 2**64 - 1)
    job = Job(model, shape, whole_number("rows", plain["rows"]), seed)
    job.check_counters()
    return job


def write_settings(folder: Path, settings: Settings) -> None:
    content = {**formats.RUN.header(), "identity": settings.identity, **_plain(settings.job, settings.chunk)}
    with new_file(folder / SETTINGS) as file:
        file.write(json.dumps(content).encode())
