"""Progress of long work: on a terminal, and never in a pipe."""

from tqdm import tqdm


def progress(what: str, total: int | None = None, shown: bool = True) -> tqdm:
    return tqdm(desc=what, total=total, delay=1, leave=False, disable=None if shown else True)
