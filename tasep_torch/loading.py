"""Read back what was saved."""

import importlib
import pickle
from pathlib import Path
from typing import Any

import torch

from .devices import Device, choose_device
from .files import PathLike
from .results import FORMAT, VERSION

# A file can name nothing else.
_HOMES = {
    "Run": "lattice.run",
    "Measurement": "lattice.measurement",
    "Histogram": "species.histogram",
    "Labelling": "species.labelling",
    "EMFit": "species.em",
    "GibbsFit": "species.gibbs",
    "Identification": "species.identification",
    "TrackLabels": "tracks.labels",
    "ODEFit": "ode.result",
    "ODEMixtureFit": "dynamic.result",
}


def load(path: PathLike, *, lattices: range | None = None, device: Device = None) -> Any:
    """A result from its `save`, or a `Run` from the folder of `simulate_to`. Loading never runs code.

    Args:
        path: The file or folder.
        lattices: Of a folder, the ones to load. All if left out.
        device: Where to put it. The GPU if there is one.
    """
    path, device = Path(path), choose_device(device)
    if path.is_dir():
        from .lattice.streaming import load_run

        return load_run(path, lattices, device)
    try:
        saved = torch.load(path, map_location=device, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved result; pass a file that save wrote.") from error
    if not isinstance(saved, dict) or (saved.get("format"), saved.get("version")) != (FORMAT, VERSION):
        raise ValueError(f"{path} is not a result of format version {VERSION}; if it is newer, upgrade tasep_torch.")
    return _restore(saved["result"])


def _restore(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    if saved["type"] == "Model":
        from .lattice.models import model_from

        return model_from(saved["fields"])
    fields = {name: _restore(value) for name, value in saved["fields"].items()}
    if saved["type"] == "dict":
        return fields
    return getattr(importlib.import_module(f"{__package__}.{_HOMES[saved['type']]}"), saved["type"])(**fields)
