"""What every result can do: be saved, and turn its tensors into a table."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .files import PathLike, new_file

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "tasep_torch result", 1


class Result:
    """A frozen dataclass of tensors, plain values, and other such dataclasses."""

    def save(self, path: PathLike) -> None:
        """To a new file, which `tasep_torch.load` reads. It holds data alone, and no code."""
        buffer = io.BytesIO()  # torch would turn a full disk into an error that does not say so
        torch.save({"format": FORMAT, "version": VERSION, "result": _plain(self)}, buffer)
        with new_file(path) as file:
            file.write(buffer.getbuffer())


def _plain(value: Any) -> Any:
    if hasattr(value, "settings"):
        return {"type": "Model", "fields": value.settings()}
    if dataclasses.is_dataclass(value):
        saved = (field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True))
        return {"type": type(value).__name__, "fields": {name: _plain(getattr(value, name)) for name in saved}}
    if isinstance(value, dict):
        return {"type": "dict", "fields": {name: _plain(item) for name, item in value.items()}}
    return value.to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def frame_of(columns: Mapping[str, torch.Tensor], dimensions: Sequence[str]) -> "pd.DataFrame":
    """A row for each element of tensors of one shape, after a column for each of their dimensions."""
    import pandas as pd

    shape = next(iter(columns.values())).shape
    places = dict(zip(dimensions, np.indices(shape).reshape(len(shape), shape.numel()), strict=True))
    return pd.DataFrame(places | {name: values.cpu().numpy().ravel() for name, values in columns.items()})
