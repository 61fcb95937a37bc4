"""Read back what was saved."""

import importlib
import io
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import torch

from .core import checksums, formats
from .core.devices import CPU, Device, choose_device, require_memory
from .core.files import PathLike
from .core.results import Result

# The module of each class that a saved file may name. A file can name nothing else.
_HOMES = {
    "Run": "lattice.run",
    "Measurement": "lattice.measurement",
    "States": "lattice.evolving.states",
    "RateFit": "rates.result",
    "Histogram": "species.histogram",
    "Labelling": "species.labelling",
    "EMFit": "species.em.result",
    "GibbsFit": "species.gibbs.result",
    "Identification": "species.count.result",
    "TrackLabels": "tracks.result",
    "ODEFit": "ode.result",
    "SamplerReport": "ode.result",
    "Observations": "ode.observation.record",
    "Conditions": "ode.result.paths",
    "Curves": "ode.result.timeline",
    "TopicReport": "dynamic.topics.report",
    "ODEMixtureFit": "dynamic.result",
    "Calendar": "dynamic.dates",
}


def load(path: PathLike, *, lattices: range | None = None, device: Device = None) -> Any:
    """Read a result that its `save` wrote, or a `Run` from the folder of `simulate_to`. Loading never runs code.

    Args:
        path: The file or folder.
        lattices: Of a run, the ones to load, counted through all its leading dimensions. All if left out.
        device: Where to put it. The GPU if there is one.

    Returns:
        A result of the class that was saved. Files of every earlier release open.

    Raises:
        ValueError: If a file is damaged, or a folder is unfinished or holds a chunk of another run.

    Example:
        >>> tt.simulate(tt.TASEP(20, 0.8, 0.6), particles=100, lattices=8).save("run.pt")
        >>> tt.load("run.pt", lattices=range(2)).trials.shape
        torch.Size([2, 100])
    """
    path = Path(path)
    device = choose_device(device)
    if path.is_dir():
        from .lattice.storage.reading import load_run

        return load_run(path, lattices, device)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; pass a file that save wrote, or a folder of simulate_to.")
    result = _read_result(path)
    if lattices is not None:
        from .lattice.run import Run, range_of

        if not isinstance(result, Run):
            raise ValueError(f"lattices picks from a Run, but {path} holds a {type(result).__name__}; leave it out.")
        result = range_of(result, lattices)
    return result.to(device)


def _read_result(path: Path) -> Result:
    require_memory(path.stat().st_size, CPU, f"Loading {path}", "free some, or load it on a larger machine")
    with path.open("rb") as file:
        has_checksum = checksums.is_intact(file)
        file.seek(0)
        try:
            source = file if has_checksum else _verified_copy(file)
            saved = torch.load(source, map_location=CPU, weights_only=True, mmap=False)
        except MemoryError:
            raise
        except Exception as error:  # the readers of zip files and pickles raise a dozen kinds on bad bytes
            raise formats.RESULT.damaged(path) from error
    if formats.RESULT.version_of(saved, path) > 1 and not has_checksum:
        raise formats.RESULT.damaged(path)
    try:
        return _restore(saved["result"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a result that this release knows; upgrade tasep_torch.") from error


def _verified_copy(file: BinaryIO) -> BinaryIO:
    """An archive of version 1, built anew from records that agree with their CRCs.

    Torch's reader skips the CRCs, and trusts headers that no CRC covers, so it must not see the original.
    """
    copy = io.BytesIO()
    with zipfile.ZipFile(file) as original, zipfile.ZipFile(copy, "w") as rebuilt:
        records = original.infolist()
        if not any(record.CRC for record in records):  # saved under torch.serialization.set_crc32_options(False)
            file.seek(0)
            return file
        for record in records:
            rebuilt.writestr(record.filename, original.read(record))
    copy.seek(0)
    return copy


def _restore(saved: Any) -> Any:
    """The records, models and dicts that `Result.save` took apart."""
    if not isinstance(saved, dict):
        return saved
    if saved["type"] == "Model":
        from .lattice.models import model_from

        return model_from(saved["fields"])
    fields = {name: _restore(value) for name, value in saved["fields"].items()}
    if saved["type"] == "dict":
        return fields
    home = importlib.import_module(f".{_HOMES[saved['type']]}", __package__)
    return getattr(home, saved["type"])(**fields)
