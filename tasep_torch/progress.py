"""Progress of long work: on a terminal, and never in a pipe."""

import threading

from tqdm import tqdm


class Bar(tqdm):
    # By default even a hidden bar starts a thread and makes a semaphore, which a forked worker could inherit locked.
    monitor_interval = 0


Bar.set_lock(threading.RLock())


def progress(what: str, total: int | None = None, shown: bool = True) -> Bar:
    return Bar(desc=what, total=total, delay=1, leave=False, disable=None if shown else True)
