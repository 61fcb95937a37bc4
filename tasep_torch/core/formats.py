"""The formats of the files that users store. Each file begins by naming its format and its version."""

from pathlib import Path
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str  # as it stands in the file
    version: int  # the one that is written; every earlier one is still read
    description: str
    writer: str  # the call that makes such a file

    def header(self) -> dict[str, str | int]:
        return {"format": self.name, "version": self.version}

    def version_of(self, content: Any, path: Path) -> int:
        """The version in the header of a file's decoded content. Raises unless this release can read the file."""
        if not isinstance(content, dict) or content.get("format") != self.name:
            raise self.damaged(path)
        version = content.get("version")
        if type(version) is not int or not 1 <= version <= self.version:
            raise ValueError(
                f"{path} is damaged, or is not {self.description} of format version {self.version} or older; "
                "upgrade tasep_torch, or restore the file from a copy."
            )
        return version

    def damaged(self, path: Path) -> ValueError:
        return ValueError(
            f"{path} is damaged, or is not {self.description}; "
            f"pass a file that {self.writer} wrote, or restore it from a copy."
        )


# In version 1 a result has no checksum of the whole file.
RESULT = Format("tasep_torch result", 2, "a saved result", writer="save")
# In version 1 neither a run's settings nor its chunks have a checksum or an identity.
RUN = Format("tasep_torch run", 2, "the settings of a run", writer="simulate_to")
BENCH = Format("tasep_torch bench", 1, "a benchmark", writer="bench --out")
