"""What every result can do: be saved, move between devices, and turn its tensors into a table."""

import dataclasses
import io
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from . import checksums, formats
from .devices import CPU, choose_device
from .files import PathLike, new_file

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """A frozen dataclass of tensors, plain values, and other such dataclasses."""

    def save(self, path: PathLike) -> None:
        """Write the result to a new file, which `tasep_torch.load` reads. The file holds data alone, and no code.

        Args:
            path: A name that is not in use, in a folder that exists.

        Raises:
            FileExistsError: If the name is taken.
        """
        buffer = io.BytesIO()  # torch would turn a full disk into an error that does not say so
        torch.save({**formats.RESULT.header(), "result": _plain(self)}, buffer)
        # A torch file is a zip archive, whose last two bytes are the length of a comment that may follow.
        buffer.seek(-2, os.SEEK_END)
        buffer.write(len(checksums.BLANK).to_bytes(2, "little") + checksums.BLANK)
        checksums.fill_in(buffer.getbuffer())
        with new_file(path) as file:
            file.write(buffer.getbuffer())

    def to(self, device: torch.device | str) -> Self:
        """The same result with its tensors on a device. Those that are there already are shared, not copied.

        Args:
            device: Such as "cpu", "cuda" or "cuda:1".
        """
        if not isinstance(device, torch.device | str | int):
            raise TypeError(f"device is {device!r}; pass 'cpu', 'cuda' or 'cuda:N'. A result keeps its dtypes.")
        choose_device(device)  # for its errors, which name the remedy
        return _moved(self, torch.device(device))

    def cpu(self) -> Self:
        """The same result with its tensors on the CPU."""
        return self.to(CPU)


def _is_model(value: Any) -> bool:
    return hasattr(value, "settings")


def _is_record(value: Any) -> bool:
    """A model is no record: it keeps NumPy arrays, and has its own form in a file."""
    return dataclasses.is_dataclass(value) and not _is_model(value)


def _data_of(record: Any) -> dict[str, Any]:
    """The fields of a record, but for those that hold code, which is neither saved nor moved."""
    names = [field.name for field in dataclasses.fields(record) if field.metadata.get("saved", True)]
    return {name: getattr(record, name) for name in names}


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, dict):
        return {name: _moved(item, device) for name, item in value.items()}
    if not _is_record(value):
        return value
    # A new record has none of the old one's cached properties.
    fields = {name: _moved(item, device) for name, item in _data_of(value).items()}
    return dataclasses.replace(value, **fields)


def _plain(value: Any) -> Any:
    """As the dicts and tensors that torch loads without running code. `loading._restore` is the inverse."""
    if _is_model(value):
        return {"type": "Model", "fields": value.settings()}
    if _is_record(value):
        return {"type": type(value).__name__, "fields": {name: _plain(item) for name, item in _data_of(value).items()}}
    if isinstance(value, dict):
        return {"type": "dict", "fields": {name: _plain(item) for name, item in value.items()}}
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def frame_of(columns: Mapping[str, torch.Tensor], dimensions: Sequence[str]) -> "pd.DataFrame":
    """A row for each element of tensors of one shape, after a column for each of their dimensions."""
    import pandas as pd

    shape = next(iter(columns.values())).shape
    places = dict(zip(dimensions, np.indices(shape).reshape(len(shape), shape.numel()), strict=True))
    return pd.DataFrame(places | {name: values.numpy(force=True).ravel() for name, values in columns.items()})
