"""Whether a call may resume the run in a folder, and so redo the chunks that disagree with its settings."""

from pathlib import Path

from ..simulate import Job
from .chunks import Fault
from .folders import check_strays, chunk_path, listed
from .inspection import Inspector
from .settings import SETTINGS, Settings


def require_same_run(folder: Path, stored: Settings, job: Job, chunk: int) -> None:
    if changed := stored.differences(job, chunk):
        doubt = f" If they are the same, its {SETTINGS} is damaged; correct it." if stored.version == 1 else ""
        raise ValueError(
            f"{folder} holds a run with another {', '.join(changed)}; pass the same settings, or another folder.{doubt}"
        )
    check_strays(folder, stored)


def require_trusted_settings(
    folder: Path, settings: Settings, inspector: Inspector, faults: dict[int, Fault], *, has_seed: bool, has_chunk: bool
) -> None:
    """Where whole chunks disagree with `_run.json`, either may be wrong, and the chunks must not pay for the file.

    The call confirms the model and the sizes. A seed or a chunk size that it leaves out needs a sound chunk's word.
    """
    sound = [first for first in settings.firsts if first not in faults]
    foreign = [first for first, fault in faults.items() if fault is Fault.FOREIGN]
    wrong_size = [first for first, fault in faults.items() if fault is Fault.WRONG_SIZE]
    # The last chunk holds what remains, which can be the same for two sizes.
    shows_chunk = any(first != settings.firsts[-1] for first in sound)
    if foreign and not has_seed and not any(map(inspector.vouches_for_seed, sound)):
        doubted = "seed"
        disputed = foreign
    elif wrong_size and not has_chunk and not shows_chunk:
        doubted = "chunk"
        disputed = wrong_size
    else:
        return
    names = listed([chunk_path(folder, first).name for first in sorted(disputed)])
    raise ValueError(
        f"{folder / SETTINGS} disagrees with {names}, and no other chunk shows which is right. If it is damaged, "
        f"restore it from a copy; if its {doubted} is right, pass that as {doubted} to redo those chunks."
    )
