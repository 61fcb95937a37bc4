"""The rows of the printed table, in Markdown."""

from dataclasses import dataclass

HEADER = "| Job | Ours | Peer | Peer's rate | Ratio | Target |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """Our rate beside a peer's, in one unit."""

    job: str
    unit: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None  # the ratio that the project aims for

    def __str__(self):
        ratio = self.ours / self.theirs
        target = ""
        if self.target is not None:
            target = f"{self.target:.3g}x, missed" if ratio < self.target else f"{self.target:.3g}x"
        cells = [self.job, f"{self.ours:.2g} {self.unit}", self.peer, f"{self.theirs:.2g}", f"{ratio:.1f}x", target]
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Note:
    """A figure that has no peer."""

    job: str
    figure: str
    target: str = ""

    def __str__(self):
        return f"| {self.job} | {self.figure} | | | | {self.target} |"


def chosen(names, only):
    """The problems of a group that were asked for, or all of them if `only` is None."""
    return [name for name in names if only is None or name in only]
