"""Progress of long work: on a terminal, and never in a pipe."""

import threading

from tqdm import tqdm


class Bar(tqdm):
    # By default even a hidden bar starts a thread and makes a semaphore, which a forked worker could inherit locked.
    monitor_interval = 0

    def refresh_if_due(self) -> None:
        self.update(0)

    def say(self, stage: str) -> None:
        """What a long item is at."""
        self.set_postfix_str(stage, refresh=False)
        self.refresh_if_due()


Bar.set_lock(threading.RLock())


def progress(what: str, total: int | None = None, shown: bool = True) -> Bar:
    """A bar that appears once the work has taken a second, and vanishes when it ends."""
    return Bar(desc=what, total=total, delay=1, miniters=0, leave=False, disable=None if shown else True)


def tally(what: str, things: str) -> Bar:
    """As `progress`, for work of unknown length: a running count of these things, with the time and the stage."""
    bar = progress(what)
    bar.bar_format = f"{{desc}}: {{n:,}} {things} in {{elapsed}}{{postfix}}"
    return bar
